"""How well labels agree with the truth, object by object."""

from collections import Counter
from dataclasses import dataclass

import numpy as np

from lidarloop.geometry import Bools, Floats, Ints, Rows, Texts, iou_3d
from lidarloop.metrics.results import Agreement, LabelScores, mean
from lidarloop.scene import IGNORED, Classes, Observations
from lidarloop.scene.classes import plain_name

_HIT_IOU, _VEHICLE_HIT_IOU = 0.5, 0.7
_FURTHEST_M = 4.0
"""A label that does not touch an object is still that object's, up to this distance."""
_CLASSES = Classes()


@dataclass(frozen=True, eq=False)
class Comparison(Rows):
    """One row for each true object."""

    category: Texts
    iou: Floats
    centre_error_m: Floats
    """NaN for an object with no label."""
    facing: Bools
    skipped: Bools
    """The object's frame has no label at all."""

    def summary(self) -> Agreement:
        labelled = self[~np.isnan(self.centre_error_m)]
        least_iou = np.where(_kinds(self.category) == "vehicle", _VEHICLE_HIT_IOU, _HIT_IOU)
        return Agreement(
            objects=len(self),
            labelled=len(labelled),
            mean_iou=mean(self.iou),
            hits=mean(self.iou >= least_iou),
            centre_error_m=mean(labelled.centre_error_m),
            facing=mean(labelled.facing),
        )


def compare(truth: Observations, labels: Observations) -> Comparison:
    """Pair one log's labels with its true objects, one to one, by time, class and overlap."""
    iou, error_m = np.zeros(len(truth)), np.full(len(truth), np.nan)
    facing = np.zeros(len(truth), bool)
    for timestamp_ns in np.intersect1d(truth.timestamp_ns, labels.timestamp_ns):
        rows = np.flatnonzero(truth.timestamp_ns == timestamp_ns)
        given = labels[labels.timestamp_ns == timestamp_ns]
        true, label = _pair(truth[rows], given)
        rows = rows[true]
        a, b = truth.boxes[rows], given.boxes[label]
        iou[rows] = iou_3d(a, b, paired=True)
        error_m[rows] = np.linalg.norm(a.centre - b.centre, axis=1)
        facing[rows] = np.cos(a.yaw - b.yaw) > 0
    skipped = ~np.isin(truth.timestamp_ns, labels.timestamp_ns)
    return Comparison(truth.category, iou, error_m, facing, skipped)


def label_scores(objects: Comparison, labels: int) -> LabelScores:
    """The figures for all objects and for each category, given how many labels there were."""
    overall, skipped = objects.summary(), objects.skipped.sum()
    note = f"{skipped} of the {len(objects)} objects are in frames with no label, and score 0."
    return LabelScores(
        overall=overall,
        categories={
            name: objects[objects.category == name].summary()
            for name, _ in Counter(objects.category.tolist()).most_common()
        },
        spare_labels=labels - overall.labelled,
        notes=(note,) if skipped else (),
    )


def _pair(truth: Observations, labels: Observations) -> tuple[Ints, Ints]:
    """The rows that give the greatest total IoU. Nearness decides among those that do not touch."""
    from scipy.optimize import linear_sum_assignment  # Too slow an import for `score kitti`.

    distance_m = np.linalg.norm(truth.boxes.centre[:, None] - labels.boxes.centre, axis=-1)
    fit = iou_3d(truth.boxes, labels.boxes) + 1e-6 * np.maximum(_FURTHEST_M - distance_m, 0)
    fit *= _kinds(truth.category)[:, None] == _kinds(labels.category)
    true, label = linear_sum_assignment(fit, maximize=True)
    paired = fit[true, label] > 0
    return true[paired], label[paired]


def _kinds(categories: Texts) -> Texts:
    """Each category's default class, so that a van may be labelled a car; or else its own name."""
    pairs = zip(categories, _CLASSES.index_of(categories), strict=True)
    return np.array([plain_name(c) if i == IGNORED else _CLASSES.names[i] for c, i in pairs], str)
