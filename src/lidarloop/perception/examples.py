"""One partly labelled scene, made ready for training."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import shapely

from lidarloop.geometry import Bools, Boxes, Floats, Ints, Rows, rotate_xy
from lidarloop.perception import cues
from lidarloop.perception.cloud import M_PER_CM, Cloud
from lidarloop.perception.raster import CELL_M
from lidarloop.scene import IGNORED, Area, Coverage, Labels
from lidarloop.scene.coverage import within

CROP_CELLS = 32
CROP_SHIFT_M = 2.0
"""A crop's centre lies up to this far, along each axis, from the place that it was cut for."""

_CROP_REACH_M = CROP_CELLS * CELL_M * 0.77 + CROP_SHIFT_M
_COPIES = 4


@dataclass(frozen=True, eq=False)
class Futures(Rows):
    """What the forecaster learns from, in the frame of each actor's box."""

    class_index: Ints
    features: Floats
    velocity: Floats
    xy: Floats
    """(N, STEPS, 2)."""
    seen: Bools
    confidence: Floats


@dataclass(frozen=True, eq=False)
class Example:
    cloud: Cloud
    """Only as much as a crop can reach."""
    covered: Bools
    """(M, M, classes) over the scene, in cells of `CELL_M` about the ego."""
    actors: Floats
    """(N, 9) x, y, bottom above the ground, length, width, height, yaw, class and confidence."""
    taught: Bools
    """(N,) the actors that are covered and were hit by a ray: crops are cut around them."""
    other_places: Floats
    """(P, 2) covered places to cut crops around, mostly where something stands."""
    futures: Futures

    @classmethod
    def of(
        cls,
        cloud: Cloud,
        labels: Labels,
        coverage: Coverage,
        class_names: Sequence[str],
        rng: np.random.Generator,
    ) -> Self:
        """Labels outside the coverage of their class teach nothing."""
        masks = {area: _mask(area, cloud.range_m) for area in {coverage[c] for c in class_names}}
        covered = np.stack([masks[coverage[name]] for name in class_names], axis=-1)
        # Nothing can be learnt of an actor that no ray hit, but its place is not background.
        class_index = np.where(cues.gather(cloud, labels.boxes).points, labels.class_index, IGNORED)
        boxes, taught = labels.boxes, np.zeros(len(labels), bool)
        for index, name in enumerate(class_names):
            taught |= (class_index == index) & within(coverage[name], boxes.xy)
        taught &= (np.abs(boxes.xy) <= cloud.range_m).all(axis=1)
        bottom_m = boxes.centre[:, 2] - boxes.size[:, 2] / 2 - cloud.ground.z_at(boxes.xy)
        actors = [boxes.xy, bottom_m, boxes.size, boxes.yaw, class_index, labels.confidence]
        other_places = _other_places(cloud, covered.max(axis=-1), rng)
        return cls(
            cloud.near(np.vstack([boxes.xy[taught], other_places]), _CROP_REACH_M),
            covered,
            np.column_stack(actors),
            taught,
            other_places,
            _futures(cloud, labels[taught & labels.future_seen.any(axis=1)], rng),
        )


def _mask(area: Area, range_m: float) -> Bools:
    half = int(np.ceil(range_m / CELL_M))
    centres_m = (np.arange(2 * half) - half + 0.5) * CELL_M
    mask = np.zeros((2 * half, 2 * half), bool)
    for part in shapely.get_parts(area):
        x0, y0, x1, y1 = part.bounds
        xs, ys = (slice(*np.searchsorted(centres_m, ends)) for ends in ((x0, x1), (y0, y1)))
        mask[xs, ys] |= shapely.intersects_xy(part, centres_m[xs, None], centres_m[ys])
    return mask


def _other_places(cloud: Cloud, covered: Bools, rng: np.random.Generator) -> Floats:
    """Every covered cell in which something stands, and one in a hundred of the bare ones."""
    half = len(covered) // 2
    cells = np.floor(cloud.bodies_cm[:, :2] * M_PER_CM / CELL_M).astype(int) + half
    wanted = np.zeros_like(covered)
    wanted[tuple(cells[((cells >= 0) & (cells < 2 * half)).all(axis=1)].T)] = True
    wanted.flat[rng.permutation(np.flatnonzero(covered))[::100]] = True
    return (np.argwhere(wanted & covered) - half + 0.5) * CELL_M


def _futures(cloud: Cloud, labels: Labels, rng: np.random.Generator) -> Futures:
    """Several copies of each actor, with boxes about as wrong as a detector's."""
    labels = labels[np.tile(np.arange(len(labels)), _COPIES)]
    true, count = labels.boxes, len(labels)
    turned_round = np.pi * (rng.random(count) < 0.25)
    guessed = Boxes.upright(
        true.centre + rng.normal(0, 0.03, (count, 3)) * true.size[:, :1],
        true.size * rng.uniform(0.92, 1.08, (count, 3)),
        true.yaw + rng.normal(0, 0.04, count) + turned_round,
    )
    told = cues.gather(cloud, guessed)
    xy = rotate_xy(labels.future_xy - true.xy[:, None], -told.boxes.yaw[:, None])
    return Futures(
        labels.class_index, told.features, told.velocity, xy, labels.future_seen, labels.confidence
    )
