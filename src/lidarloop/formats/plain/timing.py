"""Giving each cloud of a series its time and its pose."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from lidarloop.errors import InputError
from lidarloop.formats.frame_names import USUAL_HZ, FrameName, unix_unit_ns
from lidarloop.formats.plain.poses import Poses, stem_of
from lidarloop.geometry import Ints, Trajectory
from lidarloop.scene import NS_PER_S


@dataclass(frozen=True, eq=False)
class Timing:
    times_ns: dict[FrameName, int]
    trajectory: Trajectory | None
    assumed_hz: float | None = None
    """The rate, where nothing stated it and motion depends on it."""
    unposed: int = 0
    """How many clouds the poses file has no row for."""


def timing_of(
    clouds: Mapping[FrameName, Path], poses: Poses | None, rate_hz: float | None
) -> Timing:
    """For names of one kind, in rising order. No cloud's time depends on the other clouds."""
    first = next(iter(clouds))
    if poses is None:
        return Timing({name: name.at_ns(rate_hz) for name in clouds}, None)
    if first.time_ns is not None and poses.times_ns is not None:
        times = {name: name.at_ns() for name in clouds}
        return Timing(times, _trajectory(poses, poses.times_ns, np.arange(len(poses.times_ns))))
    rows = _rows(clouds, poses)
    if first.frame is not None and rate_hz is None and _has_a_clock(poses):
        assert poses.times_ns is not None
        if untimed := [path for name, path in clouds.items() if name not in rows]:
            raise InputError(f"{poses.path} has no row for {untimed[0].name}. Add it.")
        times = {name: int(poses.times_ns[row]) for name, row in rows.items()}
        if (np.diff(list(times.values())) <= 0).any():
            raise InputError(f"{poses.path}: the times do not rise with the frames. Correct them.")
        assumed_hz = None
    else:
        times = {name: name.at_ns(rate_hz) for name in clouds}
        assumed_hz = USUAL_HZ if first.frame is not None and rate_hz is None else None
    if not rows:
        return Timing(times, None, unposed=len(clouds))
    posed_ns = np.array([times[name] for name in rows], np.int64)
    trajectory = _trajectory(poses, posed_ns, np.array(list(rows.values())))
    return Timing(times, trajectory, assumed_hz, len(clouds) - len(rows))


def _has_a_clock(poses: Poses) -> bool:
    """TUM files are often written with frame numbers in place of times."""
    times = poses.times_ns
    return times is not None and bool((times % NS_PER_S).any() or unix_unit_ns(times[0] / NS_PER_S))


def _rows(clouds: Mapping[FrameName, Path], poses: Poses) -> dict[FrameName, int]:
    """The row of each cloud that has one: by name, by frame number, or else by its place."""
    count, first, last = len(poses.world_from_ego.translation), min(clouds), max(clouds)
    if poses.names is not None:
        found = {name: poses.rows_by_stem.get(stem_of(path.name)) for name, path in clouds.items()}
        return {name: row for name, row in found.items() if row is not None}
    frames = poses.frames
    if frames is None and poses.times_ns is not None and not _has_a_clock(poses):
        frames = poses.times_ns // NS_PER_S
        if count == len(clouds) and set(frames.tolist()) != {name.frame for name in clouds}:
            frames = None  # A row for each cloud, counted from 1 or in milliseconds.
    if frames is not None and first.frame is not None:
        by_frame = poses.indexed(list(map(str, frames.tolist())))
        return {name: by_frame[str(name.frame)] for name in clouds if str(name.frame) in by_frame}
    if count == len(clouds):
        return {name: row for row, name in enumerate(clouds)}
    if last.frame is not None and count == last.frame + 1:  # Some clouds were left out.
        return {name: name.frame or 0 for name in clouds}
    raise InputError(
        f"{poses.path} has {count} rows for {len(clouds)} clouds. Give one row for each cloud, "
        "add a `frame` column, or name the clouds by their times."
    )


def _trajectory(poses: Poses, times_ns: Ints, rows: Ints) -> Trajectory:
    times, firsts, same_as = np.unique(times_ns, return_index=True, return_inverse=True)
    for again in np.flatnonzero(firsts[same_as] != np.arange(len(rows))):
        poses.refuse_conflict(rows[firsts[same_as[again]]], rows[again], f"{times_ns[again]} ns")
    return Trajectory(times, poses.world_from_ego[rows[firsts]])
