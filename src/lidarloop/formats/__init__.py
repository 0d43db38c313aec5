"""Other tools' files, in and out. Their conventions go no further than this package."""

from lidarloop.formats.argoverse import write as write_argoverse
from lidarloop.formats.image_boxes import BoxFile, read_image_boxes
from lidarloop.formats.labelled import LabelledLog, Sources
from lidarloop.formats.labels import WRITERS, Writer, read_labels, write_labels
from lidarloop.formats.readers import READERS, Reader, layout_of, read
from lidarloop.formats.traffic import read_traffic

__all__ = [
    "READERS",
    "WRITERS",
    "BoxFile",
    "LabelledLog",
    "Reader",
    "Sources",
    "Writer",
    "layout_of",
    "read",
    "read_image_boxes",
    "read_labels",
    "read_traffic",
    "write_argoverse",
    "write_labels",
]
