"""Observations, which are stored, and the labels with futures that are derived from them."""

from dataclasses import dataclass
from enum import IntEnum
from typing import Self

import numpy as np

from lidarloop.geometry import Bools, Boxes, Floats, Ints, Rows, Texts, wrap_angle
from lidarloop.scene.classes import Classes
from lidarloop.scene.clock import FUTURE_S, NS_PER_S, STEPS
from lidarloop.scene.log import Scene

_LONGEST_GAP_S = 1.1
"""A future is interpolated only between observations that are at most this far apart."""
_OVERHANG_S = 0.15
"""It is carried on this far past an observation, as sweeps do not fall exactly on its steps."""

_STATIONARY_M = 2.0
_TURN_RAD = np.radians(20)


class Action(IntEnum):
    """What an actor does in the part of its future that was seen."""

    UNKNOWN = 0
    STATIONARY = 1
    STRAIGHT = 2
    LEFT = 3
    RIGHT = 4


@dataclass(frozen=True, eq=False)
class Labels(Rows):
    """The actors of one scene, in its ego frame."""

    actor: Texts
    class_index: Ints
    """(N,) into the project's classes, or `IGNORED`."""
    boxes: Boxes
    confidence: Floats
    """(N,) as in `Observations`."""
    future_xy: Floats
    """(N, STEPS, 2) centres at `FUTURE_S`; zero where not seen."""
    future_yaw: Floats
    """(N, STEPS)."""
    future_seen: Bools
    """(N, STEPS): the mask that losses and metrics obey."""

    @property
    def action(self) -> Ints:
        """(N,) `Action`s. Stationary is under 2 m in 5 s, or as slow; a turn is over 20 degrees."""
        rows, last = np.arange(len(self)), STEPS - 1 - self.future_seen[:, ::-1].argmax(axis=1)
        moved_m = np.linalg.norm(self.future_xy[rows, last] - self.boxes.xy, axis=1)
        turn = wrap_angle(self.future_yaw[rows, last] - self.boxes.yaw)
        return np.select(
            [
                ~self.future_seen.any(axis=1),
                moved_m < _STATIONARY_M * FUTURE_S[last] / FUTURE_S[-1],
                turn > _TURN_RAD,
                turn < -_TURN_RAD,
            ],
            [Action.UNKNOWN, Action.STATIONARY, Action.LEFT, Action.RIGHT],
            Action.STRAIGHT,
        )

    @property
    def moving(self) -> Bools:
        return self.action > Action.STATIONARY

    @property
    def speed_mps(self) -> Floats:
        """(N,) mean speed up to the first step that was seen; NaN with no future."""
        first = self.future_seen.argmax(axis=1)
        moved = self.future_xy[np.arange(len(self)), first] - self.boxes.xy
        speed = np.linalg.norm(moved, axis=1) / FUTURE_S[first]
        return np.where(self.future_seen.any(axis=1), speed, np.nan)


@dataclass(frozen=True, eq=False)
class Observations(Rows):
    """Boxes of one log's actors: at most one row for each actor and time, in any order."""

    timestamp_ns: Ints
    actor: Texts
    """(N,) track ids, unique within the log."""
    category: Texts
    """(N,) the source's own class names."""
    boxes: Boxes
    """Each in the ego frame of its own time."""
    confidence: Floats
    """(N,) the chance that a box is right: 1 for a person's, and the score of a model's."""

    @classmethod
    def empty(cls) -> Self:
        no_text = np.empty(0, str)
        return cls(np.empty(0, np.int64), no_text, no_text, Boxes.empty(), np.empty(0))

    def labels(self, scene: Scene, classes: Classes) -> Labels:
        """The actors observed at the scene's time, each with as much future as was observed."""
        age_s = (self.timestamp_ns - scene.timestamp_ns) / NS_PER_S
        now = self[age_s == 0]
        future, seen = np.zeros((len(now), STEPS, 3)), np.zeros((len(now), STEPS), bool)
        if scene.log.trajectory is not None and len(now):
            soon = np.flatnonzero((age_s >= 0) & (age_s < FUTURE_S[-1] + _LONGEST_GAP_S))
            soon = soon[np.argsort(age_s[soon], kind="stable")]
            times, time_of_row = np.unique(self.timestamp_ns[soon], return_inverse=True)
            now_from_then = scene.log.trajectory.between(scene.timestamp_ns, times)
            boxes = self.boxes[soon].transformed(now_from_then[time_of_row])
            states, actors = np.column_stack([boxes.xy, boxes.yaw]), self.actor[soon]
            for row, actor in enumerate(now.actor):
                own = actors == actor
                future[row], seen[row] = _at_steps(age_s[soon[own]], states[own])
        return Labels(
            now.actor,
            classes.index_of(now.category),
            now.boxes,
            now.confidence,
            future[..., :2],
            wrap_angle(future[..., 2]),
            seen,
        )


def _at_steps(age_s: Floats, states: Floats) -> tuple[Floats, Bools]:
    """One track's (K, 3) x, y and yaw at `FUTURE_S`, and the steps for which that is known."""
    if len(age_s) < 2:
        return np.zeros((STEPS, 3)), np.zeros(STEPS, bool)
    after = np.clip(np.searchsorted(age_s, FUTURE_S - _OVERHANG_S), 1, len(age_s) - 1)
    # A step just past an observation uses the next one too, unless a gap in the track follows.
    following = np.clip(np.searchsorted(age_s, FUTURE_S), 1, len(age_s) - 1)
    after = np.where(age_s[following] - age_s[following - 1] <= _LONGEST_GAP_S, following, after)
    start_s, end_s = age_s[after - 1], age_s[after]
    change = states[after] - states[after - 1]
    change[:, 2] = wrap_angle(change[:, 2])
    stepped = states[after - 1] + change * ((FUTURE_S - start_s) / (end_s - start_s))[:, None]
    bridged = (end_s - start_s <= _LONGEST_GAP_S) & (end_s >= FUTURE_S)
    seen = bridged | (np.abs(end_s - FUTURE_S) <= _OVERHANG_S)
    return np.where(seen[:, None], stepped, 0), seen
