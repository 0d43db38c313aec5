"""A scene as the model sees it: thinned, levelled on the ground, with its past and its lanes."""

from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Self

import numpy as np

from lidarloop.geometry import Boxes, Floats, Ground, Ints, jit
from lidarloop.perception.lanes import Lanes
from lidarloop.scene import NS_PER_S, Log, Scene
from lidarloop.scene.clock import nearest

PAST_S = (0.25, 0.75, 1.5)
"""The ages of the past sweeps. They tell what moved where, how fast, and how that changes."""
RECENT = 2
"""The detector sees this many of them, and they give the velocity."""

M_PER_CM = 0.01
BODY_CM = (25, 260)
"""The heights at which a point may be part of an actor: above kerbs, and below tree tops."""
TOP_CM = 400

_MARGIN_M = 10.0
_OLDEST_S = (1.1, 1.1, 2.1)


@dataclass(frozen=True, eq=False)
class Cloud:
    """In the scene's ego frame. Points are int16 centimetres, so that thousands of clouds fit."""

    range_m: float
    """Actors are looked for this far along x and y. The points reach a little further."""
    now_cm: Ints
    """(N, 3) x, y and height above the ground."""
    past_cm: tuple[Ints, ...]
    """For each of `PAST_S`, the (M, 3) points at body height; none where there is no sweep."""
    ages_s: Floats
    """The true ages of those sweeps; 0 where there is none."""
    lanes: Lanes
    ground: Ground

    @classmethod
    def of(cls, scene: Scene, range_m: float) -> Self:
        log, now_ns, reach_m = scene.log, scene.timestamp_ns, range_m + _MARGIN_M
        points = _points(log, now_ns)
        ground = Ground.under(points)
        past_cm: list[Ints] = [np.empty((0, 3), np.int16)] * len(PAST_S)
        ages_s = np.zeros(len(PAST_S))
        lanes = Lanes.none()
        if log.trajectory is not None:
            past_ns = _past_times(scene)
            world_from_ego = log.trajectory.at(np.array([now_ns, *past_ns]))
            now_from_world = world_from_ego[0].inverse()
            for index, then_ns in enumerate(past_ns):
                pose = now_from_world @ world_from_ego[index + 1]
                moved = _move(_points(log, then_ns), pose.rotation, pose.translation)
                past_cm[index] = _thin(moved, ground.z_at(moved), reach_m, True)
                ages_s[index] = (now_ns - then_ns) / NS_PER_S
            lanes = Lanes.near(log, now_from_world, reach_m)
        now_cm = _thin(points, ground.z_at(points), reach_m, False)
        return cls(range_m, now_cm, tuple(past_cm), ages_s, lanes, ground)

    @property
    def points(self) -> Floats:
        """(N, 3) `now_cm` in metres."""
        return self.now_cm * M_PER_CM

    @property
    def bodies_cm(self) -> Ints:
        """(M, 3) the present points at body height."""
        return self.between_cm(*BODY_CM)

    def between_cm(self, lowest_cm: int, highest_cm: int = TOP_CM) -> Ints:
        """(M, 3) the present points from one height to just under another."""
        return _between(self.now_cm, lowest_cm, highest_cm)

    def bottoms_m(self, boxes: Boxes) -> Floats:
        """(N,) heights above the ground."""
        return boxes.centre[:, 2] - boxes.size[:, 2] / 2 - self.ground.z_at(boxes.xy)

    def standing(self, xy: Floats, bottoms_m: Floats, size: Floats, yaw: Floats) -> Boxes:
        """Boxes whose bottoms are that far above the ground."""
        z = self.ground.z_at(xy) + bottoms_m + size[:, 2] / 2
        return Boxes.upright(np.column_stack([xy, z]), size, yaw)

    def near(self, xy: Floats, distance_m: float) -> Self:
        """What the detector sees within `distance_m` of the (N, 2) places, and little else.

        Its lanes can be drawn, but not followed.
        """
        from scipy.ndimage import maximum_filter  # SciPy takes a while to import.

        half = int(self.range_m + _MARGIN_M) + 2
        wanted = np.zeros((2 * half, 2 * half), bool)
        wanted[tuple(np.clip(xy + half, 0, 2 * half - 1).astype(int).T)] = True
        wanted = maximum_filter(wanted, 2 * int(distance_m) + 3)

        def kept(points_cm: Ints) -> Ints:
            return points_cm[wanted[tuple(points_cm[:, :2].T // 100 + half)]]

        past_cm = tuple(map(kept, self.past_cm[:RECENT]))
        on_lanes = wanted[tuple((self.lanes.points[:, :2].T + half).astype(int))]
        lanes = replace(Lanes.none(), points=self.lanes.points[on_lanes])
        return replace(self, now_cm=kept(self.now_cm), past_cm=past_cm, lanes=lanes)


@lru_cache(maxsize=16)
def _points(log: Log, timestamp_ns: int) -> Floats:
    """Neighbouring scenes share their past sweeps."""
    return np.ascontiguousarray(log.sweep(timestamp_ns).points, np.float32)


def _past_times(scene: Scene) -> list[int]:
    """Different earlier sweeps, newest first, as near to `PAST_S` as the log's rate allows."""
    times, chosen = scene.log.timestamps_ns, [scene.timestamp_ns]
    for age_s, oldest_s in zip(PAST_S, _OLDEST_S, strict=True):
        oldest_ns = scene.timestamp_ns - round(oldest_s * NS_PER_S)
        earlier = times[np.searchsorted(times, oldest_ns) : np.searchsorted(times, chosen[-1])]
        if not len(earlier):
            break
        wanted_ns = np.array(scene.timestamp_ns - round(age_s * NS_PER_S))
        chosen.append(int(earlier[nearest(earlier, wanted_ns)]))
    return chosen[1:]


@jit
def _between(points_cm: Ints, lowest_cm: int, highest_cm: int) -> Ints:
    kept, count = np.empty_like(points_cm), 0
    for row in range(len(points_cm)):
        for axis in range(3):
            kept[count, axis] = points_cm[row, axis]
        count += lowest_cm <= points_cm[row, 2] < highest_cm
    return kept[:count]


@jit
def _move(points: Floats, rotation: Floats, translation: Floats) -> Floats:
    moved = np.empty_like(points)
    for axis in range(3):
        (a, b, c), shift = rotation[axis], translation[axis]
        for row in range(len(points)):
            moved[row, axis] = a * points[row, 0] + b * points[row, 1] + c * points[row, 2] + shift
    return moved


@jit
def _thin(points: Floats, ground_z: Floats, reach_m: float, bodies_only: bool) -> Ints:
    """One point for each voxel, which evens out sensors and ranges. Ground is kept coarsely."""
    side = int(reach_m * 16) + 4
    taken = np.zeros((side, side), np.uint16)  # One bit for each 25 cm of height.
    kept, count = np.empty((len(points), 3), np.int16), 0
    lowest_cm, highest_cm = BODY_CM if bodies_only else (-100, TOP_CM)
    for point in range(len(points)):
        x, y, height_cm = (
            points[point, 0],
            points[point, 1],
            100 * (points[point, 2] - ground_z[point]),
        )
        if not (abs(x) < reach_m and abs(y) < reach_m and lowest_cm <= height_cm < highest_cm):
            continue
        i, j, bit = int((x + reach_m) * 8), int((y + reach_m) * 8), 1
        if not BODY_CM[0] <= height_cm < BODY_CM[1]:
            i, j = i & ~3, j & ~3
        if not bodies_only:
            bit <<= int(max(height_cm, 0) / 25)
        if not taken[i, j] & bit:
            taken[i, j] |= bit
            kept[count, 0], kept[count, 1] = round(100 * x), round(100 * y)
            kept[count, 2] = int(height_cm)
            count += 1
    return kept[:count].copy()
