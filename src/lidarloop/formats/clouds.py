"""What every reader of point clouds shares."""

import numpy as np

from lidarloop.geometry import Floats
from lidarloop.scene import Sweep


def finite_sweep(points: Floats, intensity: Floats | None, origins: Floats) -> Sweep:
    """A sweep of those (N, 3) points that are finite. Intensity is cut to the range 0 to 1."""
    points = np.ascontiguousarray(points, np.float32)
    if not np.isfinite(points).all():
        finite = np.isfinite(points).all(axis=1)
        points, intensity = points[finite], None if intensity is None else intensity[finite]
    if intensity is not None:
        intensity = np.fmin(np.fmax(intensity, 0), 1, dtype=np.float32)  # `fmax` makes NaN zero.
    return Sweep(points, intensity, origins)
