"""What the forecaster is told of each actor: its motion, its lanes, and what stands in its way."""

from dataclasses import dataclass, replace

import numpy as np

from lidarloop.geometry import Boxes, Floats, Ints, Rows, jit, rotate_xy, wrap_angle
from lidarloop.geometry.overlap import rectangles
from lidarloop.perception import motion
from lidarloop.perception.cloud import M_PER_CM, RECENT, Cloud
from lidarloop.perception.lanes import WAYS, Ways

_AHEAD_M = 40.0
_BANDS = 4
_SURROUNDINGS = 4 + 3 * _BANDS
_ROAD, _LEADER = 5 + WAYS, 5
FEATURES = 9 + motion.EVIDENCE + _SURROUNDINGS + motion.HISTORY + _ROAD + _LEADER
MOVING, _HAS_PAST = 2, 5
"""Columns of the features. Weights files depend on their order, so new ones go last."""

_BACKWARDS_MPS = 1.0


@dataclass(frozen=True, eq=False)
class Cues(Rows):
    """For N actors, each in the frame of its box."""

    boxes: Boxes
    """The given boxes, turned round where they would otherwise be driving backwards."""
    velocity: Floats
    """(N, 2) metres a second."""
    points: Floats
    ways: Ways
    features: Floats
    """(N, FEATURES), each of about unit size."""

    @property
    def ground_velocity(self) -> Floats:
        """(N, 2) in the scene's frame. NaN where there was no past to measure it by."""
        known = self.features[:, [_HAS_PAST]] > 0
        return np.where(known, rotate_xy(self.velocity, self.boxes.yaw), np.nan)


def gather(cloud: Cloud, boxes: Boxes) -> Cues:
    moved = motion.measure(cloud, boxes)
    backwards = moved.velocity[:, 0] < -_BACKWARDS_MPS
    sign = np.where(backwards, -1.0, 1.0)[:, None]
    velocity, evidence, history = sign * moved.velocity, moved.evidence, moved.history
    evidence[:, 3::4] *= sign
    history[:, 1:] *= sign
    yaw = wrap_angle(boxes.yaw + np.pi * backwards)
    boxes = replace(boxes, angles=np.column_stack([boxes.angles[:, :2], yaw]))
    speed, ways = np.linalg.norm(velocity, axis=1), cloud.lanes.ways_of(boxes)
    features = np.column_stack(
        [
            velocity / (5, 1),
            np.tanh(speed),
            np.log1p(moved.points) / 3,
            np.log(np.maximum(boxes.size[:, 0], 0.1)),
            np.full(len(boxes), cloud.ages_s[0] > 0),
            np.full(len(boxes), cloud.ages_s[RECENT - 1] > 0),
            np.full(len(boxes), len(cloud.lanes.points) > 0),
            evidence,
            _surroundings(cloud.bodies_cm, cloud.lanes.points, rectangles(boxes)),
            np.full(len(boxes), cloud.ages_s[-1] > 0),
            history,
            _road(ways, speed),
            _leader(cloud, boxes, ways, speed),
        ]
    )
    return Cues(boxes, velocity, moved.points, ways, features)


def _road(ways: Ways, speed: Floats) -> Floats:
    """(N, _ROAD): the next junction, in metres, seconds and braking; and how the ways bend."""
    return np.column_stack(
        [
            ways.on_lane,
            2 * np.exp(-ways.fork_m / 15),
            2 * np.exp(-ways.fork_m / (3 * speed + 1)),
            np.minimum(speed**2 / (2 * ways.fork_m + 4), 4) / 2,
            np.abs(ways.xy[:, 0, 4, 1]) / 3,
            ways.turn_rad,
        ]
    )


def _leader(cloud: Cloud, boxes: Boxes, ways: Ways, speed: Floats) -> Floats:
    """(N, _LEADER): how near the first thing on the way ahead is, and how it moves.

    It is found among the points, since the actors about a label may not be labelled.
    """
    found, rows = np.zeros((len(boxes), _LEADER)), np.flatnonzero(ways.on_lane | (speed > 2.5))
    gap_m, xy, along = motion.first_things(cloud, boxes[rows], ways.xy[rows, 0])
    hit = np.isfinite(gap_m)
    rows, gap_m, xy, along = rows[hit], gap_m[hit], xy[hit], along[hit]
    centre = np.column_stack([xy + along, np.zeros(len(rows))])
    size = np.full((len(rows), 3), (3, 1.6, 1))
    leaders = Boxes.upright(centre, size, np.arctan2(along[:, 1], along[:, 0]))
    theirs = motion.measure(cloud, leaders).velocity[:, 0].clip(min=0)
    near, closing = np.exp(-gap_m / (3 * speed[rows] + 5)), speed[rows] - theirs
    braking = np.minimum(closing * np.abs(closing) / (2 * gap_m), 4).clip(min=-2) / 2
    found[rows] = np.column_stack(
        [2 * near, gap_m / 20, np.tanh(theirs), near * closing / 2, braking]
    )
    return found


@jit
def _surroundings(bodies_cm: Ints, lanes: Floats, boxes: Floats) -> Floats:
    """(N, _SURROUNDINGS): how near the next obstacle is; how near, to which side and at what angle
    the actor's lane is; and for bands ahead, whether lanes lead on, to the left and to the right.
    """
    found = np.zeros((len(boxes), _SURROUNDINGS))
    for row in range(len(boxes)):
        cos, sin, out = np.cos(boxes[row, 4]), np.sin(boxes[row, 4]), found[row]
        gap_m, nearest_m2 = _AHEAD_M, np.inf
        for point in range(len(bodies_cm)):
            dx = bodies_cm[point, 0] * M_PER_CM - boxes[row, 0]
            dy = bodies_cm[point, 1] * M_PER_CM - boxes[row, 1]
            ahead_m = cos * dx + sin * dy - boxes[row, 2] / 2
            if (abs(cos * dy - sin * dx) < 0.8) & (ahead_m > 0.6):
                gap_m = min(gap_m, ahead_m)
        out[0] = np.exp(-gap_m / 10)
        for point in range(len(lanes)):
            dx, dy = lanes[point, 0] - boxes[row, 0], lanes[point, 1] - boxes[row, 1]
            x, y = cos * dx + sin * dy, cos * dy - sin * dx
            if not (abs(y) < 5 and -1 < x < _AHEAD_M):
                continue
            on = cos * lanes[point, 2] + sin * lanes[point, 3]
            left = cos * lanes[point, 3] - sin * lanes[point, 2]
            if on > 0.7 and x * x + y * y < nearest_m2:
                nearest_m2 = x * x + y * y
                nearness = np.exp(-nearest_m2 / 2)
                out[1], out[2], out[3] = nearness, y * nearness, 3 * left * nearness
            band = 4 + 3 * int(max(x, 0.0) * _BANDS / _AHEAD_M)
            if on > 0.98 and abs(y) < 1:
                out[band] = 1
            elif 0.75 < on < 0.95 and 0 < y * np.sign(left) < 2.5:
                out[band + (1 if left > 0 else 2)] = 1
    return found
