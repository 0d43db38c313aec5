"""Where the ego means to drive, in a scene's ego frame."""

from dataclasses import dataclass

import numpy as np

from lidarloop.geometry import Boxes, Floats
from lidarloop.scene.clock import STEP_S, STEPS

TICK_S = STEP_S / 2
PLAN_S = TICK_S * np.arange(2 * STEPS + 1)
"""(TICKS,): the times of a plan, from now. At whole steps a fast car could jump a pedestrian."""


@dataclass(frozen=True, eq=False)
class Plan:
    """The ego's path over the next 5 s."""

    xy: Floats
    """(TICKS, 2): the ego frame's origin at `PLAN_S`, so the first is zero."""
    body: Boxes
    """(TICKS): the ground that the vehicle takes up at those times."""


def at_ticks(now: Floats, future: Floats) -> Floats:
    """(..., TICKS, D) values at `PLAN_S`, from (..., D) now and (..., STEPS, D) at `FUTURE_S`."""
    ticks = np.empty((*future.shape[:-2], len(PLAN_S), future.shape[-1]))
    ticks[..., 0, :], ticks[..., 2::2, :] = now, future
    ticks[..., 1::2, :] = (ticks[..., :-1:2, :] + future) / 2
    return ticks
