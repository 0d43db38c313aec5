"""Files of 2D boxes."""

from lidarloop.formats.image_boxes.reading import BOX_FORMATS, BoxFile, BoxFormat, read_image_boxes

__all__ = ["BOX_FORMATS", "BoxFile", "BoxFormat", "read_image_boxes"]
