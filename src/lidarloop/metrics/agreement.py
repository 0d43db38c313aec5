"""How well labels agree with the truth, object by object."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from lidarloop.geometry import Bools, Floats, Ints, Rows, Texts, iou_3d
from lidarloop.metrics.results import Agreement, LabelScores, mean
from lidarloop.scene import IGNORED, Classes, Observations
from lidarloop.scene.classes import plain_name
from lidarloop.scene.coverage import within
from lidarloop.scene.truth import Truth

_HIT_IOU, _VEHICLE_HIT_IOU = 0.5, 0.7
_FURTHEST_M = 4.0
"""A label that does not touch an object is still that object's, up to this distance."""
_CLASSES = Classes()


@dataclass(frozen=True, eq=False)
class _Objects(Rows):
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


class Comparison(NamedTuple):
    """One log's labels against its truth."""

    objects: _Objects
    spare_labels: int
    """Those of no object, where the truth is complete."""


def compare(truth: Truth, labels: Observations, sweeps_ns: Ints) -> Comparison:
    """Pair one log's labels with its true objects, one to one, by time, class and overlap.

    Only times with a sweep count: the truth may go on beyond them, but nobody can label there.
    """
    known = truth.observations[np.isin(truth.observations.timestamp_ns, sweeps_ns)]
    iou, error_m = np.zeros(len(known)), np.full(len(known), np.nan)
    facing, spare = np.zeros(len(known), bool), 0
    for timestamp_ns in np.intersect1d(sweeps_ns, labels.timestamp_ns).tolist():
        rows = np.flatnonzero(known.timestamp_ns == timestamp_ns)
        given = labels[labels.timestamp_ns == timestamp_ns]
        true, label = _pair(known[rows], given)
        if len(unpaired_xy := np.delete(given.boxes.xy, label, axis=0)):
            spare += int(within(truth.coverage(timestamp_ns), unpaired_xy).sum())
        rows = rows[true]
        a, b = known.boxes[rows], given.boxes[label]
        iou[rows] = iou_3d(a, b, paired=True)
        error_m[rows] = np.linalg.norm(a.centre - b.centre, axis=1)
        facing[rows] = np.cos(a.yaw - b.yaw) > 0
    skipped = ~np.isin(known.timestamp_ns, labels.timestamp_ns)
    return Comparison(_Objects(known.category, iou, error_m, facing, skipped), spare)


def label_scores(logs: Sequence[Comparison], labels: int) -> LabelScores:
    """The figures for all objects and for each category, given how many labels there were."""
    objects = _Objects.concatenate([log.objects for log in logs])
    overall, spare = objects.summary(), sum(log.spare_labels for log in logs)
    return LabelScores(
        overall=overall,
        categories={
            name: objects[objects.category == name].summary()
            for name, _ in Counter(objects.category.tolist()).most_common()
        },
        spare_labels=spare,
        notes=tuple(_notes(objects, unjudged=labels - overall.labelled - spare)),
    )


def _notes(objects: _Objects, unjudged: int) -> Iterator[str]:
    if skipped := objects.skipped.sum():
        yield f"{skipped} of the {len(objects)} objects are in frames with no label, and score 0."
    if unjudged:
        yield f"Labels outside the truth's coverage or at no sweep's time are left out: {unjudged}."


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
