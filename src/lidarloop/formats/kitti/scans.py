"""Velodyne scans: x, y, z and reflectance as little-endian float32."""

from collections.abc import Iterable
from pathlib import Path

from lidarloop.errors import InputError
from lidarloop.formats.cloud_files import read_cloud
from lidarloop.formats.files import reading
from lidarloop.scene import Sweep

SUFFIX = ".bin"
FOLDERS = ("velodyne", "velodyne_reduced")
"""In order of preference. The second holds only what the camera sees."""

_COLUMNS = 4
_POINT_BYTES = 4 * _COLUMNS


def read_scan(path: Path) -> Sweep:
    return read_cloud(path, _COLUMNS).sweep()


def verify_scans(paths: Iterable[Path]) -> None:
    for path in paths:
        with reading(path, "scan"):
            size = path.stat().st_size
        if size == 0:
            raise InputError(f"{path} is empty. Copy the scan again, or remove it.")
        if size % _POINT_BYTES:
            raise InputError(
                f"{path} is truncated, or does not have four float32 values a point: "
                f"{size} bytes is not a multiple of {_POINT_BYTES}. Copy the scan again."
            )
