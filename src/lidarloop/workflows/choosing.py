"""From a pool and a model to the regions that are worth buying."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cache
from typing import TYPE_CHECKING

import numpy as np
import shapely

from lidarloop.costs import Budget, Route
from lidarloop.errors import InputError
from lidarloop.parallel import in_parallel
from lidarloop.perception.blobs import ACTORS_PER_BLOB, blobs
from lidarloop.progress import Progress, silent, tracked
from lidarloop.project import Region, RoundTotals, Store
from lidarloop.scene import FUTURE_S, NS_PER_S, Area, Coverage, Scene, SceneKey
from lidarloop.scene.candidates import Candidates
from lidarloop.scene.coverage import NOWHERE, surface
from lidarloop.selection import Strategy, buying_order, candidates_of
from lidarloop.workflows.campaign import Campaign

if TYPE_CHECKING:
    from lidarloop.perception.model import Model

_FOLLOWED_SHARE = 0.75
"""Of the future that a log has left: half of real vehicles leave before 5 s."""
_DOUBT = 20
"""A round of this many labels moves the estimates about half way to what it found."""


def ranked_regions(
    campaign: Campaign,
    strategy: Strategy,
    model: "Model | None",
    route: Route,
    rng: np.random.Generator,
    progress: Progress = silent,
) -> Iterator[Region]:
    """Every region that is still for sale, best first, with what it is expected to cost."""
    config, scenes, bought = campaign.config, campaign.split.pool, _sold(campaign.store, route)
    if route is Route.LIFT and not any(scene.log.cameras for scene in scenes):
        raise InputError("The lift route needs a camera, and these logs have none. Use draw.")

    @cache
    def for_sale(index: int) -> Area:
        scene = scenes[index]
        return _on_offer(campaign, scene, route).difference(bought.get(scene.key, NOWHERE))

    def survey(index: int) -> Candidates:
        cloud = campaign.cloud(scenes[index])
        hints = blobs(cloud), ACTORS_PER_BLOB
        predictions = model.predict(cloud) if model and strategy.needs_model else None
        points_xy = cloud.points[:, :2]
        return candidates_of(index, config.grid, for_sale(index), points_xy, hints, predictions)

    if not scenes:
        return
    surveys = in_parallel(survey, range(len(scenes)))
    pool = Candidates.concatenate(list(tracked(surveys, len(scenes), "Scoring the pool", progress)))
    more_labels, more_time = corrections(campaign.store.rounds(), strategy.name, route)
    opened = set()
    for row in buying_order(pool, strategy, config.selection, rng):
        index, labels = int(pool.scene[row]), more_labels * float(pool.expected_labels[row])
        area = surface(config.grid.polygons(pool.cell[[row]])[0].intersection(for_sale(index)))
        seconds = (
            more_time * labels * config.prices.label_s(route, _expected_future_s(scenes[index]))
        )
        seconds += config.prices.region_s(area.area, opens_scene=index not in opened)
        opened.add(index)
        yield Region(scenes[index].key, area, route, labels, seconds)


def corrections(rounds: Iterable[RoundTotals], strategy: str, route: Route) -> tuple[float, float]:
    """What to multiply the estimates by: of a strategy's labels, and of a route's time a label.

    Each round was estimated with the factors of its day, so their errors compound.
    """
    labels = time = 1.0
    for past in rounds:
        if not past.estimated_s or not past.spent_s:
            continue
        if past.strategy == strategy:
            labels *= (past.labels + _DOUBT) / (past.estimated_labels + _DOUBT)
        if past.route == route and past.labels and past.estimated_labels:
            error = (past.spent_s / past.labels) / (past.estimated_s / past.estimated_labels)
            time *= error ** (past.labels / (past.labels + _DOUBT))
    return labels, time


def affordable(regions: Iterable[Region], budget: Budget) -> list[Region]:
    """The longest start of the list whose estimated cost is within the budget."""
    chosen: list[Region] = []
    labels = seconds = 0.0
    for region in regions:
        labels, seconds = labels + region.estimated_labels, seconds + region.estimated_s
        if budget.share(labels, seconds) > 1:
            if not chosen:
                raise InputError(
                    f"A budget of {budget} buys nothing: the first region is expected to hold "
                    f"{labels:.1f} labels and take {seconds:.0f} s. Give a larger one."
                )
            break
        chosen.append(region)
    return chosen


def _sold(store: Store, route: Route) -> dict[SceneKey, Area]:
    """The ground that is not for sale. What a 2D task left hidden can still be labelled in 3D."""
    sold = store.bought()
    if route is not Route.LIFT:
        regions = defaultdict(list)
        for region in store.labelled().values():
            regions[region.scene].append(region)
        lifted = [key for key, own in regions.items() if any(r.route is Route.LIFT for r in own)]
        coverage = store.coverage() if lifted else {}
        for key in lifted:
            in_3d = [region.area for region in regions[key] if region.route is not Route.LIFT]
            sold[key] = shapely.union_all([coverage.get(key, Coverage()).anywhere, *in_3d])
    return sold


def _on_offer(campaign: Campaign, scene: Scene, route: Route) -> Area:
    area: Area = campaign.config.grid.outline
    if scene.log.view is not None and not campaign.config.selection.beyond_view:
        area = area.intersection(scene.log.view)
    if route is Route.LIFT:
        to_corners_m = 2 * campaign.config.grid.range_m
        views = [camera.view(to_corners_m) for camera in scene.log.cameras.values()]
        area = area.intersection(shapely.union_all(views))
    return area


def _expected_future_s(scene: Scene) -> float:
    if scene.log.trajectory is None:
        return 0.0
    left_s = (scene.log.trajectory.timestamps_ns[-1] - scene.timestamp_ns) / NS_PER_S
    return _FOLLOWED_SHARE * float(np.clip(left_s, 0, FUTURE_S[-1]))
