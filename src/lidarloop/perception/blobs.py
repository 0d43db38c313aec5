"""Where actors may be, judged from shape alone: the estimate of cost before there is a model."""

import numpy as np
from scipy import ndimage

from lidarloop.geometry import Floats
from lidarloop.perception.cloud import BODY_CM, Cloud

ACTORS_PER_BLOB = 0.6
"""Many blobs are bushes or bins, and some actors make none. KITTI and Argoverse agree on this."""

_CELL_CM = 50
_LONGEST_M = 6.5
_LOWEST_TOP_CM = 90
_FEWEST_POINTS = 6


def blobs(cloud: Cloud) -> Floats:
    """(N, 2) centres of the things that stand free on the ground, and are no larger than a van."""
    standing = cloud.now_cm[cloud.now_cm[:, 2] >= BODY_CM[0]]
    if len(standing) == 0:
        return np.empty((0, 2))
    corner = standing[:, :2].min(axis=0) // _CELL_CM
    i, j = (standing[:, :2] // _CELL_CM - corner).T
    body = standing[:, 2] < BODY_CM[1]
    occupied = np.zeros((i.max() + 1, j.max() + 1), bool)
    occupied[i[body], j[body]] = True
    numbered, count = ndimage.label(occupied, np.ones((3, 3), bool))
    top_cm = np.zeros(count + 1, standing.dtype)
    np.maximum.at(top_cm, numbered[i, j], standing[:, 2])
    points = np.bincount(numbered[i, j], minlength=count + 1)
    spans = [(x.start, y.start, x.stop, y.stop) for x, y in ndimage.find_objects(numbered)]
    low, high = np.hsplit(np.reshape(spans, (-1, 4)), 2)
    cell_m = _CELL_CM / 100
    likely = (
        ((high - low).max(axis=1) * cell_m <= _LONGEST_M)
        & (top_cm[1:] >= _LOWEST_TOP_CM)
        & (top_cm[1:] < BODY_CM[1])
        & (points[1:] >= _FEWEST_POINTS)
    )
    return ((low + high)[likely] / 2 + corner) * cell_m
