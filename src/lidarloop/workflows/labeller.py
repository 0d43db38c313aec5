"""A labeller who answers from the truth, and charges what a person would."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import TYPE_CHECKING

import numpy as np

from lidarloop.costs import Route
from lidarloop.geometry import Bools, iou_bev
from lidarloop.project import Delivered, Region
from lidarloop.scene import (
    IGNORED,
    STEP_S,
    Area,
    Coverage,
    Observations,
    Scene,
    SceneKey,
)
from lidarloop.scene.clock import in_future, key_times
from lidarloop.scene.coverage import surface, within
from lidarloop.scene.truth import Truth
from lidarloop.workflows import labeller_2d
from lidarloop.workflows.campaign import Campaign
from lidarloop.workflows.till import GOOD_PRE_LABEL_IOU, SHOWN_SCORE, Till

if TYPE_CHECKING:
    from lidarloop.perception.model import Model


@dataclass(frozen=True, eq=False)
class _Sight:
    """What one scene shows a labeller."""

    area: Area
    """Where they can tell that nothing is missing."""
    now: Observations
    later: Observations
    """The same actors at the steps of their futures."""
    pre_labelled: frozenset[str]
    """The actors that have a good pre-label."""


@dataclass(frozen=True, eq=False)
class SimulatedLabeller:
    """Labels every actor that shows in a region, and follows it for as long as the truth does."""

    campaign: Campaign
    truth: Callable[[str], Truth]
    """By log id."""
    model: "Model | None" = None
    """Pre-labels for the `correct` route. Without a good one, a box is drawn, at that price."""

    def quote(self, regions: Iterable[Region]) -> Iterator[tuple[Region, Delivered]]:
        """Work down the list, one region at a time, so that a caller can stop at a budget.

        The boxes are still the truth's: pass what is bought through `finish`.
        """
        store, sight = self.campaign.store, cache(partial(self._sight, cache(self._truth)))
        classes = self.campaign.config.class_map()
        till = Till(self.campaign, cache(store.paid_for))
        done = {key: set(actors) for key, actors in store.labelled_actors().items()}
        for region in regions:
            seen = sight(region.scene, region.route)
            # An actor on the edge between two regions goes with the one that is bought first.
            taken = done.setdefault(region.scene, set())
            fresh = np.array([actor not in taken for actor in seen.now.actor], bool)
            now = seen.now[within(region.area, seen.now.boxes.xy) & fresh]
            taken.update(now.actor)
            wanted = now.actor[classes.index_of(now.category) != IGNORED]
            rows = Observations.concatenate([now, seen.later[np.isin(seen.later.actor, wanted)]])
            routes = tuple(_route(region.route, actor in seen.pre_labelled) for actor in rows.actor)
            overhead_s, costs_s, drawn_s = till.charge(
                region, rows, routes, np.isin(rows.actor, wanted)
            )
            coverage = Coverage.of(surface(region.area & seen.area), classes.names)
            yield (
                region,
                Delivered(coverage, rows, routes, costs_s, overhead_s, len(wanted), drawn_s),
            )

    def finish(
        self, quoted: list[tuple[Region, Delivered]], rng: np.random.Generator
    ) -> list[Delivered]:
        """Put lifted boxes in place of the true ones, wherever only 2D boxes were paid for."""
        return labeller_2d.lifted(self.campaign.logs, self.campaign.config.class_map(), quoted, rng)

    def _truth(self, log: str) -> Truth:
        """An actor that people have labelled must not be stored, or paid for, a second time."""
        truth, store = self.truth(log), self.campaign.store
        in_use = {actor for _, actor in store.paid_for(log)}
        if in_use <= set(truth.observations.actor.tolist()):
            return truth
        from lidarloop.workflows.tasks.identity import named_as_stored  # It is slow to import.

        classes = self.campaign.config.class_map()
        named = named_as_stored(truth.observations, store.observations(log), in_use, classes)
        return replace(truth, observations=named)

    def _sight(self, truth_of: Callable[[str], Truth], key: SceneKey, route: Route) -> _Sight:
        scene = Scene(self.campaign.logs[key.log], key.timestamp_ns)
        truth, sweep = truth_of(key.log), scene.sweep()
        everything, area = truth.observations, truth.coverage(key.timestamp_ns)
        now = everything[everything.timestamp_ns == key.timestamp_ns]
        later = everything[np.isin(everything.timestamp_ns, _future_times(scene, truth))]
        shown: Bools = now.boxes.count_points(sweep.points) > 0
        if route is Route.LIFT:
            area = area & labeller_2d.in_sight(self.campaign.cloud(scene))
            shown &= labeller_2d.can_be_boxed(scene.log, now)
            later = later[np.isin(later.actor, now.actor[shown])]
            later = later[labeller_2d.can_be_boxed(scene.log, later)]
        now = now[shown & within(area, now.boxes.xy)]
        pre_labelled: frozenset[str] = frozenset()
        if route is Route.CORRECT and self.model:
            guesses = self.model.predict(self.campaign.cloud(scene))
            overlap = iou_bev(now.boxes, guesses.boxes[guesses.score >= SHOWN_SCORE])
            pre_labelled = frozenset(now.actor[(overlap >= GOOD_PRE_LABEL_IOU).any(axis=1)])
        return _Sight(area, now, later, pre_labelled)


def _route(ordered: Route, pre_labelled: bool) -> Route:
    return Route.DRAW if ordered is Route.CORRECT and not pre_labelled else ordered


def _future_times(scene: Scene, truth: Truth) -> np.ndarray:
    """On the log's own 2 Hz clock, so that the futures of neighbouring scenes share their boxes."""
    if scene.log.trajectory is None:
        return np.empty(0, np.int64)
    times = key_times(truth.timestamps_ns, STEP_S, int(scene.log.timestamps_ns[0]))
    return times[in_future(times, scene.timestamp_ns)]
