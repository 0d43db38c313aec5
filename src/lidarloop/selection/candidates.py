"""From the suspects of a scene to its regions, each with its route, worth and price."""

import copy
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import shapely

from lidarloop.costs import Route
from lidarloop.geometry import Bools, Floats, Grid, Ints, Rows
from lidarloop.scene import DETECTED, IGNORED, Area
from lidarloop.scene.coverage import within
from lidarloop.selection.routing import ROUTES, Terms
from lidarloop.selection.suspects import Suspects
from lidarloop.selection.worth import Appraisal

_SLIVER, _SLIVER_M2 = 0.05, 25.0
"""A cell is offered only if more than this share of it, or this area, is for sale."""
_SURPRISES_PER_M2 = 0.0025
"""Actors that are not even suspected, for each square metre on which something stands."""
_BACKGROUND = 1.0
"""The worth of looking for one of those. It also teaches what is no actor."""


@dataclass(frozen=True, eq=False)
class Candidates(Rows):
    """Regions that could be bought, with all that a strategy may know of them."""

    scene: Ints
    """(N,) into the pool's scenes."""
    cell: Ints
    """(N,) of the grid."""
    route: Ints
    """(N,) into `ROUTES`: the one that gives the most worth for the time."""
    luck: Floats
    """(N,) uniform from 0 to 1. It is drawn by scene, so no way of cutting up the work moves it."""
    actors: Floats
    """(N,) how many detections the region holds; with no model, how many actors it seems to."""
    expected_labels: Floats
    """(N,) the estimate by which a budget is spent. It counts what the model may have missed."""
    expected_s: Floats
    """(N,) labeller time, once the scene is open."""
    price_s: Floats
    """(N,) the same, but under a budget of labels each is priced as if drawn."""
    forecast_entropy: Floats
    """(N,) of the detections' mixture weights, summed, in nats."""
    detection_entropy: Floats
    """(N,) of the detections' scores, summed, in nats."""
    worth: Floats
    kind: Ints
    """(N,) of the suspect that is worth the most, as in `Appraisal`."""
    repeat: Bools
    """Most of its actors are better bought in other scenes, or have been."""
    features: Floats
    """(N, D) the network's, of the whole scene. D is 0 unless the strategy needs them."""


@dataclass(frozen=True, eq=False)
class Offer:
    """One scene's ground. The arrays have a row for each cell of the grid."""

    scene: int
    grid: Grid
    for_sale: Mapping[Route, Area]
    has_points: Bools
    """Or the centre of a suspect, which may lie behind its points."""
    cluttered_m2: Floats
    """On how much of each cell something stands."""
    in_sight: Floats
    """The share of each cell that a camera sees."""
    future_s: float
    """For how long an actor will be followed, and paid for."""
    has_model: bool
    features: Floats


class _Quote(NamedTuple):
    """By cell, for one route."""

    offered: Bools
    labels: Floats
    seconds: Floats
    price_s: Floats
    worth: Floats
    repeats: Floats


def candidates_of(
    offer: Offer, suspects: Suspects, appraisal: Appraisal, terms: Terms, rng: np.random.Generator
) -> Candidates:
    """The cells of one scene that hold a point and some ground that is for sale."""
    from scipy.special import entr  # SciPy takes a while to import.

    grid, luck = offer.grid, rng.random(offer.grid.count)
    by_route = np.array(
        [_quote(route, offer, suspects, appraisal, terms) for route in terms.routes]
    )
    quotes = _Quote(*by_route.swapaxes(0, 1))
    # A 2D task is no bargain if it is cheap only because its camera misses the actors.
    thorough = quotes.labels >= quotes.labels.max(axis=0) / 2
    merit = (1e-6 + quotes.worth) / quotes.seconds
    best = np.where(quotes.offered, merit * thorough, -1).argmax(axis=0)
    cells = np.flatnonzero(quotes.offered.any(axis=0))
    quote = _Quote(*by_route[best[cells], :, cells].T.astype(np.float32))

    def total(weights: Floats) -> Floats:
        return grid.total(suspects.boxes.xy, weights * suspects.for_sale)[cells].astype(np.float32)

    score = suspects.detection_score
    detected, kind = score >= DETECTED, np.full(grid.count + 1, IGNORED, np.int16)
    rising = np.argsort(appraisal.worth)
    kind[grid.cell_of(suspects.boxes.xy[rising])] = appraisal.kind[rising]
    return Candidates(
        scene=np.full(len(cells), offer.scene, np.int32),
        cell=cells.astype(np.int32),
        route=np.array([ROUTES.index(route) for route in terms.routes], np.int8)[best[cells]],
        luck=luck[cells],
        actors=total(1.0 * detected if offer.has_model else suspects.score),
        expected_labels=quote.labels,
        expected_s=quote.seconds,
        price_s=quote.price_s,
        forecast_entropy=total(detected * suspects.forecast_entropy),
        detection_entropy=total(entr(score) + entr(1 - score)),
        worth=quote.worth,
        kind=kind[cells],
        repeat=quote.repeats > quote.labels / 2,
        features=np.tile(offer.features.astype(np.float32), (len(cells), 1)),
    )


def _quote(
    route: Route, offer: Offer, suspects: Suspects, appraisal: Appraisal, terms: Terms
) -> _Quote:
    grid, prices, xy = offer.grid, terms.prices, suspects.boxes.xy
    share = _shares_within(grid, offer.has_points, offer.for_sale[route])
    labelled, covered = within(offer.for_sale[route], xy), share
    if route is Route.LIFT:
        labelled, covered = labelled & (suspects.lift_odds > 0), share * offer.in_sight
    chance, surprises = (
        appraisal.chance * labelled,
        _SURPRISES_PER_M2 * offer.cluttered_m2 * covered,
    )
    surprise_s = prices.label_s(route if route is Route.LIFT else Route.DRAW, offer.future_s)
    looking_s = prices.region_s(grid.cell_m**2, opens_scene=False) * share + 1e-3
    labels = grid.total(xy, chance) + surprises
    seconds = grid.total(xy, chance * terms.label_s(route, suspects, offer.future_s))
    seconds += surprises * surprise_s + looking_s
    as_drawn_s = labels * prices.label_s(Route.DRAW, offer.future_s) + looking_s
    worth = grid.total(xy, labelled * appraisal.worth * terms.quality(route, suspects))
    return _Quote(
        offered=(share > min(_SLIVER, _SLIVER_M2 / grid.cell_m**2)) & (covered > 0),
        labels=labels,
        seconds=seconds,
        price_s=as_drawn_s if terms.counts_labels else seconds,
        worth=worth + _BACKGROUND * surprises,
        repeats=grid.total(xy, chance * appraisal.repeat),
    )


def _shares_within(grid: Grid, wanted: Bools, area: Area) -> Floats:
    """(count,) how much of each wanted cell lies in an area, which is part of the grid."""
    shares = wanted.astype(np.float64)
    if area.area < grid.outline.area * (1 - 1e-9):
        polygons, area = grid.polygons(np.flatnonzero(wanted)), copy.copy(area)
        shapely.prepare(area)  # On a copy: a prepared geometry must not be shared between threads.
        own = shapely.covers(area, polygons).astype(np.float64)
        cut = (own == 0) & shapely.intersects(area, polygons)  # Only these need slow clipping.
        own[cut] = shapely.area(shapely.intersection(polygons[cut], area)) / grid.cell_m**2
        shares[wanted] = own
    return shares
