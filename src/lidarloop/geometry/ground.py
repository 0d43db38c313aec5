"""The height of the ground, from one cloud. It makes sensors at different heights look alike."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from lidarloop.geometry.arrays import Floats, jit

_CELL_M = 2.0
_HALF_M = 100.0
_AXIS_M = np.arange(-_HALF_M + _CELL_M / 2, _HALF_M, _CELL_M)

# Each pass: how far it smooths, and how far below and above the surface a cell may lie and count.
# The room above is the smaller, because most cells that disagree are roofs, hedges and walls.
_PASSES_M = ((16.0, 1.5, 0.5), (8.0, 1.0, 0.35), (4.0, 0.6, 0.25), (2.0, 0.4, 0.2))
_KERNELS = [
    np.exp(-0.5 * ((_AXIS_M[:, None] - _AXIS_M) / sigma_m) ** 2).round(9).astype(np.float32)
    for sigma_m, _, _ in _PASSES_M
]


@dataclass(frozen=True, eq=False)
class Ground:
    """A smooth surface under the lowest points, within 100 m of the origin and level beyond."""

    heights: Floats
    """(100, 100) z at the centres of 2 m cells, indexed by x and then y."""

    @classmethod
    def under(cls, points: Floats) -> Self:
        """Fit to (N, 3) points whose z axis is within a few degrees of up."""
        lowest = _lowest(np.ascontiguousarray(points, np.float32))
        seen = np.isfinite(lowest)
        if not seen.any():
            return cls(np.zeros(lowest.shape, np.float32))
        surface = _plane(lowest)
        for kernel, (_, below_m, above_m) in zip(_KERNELS, _PASSES_M, strict=True):
            gap = np.where(seen, lowest - surface, 0)
            trusted = seen & (gap > -below_m) & (gap < above_m)
            total, weight = kernel @ np.array([gap * trusted, trusted], np.float32) @ kernel
            surface += total / (weight + 0.1)
        return cls(surface.astype(np.float32))

    def z_at(self, points: Floats) -> Floats:
        """(N,) z of the ground under (N, 2) or (N, 3) points."""
        return _interpolate(self.heights, np.ascontiguousarray(points, np.float32))


def _plane(lowest: Floats) -> Floats:
    """The plane through the cells that agree, starting level with the low cells near the ego."""
    i, j = np.nonzero(np.isfinite(lowest))
    design, z = np.column_stack([_AXIS_M[i], _AXIS_M[j], np.ones(len(i))]), lowest[i, j]
    range_m = np.hypot(design[:, 0], design[:, 1])
    plane = np.array([0, 0, np.quantile(z[range_m <= np.quantile(range_m, 0.3)], 0.25)])
    stiffness = np.diag([50.0, 50.0, 1e-3])  # Keeps a handful of cells from tilting it.
    for slack in (0.04, 0.02, 0.01):
        gap = z - design @ plane
        agree = np.abs(gap) < 0.2 + slack * range_m
        rows = design[agree]
        plane += np.linalg.solve(rows.T @ rows + stiffness, rows.T @ gap[agree])
    return plane[0] * _AXIS_M[:, None] + plane[1] * _AXIS_M + plane[2]


@jit
def _lowest(points: Floats) -> Floats:
    lowest = np.full((len(_AXIS_M), len(_AXIS_M)), np.inf)
    for point in range(len(points)):
        x, y = np.float64(points[point, 0]), np.float64(points[point, 1])
        if abs(x) < _HALF_M and abs(y) < _HALF_M:
            i, j = int((x + _HALF_M) / _CELL_M), int((y + _HALF_M) / _CELL_M)
            lowest[i, j] = min(lowest[i, j], points[point, 2])
    return lowest


@jit
def _interpolate(heights: Floats, points: Floats) -> Floats:
    z = np.full(len(points), np.nan, np.float32)
    last = len(heights) - 1.001
    for point in range(len(points)):
        x, y = (points[point, 0] - _AXIS_M[0]) / _CELL_M, (points[point, 1] - _AXIS_M[0]) / _CELL_M
        if np.isfinite(x + y):
            x, y = min(max(x, 0.0), last), min(max(y, 0.0), last)
            i, j = np.uint32(x), np.uint32(y)
            near = heights[i, j] + (y - j) * (heights[i, j + 1] - heights[i, j])
            far = heights[i + 1, j] + (y - j) * (heights[i + 1, j + 1] - heights[i + 1, j])
            z[point] = near + (x - i) * (far - near)
    return z
