"""What vehicles do, measured from truth in the same way for simulated and replayed logs."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from lidarloop.scene import FUTURE_S, STEP_S, Action, Classes


class Behaviour(NamedTuple):
    vehicles: int
    stationary: float
    turning: float
    straight_ade_m: float
    turning_ade_m: float


def behaviour(recordings):
    """Of the vehicles in each scene that were seen 0.5 s before and are seen for 5 s more."""
    actions, errors_m = [], []
    for recording in recordings:
        log, observations = recording.log, recording.truth().observations
        scenes = [(s.timestamp_ns, observations.labels(s, Classes())) for s in log.scenes()]
        for (before_ns, before), (now_ns, now) in pairwise(scenes):
            now = now[(now.class_index == 0) & now.future_seen.all(axis=1)]
            _, rows, earlier = np.intersect1d(now.actor, before.actor, return_indices=True)
            now = now[rows]
            was = log.trajectory.between(now_ns, before_ns).apply(before.boxes.centre[earlier])
            velocity = (now.boxes.xy - was[:, :2]) / STEP_S
            guess = now.boxes.xy[:, None] + velocity[:, None] * FUTURE_S[:, None]
            actions.append(now.action)
            errors_m.append(np.linalg.norm(guess - now.future_xy, axis=-1).mean(axis=1))
    action, error_m = np.concatenate(actions), np.concatenate(errors_m)
    turning = np.isin(action, [Action.LEFT, Action.RIGHT])
    return Behaviour(
        len(action),
        np.mean(action == Action.STATIONARY),
        turning.mean(),
        error_m[action == Action.STRAIGHT].mean(),
        error_m[turning].mean(),
    )
