"""The names of the layout's files and columns."""

from pathlib import Path

import numpy as np

from lidarloop.errors import InputError
from lidarloop.formats.tables import Columns, spread, stacked
from lidarloop.geometry import Pose

SWEEPS = ("sensors", "lidar")
CAMERAS = ("sensors", "cameras")
MOUNTS = ("calibration", "egovehicle_SE3_sensor.feather")
INTRINSICS = ("calibration", "intrinsics.feather")
POSES = "city_SE3_egovehicle.feather"
ANNOTATIONS = "annotations.feather"
MAP = "map"
MAP_PREFIX = "log_map_archive_"

PINHOLE = ("fx_px", "fy_px", "cx_px", "cy_px")
_QUATERNION = ("qw", "qx", "qy", "qz")
_TRANSLATION = ("tx_m", "ty_m", "tz_m")
POSE_COLUMNS: dict[str, type] = dict.fromkeys((*_QUATERNION, *_TRANSLATION), float)


def poses_of(columns: Columns, path: Path) -> Pose:
    quaternions = stacked(columns, _QUATERNION)
    if (wrong := np.abs(np.linalg.norm(quaternions, axis=1) - 1) > 0.01).any():
        raise InputError(
            f"{path}, row {wrong.argmax() + 1}: qw, qx, qy and qz are not a unit quaternion. "
            "Correct the row."
        )
    return Pose.from_quaternion(quaternions, stacked(columns, _TRANSLATION))


def pose_columns(poses: Pose) -> Columns:
    return {**spread(poses.quaternion, _QUATERNION), **spread(poses.translation, _TRANSLATION)}
