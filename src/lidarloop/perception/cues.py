"""What the forecaster is told of each actor: its motion, its lanes, and what stands in its way."""

from dataclasses import dataclass, replace

import numpy as np

from lidarloop.geometry import Boxes, Floats, Ints, Rows, jit, wrap_angle
from lidarloop.geometry.overlap import rectangles
from lidarloop.perception import motion
from lidarloop.perception.cloud import M_PER_CM, Cloud

_AHEAD_M = 40.0
_BANDS = 4
_SURROUNDINGS = 4 + 3 * _BANDS
FEATURES = 8 + motion.EVIDENCE + _SURROUNDINGS

_BACKWARDS_MPS = 1.0


@dataclass(frozen=True, eq=False)
class Cues(Rows):
    """For N actors, each in the frame of its box."""

    boxes: Boxes
    """The given boxes, turned round where they would otherwise be driving backwards."""
    velocity: Floats
    """(N, 2) metres a second."""
    points: Floats
    features: Floats
    """(N, FEATURES), each of about unit size."""


def gather(cloud: Cloud, boxes: Boxes) -> Cues:
    moved = motion.measure(cloud, boxes)
    backwards = moved.velocity[:, 0] < -_BACKWARDS_MPS
    sign = np.where(backwards, -1.0, 1.0)[:, None]
    velocity, evidence = sign * moved.velocity, moved.evidence
    evidence[:, 3::4] *= sign
    yaw = wrap_angle(boxes.yaw + np.pi * backwards)
    boxes = replace(boxes, angles=np.column_stack([boxes.angles[:, :2], yaw]))
    speed = np.linalg.norm(velocity, axis=1)
    features = np.column_stack(
        [
            velocity / (5, 1),
            np.tanh(speed),
            np.log1p(moved.points) / 3,
            np.log(np.maximum(boxes.size[:, 0], 0.1)),
            np.full(len(boxes), cloud.ages_s[0] > 0),
            np.full(len(boxes), cloud.ages_s[-1] > 0),
            np.full(len(boxes), len(cloud.lanes) > 0),
            evidence,
            _surroundings(cloud.bodies_cm, cloud.lanes, rectangles(boxes)),
        ]
    )
    return Cues(boxes, velocity, moved.points, features)


@jit
def _surroundings(bodies_cm: Ints, lanes: Floats, boxes: Floats) -> Floats:
    """(N, _SURROUNDINGS): how near the next obstacle is; how near, to which side and at what angle
    the actor's lane is; and for bands ahead, whether lanes lead on, to the left and to the right.
    """
    found = np.zeros((len(boxes), _SURROUNDINGS))
    for row in range(len(boxes)):
        cos, sin, out = np.cos(boxes[row, 4]), np.sin(boxes[row, 4]), found[row]
        gap_m = _AHEAD_M
        for point in range(len(bodies_cm)):
            dx = bodies_cm[point, 0] * M_PER_CM - boxes[row, 0]
            dy = bodies_cm[point, 1] * M_PER_CM - boxes[row, 1]
            ahead_m = cos * dx + sin * dy - boxes[row, 2] / 2
            if abs(cos * dy - sin * dx) < 0.8 and ahead_m > 0.6:
                gap_m = min(gap_m, ahead_m)
        out[0] = np.exp(-gap_m / 10)
        for point in range(len(lanes)):
            dx, dy = lanes[point, 0] - boxes[row, 0], lanes[point, 1] - boxes[row, 1]
            x, y = cos * dx + sin * dy, cos * dy - sin * dx
            if not (-1 < x < _AHEAD_M and abs(y) < 5):
                continue
            on = cos * lanes[point, 2] + sin * lanes[point, 3]
            left = cos * lanes[point, 3] - sin * lanes[point, 2]
            nearness = np.exp(-(x * x + y * y) / 2)
            if on > 0.7 and nearness > out[1]:
                out[1], out[2], out[3] = nearness, y * nearness, 3 * left * nearness
            band = 4 + 3 * int(max(x, 0.0) * _BANDS / _AHEAD_M)
            if on > 0.98 and abs(y) < 1:
                out[band] = 1
            elif 0.75 < on < 0.95 and 0 < y * np.sign(left) < 2.5:
                out[band + (1 if left > 0 else 2)] = 1
    return found
