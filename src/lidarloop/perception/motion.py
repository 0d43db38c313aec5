"""How each actor has been moving, found by sliding its points back over the past sweeps.

A network needs thousands of labels to learn this from pictures. Measured here, it lets the
forecaster spend a few hundred on what actors do next.
"""

from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from lidarloop.geometry import Boxes, Floats, Ints, Rows, jit, rotate_xy
from lidarloop.geometry.overlap import rectangles
from lidarloop.perception.cloud import M_PER_CM, PAST_S, RECENT, Cloud
from lidarloop.perception.lanes import STATION_M, STATIONS
from lidarloop.scene.hits import PERSON_M

EVIDENCE, HISTORY = 4 * RECENT, 3

_PIXEL_M = 0.125
_STAMP = np.exp(-0.5 * np.add.outer(*[(np.arange(-4, 5) * _PIXEL_M / 0.22) ** 2] * 2))
_STAMP_BYTES = (255 * _STAMP).astype(np.uint8)
_SAMPLES = 32
_FASTEST_MPS, _PERSON_MPS = 30.0, 3.0
_OCCUPIED = 150
_PROBES_M = np.arange(0, 40, 0.3) + 0.8


@dataclass(frozen=True, eq=False)
class Motion(Rows):
    """For N boxes, each in its own frame: x along its length."""

    velocity: Floats
    """(N, 2) metres a second over the ground; zero with no past sweep."""
    points: Floats
    """(N,) how many of the thinned points lie on the actor."""
    evidence: Floats
    """(N, EVIDENCE) for each recent sweep: how well the points fit at that velocity, how well at
    rest, how far the place that they came from is still occupied, and the speed that this sweep
    alone suggests, less the common one."""
    history: Floats
    """(N, HISTORY) from the oldest sweep: how well the points fit, and by how much the mean
    velocity since then exceeds the present one, along and across."""


type _Columns = tuple[Floats, Floats, Floats, Floats]


class _Box(NamedTuple):
    length_m: float
    width_m: float
    cos: float
    sin: float


def measure(cloud: Cloud, boxes: Boxes) -> Motion:
    count, ages_s = len(boxes), cloud.ages_s
    shapes = [(count, 2), (count,), (count, EVIDENCE), (count, HISTORY)]
    found = Motion(*map(np.zeros, shapes))
    if count and ages_s[0]:
        columns = found.velocity, found.points, found.evidence, found.history
        _measure(_nearness(cloud), ages_s, cloud.bodies_cm, rectangles(boxes), columns)
    else:
        found.points[:] = points_on(cloud, boxes)
    return found


def over_the_ground(cloud: Cloud, boxes: Boxes) -> tuple[Floats, Floats]:
    """(N, 2) velocities in the scene's frame, which are NaN with no past sweep, and (N,) points."""
    found = measure(cloud, boxes)
    return rotate_xy(found.velocity, boxes.yaw) * (1 if cloud.ages_s[0] else np.nan), found.points


def points_on(cloud: Cloud, boxes: Boxes) -> Ints:
    """(N,) as in `Motion`."""
    bodies_cm = cloud.bodies_cm
    return np.array([_sample(bodies_cm, box)[1] for box in rectangles(boxes)], np.int64)


def first_things(cloud: Cloud, boxes: Boxes, ways: Floats) -> tuple[Floats, Floats, Floats]:
    """What first stands on each box's (STATIONS, 2) way: its (N,) distance or infinity, its (N, 2)
    place in the scene, and the way's (N, 2) direction there."""
    # Here and not in `cues`, since numba's cache misses changes to what another file compiles in.
    return _first_things(_nearness(cloud)[0], ways, rectangles(boxes))


@lru_cache(maxsize=8)
def _nearness(cloud: Cloud) -> Ints:
    """A picture of the present and of each past sweep."""
    side = int(2 * (cloud.range_m + 12) / _PIXEL_M)
    nearness = np.empty((1 + len(PAST_S), side, side), np.uint8)
    for layer, points_cm in zip(nearness, (cloud.bodies_cm, *cloud.past_cm), strict=True):
        _stamp(layer, points_cm)
    return nearness


@jit
def _stamp(layer: Ints, points_cm: Ints) -> None:
    """Make each pixel say how near the nearest point is: 255 on one, fading to 0."""
    side, reach = len(layer), len(_STAMP_BYTES) // 2
    layer.fill(0)
    for point in range(len(points_cm)):
        i = int(points_cm[point, 0] * M_PER_CM / _PIXEL_M + side / 2)
        j = int(points_cm[point, 1] * M_PER_CM / _PIXEL_M + side / 2)
        if min(i, j) >= reach and max(i, j) < side - reach and layer[i, j] < 255:
            for di in range(2 * reach + 1):
                for dj in range(2 * reach + 1):
                    u, v = np.uint32(i + di - reach), np.uint32(j + dj - reach)
                    layer[u, v] = max(layer[u, v], _STAMP_BYTES[di, dj])


@jit
def _measure(
    nearness: Ints, ages_s: Floats, bodies_cm: Ints, boxes: Floats, found: _Columns
) -> None:
    velocity, points, evidence, history = found
    for row, rectangle in enumerate(boxes):
        samples, points[row] = _sample(bodies_cm, rectangle)
        if len(samples):
            box = _Box(rectangle[2], rectangle[3], np.cos(rectangle[4]), np.sin(rectangle[4]))
            _match(nearness, ages_s[:RECENT], samples, box, velocity[row], evidence[row])
            if ages_s[-1]:
                _retrace(nearness, ages_s[-1], samples, box, velocity[row], history[row])


@jit
def _sample(bodies_cm: Ints, box: Floats) -> tuple[Floats, int]:
    """Up to `_SAMPLES` of the points on a box, in pixels from the origin, and how many it has."""
    cos, sin = np.cos(box[4]), np.sin(box[4])
    inside, count = np.empty(len(bodies_cm), np.int32), 0
    middle_cm, reach_cm = int(box[0] / M_PER_CM), int((box[2] + box[3]) / 2 / M_PER_CM) + 70
    for point in range(len(bodies_cm)):
        if abs(bodies_cm[point, 0] - middle_cm) > reach_cm:
            continue
        x, y = bodies_cm[point, 0] * M_PER_CM - box[0], bodies_cm[point, 1] * M_PER_CM - box[1]
        if abs(cos * x + sin * y) < box[2] / 2 + 0.4 and abs(cos * y - sin * x) < box[3] / 2 + 0.25:
            inside[count] = point
            count += 1
    samples = np.empty((min(count, _SAMPLES), 2))
    for row in range(len(samples)):
        for axis in range(2):
            samples[row, axis] = bodies_cm[inside[row * count // len(samples)], axis]
            samples[row, axis] *= M_PER_CM / _PIXEL_M
    return samples, count


@jit
def _fit(
    nearness: Ints,
    sweep: int,
    samples: Floats,
    box: _Box,
    along_m: float,
    across_m: float,
    least: float = 0.0,
) -> float:
    """From 0 to 1: how near the samples are to a sweep's points, once moved back that far.

    It is 0 as soon as it cannot reach `least`.
    """
    cos, sin, side = box.cos, box.sin, nearness.shape[1]
    du = side / 2 - (cos * along_m - sin * across_m) / _PIXEL_M
    dv = side / 2 - (sin * along_m + cos * across_m) / _PIXEL_M
    total, spare = 0, 255 * len(samples) * (1 - least)
    for row in range(len(samples)):
        u, v = samples[row, 0] + du, samples[row, 1] + dv
        if 0 <= u < side and 0 <= v < side:
            total += nearness[sweep, np.uint32(u), np.uint32(v)]
        if row % 4 == 3 and 255 * (row + 1) - total > spare:
            return 0.0
    return total / (255 * len(samples))


@jit
def _merit(
    nearness: Ints,
    ages_s: Floats,
    samples: Floats,
    box: _Box,
    along: float,
    across: float,
    best: float,
) -> float:
    """How well one velocity explains the past, or anything lower once it cannot reach `best`.

    Speed is held against it, since a flat side fits at any shift, and the more so the fewer the
    points, since a handful fit somewhere by chance.
    """
    speed = abs(along) + 3 * abs(across)
    merit = -(0.02 * speed + 0.1 * min(speed, 2.0) + 0.002 * speed**2) * 3 / (2 + len(samples))
    merit -= 0.003 * speed
    for past in range(len(ages_s)):
        if ages_s[past] == 0 or merit + len(ages_s) - past <= best:
            break
        along_m, across_m = along * ages_s[past], across * ages_s[past]
        least = best - merit - (len(ages_s) - past - 1)
        fit = _fit(nearness, past + 1, samples, box, along_m, across_m, least)
        if fit > 0 and (abs(along_m) > box.length_m or abs(across_m) > box.width_m):
            # What still stands where it stood, like the next parked car, is not this actor's past.
            fit *= 1 - 0.8 * _fit(nearness, 0, samples, box, along_m, across_m)
        merit += fit
    return merit


@jit
def _outwards(turn: int) -> int:
    """0, -1, 1, -2, 2 and so on. The likelier come first, so that the rest are given up early."""
    return -(turn + 1) // 2 if turn % 2 else turn // 2


@jit
def _match(
    nearness: Ints, ages_s: Floats, samples: Floats, box: _Box, velocity: Floats, evidence: Floats
) -> None:
    """Search coarsely over all speeds and then finely about the best, and fill in one row."""
    fastest = _PERSON_MPS if box.length_m < PERSON_M else _FASTEST_MPS
    best_along = best_across = 0.0
    best = _merit(nearness, ages_s, samples, box, 0.0, 0.0, -np.inf)
    for step, steps in ((0.5, int(fastest / 0.5)), (0.125, 3)):
        centre_along, centre_across = best_along, best_across
        for turn in range(2 * steps + 1):
            i = _outwards(turn)
            along = centre_along + i * step
            sideways = steps if box.length_m < PERSON_M or step < 0.5 else min(1 + abs(i) // 6, 3)
            for j in range(-sideways, sideways + 1):
                across = centre_across + j * step
                merit = _merit(nearness, ages_s, samples, box, along, across, best)
                if merit > best:
                    best, best_along, best_across = merit, along, across
    velocity[0], velocity[1] = best_along, best_across
    for past in range(len(ages_s)):
        age_s, sweep = ages_s[past], past + 1
        if age_s == 0:
            continue
        total, weighted = 1e-9, 0.0
        for i in range(-8, 9):
            fit = _fit(
                nearness, sweep, samples, box, (best_along + i / 4) * age_s, best_across * age_s
            )
            total, weighted = total + fit**8, weighted + fit**8 * i / 4
        along_m, across_m = best_along * age_s, best_across * age_s
        evidence[4 * past] = _fit(nearness, sweep, samples, box, along_m, across_m)
        evidence[4 * past + 1] = _fit(nearness, sweep, samples, box, 0.0, 0.0)
        evidence[4 * past + 2] = _fit(nearness, 0, samples, box, along_m, across_m)
        evidence[4 * past + 3] = weighted / total


@jit
def _retrace(
    nearness: Ints, age_s: float, samples: Floats, box: _Box, velocity: Floats, history: Floats
) -> None:
    """Look in the oldest sweep about where the present velocity says that the actor was."""
    reach = 2 if box.length_m < PERSON_M else 4
    best, sweep = -np.inf, len(nearness) - 1
    sideways = reach if np.hypot(velocity[0], velocity[1]) > 0.5 else 0
    for i in range(6 * reach + 1):
        for j in range(2 * sideways + 1):
            along, across = 0.2 * _outwards(i), 0.2 * _outwards(j)
            along_m, across_m = (velocity[0] + along) * age_s, (velocity[1] + across) * age_s
            penalty = 0.05 * abs(along) + 0.1 * abs(across)
            fit = _fit(nearness, sweep, samples, box, along_m, across_m, best + penalty)
            if fit - penalty > best:
                best = fit - penalty
                history[0], history[1], history[2] = fit, along, 2 * across


@jit
def _first_things(present: Ints, ways: Floats, boxes: Floats) -> tuple[Floats, Floats, Floats]:
    gap_m = np.full(len(boxes), np.inf)
    xy, along = np.zeros((len(boxes), 2)), np.zeros((len(boxes), 2))
    for row, box in enumerate(boxes):
        cos, sin, way = np.cos(box[4]), np.sin(box[4]), ways[row]
        for probe_m in _PROBES_M:
            station = np.fmin((probe_m + box[2] / 2) / STATION_M, STATIONS - 2)
            before, part = int(station), station % 1
            dx, dy = way[before + 1, 0] - way[before, 0], way[before + 1, 1] - way[before, 1]
            x, y = way[before, 0] + part * dx, way[before, 1] + part * dy
            x, y = box[0] + cos * x - sin * y, box[1] + sin * x + cos * y
            dx, dy = (cos * dx - sin * dy) / STATION_M, (sin * dx + cos * dy) / STATION_M
            to_the_left = _occupied(present, x - 0.4 * dy, y + 0.4 * dx)
            if to_the_left or _occupied(present, x + 0.4 * dy, y - 0.4 * dx):
                gap_m[row], xy[row, 0], xy[row, 1] = probe_m, x, y
                along[row, 0], along[row, 1] = dx, dy
                break
    return gap_m, xy, along


@jit
def _occupied(present: Ints, x: float, y: float) -> bool:
    side = len(present)
    i, j = int(x / _PIXEL_M + side / 2), int(y / _PIXEL_M + side / 2)
    return 0 <= i < side and 0 <= j < side and present[i, j] >= _OCCUPIED
