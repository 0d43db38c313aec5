"""Sample ways of driving the route, and take the cheapest."""

import numpy as np
from pydantic import Field

from lidarloop.geometry import Boxes, Floats, rotate_xy
from lidarloop.planner.risk import collision_risk
from lidarloop.planner.route import Route
from lidarloop.scene import Predictions
from lidarloop.scene.plan import PLAN_S, TICK_S, Plan
from lidarloop.settings import Settings

_ACCELERATIONS_MPS2 = np.array([-6, -4, -3, -2, -1.5, -1, -0.5, 0.5, 1, 2])
_DURATIONS_S = np.array([1.5, 3.0, 5.0])
_SPEED_CHANGES_MPS = np.vstack(
    [
        np.zeros_like(PLAN_S),
        *np.multiply.outer(_ACCELERATIONS_MPS2, np.minimum(PLAN_S, _DURATIONS_S[:, None])),
    ]
)
_NUDGES_M = np.array([0.0, -0.7, 0.7])
_NUDGE_OVER_M = 15.0
_HEIGHT_M = 1.6

# Costs, in units of a speed that is 1 m/s off throughout.
_COLLISION_COST = 300.0
_ACCELERATION_COST = 2.0
_CORNERING_COST = 2.0
_NUDGE_COST = 4.0


class PlannerSettings(Settings):
    """The vehicle, and how fast it would like to go."""

    length_m: float = Field(default=4.6, gt=0)
    width_m: float = Field(default=1.8, gt=0)
    centre_ahead_m: float = 0.5
    """How far the middle of the vehicle lies ahead of the ego frame's origin."""
    cruise_mps: float = Field(default=6.0, gt=0)
    """On a free road it makes for this speed, or keeps its present one if that is higher."""


def plan(route: Route, predictions: Predictions, settings: PlannerSettings) -> Plan:
    """The cheapest of 93 candidates: 31 speed profiles, on the route or a nudge to either side."""
    speed_mps = np.maximum(route.speed_mps + _SPEED_CHANGES_MPS, 0)
    along_m = (speed_mps.cumsum(axis=1) - (speed_mps + route.speed_mps) / 2) * TICK_S
    on_route, heading = route.at(along_m)
    xy, yaw = _nudged(on_route, heading, along_m)
    centre = xy + rotate_xy(np.array([settings.centre_ahead_m, 0.0]), yaw)
    size = (settings.length_m, settings.width_m)
    cost = np.add.outer(
        _NUDGE_COST * _NUDGES_M**2,
        _driving_cost(speed_mps, heading, max(route.speed_mps, settings.cruise_mps)),
    ).ravel()
    best = np.argmin(cost + _COLLISION_COST * collision_risk(centre, yaw, size, predictions))
    body = Boxes.upright(
        np.column_stack([centre[best], np.full(len(PLAN_S), _HEIGHT_M / 2)]),
        np.tile([*size, _HEIGHT_M], (len(PLAN_S), 1)),
        yaw[best],
    )
    return Plan(xy[best], body)


def _nudged(xy: Floats, heading: Floats, along_m: Floats) -> tuple[Floats, Floats]:
    """Each of the (P, TICKS) paths with each nudge, eased in by distance so that none slides."""
    share = np.minimum(along_m / _NUDGE_OVER_M, 1)
    aside_m = np.multiply.outer(_NUDGES_M, share**2 * (3 - 2 * share))
    slope = np.multiply.outer(_NUDGES_M, 6 * share * (1 - share) / _NUDGE_OVER_M)
    moved = xy + aside_m[..., None] * rotate_xy(np.array([0.0, 1.0]), heading)
    return np.concatenate(moved), np.concatenate(heading + np.arctan(slope))


def _driving_cost(speed_mps: Floats, heading: Floats, wanted_mps: float) -> Floats:
    """(P,): the cost of each speed profile on an empty road."""
    acceleration = np.diff(speed_mps, axis=1) / TICK_S
    cornering = speed_mps[:, 1:] * np.diff(heading, axis=1) / TICK_S
    return (
        np.abs(speed_mps - wanted_mps).mean(axis=1)
        + _ACCELERATION_COST * (acceleration**2).mean(axis=1)
        + _CORNERING_COST * (cornering**2).mean(axis=1)
    )
