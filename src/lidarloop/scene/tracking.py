"""Which things in the scenes of a log are the same thing."""

from collections.abc import Sequence

import numpy as np
from scipy.optimize import linear_sum_assignment

from lidarloop.geometry import Boxes, Floats, Ints, Pose, rotate_xy
from lidarloop.scene.clock import NS_PER_S
from lidarloop.scene.hits import PERSON_M
from lidarloop.scene.log import Scene

_LOST_S = 1.6
_UNMATCHED = 2.0
_FASTEST_MPS = 2.0, 18.0
"""Of a thing whose speed is unknown: if it is shorter than `PERSON_M`, and if it is longer."""


def link(scenes: Sequence[Scene], boxes: Sequence[Boxes], velocities: Sequence[Floats]) -> Ints:
    """A track number, from 0 with none left out, for each box of each scene in turn.

    The scenes are of one log, in order. Boxes and (N, 2) velocities over the ground are in their
    own ego frames. A velocity is NaN where it is unknown. Without poses, things are followed as the
    ego sees them, which loses some while it drives.
    """
    ends = np.cumsum([0, *map(len, boxes)])
    track = np.arange(ends[-1])
    trajectory = scenes[0].log.trajectory
    time_s, state = np.zeros(ends[-1]), np.zeros((ends[-1], 6))  # x, y, yaw, length and velocity.
    live = np.empty(0, np.int64)
    poses = trajectory.at(np.array([s.timestamp_ns for s in scenes])) if trajectory else None
    for index, scene in enumerate(scenes):
        rows = np.arange(ends[index], ends[index + 1])
        placed = boxes[index].transformed(Pose.identity() if poses is None else poses[index])
        velocity = rotate_xy(velocities[index], placed.yaw - boxes[index].yaw)
        state[rows] = np.column_stack([placed.xy, placed.yaw, placed.size[:, 0], velocity])
        time_s[rows] = now_s = (scene.timestamp_ns - scenes[0].timestamp_ns) / NS_PER_S
        live = live[now_s - time_s[live] <= _LOST_S]
        cost = _costs(state[live], state[rows], now_s - time_s[live])
        old, new = linear_sum_assignment(cost)
        matched = cost[old, new] < _UNMATCHED
        old, new = live[old[matched]], rows[new[matched]]
        track[new] = track[old]
        moved = (state[new, :2] - state[old, :2]) / (now_s - time_s[old, None])
        state[new, 4:] = np.where(np.isnan(state[new, 4:]), moved, state[new, 4:])
        live = np.append(np.setdiff1d(live, old), rows)
    return np.unique(track, return_inverse=True)[1]


def _costs(old: Floats, new: Floats, age_s: Floats) -> Floats:
    """(O, N): how far each new thing is from where each old one should be, over what is allowed."""
    before, after, age_s = old[:, None, 4:], new[None, :, 4:], age_s[:, None]
    velocity = (
        np.where(np.isnan(before), after, before) + np.where(np.isnan(after), before, after)
    ) / 2
    unknown, velocity = np.isnan(velocity[..., 0]), np.nan_to_num(velocity)
    gap = new[None, :, :2] - old[:, None, :2] - velocity * age_s[..., None]
    along_m, across_m = np.moveaxis(rotate_xy(gap, -old[:, None, 2]), -1, 0)
    allowed_m = 0.7 + age_s * (0.7 + 0.2 * np.linalg.norm(velocity, axis=-1))
    fastest_mps = np.where(old[:, 3:4] < PERSON_M, *_FASTEST_MPS)
    further_m = 0.2 * old[:, 3:4] + unknown * fastest_mps * age_s
    off = np.hypot(along_m / (allowed_m + further_m), across_m / allowed_m)
    return np.where(off < 1, off + 0.3 * unknown + 0.2 * age_s, _UNMATCHED)
