"""Which detections are right, under each rule for a match."""

from dataclasses import dataclass
from enum import IntEnum

import numpy as np

from lidarloop.geometry import Bools, Boxes, Floats, Ints, Rows, iou_3d, iou_bev, jit, rotate_xy
from lidarloop.scene import Area, Labels, Predictions
from lidarloop.scene.coverage import within

UNMATCHED = -1
_ON_ACTOR_M = 0.25


class Rule(IntEnum):
    """How close a detection must be to an actor: in IoU, or in the distance of their centres."""

    BEV_50 = 0
    BEV_70 = 1
    IOU_3D_50 = 2
    IOU_3D_70 = 3
    WITHIN_HALF_M = 4
    WITHIN_1_M = 5
    WITHIN_2_M = 6
    WITHIN_4_M = 7


CENTRE_RULES = (Rule.WITHIN_HALF_M, Rule.WITHIN_1_M, Rule.WITHIN_2_M, Rule.WITHIN_4_M)


@dataclass(frozen=True, eq=False)
class Verdicts(Rows):
    """What became of N detections under each of the R `Rule`s."""

    class_index: Ints
    score: Floats
    actor: Ints
    """(N, R): the row of the counted actor that a detection found, or `UNMATCHED`."""
    counted: Bools
    """(N, R): false where a detection is neither a hit nor a false positive."""
    range_m: Floats
    """(N, R): the found actor's range, or else the detection's own."""


def judge(predictions: Predictions, truth: Labels, counted: Bools, coverage: Area) -> Verdicts:
    """Match one scene's detections to all of its actors, of which only the `counted` are scored.

    A matched detection shares its actor's fate and range, wherever its own centre lies. So an
    edge of the coverage, or of a band of range, never turns one hit into two mistakes.
    """
    boxes = predictions.boxes
    actor = _match_by_each_rule(predictions, truth)
    # An entry is appended to the actors' columns for `UNMATCHED` to index.
    hit = np.append(counted, False)[actor]
    actor_range_m = np.append(truth.boxes.range_m, 0.0)[actor]
    excused = ~within(coverage, boxes.xy) | _lie_on(boxes.xy, truth.boxes[~counted])
    return Verdicts(
        predictions.class_index,
        predictions.score,
        np.where(hit, actor, UNMATCHED).astype(np.int32),
        hit | ((actor == UNMATCHED) & ~excused[:, None]),
        np.where(hit, actor_range_m, boxes.range_m[:, None]).astype(np.float32),
    )


def surest_first(score: Floats) -> Ints:
    """The order in which detections are taken. On a tie the later is first, as in nuScenes."""
    return np.argsort(score, kind="stable")[::-1]


def _match_by_each_rule(predictions: Predictions, truth: Labels) -> Ints:
    found, true = predictions.boxes, truth.boxes
    bev, volume = iou_bev(found, true), iou_3d(found, true)
    distance_m = np.linalg.norm(found.xy[:, None] - true.xy, axis=-1).astype(np.float64)
    rules = [(overlap, overlap >= least) for overlap in (bev, volume) for least in (0.5, 0.7)]
    rules += [(-distance_m, distance_m < most_m) for most_m in (0.5, 1.0, 2.0, 4.0)]
    same_class = predictions.class_index[:, None] == truth.class_index
    order = surest_first(predictions.score).copy()
    return np.column_stack([_greedy(order, fit, close & same_class) for fit, close in rules])


@jit
def _greedy(order: Ints, fit: Floats, allowed: Bools) -> Ints:
    """Each detection in turn takes the best fitting actor that is allowed and still free."""
    match = np.full(len(order), UNMATCHED)
    free = np.ones(fit.shape[1], np.bool_)
    for row in order:
        best = -np.inf
        for actor in range(len(free)):
            if free[actor] and allowed[row, actor] and fit[row, actor] > best:
                match[row], best = actor, fit[row, actor]
        if match[row] != UNMATCHED:
            free[match[row]] = False
    return match


def _lie_on(xy: Floats, boxes: Boxes) -> Bools:
    """(N,): which of the (N, 2) points are on or just beside any box, seen from above."""
    local = rotate_xy(xy[:, None] - boxes.xy, -boxes.yaw)
    return np.any(np.all(np.abs(local) <= boxes.size[:, :2] / 2 + _ON_ACTOR_M, axis=2), axis=1)
