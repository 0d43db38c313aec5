"""Faults of a log's times and poses."""

import numpy as np

from lidarloop.geometry import Ints, Trajectory
from lidarloop.scene import NS_PER_S, Log
from lidarloop.workflows.checking.results import Problems

_LONG_S = 1.0
"""A pose cannot be interpolated or held over longer than this."""
_SLOWEST_MPS = 1.0
"""Below this, a localiser's jitter hides the direction of travel."""
_FASTEST_MPS = 80.0
_FASTEST_TURN_RADPS = 2.5


def place_of(log: Log, index: int) -> str:
    """Names a sweep in a message."""
    times = log.timestamps_ns
    if len(times) == 1:
        return log.id
    return f"{log.id} at {(times[index] - times[0]) / NS_PER_S:.2f} s (sweep {index})"


def check_motion(log: Log, problems: Problems) -> None:
    if len(log.timestamps_ns) > 2:
        _check_times(log, problems)
    if log.trajectory is not None:
        _check_pose_times(log, log.trajectory.timestamps_ns, problems)
        _check_moves(log, log.trajectory, problems)
    elif len(log.timestamps_ns) > 1:
        message = f"{log.id} has no poses, so it works frame by frame, with no past and no future."
        problems.add("no-poses", "warning", f"{message} Add poses, tf or odometry to forecast.")


def _usual_step_s(times_ns: Ints) -> float:
    return float(np.quantile(np.diff(times_ns), 0.5, method="lower")) / NS_PER_S


def _check_times(log: Log, problems: Problems) -> None:
    steps_s, usual_s = np.diff(log.timestamps_ns) / NS_PER_S, _usual_step_s(log.timestamps_ns)
    if gaps := np.count_nonzero(steps_s > 1.75 * usual_s):
        problems.add(
            "time-gap",
            "warning",
            f"{steps_s.max():.2f} s pass after {place_of(log, int(steps_s.argmax()))}, where "
            f"{usual_s:.2f} s is usual. Gaps in this log: {gaps}. Look for lost sweeps.",
        )


def _check_pose_times(log: Log, posed_ns: Ints, problems: Problems) -> None:
    times = log.timestamps_ns
    before = posed_ns[np.maximum(np.searchsorted(posed_ns, times, "right") - 1, 0)]
    after = posed_ns[np.minimum(np.searchsorted(posed_ns, times), len(posed_ns) - 1)]
    blind_s = (np.maximum(after, times) - np.minimum(before, times)) / NS_PER_S
    usual_s = _usual_step_s(posed_ns) if len(posed_ns) > 1 else 0.0
    if gaps := np.count_nonzero(blind_s > np.clip(2.5 * usual_s, 0.25, _LONG_S)):
        problems.add(
            "pose-gap",
            "error" if blind_s.max() > _LONG_S else "warning",
            f"{gaps:,} of {len(times):,} sweeps have no pose near their time: there is none for "
            f"{blind_s.max():,.2f} s around {place_of(log, int(blind_s.argmax()))}. See that poses "
            "and sweeps share one clock and unit, and remove the sweeps that have no pose.",
        )


def _check_moves(log: Log, trajectory: Trajectory, problems: Problems) -> None:
    poses, steps_s = trajectory.at(log.timestamps_ns), np.diff(log.timestamps_ns) / NS_PER_S
    moves = poses[:-1].inverse() @ poses[1:]
    distance_m = np.linalg.norm(moves.translation, axis=1)
    turn_rad = np.arccos(np.clip((np.trace(moves.rotation, axis1=1, axis2=2) - 1) / 2, -1, 1))
    # The slack is for sweeps that follow each other within milliseconds.
    too_far = distance_m > _FASTEST_MPS * steps_s + 0.5
    jumps = too_far | (turn_rad > _FASTEST_TURN_RADPS * steps_s + 0.02)
    driving = distance_m > _SLOWEST_MPS * steps_s
    driven_m = distance_m[driving].sum()
    if jumps.any():
        first = int(jumps.argmax())
        problems.add(
            "pose-jump",
            "error",
            f"After {place_of(log, first)} the ego moves {distance_m[first]:.1f} m and turns "
            f"{np.degrees(turn_rad[first]):.0f} degrees in {steps_s[first]:.2f} s. Jumps in this "
            f"log: {jumps.sum()}. Look for degrees in place of radians, for other units than "
            "metres, and for a localiser that was reset.",
        )
    elif driven_m > 5 and moves.translation[driving, 0].sum() < 0.9 * driven_m:
        problems.add(
            "pose-direction",
            "warning",
            f"{log.id} does not move forward along its x axis. Unless it reverses, the poses are "
            "inverted, are a camera's, or have their quaternions in another order; or the LiDAR "
            "is turned, and needs an ego_from_lidar.",
        )
