"""Where a track id passes from one actor to another, as it does when a tracker slips.

The two must not be fitted as one, or each would pull the other off its own points.
"""

import numpy as np

from lidarloop.geometry import Floats, Ints, rotate_xy
from lidarloop.lifter.kinds import FAMILY
from lidarloop.lifter.sightings import Sightings, groups

_SURE = 0.9
_OVERRULED_IOU = 0.5
_MOST_OVERRULED = 2
"""A sure sighting is seldom wrong. If a fit overrules more than these, the track is at fault."""
_SIGMA_M, _SIGMA_MPS, _SIGMA_LOG_SIZE = 0.2, 1.0, 0.2
_LEAST_JUMP = 2.0


def runs_of_one_family(sightings: Sightings) -> list[Ints]:
    """The rows of one track, cut in time wherever a vehicle becomes a pedestrian or the like."""
    best = _surest_by_time(sightings)
    changes = np.diff(FAMILY[sightings.kind[best]]) != 0
    return groups(np.searchsorted(sightings.time_s[best[1:][changes]], sightings.time_s, "right"))


def break_s(sightings: Sightings, fit_iou: Floats) -> float | None:
    """When the id passed on, if it did. `fit_iou` is (N,), of each sighting with the fit."""
    best = _surest_by_time(sightings)
    sure = np.flatnonzero(sightings.found.score[best] > _SURE)
    if (fit_iou[best[sure]] < _OVERRULED_IOU).sum() <= _MOST_OVERRULED:
        return None
    jumps = _jumps(sightings[best[sure]])
    if jumps[step := jumps.argmax()] < _LEAST_JUMP:
        return None
    around = sightings[best[sure[step] : sure[step + 1] + 1]]
    return float(around.time_s[_jumps(around).argmax() + 1])


def _surest_by_time(sightings: Sightings) -> Ints:
    """A row for each sweep, in order."""
    ranked = np.argsort(-sightings.found.score, kind="stable")
    return ranked[np.unique(sightings.time_s[ranked], return_index=True)[1]]


def _jumps(sightings: Sightings) -> Floats:
    """(N - 1,) how far each box's place and size are from the last's, in standard deviations.

    A jump along the line of sight does not count. That is a sighting which latched on to something
    in front of its actor, and the track is right to overrule it.
    """
    boxes, gap_s = sightings.found.boxes, np.diff(sightings.time_s)[:, None]
    moved_m = np.diff(boxes.xy, axis=0)
    surprise_m = moved_m - np.median(moved_m / gap_s, axis=0) * gap_s
    dx, dy = (boxes.xy - sightings.edges.camera[:, :2])[1:].T
    aside_m = rotate_xy(surprise_m, -np.arctan2(dy, dx))[:, 1:]
    grown = np.diff(np.log(boxes.size), axis=0) / _SIGMA_LOG_SIZE
    return np.linalg.norm(np.hstack([aside_m / (_SIGMA_M + _SIGMA_MPS * gap_s), grown]), axis=1)
