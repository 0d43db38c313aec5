"""A plain folder of clouds, perhaps with images, a poses file and a calibration file."""

from lidarloop.formats.plain.reader import holds, read

__all__ = ["holds", "read"]
