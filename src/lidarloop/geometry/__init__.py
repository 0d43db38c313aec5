"""Poses, cameras, boxes and grids. Nothing here knows of logs, labels or files."""

from lidarloop.geometry.arrays import Bools, Floats, Ints, Rows, Texts, jit
from lidarloop.geometry.boxes import Boxes
from lidarloop.geometry.camera import BrownConrady, Camera, Fisheye, Lens, Pinhole
from lidarloop.geometry.grid import Grid
from lidarloop.geometry.ground import Ground
from lidarloop.geometry.overlap import iou_3d, iou_bev, suppress
from lidarloop.geometry.pose import Pose, Trajectory, rotate_xy, wrap_angle

__all__ = [
    "Bools",
    "Boxes",
    "BrownConrady",
    "Camera",
    "Fisheye",
    "Floats",
    "Grid",
    "Ground",
    "Ints",
    "Lens",
    "Pinhole",
    "Pose",
    "Rows",
    "Texts",
    "Trajectory",
    "iou_3d",
    "iou_bev",
    "jit",
    "rotate_xy",
    "suppress",
    "wrap_angle",
]
