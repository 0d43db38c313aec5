"""KITTI's object, tracking and raw layouts. The ego frame is the LiDAR's."""

from lidarloop.formats.kitti.rows import KittiRows, label_files, read_rows

__all__ = ["KittiRows", "label_files", "read_rows"]
