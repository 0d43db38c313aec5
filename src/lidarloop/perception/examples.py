"""One partly labelled scene, made ready for training."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import shapely
from numpy.typing import NDArray

from lidarloop.geometry import Bools, Boxes, Floats
from lidarloop.perception import motion
from lidarloop.perception.closeups import Patches
from lidarloop.perception.cloud import M_PER_CM, Cloud
from lidarloop.perception.futures import Futures
from lidarloop.perception.raster import CELL_M
from lidarloop.scene import IGNORED, Area, Coverage, Labels
from lidarloop.scene.coverage import within

CROP_CELLS = 32
CROP_SHIFT_M = 2.0
"""A crop's centre lies up to this far, along each axis, from the place that it was cut for."""

_CROP_REACH_M = CROP_CELLS * CELL_M * 0.77 + CROP_SHIFT_M
_ABOUT_A_BOX_M = 1.2
"""Far enough from a centre to take in the anchors that must fire."""


@dataclass(frozen=True, eq=False)
class Example:
    cloud: Cloud
    """Only as much as a crop can reach."""
    covered_bits: NDArray[np.uint8]
    """(classes, M, M / 8): `covered`, packed, since thousands of examples are held."""
    actors: Floats
    """(N, 9) x, y, bottom above the ground, length, width, height, yaw, class and confidence."""
    taught: Bools
    """(N,) the actors that are covered and were hit by a ray: crops are cut around them."""
    other_places: Floats
    """(P, 2) covered places to cut crops around, mostly where something stands."""
    patches: Patches
    """Of the taught actors."""
    futures: Futures

    @classmethod
    def of(
        cls,
        cloud: Cloud,
        labels: Labels,
        coverage: Coverage,
        class_names: Sequence[str],
        rng: np.random.Generator,
        *,
        followed: bool = False,
    ) -> Self:
        """Labels outside the coverage of their class teach nothing, unless they are `followed`.

        Then each covers its own ground: those are the futures of labels of earlier scenes.
        """
        masks = {area: _mask(area, cloud.range_m) for area in {coverage[c] for c in class_names}}
        covered = np.stack([masks[coverage[name]] for name in class_names], axis=-1)
        other_places, boxes = _other_places(cloud, covered.max(axis=-1), rng), labels.boxes
        # Nothing can be learnt of an actor that no ray hit, but its place is not background.
        class_index = np.where(motion.points_on(cloud, boxes), labels.class_index, IGNORED)
        taught = np.zeros(len(labels), bool)
        for index, name in enumerate(class_names):
            taught |= (class_index == index) & (followed | within(coverage[name], boxes.xy))
        taught &= (np.abs(boxes.xy) <= cloud.range_m).all(axis=1)
        if followed:
            covered |= _mask(_own_ground(boxes[taught]), cloud.range_m)[..., None]
        actors = [boxes.xy, cloud.bottoms_m(boxes), boxes.size, boxes.yaw, class_index]
        return cls(
            cloud.near(np.vstack([boxes.xy[taught], other_places]), _CROP_REACH_M),
            np.packbits(covered.transpose(2, 0, 1), axis=2),
            np.column_stack([*actors, labels.confidence]),
            taught,
            other_places,
            Patches.about(cloud, boxes[taught], class_index[taught]),
            Futures.of_labels(cloud, labels[taught], rng),
        )

    @property
    def covered(self) -> Bools:
        """(M, M, classes) over the scene, in cells of `CELL_M` about the ego."""
        cells = np.unpackbits(self.covered_bits, axis=2, count=self.covered_bits.shape[1])
        return cells.view(bool).transpose(1, 2, 0)

    def weighted(self, factor: float) -> Self:
        actors = np.column_stack([self.actors[:, :-1], factor * self.actors[:, -1]])
        return replace(self, actors=actors, futures=self.futures.weighted(factor))


def _own_ground(boxes: Boxes) -> Area:
    about = (shapely.Point(xy).buffer(_ABOUT_A_BOX_M, quad_segs=2) for xy in boxes.xy)
    return shapely.GeometryCollection([*about, *map(shapely.Polygon, boxes.footprints())])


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
