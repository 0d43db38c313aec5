"""Other tools' files, in and out. Their conventions go no further than this package."""

from lidarloop.formats.argoverse import write as write_argoverse
from lidarloop.formats.readers import READERS, Reader, layout_of, read
from lidarloop.formats.traffic import read_traffic

__all__ = ["READERS", "Reader", "layout_of", "read", "read_traffic", "write_argoverse"]
