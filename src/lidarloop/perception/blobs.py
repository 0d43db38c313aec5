"""Where actors may be, judged from shape alone: what a model has missed, or there is none."""

import numpy as np
from scipy import ndimage

from lidarloop.geometry import Boxes
from lidarloop.perception.cloud import BODY_CM, M_PER_CM, Cloud

ACTORS_PER_BLOB = 0.6
"""Many blobs are bushes or bins, and some actors make none. KITTI and Argoverse agree on this."""

_CELL_CM = 50
_LONGEST_M = 6.5
_LOWEST_TOP_CM = 90
_FEWEST_POINTS = 6


def blobs(cloud: Cloud) -> Boxes:
    """Rough boxes of the things that stand free on the ground, and are no larger than a van."""
    standing = cloud.between_cm(BODY_CM[0])
    if len(standing) == 0:
        return Boxes.empty()
    i, j = (cm // _CELL_CM - cm.min() // _CELL_CM for cm in standing.T[:2])
    body = standing[:, 2] < BODY_CM[1]
    occupied = np.zeros((i.max() + 1, j.max() + 1), bool)
    occupied[i[body], j[body]] = True
    numbered, count = ndimage.label(occupied, np.ones((3, 3), bool))
    blob, top_cm = numbered[i, j], np.zeros(count + 1, standing.dtype)
    np.maximum.at(top_cm, blob, standing[:, 2])
    points = np.bincount(blob, minlength=count + 1)
    x, y = standing[:, :2].T * M_PER_CM
    x, y, xx, yy, xy = (
        np.bincount(blob, term, count + 1) / np.maximum(points, 1)
        for term in (x, y, x * x, y * y, x * y)
    )
    xx, yy, xy = xx - x * x, yy - y * y, xy - x * y
    gap = np.hypot(xx - yy, 2 * xy)
    # Points that are spread evenly over a length have a variance of a twelfth of its square.
    length_m, width_m = (np.sqrt(np.maximum(6 * (xx + yy + side * gap), 0.25)) for side in (1, -1))
    likely = (
        (np.arange(count + 1) > 0)
        & (length_m <= _LONGEST_M)
        & (top_cm >= _LOWEST_TOP_CM)
        & (top_cm < BODY_CM[1])
        & (points >= _FEWEST_POINTS)
    )
    size = np.column_stack([length_m, width_m, top_cm * M_PER_CM])[likely]
    yaw = np.arctan2(2 * xy, xx - yy)[likely] / 2
    return cloud.standing(np.column_stack([x, y])[likely], np.zeros(len(size)), size, yaw)
