"""An actor's own points, seen from a guess at its box. The refiner mends the guess from them.

Cells of half a metre find an actor, but cannot place a pedestrian's box. A few dozen labels are
enough to learn that from points, since each can be guessed wrongly in endless ways.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from lidarloop.geometry import Boxes, Floats, Ints, Rows, jit, rotate_xy
from lidarloop.geometry.overlap import rectangles
from lidarloop.perception.cloud import M_PER_CM, Cloud

POINT_TERMS, CONTEXT_TERMS = 6, 8
GUESS_TERMS = 7
"""x, y, yaw, the bottom above the ground, and log length, width and height."""

_PATCH_POINTS, _CLOSEUP_POINTS = 96, 32
_LOWEST_CM = 20
_MARGIN_M = 0.45


@dataclass(frozen=True, eq=False)
class Patches(Rows):
    """The points about N boxes, each in the frame of its box, with heights above the ground."""

    points: Floats
    """(N, P, 3), of which the first `count` are real."""
    count: Ints
    sensor_xy: Floats
    own: Floats
    """(N, GUESS_TERMS) the boxes themselves."""
    class_index: Ints

    @classmethod
    def about(cls, cloud: Cloud, boxes: Boxes, class_index: Ints) -> Self:
        own = np.zeros((len(boxes), GUESS_TERMS))
        own[:, 3], own[:, 4:] = cloud.bottoms_m(boxes), np.log(np.maximum(boxes.size, 0.05))
        standing = cloud.between_cm(_LOWEST_CM)
        points, count = _patches(standing, rectangles(boxes), boxes.size[:, 2] + own[:, 3])
        return cls(points, count, rotate_xy(-boxes.xy, -boxes.yaw), own, class_index)

    def varied(self, rng: np.random.Generator) -> Self:
        """As if each actor were of a slightly different size."""
        stretch = rng.uniform(-0.08, 0.08, (len(self), 3))
        points = self.points * np.exp(stretch, dtype=np.float32)[:, None]
        return replace(self, points=points, own=self.own + np.pad(stretch, ((0, 0), (4, 0))))

    def guessed(self, rng: np.random.Generator) -> Floats:
        """(N, GUESS_TERMS), from as wrong as the detector's boxes to nearly right."""
        length_m = np.exp(self.own[:, 4])
        spread = np.tile([0.15, 0.15, 0.08, 0.08, 0.16, 0.13, 0.08], (len(self), 1))
        spread[:, :3] += np.column_stack([0.07 * length_m, 0.03 * length_m, 0.3 / length_m])
        return self.own + rng.normal(0, spread * rng.uniform(0.15, 1.2, (len(self), 1)))

    def seen_from(self, guess: Floats, rng: np.random.Generator | None = None) -> Closeups:
        """With a generator, of a random part of the points."""
        phase = np.full(len(self), 0.5) if rng is None else rng.random(len(self))
        return Closeups(*_closeups(self.points, self.count, self.sensor_xy, guess, phase))


class Closeups(NamedTuple):
    """In the frames of the guesses, mirrored so that the sensor is always on the same side."""

    points: Floats
    """(N, P, POINT_TERMS)."""
    context: Floats
    """(N, CONTEXT_TERMS)."""
    signs: Floats
    """(N, GUESS_TERMS) which undo the mirroring of a change. Zero where no point was seen."""

    def changed(self, guess: Floats, change: Floats) -> Floats:
        change = change * self.signs
        return guess + np.column_stack([rotate_xy(change[:, :2], guess[:, 2]), change[:, 2:]])

    def change_to(self, guess: Floats, wanted: Floats) -> Floats:
        change = wanted - guess
        return np.column_stack([rotate_xy(change[:, :2], -guess[:, 2]), change[:, 2:]]) * self.signs


def boxes_of(guess: Floats, about: Boxes, cloud: Cloud) -> Boxes:
    """From the frames of the boxes that the patches were cut about, to the scene's."""
    xy, size = about.xy + rotate_xy(guess[:, :2], about.yaw), np.exp(guess[:, 4:].clip(-3, 3.5))
    return cloud.standing(xy, guess[:, 3], size, about.yaw + guess[:, 2])


@jit
def _patches(standing_cm: Ints, boxes: Floats, tops_m: Floats) -> tuple[Floats, Ints]:
    points = np.zeros((len(boxes), _PATCH_POINTS, 3), np.float32)
    counts, near = np.zeros(len(boxes), np.int64), np.empty((len(standing_cm), 3), np.float32)
    for row, box in enumerate(boxes):
        cos, sin, count = np.cos(box[4]), np.sin(box[4]), 0
        half_x, half_y = 0.7 * box[2] + 0.9, box[3] / 2 + 0.1 * box[2] + 0.9
        for point in range(len(standing_cm)):
            dx = standing_cm[point, 0] * M_PER_CM - box[0]
            if abs(dx) > half_x + half_y:
                continue
            dy, z = standing_cm[point, 1] * M_PER_CM - box[1], standing_cm[point, 2] * M_PER_CM
            x, y = cos * dx + sin * dy, cos * dy - sin * dx
            if abs(x) < half_x and abs(y) < half_y and z < tops_m[row] + 0.9:
                near[count, 0], near[count, 1], near[count, 2] = x, y, z
                count += 1
        counts[row] = min(count, _PATCH_POINTS)
        for place in range(counts[row]):
            points[row, place] = near[place * count // counts[row]]
    return points, counts


@jit
def _closeups(
    patches: Floats, counts: Ints, sensor_xy: Floats, guesses: Floats, phase: Floats
) -> tuple[Floats, Floats, Floats]:
    points = np.zeros((len(guesses), _CLOSEUP_POINTS, POINT_TERMS), np.float32)
    context = np.zeros((len(guesses), CONTEXT_TERMS), np.float32)
    signs, near = np.zeros((len(guesses), GUESS_TERMS)), np.empty((_PATCH_POINTS, 3))
    for row, guess in enumerate(guesses):
        cos, sin, count = np.cos(guess[2]), np.sin(guess[2]), 0
        half_x, half_y = np.exp(guess[4]) / 2, np.exp(guess[5]) / 2
        top_m = guess[3] + np.exp(guess[6])
        for point in patches[row, : counts[row]]:
            dx, dy = point[0] - guess[0], point[1] - guess[1]
            x, y = cos * dx + sin * dy, cos * dy - sin * dx
            within = abs(x) < 1.2 * half_x + _MARGIN_M and abs(y) < 1.1 * half_y + _MARGIN_M
            if within and point[2] < top_m + _MARGIN_M:
                near[count, 0], near[count, 1], near[count, 2] = x, y, point[2]
                count += 1
        if not count:
            continue
        dx, dy = sensor_xy[row, 0] - guess[0], sensor_xy[row, 1] - guess[1]
        ahead, left, range_m = cos * dx + sin * dy, cos * dy - sin * dx, np.hypot(dx, dy) + 1e-6
        signs[row] = 1
        signs[row, 0], signs[row, 1] = np.copysign(1, ahead), np.copysign(1, left)
        signs[row, 2] = signs[row, 0] * signs[row, 1]
        context[row, :4] = guess[3:]
        context[row, 4], context[row, 5] = abs(ahead) / range_m, abs(left) / range_m
        context[row, 6], context[row, 7] = np.log(count) / 3, range_m / 30
        for place in range(_CLOSEUP_POINTS):
            x, y, z = near[int((place + phase[row]) * count / _CLOSEUP_POINTS) % count]
            out = points[row, place]
            out[0], out[1] = signs[row, 0] * x / (half_x + 0.2), signs[row, 1] * y / (half_y + 0.2)
            out[2], out[3] = 2 * max(abs(x) - half_x, -1.0), 2 * max(abs(y) - half_y, -1.0)
            out[4], out[5] = max(z - top_m, -1.0), z - 1
    return points, context, signs
