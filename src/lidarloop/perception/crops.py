"""Batches of crops around the coverage, so that training costs what was labelled, not the scene."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from lidarloop.geometry import Bools, Floats, jit
from lidarloop.perception import raster
from lidarloop.perception.examples import CROP_CELLS, CROP_SHIFT_M, Example
from lidarloop.perception.network import ANCHOR_M, BOX_TERMS
from lidarloop.perception.raster import CELL_M, Window

_ON_ACTORS = 0.6
_LENGTH_BANDS_M = (5.3, 7.5)
_RIM = 2
"""Anchors this near a crop's edge see too little to be judged."""
_POSITIVE_M = 0.8
"""An anchor this near an actor's centre must fire."""
_NEAR_M = 1.6
"""One this near learns the actor's box, and is neither a positive nor a negative."""


class Batch(NamedTuple):
    """B crops of 2A by 2A raster cells, and so of A by A anchors, for C classes."""

    rasters: Floats
    """(B, 2A, 2A, CHANNELS)."""
    covered: Bools
    """(B, 2A, 2A, C)."""
    positive: Floats
    """(B, A, A, C) weights that sum to an actor's confidence over its anchors."""
    negative: Bools
    """(B, A, A, C): covered, and near no actor of the class and no ignored one."""
    terms: Floats
    """(B, A, A, BOX_TERMS) of the nearest actor."""
    terms_weight: Floats
    """(B, A, A) weights that sum to an actor's confidence."""


class Crops:
    """Draws crops about labels, whatever else their scenes hold, and about other covered places."""

    def __init__(self, examples: Sequence[Example]) -> None:
        self._examples = examples
        taught = [example.actors[example.taught] for example in examples]
        self._actors = _Places([actors[:, :2] for actors in taught], rarity(np.vstack(taught)))
        others = [example.other_places for example in examples]
        self._others = _Places(others, np.ones(sum(map(len, others))))

    def batch(self, count: int, rng: np.random.Generator) -> Batch:
        on_actors = round(_ON_ACTORS * count) if self._actors else 0
        places = self._actors.draw(on_actors, rng) + self._others.draw(count - on_actors, rng)
        shifts = rng.uniform(-CROP_SHIFT_M, CROP_SHIFT_M, (count, 2))
        crops = [
            (self._examples[example], Window.random(CROP_CELLS, xy + shift, rng))
            for (example, xy), shift in zip(places, shifts, strict=True)
        ]
        batch = cut(crops, rng.integers(-10, 11, count).tolist())
        # The same weights must serve logs with no map and scenes with no past.
        batch.rasters[rng.random(count) < 0.3, ..., raster.LANE_CHANNELS] = 0
        batch.rasters[rng.random(count) < 0.15, ..., raster.PAST_CHANNELS] = 0
        return batch


class _Places:
    def __init__(self, by_example: list[Floats], weights: Floats) -> None:
        self._example = np.repeat(np.arange(len(by_example)), [len(xy) for xy in by_example])
        self._xy = np.vstack(by_example)
        self._ends = np.cumsum(weights)

    def __len__(self) -> int:
        return len(self._xy)

    def draw(self, count: int, rng: np.random.Generator) -> list[tuple[int, Floats]]:
        rows = np.searchsorted(self._ends, rng.random(count) * self._ends[-1]) if count else []
        return [(int(self._example[row]), self._xy[row]) for row in rows]


def rarity(actors: Floats) -> Floats:
    """Weights that favour rare classes and lengths. Without them, every bus is taken for a car."""
    kinds = np.column_stack([actors[:, 7], np.searchsorted(_LENGTH_BANDS_M, actors[:, 3])])
    _, kind, counts = np.unique(kinds, axis=0, return_inverse=True, return_counts=True)
    return counts[kind.ravel()] ** -0.5


def cut(crops: Sequence[tuple[Example, Window]], lifts_cm: Sequence[int]) -> Batch:
    """Draw each example through its window, with what each anchor should answer."""
    cells, classes = crops[0][1].cells, len(crops[0][0].covered_bits)
    fine, coarse = (len(crops), cells, cells), (len(crops), cells // 2, cells // 2)
    batch = Batch(
        np.zeros((*fine, raster.CHANNELS), np.float32),
        np.zeros((*fine, classes), bool),
        np.zeros((*coarse, classes), np.float32),
        np.zeros((*coarse, classes), bool),
        np.zeros((*coarse, BOX_TERMS), np.float32),
        np.zeros(coarse, np.float32),
    )
    for (example, window), lift_cm, *rows in zip(crops, lifts_cm, *batch, strict=True):
        picture, covered, positive, negative, terms, terms_weight = rows
        raster.draw(example.cloud, window, picture, lift_cm)
        matrix, centre_xy = window.window_from_scene, window.centre_xy
        scene_from_window = matrix.T / window.scale**2
        in_scene = example.covered
        _look_up(in_scene, scene_from_window, centre_xy, CELL_M, 0, covered)
        _look_up(in_scene, scene_from_window, centre_xy, ANCHOR_M, _RIM, negative)
        actors = _into_window(example.actors, matrix, centre_xy, window.scale, lift_cm / 100)
        _assign(actors, positive, negative, terms, terms_weight)
    return batch


@jit
def _look_up(
    covered: Bools,
    scene_from_window: Floats,
    centre_xy: Floats,
    step_m: float,
    rim: int,
    out: Bools,
) -> None:
    """Sample the scene's coverage at the centres of a window's squares of side `step_m`."""
    m, half = scene_from_window, len(covered) / 2
    for i in range(rim, len(out) - rim):
        for j in range(rim, len(out) - rim):
            x, y = (i + 0.5 - len(out) / 2) * step_m, (j + 0.5 - len(out) / 2) * step_m
            u = (m[0, 0] * x + m[0, 1] * y + centre_xy[0]) / CELL_M + half
            v = (m[1, 0] * x + m[1, 1] * y + centre_xy[1]) / CELL_M + half
            if 0 <= u < 2 * half and 0 <= v < 2 * half:
                for index in range(out.shape[2]):
                    out[i, j, index] = covered[int(u), int(v), index]


@jit
def _into_window(
    actors: Floats, m: Floats, centre_xy: Floats, scale: float, lift_m: float
) -> Floats:
    moved = actors.copy()
    for actor in moved:
        x, y = actor[0] - centre_xy[0], actor[1] - centre_xy[1]
        cos, sin = np.cos(actor[6]), np.sin(actor[6])
        actor[0], actor[1] = m[0, 0] * x + m[0, 1] * y, m[1, 0] * x + m[1, 1] * y
        actor[2] = actor[2] * scale + lift_m
        for axis in range(3, 6):
            actor[axis] = max(actor[axis] * scale, 0.05)
        actor[6] = np.arctan2(m[1, 0] * cos + m[1, 1] * sin, m[0, 0] * cos + m[0, 1] * sin)
    return moved


@jit
def _assign(
    actors: Floats, positive: Floats, negative: Bools, terms: Floats, terms_weight: Floats
) -> None:
    """Give each covered anchor to its nearest actor. `negative` comes in as the covered anchors."""
    side, covered = len(negative), negative.copy()
    counts = np.zeros((len(actors), 2))
    owner, gap_m = np.full((side, side), -1), np.full((side, side), _NEAR_M)
    for row in range(len(actors)):
        x, y, _, length, width, _, yaw, kind, _ = actors[row]
        if max(abs(x), abs(y)) > (side * ANCHOR_M + length) / 2:
            continue
        cos, sin, index = np.cos(yaw), np.sin(yaw), int(kind)
        for i in range(side):
            for j in range(side):
                dx, dy = x - (i + 0.5 - side / 2) * ANCHOR_M, y - (j + 0.5 - side / 2) * ANCHOR_M
                distance_m = np.sqrt(dx * dx + dy * dy)
                if index < 0:
                    along_m, across_m = abs(cos * dx + sin * dy), abs(cos * dy - sin * dx)
                    if along_m < length / 2 + _POSITIVE_M and across_m < width / 2 + _POSITIVE_M:
                        negative[i, j, :] = False
                elif distance_m < _NEAR_M:
                    negative[i, j, index] = False
                    if covered[i, j, index] and distance_m < gap_m[i, j]:
                        owner[i, j], gap_m[i, j] = row, distance_m
    for i in range(side):
        for j in range(side):
            if owner[i, j] >= 0:
                counts[owner[i, j], 0] += 1
                counts[owner[i, j], 1] += gap_m[i, j] < _POSITIVE_M
    for i in range(side):
        for j in range(side):
            row, out = owner[i, j], terms[i, j]
            if row < 0:
                continue
            x, y, bottom, length, width, height, yaw, kind, confidence = actors[row]
            terms_weight[i, j] = confidence / counts[row, 0]
            if gap_m[i, j] < _POSITIVE_M:
                positive[i, j, int(kind)] = confidence / counts[row, 1]
            out[0], out[1] = (
                x - (i + 0.5 - side / 2) * ANCHOR_M,
                y - (j + 0.5 - side / 2) * ANCHOR_M,
            )
            out[2], out[3], out[4], out[5] = bottom, np.log(length), np.log(width), np.log(height)
            out[6], out[7], out[8], out[9] = (
                np.cos(2 * yaw),
                np.sin(2 * yaw),
                np.cos(yaw),
                np.sin(yaw),
            )
