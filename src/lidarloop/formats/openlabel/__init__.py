"""ASAM OpenLABEL 1.0: one JSON file for each task, which refers to its clouds and images."""

from lidarloop.formats.openlabel.reader import parse, wrote
from lidarloop.formats.openlabel.writer import write_labels, write_sensors

__all__ = ["parse", "write_labels", "write_sensors", "wrote"]
