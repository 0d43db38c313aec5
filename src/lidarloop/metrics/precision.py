"""Average precision of detections that are already matched, and ranked surest first."""

import numpy as np

from lidarloop.geometry import Bools, Floats, Ints, jit

_RECALLS = np.linspace(0, 1, 101)[11:]
_LEAST_PRECISION = 0.1


def average_precision(hit: Bools, score: Floats, actors: int) -> float:
    """The area under the precision-recall curve's upper envelope, from 0 to 1."""
    one_log = np.zeros(len(hit), np.int64)
    return float(resampled_precision(hit, score, one_log, np.array([actors]), np.ones((1, 1)))[0])


def resampled_precision(
    hit: Bools, score: Floats, log: Ints, actors: Ints, draws: Floats
) -> Floats:
    """(B,) `average_precision` with each of L logs counted `draws` (B, L) times; NaN if no actor.

    `log` (N,) is each detection's, and `actors` (L,) is each log's number of true actors.
    """
    # No threshold can part equal scores, so the curve has one point for each run of them.
    ends_run = np.diff(score, append=-np.inf) != 0
    area, total = _areas(hit, ends_run, log, draws), draws @ actors
    return np.divide(area, total, out=np.full(len(draws), np.nan), where=total > 0)


def nuscenes_precision(hit: Bools, actors: int) -> float:
    """nuScenes' AP: the mean precision beyond 10%, at the recalls beyond 10%, from 0 to 1."""
    if not hit.any():
        return 0.0
    hits = np.cumsum(hit)
    precision = np.interp(_RECALLS, hits / actors, hits / np.arange(1, len(hit) + 1), right=0)
    return float(np.maximum(precision - _LEAST_PRECISION, 0).mean() / (1 - _LEAST_PRECISION))


@jit
def _areas(hit: Bools, ends_run: Bools, log: Ints, draws: Floats) -> Floats:
    """For each draw, the sum over the hits of the best precision at their recall or beyond."""
    areas, precision = np.zeros(len(draws)), np.zeros(len(hit))
    for draw in range(len(draws)):
        hits = taken = best = 0.0
        for row in range(len(hit)):
            taken += draws[draw, log[row]]
            hits += draws[draw, log[row]] * hit[row]
            precision[row] = hits / taken if ends_run[row] and hits > 0 else 0.0
        for row in range(len(hit) - 1, -1, -1):
            best = max(best, precision[row])
            areas[draw] += best * draws[draw, log[row]] * hit[row]
    return areas
