"""What a label would cost by each route, and how good it would be."""

from dataclasses import dataclass

import numpy as np

from lidarloop.costs import Prices, Route
from lidarloop.geometry import Floats
from lidarloop.scene import DETECTED
from lidarloop.scene.hits import vehicle_sized
from lidarloop.selection.suspects import Suspects

ROUTES = tuple(Route)
"""Arrays name a route by its place here."""

_HARM = 2
"""A wrong box does harm, so a lift is worth its chance of being right to this power, and
less again if it is more likely wrong."""
_SMALL_FITS = 0.85
"""The share of sure pre-labels of pedestrians and cyclists that are good enough to correct."""


@dataclass(frozen=True)
class Terms:
    """How a round may buy."""

    routes: tuple[Route, ...]
    prices: Prices
    counts_labels: bool
    """The budget is in labels, so one is as dear as another whatever its route."""

    @property
    def thrift(self) -> float:
        """How many 2D boxes the cheapest 3D box would buy, where that saves anything, and else 1.

        Prices are known, while the boldest guesses at worth are the most overrated. So this saving
        counts twice, or a few doubtful actors drawn in 3D would take most of a budget.
        """
        if self.counts_labels or Route.LIFT not in self.routes:
            return 1.0
        return max(min(self.prices.correct_s, self.prices.draw_s) / self.prices.box_2d_s, 1.0)

    def label_s(self, route: Route, suspects: Suspects, future_s: float) -> Floats:
        """(N,) the expected price of each, if it is an actor."""
        if route is not Route.CORRECT:
            return np.full(len(suspects), self.prices.label_s(route, future_s))
        shown = suspects.detection_score >= DETECTED
        good = shown * suspects.chance
        good *= np.where(vehicle_sized(suspects.boxes.size), 1, _SMALL_FITS)
        corrected_s, drawn_s = (self.prices.label_s(way, future_s) for way in (route, Route.DRAW))
        return good * corrected_s + (1 - good) * drawn_s

    def quality(self, route: Route, suspects: Suspects) -> Floats:
        """(N,) what each one's label would count for, beside a person's 3D box."""
        if route is Route.LIFT:
            odds = suspects.lift_odds
            return odds**_HARM * np.where(odds > 0.5, self.thrift, odds)
        return np.ones(len(suspects))

    def bargain(self, suspects: Suspects) -> Floats:
        """(N,) quality for the price, by the best route."""
        each = np.array([self.quality(route, suspects) for route in self.routes])
        if not self.counts_labels:
            each = each / [self.label_s(route, suspects, 0) for route in self.routes]
        return each.max(axis=0)
