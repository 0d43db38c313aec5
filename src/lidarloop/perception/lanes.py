"""The map's lanes as linked points, and the ways along them that are open to an actor."""

from dataclasses import dataclass
from functools import lru_cache
from typing import Self

import numpy as np

from lidarloop.geometry import Bools, Boxes, Floats, Ints, Pose, Rows, jit, wrap_angle
from lidarloop.geometry.overlap import rectangles
from lidarloop.scene import Log
from lidarloop.scene.hits import PERSON_M

WAYS = 3
"""Straight on, to the left and to the right. Where there is no choice, they are the same."""
STATIONS, STATION_M = 24, 3.2

_STEP_M = 0.4
_STEPS_A_STATION = round(STATION_M / _STEP_M)
_JOINED_M = 0.75
_BESIDE_M = 2.0
_DRIFT_M = 40.0
"""An actor that is off the middle of its lane comes back to it over about this distance."""


@dataclass(frozen=True, eq=False)
class Lanes:
    """Evenly spaced points on the centre lines, in a scene's ego frame."""

    points: Floats
    """(L, 4) x, y and the unit direction of travel."""
    onward: Ints
    """(L, WAYS) the next point on each way, or -1."""

    @classmethod
    def none(cls) -> Self:
        return cls(np.empty((0, 4), np.float32), np.empty((0, WAYS), np.int32))

    @classmethod
    def near(cls, log: Log, ego_from_world: Pose, reach_m: float) -> Self:
        places, directions, onward = _linked_points(log)
        level = ego_from_world.rotation[:2]
        xy = level @ places.T + ego_from_world.translation[:2, None]
        near = np.flatnonzero(np.abs(xy).max(axis=0) < reach_m)
        points = np.vstack([xy.take(near, axis=1), level @ directions.take(near, axis=0).T])
        renumbered = np.full(len(places) + 1, -1, np.int32)
        renumbered[near] = np.arange(len(near))
        return cls(points.T.astype(np.float32, "C"), renumbered[onward.take(near, axis=0)])

    def ways_of(self, boxes: Boxes) -> Ways:
        count = len(boxes)
        xy = np.zeros((count, WAYS, STATIONS, 2), np.float32)
        xy[..., 0] = STATION_M * np.arange(STATIONS)
        ways = Ways(xy, np.zeros(count, bool), np.full(count, np.inf))
        _trace(self.points, self.onward, rectangles(boxes), ways.xy, ways.on_lane, ways.fork_m)
        return ways


@dataclass(frozen=True, eq=False)
class Ways(Rows):
    """For N actors, each in the frame of its box."""

    xy: Floats
    """(N, WAYS, STATIONS, 2), `STATION_M` apart. Off the lanes, they run straight ahead."""
    on_lane: Bools
    fork_m: Floats
    """(N,) how far it is to where the ways part; infinite if they do not."""

    @property
    def turn_rad(self) -> Floats:
        """(N, WAYS) the heading at the end of each way."""
        last = self.xy[:, :, -1] - self.xy[:, :, -2]
        return np.arctan2(last[..., 1], last[..., 0])


@lru_cache(maxsize=8)
def _linked_points(log: Log) -> tuple[Floats, Floats, Ints]:
    """(L, 3) points and their unit directions in the world, and (L, WAYS) onward points."""
    lane_map = log.lane_map()
    lines = [line for line in lane_map.lanes if len(line) > 1] if lane_map else []
    starts = np.concatenate([np.empty((0, 3)), *(line[:-1] for line in lines)])
    spans = np.concatenate([np.empty((0, 3)), *(np.diff(line, axis=0) for line in lines)])
    lengths_m = np.linalg.norm(spans, axis=1)
    ends_m = np.cumsum(lengths_m)
    stations_m = np.arange(0, lengths_m.sum() - 1e-6, _STEP_M)
    piece = np.searchsorted(ends_m, stations_m, "right")
    directions = spans[piece] / lengths_m[piece, None]
    places = starts[piece] + directions * (stations_m - (ends_m - lengths_m)[piece])[:, None]
    lane = np.repeat(np.arange(len(lines)), [len(line) - 1 for line in lines])[piece]
    return places, directions, _onward(places, directions, lane)


def _onward(places: Floats, directions: Floats, lane: Ints) -> Ints:
    """A lane leads on to those that start where it ends, and in its direction."""
    from scipy.spatial import KDTree  # SciPy takes a while to import.

    onward = np.repeat(np.arange(1, len(lane) + 1)[:, None], WAYS, axis=1)
    if not len(lane):
        return onward
    first = np.flatnonzero(np.diff(lane, prepend=-1))
    last = np.append(first[1:], len(lane)) - 1
    heading = np.arctan2(directions[:, 1], directions[:, 0])
    turn = wrap_angle(heading[last] - heading[first])
    ends = places[last] + _STEP_M * directions[last]
    onward[last] = -1
    for end, near in zip(
        last, KDTree(places[first]).query_ball_point(ends, _JOINED_M), strict=True
    ):
        if ahead := [n for n in sorted(near) if directions[first[n]] @ directions[end] > 0.7]:
            turns = turn[ahead]
            onward[end] = first[ahead][[np.abs(turns).argmin(), turns.argmax(), turns.argmin()]]
    return onward


@jit
def _trace(
    points: Floats, onward: Ints, boxes: Floats, ways: Floats, on_lane: Bools, fork_m: Floats
) -> None:
    misfit = np.empty(len(points))
    for row, box in enumerate(boxes):
        if box[2] < PERSON_M or not len(points):
            continue
        cos, sin = np.cos(box[4]), np.sin(box[4])
        for point in range(len(points)):
            gap_m2 = (points[point, 0] - box[0]) ** 2 + (points[point, 1] - box[1]) ** 2
            on = cos * points[point, 2] + sin * points[point, 3]
            misfit[point] = gap_m2 + 30 * (1 - on) if gap_m2 < _BESIDE_M**2 and on > 0.8 else np.inf
        least = misfit.min()
        if least == np.inf:
            continue
        on_lane[row] = True
        starts = np.flatnonzero(misfit < least + 0.6)  # Just past a fork, lanes still overlap.
        for way in range(WAYS):
            start = _start_of(points, onward, starts, way, cos, sin)
            parts_m = _follow(points, onward, start, way, box, ways[row, way])
            fork_m[row] = min(fork_m[row], parts_m)


@jit
def _start_of(points: Floats, onward: Ints, starts: Ints, way: int, cos: float, sin: float) -> int:
    """The start from which a way soon heads straightest, or most to its side."""
    best, best_merit = starts[0], -np.inf
    for start in starts:
        point = start
        for _ in range(4 * _STEPS_A_STATION):
            point = point if onward[point, way] < 0 else onward[point, way]
        left = cos * points[point, 3] - sin * points[point, 2]
        merit = (-abs(left), left, -left)[way]
        if merit > best_merit:
            best, best_merit = start, merit
    return best


@jit
def _follow(points: Floats, onward: Ints, point: int, way: int, box: Floats, out: Floats) -> float:
    """Fill in one way, going straight on where the map ends. Gives the distance to a fork."""
    cos, sin, fork_m, beyond_m = np.cos(box[4]), np.sin(box[4]), np.inf, 0.0
    off_x, off_y = box[0] - points[point, 0], box[1] - points[point, 1]
    for station in range(STATIONS):
        kept = np.exp(-station * STATION_M / _DRIFT_M)
        x = points[point, 0] + beyond_m * points[point, 2] + kept * off_x - box[0]
        y = points[point, 1] + beyond_m * points[point, 3] + kept * off_y - box[1]
        out[station, 0], out[station, 1] = cos * x + sin * y, cos * y - sin * x
        for step in range(_STEPS_A_STATION):
            if onward[point, 1] != onward[point, 2]:
                fork_m = min(fork_m, station * STATION_M + step * _STEP_M)
            if onward[point, way] < 0:
                beyond_m += _STEP_M
            else:
                point = onward[point, way]
    return fork_m
