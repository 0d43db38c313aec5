"""Errors of forecasts, on the steps of the true futures that were seen."""

from dataclasses import dataclass

import numpy as np

from lidarloop.geometry import Bools, Floats, Rows
from lidarloop.metrics.results import ForecastErrors, mean
from lidarloop.scene import Forecasts

_MISS_M = 2.0
_LEAST_SIGMA_M = 0.01


@dataclass(frozen=True, eq=False)
class Errors(Rows):
    """One row an actor, as in `ForecastErrors`. NaN where too little of its future was seen."""

    mean_ade_m: Floats
    min_ade_m: Floats
    likeliest_ade_m: Floats
    nll: Floats
    min_fde_m: Floats

    def summary(self) -> ForecastErrors:
        seen = self[~np.isnan(self.mean_ade_m)]
        final_m = self.min_fde_m[~np.isnan(self.min_fde_m)]
        return ForecastErrors(
            actors=len(seen),
            mean_ade_m=mean(seen.mean_ade_m),
            min_ade_m=mean(seen.min_ade_m),
            likeliest_ade_m=mean(seen.likeliest_ade_m),
            nll=mean(seen.nll),
            actors_at_5_s=len(final_m),
            min_fde_m=mean(final_m),
            miss_rate=mean(final_m > _MISS_M),
        )


def forecast_errors(forecasts: Forecasts, future_xy: Floats, seen: Bools) -> Errors:
    """Compare N forecasts with their actors' (N, STEPS, 2) futures, under the (N, STEPS) mask."""
    steps = np.where(seen.any(axis=1), seen.sum(axis=1), np.nan)
    off_m = np.linalg.norm(forecasts.xy - future_xy[:, None], axis=-1)
    ade_m = off_m.sum(axis=2, where=seen[:, None]) / steps[:, None]
    return Errors(
        (forecasts.weight * ade_m).sum(axis=1),
        ade_m.min(axis=1),
        ade_m[np.arange(len(ade_m)), forecasts.weight.argmax(axis=1)],
        -_log_likelihood(forecasts, off_m, seen) / steps,
        np.where(seen[:, -1], off_m[..., -1].min(axis=1), np.nan),
    )


def _log_likelihood(forecasts: Forecasts, off_m: Floats, seen: Bools) -> Floats:
    """(N,) of whole paths: an actor keeps to one mode, within which its steps are independent."""
    variance = np.maximum(forecasts.sigma_m, _LEAST_SIGMA_M) ** 2
    each_step = -(off_m**2) / (2 * variance) - np.log(2 * np.pi * variance)
    with np.errstate(divide="ignore"):  # A mode of no weight adds nothing.
        each_mode = np.log(forecasts.weight) + each_step.sum(axis=2, where=seen[:, None])
    return np.logaddexp.reduce(each_mode, axis=1)
