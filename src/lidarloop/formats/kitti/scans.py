"""Velodyne scans: x, y, z and reflectance as little-endian float32."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np

from lidarloop.errors import InputError
from lidarloop.formats.clouds import finite_sweep
from lidarloop.formats.files import reading
from lidarloop.scene import Sweep

SUFFIX = ".bin"
FOLDERS = ("velodyne", "velodyne_reduced")
"""In order of preference. The second holds only what the camera sees."""

_POINT_BYTES = 16


def read_scan(path: Path) -> Sweep:
    verify_scans([path])
    with reading(path, "scan"):
        columns = np.fromfile(path, "<f4").reshape(-1, 4)
    # Copying column by column is several times as fast as copying rows of three.
    points = np.column_stack([columns[:, 0], columns[:, 1], columns[:, 2]])
    intensity = columns[:, 3].copy()
    if 2 * np.count_nonzero(intensity > 1) > np.count_nonzero(intensity):
        intensity /= 255  # Converted data sets often keep the sensor's own scale.
    return finite_sweep(points, intensity, np.zeros((1, 3)))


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
