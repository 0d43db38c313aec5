"""Intervals from resampling whole logs, since the scenes of one log show the same actors."""

import numpy as np

from lidarloop.geometry import Floats, Ints
from lidarloop.metrics.results import Interval

FEWEST_LOGS = 3


def draw_logs(logs: int, resamples: int, rng: np.random.Generator) -> Floats:
    """(resamples, logs): how many times each log is drawn, with replacement."""
    return rng.multinomial(logs, np.full(logs, 1 / logs), resamples).astype(np.float64)


def interval(resampled: Floats, log: Ints) -> Interval | None:
    """The middle 95% of a figure's resampled values, which are NaN where it is undefined.

    `log` gives the log of each thing that was measured. Too few different ones give None.
    """
    if len(np.unique(log)) < FEWEST_LOGS:
        return None
    low, high = np.nanquantile(resampled, [0.025, 0.975])
    return float(low), float(high)


def interval_of_mean(values: Floats, log: Ints, draws: Floats) -> Interval | None:
    """The interval for the mean of (N,) values, each of which comes from a `log`."""
    logs = draws.shape[1]
    sums, counts = (draws @ np.bincount(log, weights, logs) for weights in (values, None))
    return interval(np.divide(sums, counts, out=np.full(len(draws), np.nan), where=counts > 0), log)
