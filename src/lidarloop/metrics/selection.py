"""What kind of actors a strategy bought."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from lidarloop.geometry import Floats, Ints
from lidarloop.metrics.results import Histogram, SelectionStatistics
from lidarloop.scene import Action, Labels

_SPEED_MPS = (0, 0.5, 2, 5, 10, 15)
_RANGE_M = (0, 10, 20, 30, 40, 50)
_POINTS = (0, 5, 20, 50, 200, 1000)


def selection_statistics(labels: Sequence[Labels], points: Sequence[Ints]) -> SelectionStatistics:
    """Histograms over scenes' labels, given the number of LiDAR points in each label's box.

    The bins are always the same. Action and speed end in "unknown", for labels with no future.
    """
    action = np.concatenate([np.empty(0, np.int64), *(part.action for part in labels)])
    speed_mps = np.concatenate([[], *(part.speed_mps for part in labels)])
    range_m = np.concatenate([[], *(part.boxes.range_m for part in labels)])
    known = action != Action.UNKNOWN
    actions = sorted(Action, key=lambda kind: kind == Action.UNKNOWN)
    speeds = _histogram(speed_mps[known], _SPEED_MPS)
    return SelectionStatistics(
        labels=len(action),
        action=Histogram(
            bins=tuple(kind.name.lower() for kind in actions),
            counts=tuple(int((action == kind).sum()) for kind in actions),
        ),
        speed_mps=Histogram(
            bins=(*speeds.bins, "unknown"), counts=(*speeds.counts, int((~known).sum()))
        ),
        range_m=_histogram(range_m, _RANGE_M),
        points=_histogram(np.concatenate([[], *points]), _POINTS),
    )


def band_names(starts: Sequence[float]) -> tuple[str, ...]:
    """Names such as "0-20" and "20+", for bands that each run up to the next one's start."""
    return (*(f"{low:g}-{high:g}" for low, high in pairwise(starts)), f"{starts[-1]:g}+")


def _histogram(values: Floats, starts: Sequence[float]) -> Histogram:
    counts, _ = np.histogram(values, [*starts, np.inf])
    return Histogram(bins=band_names(starts), counts=tuple(counts.tolist()))
