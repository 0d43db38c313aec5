"""The Argoverse 2 sensor layout: one folder for each log."""

from lidarloop.formats.argoverse.reader import holds, read
from lidarloop.formats.argoverse.writer import write, write_data_set

__all__ = ["holds", "read", "write", "write_data_set"]
