"""The steps of a future, and key frames."""

import numpy as np

from lidarloop.geometry import Bools, Ints

NS_PER_S = 1_000_000_000
STEP_S = 0.5
STEPS = 10
FUTURE_S = STEP_S * np.arange(1, STEPS + 1)
"""(STEPS,): how long after its scene each step of a future lies."""

_HORIZON_NS = round((STEPS + 0.7) * STEP_S * NS_PER_S)


def in_future(timestamps_ns: Ints, scene_ns: int) -> Bools:
    """Which times are needed for the scene's future. Sweeps may fall just after its last step."""
    return (timestamps_ns > scene_ns) & (timestamps_ns < scene_ns + _HORIZON_NS)


def nearest(timestamps_ns: Ints, wanted_ns: Ints) -> Ints:
    """For each wanted time, the index of the nearest of the rising timestamps; earlier on a tie."""
    after = np.minimum(np.searchsorted(timestamps_ns, wanted_ns), len(timestamps_ns) - 1)
    before = np.maximum(after - 1, 0)
    earlier = wanted_ns - timestamps_ns[before] <= timestamps_ns[after] - wanted_ns
    return np.where(earlier, before, after)


def key_times(timestamps_ns: Ints, period_s: float, origin_ns: int) -> Ints:
    """The rising timestamps that lie nearest to the ticks of a clock started at `origin_ns`."""
    if len(timestamps_ns) == 0:
        return timestamps_ns
    period_ns = round(period_s * NS_PER_S)
    ticks = (
        origin_ns + np.unique((timestamps_ns - origin_ns + period_ns // 2) // period_ns) * period_ns
    )
    return np.unique(timestamps_ns[nearest(timestamps_ns, ticks)])
