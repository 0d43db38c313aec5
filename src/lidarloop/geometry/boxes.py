"""Oriented 3D boxes, and the points inside them."""

from dataclasses import dataclass
from itertools import product
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from lidarloop.geometry.arrays import Bools, Floats, Ints, Rows, jit
from lidarloop.geometry.pose import Pose, rotate_xy

_CORNERS = np.array(list(product((-0.5, 0.5), repeat=3)))
_FOOTPRINT = np.array([(0.5, 0.5), (-0.5, 0.5), (-0.5, -0.5), (0.5, -0.5)])

EDGES = np.array([(a, a | bit) for a in range(8) for bit in (1, 2, 4) if not a & bit])
"""(12, 2): the pairs of `Boxes.corners` that an edge joins."""


@dataclass(frozen=True, eq=False)
class Boxes(Rows):
    """N boxes in one frame: x forward, y left, z up."""

    centre: Floats
    """(N, 3) geometric centres, metres."""
    size: Floats
    """(N, 3) length, width and height, metres."""
    angles: Floats
    """(N, 3) roll, pitch and yaw, radians. Yaw is anticlockwise from +x."""

    def __post_init__(self) -> None:
        super().__post_init__()
        for name, column in self._columns().items():
            if column.shape[1:] != (3,):
                raise ValueError(f"Boxes.{name} needs the shape (N, 3), not {column.shape}.")

    @classmethod
    def upright(cls, centre: ArrayLike, size: ArrayLike, yaw: ArrayLike) -> Self:
        """Boxes with no roll or pitch."""
        yaw = np.asarray(yaw, np.float64).reshape(-1)
        return cls(
            np.asarray(centre, np.float64).reshape(-1, 3),
            np.asarray(size, np.float64).reshape(-1, 3),
            np.column_stack([np.zeros((len(yaw), 2)), yaw]),
        )

    @classmethod
    def posed(cls, frame_from_box: Pose, size: Floats) -> Self:
        """Boxes from a batch of poses."""
        return cls(frame_from_box.translation, size, frame_from_box.angles_rad)

    @classmethod
    def empty(cls) -> Self:
        return cls.upright([], [], [])

    @property
    def xy(self) -> Floats:
        return self.centre[:, :2]

    @property
    def yaw(self) -> Floats:
        return self.angles[:, 2]

    @property
    def range_m(self) -> Floats:
        """(N,) distances of the centres from the origin, seen from above."""
        return np.hypot(self.centre[:, 0], self.centre[:, 1])

    @property
    def frame_from_box(self) -> Pose:
        return Pose.from_angles(self.angles, self.centre)

    def transformed(self, new_from_old: Pose) -> Self:
        """The same boxes in another frame, by one pose or by one pose a box."""
        return self.posed(new_from_old @ self.frame_from_box, self.size)

    def corners(self) -> Floats:
        """(N, 8, 3). Bits 2, 1 and 0 of a corner's index are set at the front, left and top."""
        local = _CORNERS * self.size[:, None]
        return local @ self.frame_from_box.rotation.transpose(0, 2, 1) + self.centre[:, None]

    def footprints(self) -> Floats:
        """(N, 4, 2) outlines from above, anticlockwise from the front left, without tilt."""
        return rotate_xy(_FOOTPRINT * self.size[:, None, :2], self.yaw[:, None]) + self.xy[:, None]

    def contains(self, points: Floats) -> Bools:
        """(N, P): which of the (P, 3) points lie in each box. A face counts as inside."""
        return _inside(
            np.ascontiguousarray(points),
            np.ascontiguousarray(self.centre, np.float64),
            np.ascontiguousarray(self.size / 2, np.float64),
            np.ascontiguousarray(self.frame_from_box.rotation),
        )

    def count_points(self, points: Floats) -> Ints:
        """(N,): how many of the (P, 3) points lie in each box."""
        return np.array([np.count_nonzero(row) for row in self.contains(points)], np.int64)


@jit
def _inside(points: Floats, centre: Floats, half: Floats, rotation: Floats) -> Bools:
    inside = np.zeros((len(centre), len(points)), np.bool_)
    for box in range(len(centre)):
        cx, cy, cz = centre[box, 0], centre[box, 1], centre[box, 2]
        hx, hy, hz = half[box, 0], half[box, 1], half[box, 2]
        reach = (hx * hx + hy * hy + hz * hz) * 1.001
        r = rotation[box]
        for point in range(len(points)):
            x, y = points[point, 0] - cx, points[point, 1] - cy
            if x * x + y * y <= reach:
                z = points[point, 2] - cz
                inside[box, point] = (
                    abs(x * r[0, 0] + y * r[1, 0] + z * r[2, 0]) <= hx
                    and abs(x * r[0, 1] + y * r[1, 1] + z * r[2, 1]) <= hy
                    and abs(x * r[0, 2] + y * r[1, 2] + z * r[2, 2]) <= hz
                )
    return inside
