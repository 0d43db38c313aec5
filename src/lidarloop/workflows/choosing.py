"""From a pool and a model to the regions that are worth buying."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, replace
from functools import cache, cached_property, partial
from itertools import chain, groupby
from pathlib import Path

import numpy as np

from lidarloop.costs import Budget, Route
from lidarloop.errors import InputError
from lidarloop.geometry import Floats, Grid
from lidarloop.parallel import runs, spread
from lidarloop.progress import Progress, silent, tracked
from lidarloop.project import Purpose, Region, RoundTotals
from lidarloop.scene import IGNORED, Area
from lidarloop.scene.coverage import surface
from lidarloop.selection import ROUTES, Candidates, Known, Strategy, Terms, shortlist
from lidarloop.workflows.campaign import Campaign
from lidarloop.workflows.predicting import Saved
from lidarloop.workflows.sight import cameras_with_pictures
from lidarloop.workflows.survey import Lot, Predictor, Surveyor

BY_STARTING_WEIGHTS = "by_starting_weights"
"""A key of a round's stored settings."""

_DOUBT = 20
"""A round of this many labels moves the estimates about half way to what it found."""
_SCENES_A_JOB = 16


@dataclass(frozen=True, eq=False)
class Choice:
    """How one round chooses."""

    campaign: Campaign
    strategy: Strategy
    routes: tuple[Route, ...]
    budget: Budget
    predictor: Predictor
    by_starting_weights: bool = False

    def regions(
        self,
        rng: np.random.Generator,
        progress: Progress = silent,
        *,
        ray: str | None = None,
        kept: Path | None = None,
    ) -> Iterator[Region]:
        """More regions than the budget buys, if there are so many: best first, with estimates."""
        if not self.campaign.split.pool:
            return iter(())
        uses_model = self.strategy.needs_model or Route.CORRECT in self.routes
        terms = Terms(self.routes, self.campaign.config.prices, self.budget.unit == "labels")
        predictor, seed = self.predictor if uses_model else None, int(rng.integers(2**63))
        surveyor = Surveyor(self.strategy, terms, self._grid, predictor, self.campaign.look, seed)
        jobs = runs(self._lots.values(), lambda lot: len(lot.scenes), _SCENES_A_JOB)
        with ExitStack() as stack:
            if predictor is not None and not isinstance(predictor, Saved):
                from lidarloop.training import one_thread  # Only a model needs torch.

                stack.enter_context(one_thread())
            order = partial(self.strategy.order, known=self.known)
            done = stack.enter_context(closing(spread(surveyor.survey, jobs, ray=ray, kept=kept)))
            parts = chain.from_iterable(tracked(done, len(jobs), "Scoring the pool", progress))
            return self._priced(shortlist(parts, order, self.budget))

    def corrections(self, route: Route) -> tuple[float, float]:
        """The starting weights expect far too many labels, so their rounds are reckoned apart."""
        store, name = self.campaign.store, self.strategy.name
        rounds, theirs = store.rounds(), store.rounds_with(BY_STARTING_WEIGHTS)
        alike = [r for r in rounds if (r.number in theirs) == self.by_starting_weights]
        return corrections(alike, name, route)[0], corrections(rounds, name, route)[1]

    def _priced(self, ranked: Candidates) -> Iterator[Region]:
        prices, pool = self.campaign.config.prices, self.campaign.split.pool
        factors, opened = {route: self.corrections(route) for route in self.routes}, set()
        cells = self._grid.polygons(np.arange(self._grid.count))
        for_sale = cache(lambda scene, route: self._lots[scene.log.id].for_sale(scene, route))
        for row in range(len(ranked)):
            scene, route = pool[ranked.scene[row]], ROUTES[ranked.route[row]]
            area = surface(cells[ranked.cell[row]] & for_sale(scene, route))
            more_labels, more_time = factors[route]
            labelling_s = float(ranked.expected_s[row]) - prices.region_s(area.area, False)
            seconds = more_labels * more_time * max(labelling_s, 0)
            seconds += prices.region_s(area.area, opens_scene=scene not in opened)
            opened.add(scene)
            labels = more_labels * float(ranked.expected_labels[row])
            yield Region(scene.key, area, route, labels, seconds)

    @cached_property
    def known(self) -> Known:
        config = self.campaign.config
        known = Known(config.selection, config.prices.open_scene_s, *self._owned[1])
        if not self.strategy.needs_features:
            return known
        if self.predictor is None or isinstance(self.predictor, Saved):
            raise InputError(
                f"{self.strategy.name} ranks by a network's features, which saved predictions "
                "lack. Choose another strategy, or leave out --predictions."
            )
        from lidarloop.workflows.learning import features_and_losses

        features, losses = features_and_losses(self.campaign, self.predictor)
        return replace(known, features=features, losses=losses)

    @cached_property
    def _grid(self) -> Grid:
        grid = self.campaign.config.grid
        return grid.model_copy(update={"cells": 1}) if self.strategy.whole_scenes else grid

    @cached_property
    def _lots(self) -> dict[str, Lot]:
        sold = defaultdict[tuple[str, Route], dict[int, Area]](dict)
        for route in self.routes:
            for (log, time), area in self.campaign.store.sold(route).items():
                sold[log, route][time] = area
        lots, first = {}, 0
        for log, own in groupby(self.campaign.split.pool, lambda scene: scene.log.id):
            scenes = list(own)
            by_route = {route: sold[log, route] for route in self.routes}
            on_offer = self.campaign.on_offer(scenes[0])
            lots[log] = Lot(first, scenes, on_offer, by_route, self._owned[0].get(log, {}))
            first += len(scenes)
        return lots

    @cached_property
    def _owned(self) -> tuple[dict[str, dict[int, Floats]], Floats]:
        """By log and time, where the labelled actors are; and (2, C) the drawn and the lifted."""
        classes = self.campaign.config.class_map()
        places, actors = {}, np.zeros((2, len(classes)))
        for log in self.campaign.store.logs_in_use() if self.strategy.needs_tracks else ():
            seen = self.campaign.observations(log)
            seen = seen[np.argsort(seen.timestamp_ns, kind="stable")]
            times, firsts = np.unique(seen.timestamp_ns, return_index=True)
            places[log] = dict(
                zip(times.tolist(), np.split(seen.boxes.xy, firsts)[1:], strict=True)
            )
            first = seen[np.unique(seen.actor, return_index=True)[1]]
            index, lifted = classes.index_of(first.category), 1 * (first.confidence < 1)
            np.add.at(actors, (lifted, index), index != IGNORED)
        return places, actors


def routes_for(
    campaign: Campaign, strategy: Strategy, forced: Route | None, budget: Budget, pre_labels: bool
) -> tuple[Route, ...]:
    """The routes among which each region gets its own.

    A budget in labels lifts nothing unless told to: it would buy worse labels, and no more.
    """
    if forced is Route.LIFT and not has_cameras(campaign):
        raise InputError("The lift route needs a camera, and these logs have none. Use draw.")
    if forced or not strategy.chooses_routes:
        return (forced or Route.DRAW,)
    lifts = budget.unit != "labels" and has_cameras(campaign)
    return (Route.DRAW,) + (Route.CORRECT,) * pre_labels + (Route.LIFT,) * lifts


def has_cameras(campaign: Campaign) -> bool:
    return any(
        map(cameras_with_pictures, dict.fromkeys(scene.log for scene in campaign.split.pool))
    )


def corrections(rounds: Iterable[RoundTotals], strategy: str, route: Route) -> tuple[float, float]:
    """What to multiply a route's estimates by: of a strategy's labels, and of the time a label.

    Each round was estimated with the factors of its day, so their errors compound.
    """
    labels = time = 1.0
    for chosen_by, part in ((r.strategy, part) for r in rounds for part in r.by_route):
        if (part.route, part.purpose) != (route, Purpose.LABEL) or not part.spent_s:
            continue
        if chosen_by == strategy:
            labels *= (part.labels + _DOUBT) / (part.estimated_labels + _DOUBT)
        if part.labels and part.estimated_labels and part.estimated_s:
            error = (part.spent_s / part.labels) / (part.estimated_s / part.estimated_labels)
            time *= error ** (part.labels / (part.labels + _DOUBT))
    return labels, time


def affordable(first: Sequence[Region], ranked: Iterable[Region], budget: Budget) -> list[Region]:
    """The regions that come `first`, and as many others as are expected to fit the budget."""
    chosen, spent = list[Region](), 0.0
    for region in chain(first, ranked):
        if (spent := spent + share_of(budget, region)) > 1:
            if len(chosen) <= len(first):
                raise InputError(
                    f"A budget of {budget} buys nothing: the first region is expected to hold "
                    f"{region.estimated_labels:.1f} labels and take {region.estimated_s:.0f} s. "
                    "Give a larger one."
                )
            break
        chosen.append(region)
    return chosen


def share_of(budget: Budget, region: Region) -> float:
    """As estimated. A check of a lifted label counts as a label."""
    labels = region.estimated_labels if region.purpose is Purpose.LABEL else 1
    return budget.share(labels, region.estimated_s)
