"""Scoring the pool: from the scenes of a log to the regions that could be bought of them."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
from scipy.special import entr

from lidarloop.costs import Route
from lidarloop.geometry import Bools, Boxes, Floats, Grid
from lidarloop.parallel import in_parallel
from lidarloop.perception import motion
from lidarloop.perception.blobs import ACTORS_PER_BLOB, blobs
from lidarloop.perception.cloud import Cloud
from lidarloop.scene import IGNORED, NS_PER_S, STEPS, Area, Forecasts, Predictions, Scene
from lidarloop.scene.coverage import NOWHERE, within
from lidarloop.scene.hits import vehicle_sized
from lidarloop.scene.tracking import link
from lidarloop.selection import (
    Appraisal,
    Candidates,
    Offer,
    Strategy,
    Suspects,
    Terms,
    appraise,
    candidates_of,
)
from lidarloop.workflows.campaign import expected_future_s
from lidarloop.workflows.lift_odds import chance_of_a_hit
from lidarloop.workflows.predicting import Saved
from lidarloop.workflows.sight import Sight, cameras_with_pictures

if TYPE_CHECKING:
    from lidarloop.perception.model import Model

type Predictor = Model | Saved | None

_MISSED_SHARE = 0.1
"""A blob counts for less where a model has found other things, and not that."""
_BESIDE_M = 0.75
"""A thing this near to a box is that box's actor."""


@dataclass(frozen=True, eq=False)
class Lot:
    """The pool's scenes of one log, and what is owned of them. All mappings are by time."""

    first: int
    """The place in the pool of its first scene."""
    scenes: Sequence[Scene]
    on_offer: Area
    sold: Mapping[Route, Mapping[int, Area]]
    labelled_xy: Mapping[int, Floats]

    def for_sale(self, scene: Scene, route: Route) -> Area:
        sold = self.sold[route].get(scene.timestamp_ns)
        return self.on_offer if sold is None else self.on_offer - sold


@dataclass(frozen=True, eq=False)
class Surveyor:
    """It holds no store, so it can work in another process."""

    strategy: Strategy
    terms: Terms
    grid: Grid
    predictor: Predictor
    look: Callable[[Scene, float], Cloud]
    seed: int

    def survey(self, lots: Sequence[Lot]) -> list[Candidates]:
        """One part for each scene that the predictor has seen."""
        return [part for lot in lots for part in self._survey(lot)]

    def _survey(self, lot: Lot) -> list[Candidates]:
        places, saved = range(len(lot.scenes)), {}
        if isinstance(self.predictor, Saved):
            saved = dict(self.predictor.of(lot.scenes[0].log.id))
        seen = [p for p in places if not self._is_saved or lot.scenes[p].timestamp_ns in saved]
        if not seen:
            return []
        offers, found = zip(*in_parallel(lambda p: self._view(lot, p, saved), seen), strict=True)
        appraisals = self._appraisals([lot.scenes[place] for place in seen], found, lot.first)
        return [
            candidates_of(offer, own, worth, self.terms, self._luck(offer.scene))
            for offer, own, worth in zip(offers, found, appraisals, strict=True)
        ]

    def _luck(self, scene: int) -> np.random.Generator:
        return np.random.default_rng([self.seed, scene])

    def _appraisals(
        self, scenes: Sequence[Scene], found: Sequence[Suspects], first: int
    ) -> list[Appraisal]:
        if not self.strategy.needs_tracks:
            return list(map(Appraisal.at_face_value, found))
        track = link(scenes, [own.boxes for own in found], [own.velocity for own in found])
        suspects, rng = Suspects.concatenate(found), self._luck(first).spawn(1)[0]
        whole = appraise(suspects, track, self.terms.bargain(suspects), rng, self.terms.thrift)
        ends = np.cumsum(list(map(len, found)))
        return [whole[end - len(own) : end] for own, end in zip(found, ends, strict=True)]

    def _view(
        self, lot: Lot, place: int, saved: Mapping[int, Predictions]
    ) -> tuple[Offer, Suspects]:
        scene, grid = lot.scenes[place], self.grid
        cloud = self.look(scene, grid.range_m)
        features: Floats = np.empty(0)
        if self.predictor is None or isinstance(self.predictor, Saved):
            detections = saved.get(scene.timestamp_ns)
        else:
            detections = self.predictor.predict(cloud)
            if self.strategy.needs_features:
                features = self.predictor.detect(cloud).features
        lifts = Route.LIFT in self.terms.routes
        sight = Sight.of(cloud, cameras_with_pictures(scene.log)) if lifts else None
        suspects = self._suspects(lot, scene, cloud, detections, sight)
        offer = Offer(
            scene=lot.first + place,
            grid=grid,
            for_sale={route: lot.for_sale(scene, route) for route in self.terms.routes},
            has_points=grid.total(cloud.points[:, :2]) + grid.total(suspects.boxes.xy) > 0,
            cluttered_m2=grid.total(_cluttered_xy(cloud)),
            in_sight=self._in_sight(sight),
            future_s=expected_future_s(scene),
            has_model=detections is not None,
            features=features,
        )
        return offer, suspects

    def _suspects(
        self, lot: Lot, scene: Scene, cloud: Cloud, found: Predictions | None, sight: Sight | None
    ) -> Suspects:
        detections, found = found, _with_blobs(found, blobs(cloud))
        boxes, mixture, route = found.boxes, found.forecasts, self.terms.routes[0]
        velocity, points = self._measured(cloud, boxes, len(detections or ()))
        middle = np.einsum("nk,nksd->nsd", mixture.weight, mixture.xy)
        apart_m = np.linalg.norm(mixture.xy - middle[:, None], axis=-1).mean(axis=-1)
        odds = chance_of_a_hit(vehicle_sized(boxes.size), points)
        labelled_xy = lot.labelled_xy.get(scene.timestamp_ns, np.empty((0, 2)))
        time_s = (scene.timestamp_ns - lot.scenes[0].timestamp_ns) / NS_PER_S
        return Suspects(
            time_s=np.full(len(found), time_s),
            class_index=found.class_index,
            score=found.score,
            boxes=boxes,
            points=points,
            velocity=velocity,
            forecast_entropy=entr(mixture.weight).sum(axis=1),
            spread_m=(mixture.weight * apart_m).sum(axis=1),
            lift_odds=odds * sight.sees(boxes.xy) if sight else 0 * odds,
            for_sale=within(lot.for_sale(scene, route), boxes.xy),
            settled=_beside(boxes, labelled_xy).any(axis=1)
            | within(lot.sold[route].get(scene.timestamp_ns, NOWHERE), boxes.xy),
        )

    def _measured(self, cloud: Cloud, boxes: Boxes, detections: int) -> tuple[Floats, Floats]:
        """Velocities and numbers of points. Our own model has measured those of its detections."""
        if not self.strategy.needs_tracks:
            return np.full((len(boxes), 2), np.nan), 1.0 * motion.points_on(cloud, boxes)
        if self.predictor is None or isinstance(self.predictor, Saved):
            return motion.over_the_ground(cloud, boxes)
        told = self.predictor.detect(cloud).sightings.cues
        velocity, points = motion.over_the_ground(cloud, boxes[detections:])
        return np.vstack([told.ground_velocity, velocity]), np.append(told.points, points)

    def _in_sight(self, sight: Sight | None) -> Floats:
        if sight is None:
            return np.zeros(self.grid.count)
        seen = self.grid.total(self._lattice, 1.0 * sight.sees(self._lattice))
        return seen * self.grid.count / len(self._lattice)

    @cached_property
    def _lattice(self) -> Floats:
        """Evenly spread places, as many in each cell."""
        side = self.grid.cells * int(np.ceil(60 / self.grid.cells))
        return (np.indices((side, side)).reshape(2, -1).T + 0.5 - side / 2) * (
            2 * self.grid.range_m / side
        )

    @property
    def _is_saved(self) -> bool:
        return isinstance(self.predictor, Saved)


def _cluttered_xy(cloud: Cloud) -> Floats:
    """(N, 2) the centres of the square metres in which something stands."""
    x, y = cloud.bodies_cm.T[:2]
    pairs = np.unique(np.column_stack([x // 100, y // 100]).view(np.int32))  # Two int16 as one.
    return pairs.view(np.int16).reshape(-1, 2) + 0.5


def _with_blobs(found: Predictions | None, things: Boxes) -> Predictions:
    """The detections, and after them the blobs that none of them explains."""
    share, modes = ACTORS_PER_BLOB, 1
    if found is not None:
        things = things[np.flatnonzero(~_beside(found.boxes, things.xy).any(axis=0))]
        share, modes = share * (_MISSED_SHARE if len(found) else 1), found.forecasts.weight.shape[1]
    count = len(things)
    weight = np.tile(np.eye(modes)[0], (count, 1))
    still = Forecasts(weight, np.zeros((count, modes, STEPS, 2)), np.ones((count, modes, STEPS)))
    hints = Predictions(np.full(count, IGNORED), np.full(count, share), things, still)
    return hints if found is None else Predictions.concatenate([found, hints])


def _beside(boxes: Boxes, xy: Floats) -> Bools:
    """(N, M): which of the (M, 2) places lie in each box or just by it, seen from above."""
    cos, sin = np.cos(boxes.yaw)[:, None], np.sin(boxes.yaw)[:, None]
    dx, dy = xy[:, 0] - boxes.xy[:, :1], xy[:, 1] - boxes.xy[:, 1:]
    along, across = boxes.size[:, :1] / 2 + _BESIDE_M, boxes.size[:, 1:2] / 2 + _BESIDE_M
    return (np.abs(cos * dx + sin * dy) < along) & (np.abs(cos * dy - sin * dx) < across)
