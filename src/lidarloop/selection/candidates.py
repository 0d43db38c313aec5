"""From what a model says of a scene to what a strategy knows of its regions."""

import copy

import numpy as np
import shapely
from scipy.special import entr

from lidarloop.geometry import Floats, Grid
from lidarloop.scene import Area, Predictions
from lidarloop.scene.candidates import Candidates
from lidarloop.scene.coverage import within

_DETECTED = 0.3
_MISSED_SHARE = 0.3
"""A hint counts for less where a model has looked and found nothing."""
_SLIVER = 0.05
"""A cell is offered only if more than this share of it is for sale."""


def candidates_of(
    scene: int,
    grid: Grid,
    for_sale: Area,
    points_xy: Floats,
    hints: tuple[Floats, float],
    predictions: Predictions | None,
) -> Candidates:
    """The cells of one scene that hold a point and some ground that is `for_sale`.

    `hints` are (N, 2) places that look like actors, and the share of them that are.
    """
    cells = np.flatnonzero(grid.total(points_xy))
    cells = cells[_share_within(grid.polygons(cells), for_sale) > _SLIVER]

    def total(xy: Floats, weights: Floats | float) -> Floats:
        return grid.total(xy, weights * within(for_sale, xy).astype(np.float64))[cells]

    hinted, nothing = total(*hints), np.zeros(len(cells))
    if predictions is None:
        return Candidates(np.full(len(cells), scene), cells, hinted, hinted, nothing, nothing)
    found = predictions[predictions.score >= _DETECTED]
    xy, score = found.boxes.xy, found.score
    return Candidates(
        np.full(len(cells), scene),
        cells,
        actors=total(xy, 1.0),
        expected_labels=np.maximum(total(xy, score), _MISSED_SHARE * hinted),
        forecast_entropy=total(xy, entr(found.forecasts.weight).sum(axis=1)),
        detection_entropy=total(xy, entr(score) + entr(1 - score)),
    )


def _share_within(polygons: np.ndarray, area: Area) -> Floats:
    area = copy.copy(area)  # A prepared geometry must not be shared between threads.
    shapely.prepare(area)
    share = shapely.covers(area, polygons).astype(np.float64)
    cut = (share == 0) & shapely.intersects(area, polygons)  # Only these need the slow clipping.
    share[cut] = shapely.area(shapely.intersection(polygons[cut], area)) / shapely.area(
        polygons[cut]
    )
    return share
