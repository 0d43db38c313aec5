"""The line that the ego drove, with nothing of when it got there."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from lidarloop.geometry import Floats, Trajectory
from lidarloop.scene import NS_PER_S

_STATIONS_M = np.arange(251.0)
_STRIDE_M = 2.0
_GLANCE_NS = NS_PER_S // 4


@dataclass(frozen=True, eq=False)
class Route:
    """All that the planner knows of the ego, in a scene's ego frame."""

    xy: Floats
    """(251, 2): a point for each metre of the way, from the origin."""
    speed_mps: float
    """The present speed."""

    @classmethod
    def ahead(cls, trajectory: Trajectory, timestamp_ns: int) -> Self:
        """The rest of the drive, carried straight on so that its end does not give away a stop."""
        later = trajectory.world_from_ego[
            int(np.searchsorted(trajectory.timestamps_ns, timestamp_ns, "right")) :
        ]
        ego_from_world = trajectory.at(timestamp_ns).inverse()
        driven = np.vstack([np.zeros(2), ego_from_world.apply(later.translation)[:, :2]])
        line = _strides(driven)
        last = line[-1] - line[-2] if len(line) > 1 else np.array([1.0, 0.0])
        line = np.vstack([line, line[-1] + last / np.linalg.norm(last) * _STATIONS_M[-1]])
        along_m = np.append(0, np.linalg.norm(np.diff(line, axis=0), axis=1).cumsum())
        xy = np.column_stack([np.interp(_STATIONS_M, along_m, axis) for axis in line.T])
        return cls(xy, _speed_mps(trajectory, timestamp_ns))

    def at(self, along_m: Floats) -> tuple[Floats, Floats]:
        """(..., 2) points and (...) headings at distances along the route."""
        dx, dy = np.gradient(self.xy, axis=0).T
        x, y, yaw = (
            np.interp(along_m, _STATIONS_M, column)
            for column in (*self.xy.T, np.unwrap(np.arctan2(dy, dx)))
        )
        return np.stack([x, y], axis=-1), yaw


def _strides(driven: Floats) -> Floats:
    """The points that are each a stride from the last: a standing car's poses wander about."""
    kept = [complex(*driven[0])]
    for point in (driven[:, 0] + 1j * driven[:, 1]).tolist():
        if abs(point - kept[-1]) >= _STRIDE_M:
            kept.append(point)
            if len(kept) * _STRIDE_M > _STATIONS_M[-1]:
                break
    return np.column_stack([np.real(kept), np.imag(kept)])


def _speed_mps(trajectory: Trajectory, timestamp_ns: int) -> float:
    """Over the last quarter of a second; or over the first, at the very start of a log."""
    start_ns = max(timestamp_ns - _GLANCE_NS, int(trajectory.timestamps_ns[0]))
    start, end = trajectory.at(np.array([start_ns, start_ns + _GLANCE_NS])).translation
    return float(np.linalg.norm(end - start)) * NS_PER_S / _GLANCE_NS
