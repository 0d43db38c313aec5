"""A cloud drawn from above, through any window: a whole scene, or a turned and mirrored crop."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from lidarloop.geometry import Floats, Ints, jit
from lidarloop.perception.cloud import BODY_CM, M_PER_CM, RECENT, Cloud

CELL_M = 0.5

_SLICE_TOPS_CM = np.array([BODY_CM[0], 60, 100, 140, 190, BODY_CM[1]])
_SLICES = len(_SLICE_TOPS_CM) + 1  # The ground, five of body height, and what is above.
_TOP, _OFFSET, _SENSOR, _LANE, _PAST = (_SLICES + first for first in (0, 1, 3, 5, 7))
CHANNELS = _PAST + RECENT
LANE_CHANNELS = slice(_LANE, _PAST)
PAST_CHANNELS = slice(_PAST, CHANNELS)


@dataclass(frozen=True, eq=False)
class Window:
    """A square of `cells` by `cells` raster cells, with its own frame about its centre."""

    cells: int
    centre_xy: Floats
    """(2,) in the scene."""
    window_from_scene: Floats
    """(2, 2): a rotation, perhaps mirrored, times `scale`."""
    scale: float = 1.0

    @classmethod
    def whole(cls, range_m: float) -> Self:
        """The scene as it lies, in a size that the network can halve twice."""
        return cls(4 * int(np.ceil(range_m / CELL_M / 2)), np.zeros(2), np.eye(2))

    @classmethod
    def random(cls, cells: int, centre_xy: Floats, rng: np.random.Generator) -> Self:
        angle, scale = rng.uniform(0, 2 * np.pi), rng.uniform(0.92, 1.08)
        cos, sin, mirror = np.cos(angle), np.sin(angle), 2 * rng.integers(2) - 1
        turn = np.array([[cos, -sin], [mirror * sin, mirror * cos]])
        return cls(cells, centre_xy, scale * turn, scale)


def draw(cloud: Cloud, window: Window, raster: Floats, lift_cm: int = 0) -> None:
    """Fill a zeroed (cells, cells, CHANNELS) float32 raster, indexed by x and then y.

    `lift_cm` raises the points, as an error in the ground's height would.
    """
    matrix = window.window_from_scene / CELL_M
    to_cells = np.column_stack([matrix, window.cells / 2 - matrix @ window.centre_xy])
    _draw_now(raster, to_cells, cloud.now_cm, window.scale, lift_cm)
    _draw_lanes(raster, to_cells, cloud.lanes.points)
    for index, past_cm in enumerate(cloud.past_cm[:RECENT]):
        _draw_past(raster, to_cells, past_cm, _PAST + index)


@jit
def _place(to_cells: Floats, x: float, y: float) -> tuple[float, float]:
    u = to_cells[0, 0] * x + to_cells[0, 1] * y + to_cells[0, 2]
    v = to_cells[1, 0] * x + to_cells[1, 1] * y + to_cells[1, 2]
    return u, v


@jit
def _draw_now(raster: Floats, to_cells: Floats, now_cm: Ints, scale: float, lift_cm: int) -> None:
    cells = len(raster)
    for point in range(len(now_cm)):
        u, v = _place(to_cells, now_cm[point, 0] * M_PER_CM, now_cm[point, 1] * M_PER_CM)
        if not (0 <= u < cells and 0 <= v < cells):
            continue
        i, j, height_cm, level = int(u), int(v), now_cm[point, 2] * scale + lift_cm, 0
        for top_cm in _SLICE_TOPS_CM:
            level += height_cm >= top_cm
        raster[i, j, level] += 1
        if 0 < level < _SLICES - 1:
            raster[i, j, _TOP] = max(raster[i, j, _TOP], height_cm * M_PER_CM)
            raster[i, j, _OFFSET] += u - i - 0.5
            raster[i, j, _OFFSET + 1] += v - j - 0.5
    for i in range(cells):
        for j in range(cells):
            bodies = 0.0
            for level in range(1, _SLICES - 1):
                if raster[i, j, level]:
                    bodies += raster[i, j, level]
                    raster[i, j, level] = np.sqrt(raster[i, j, level]) / 2
            raster[i, j, 0] = min(raster[i, j, 0], 1) / 2
            raster[i, j, _SLICES - 1] = min(raster[i, j, _SLICES - 1], 2) / 2
            if bodies:
                # Where the points lie within the cell, and from which side they were seen.
                u, v = i + 0.5 - to_cells[0, 2], j + 0.5 - to_cells[1, 2]
                distance = np.sqrt(u * u + v * v) + 1e-6
                raster[i, j, _OFFSET] *= 3 / bodies
                raster[i, j, _OFFSET + 1] *= 3 / bodies
                raster[i, j, _SENSOR], raster[i, j, _SENSOR + 1] = u / distance, v / distance


@jit
def _draw_past(raster: Floats, to_cells: Floats, past_cm: Ints, channel: int) -> None:
    for point in range(len(past_cm)):
        u, v = _place(to_cells, past_cm[point, 0] * M_PER_CM, past_cm[point, 1] * M_PER_CM)
        if 0 <= u < len(raster) and 0 <= v < len(raster):
            raster[int(u), int(v), channel] = min(raster[int(u), int(v), channel] + 0.25, 1.0)


@jit
def _draw_lanes(raster: Floats, to_cells: Floats, lanes: Floats) -> None:
    for point in range(len(lanes)):
        x, y = 1.0 * lanes[point, 0], 1.0 * lanes[point, 1]
        u, v = _place(to_cells, x, y)
        if 0 <= u < len(raster) and 0 <= v < len(raster):
            ahead = _place(to_cells, x + lanes[point, 2] * CELL_M, y + lanes[point, 3] * CELL_M)
            raster[int(u), int(v), _LANE] = ahead[0] - u
            raster[int(u), int(v), _LANE + 1] = ahead[1] - v
