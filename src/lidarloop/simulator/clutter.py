"""Where the poles, trees, hedges and buildings stand."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import shapely

from lidarloop.geometry import Boxes, Floats, Rows, Texts
from lidarloop.simulator.roads import PAVEMENT_M
from lidarloop.simulator.shapes import ClutterKind, sample_size


@dataclass(frozen=True, eq=False)
class Standing(Rows):
    """Things that never move."""

    category: Texts
    boxes: Boxes


class _Row(NamedTuple):
    kinds: tuple[ClutterKind, ...]
    back_m: tuple[float, float]
    """The range of distances from the kerb to an item's near face."""
    gap_m: tuple[float, float]
    """The range of the mean gap between items, from kerb to kerb."""


_AT_THE_KERB = _Row(("pole", "pole", "sign", "tree"), (0.4, 0.6), (8, 35))
_BEHIND_THE_PAVEMENT = (
    _Row(("bush", "bush", "bush", "wall", "fence"), (PAVEMENT_M + 1.0, PAVEMENT_M + 1.8), (2, 25)),
    _Row(("building", "building", "tree"), (PAVEMENT_M + 3.0, PAVEMENT_M + 10), (3, 30)),
)


def on_ground(xy: Floats, size: Floats, yaw: Floats) -> Boxes:
    """Upright boxes that stand on the plane z = 0."""
    return Boxes.upright(np.column_stack([xy, size[:, 2] / 2]), size, yaw)


def street_furniture(kerbs: Sequence[Floats], rng: np.random.Generator) -> Standing:
    """Poles, signs and trees just to the right of each (P, 2) line."""
    return Standing.concatenate([_lined(kerb, _AT_THE_KERB, rng) for kerb in kerbs])


def frontage(kerbs: Sequence[Floats], rng: np.random.Generator) -> Standing:
    """Hedges, walls and buildings, behind a pavement to the right of each (P, 2) line."""
    rows = [_lined(kerb, row, rng) for kerb in kerbs for row in _BEHIND_THE_PAVEMENT]
    return Standing.concatenate(rows)


def clear_of(clutter: Standing, shapes: Any, margin_m: float) -> Standing:
    """The clutter that stays at least the margin from each of an array of shapely's shapes."""
    outlines = shapely.polygons(clutter.boxes.footprints())
    in_the_way, _ = shapely.STRtree(shapes).query(outlines, "dwithin", margin_m)
    return clutter[np.delete(np.arange(len(clutter)), in_the_way)]


def _lined(kerb: Floats, row: _Row, rng: np.random.Generator) -> Standing:
    station_m = np.concatenate([[0], np.cumsum(np.hypot(*np.diff(kerb, axis=0).T))])
    mean_gap_m = rng.uniform(*row.gap_m)
    kinds, sizes, places_m, end_m = [], [], [], 0.0
    while True:
        kind = row.kinds[int(rng.random() * len(row.kinds))]
        size = sample_size(kind, rng)
        end_m += rng.exponential(mean_gap_m) + size[0]
        if end_m > station_m[-1]:
            break
        kinds.append(kind)
        sizes.append(size)
        places_m.append(end_m - size[0] / 2)
    size, line = np.reshape(sizes, (-1, 3)), kerb @ [1, 1j]
    foot = np.interp(places_m, station_m, line)
    yaw = np.angle(np.interp(np.add(places_m, 1), station_m, line) - foot)
    # A tree's crown hangs over whatever is beside its trunk.
    half_m = np.where([kind == "tree" for kind in kinds], 0, size[:, 1] / 2)
    centre = foot - 1j * np.exp(1j * yaw) * (rng.uniform(*row.back_m, len(size)) + half_m)
    xy = np.column_stack([centre.real, centre.imag])
    return Standing(np.array(kinds, "U8"), on_ground(xy, size, yaw))
