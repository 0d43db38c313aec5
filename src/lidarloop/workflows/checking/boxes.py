"""Faults of labels, judged by the points.

Any one box may look wrong and be right: a car is hidden, or stands on a ramp. A wrong convention
spoils most boxes, so a fault is an error only where it is that common.
"""

from collections import Counter
from dataclasses import dataclass, field, replace
from typing import NamedTuple, TypeAlias

import numpy as np

from lidarloop.geometry import Bools, Boxes, Floats, Ground, Ints
from lidarloop.scene import IGNORED, Classes, Observations
from lidarloop.workflows.checking.results import Problems

_NEAR_M = 40.0
"""Further away, points are too sparse to judge a box by."""
_GAP_M = 0.5
"""From a box to the ground. Taking its bottom for its centre moves it by 0.7 m or more."""
_TURNS_RAD = np.radians([30, 60, 90, 120, 150])
_FEWEST_POINTS = 40
_FEWEST_WRONG = 3
_CLASSES = Classes()
_VEHICLE = _CLASSES.names.index("vehicle")


class _Rule(NamedTuple):
    error_share: float
    finding: str
    cure: str
    chance_share: float = 0.0
    """Of a sweep's boxes, so many may seem wrong and not be worth a word."""


_RULES = {
    "empty-boxes": _Rule(
        0.5,
        "boxes that were judged hold no points",
        "See that the labels belong to these sweeps, and are in the frame and the units that the "
        "layout expects.",
    ),
    "floating-boxes": _Rule(
        0.5,
        f"boxes float over {_GAP_M} m above the ground",
        "If z is the centre where the layout wants the bottom, lower them by half their height.",
    ),
    "sunken-boxes": _Rule(
        0.5,
        f"boxes reach over {_GAP_M} m below the ground",
        "If z is the bottom where the layout wants the centre, raise them by half their height.",
    ),
    "swapped-size": _Rule(
        0.5,
        "vehicles are wider than they are long",
        "Length and width look swapped: the length lies along the heading.",
    ),
    "wrong-heading": _Rule(
        0.3,
        "vehicles would hold many more points if they were turned",
        "The yaw may be in degrees where radians are expected, or have the wrong sign or zero.",
        chance_share=0.4,
    ),
}

Verdicts: TypeAlias = dict[str, Bools]
"""By code, whether each box that could be judged has that fault."""


def judge(labels: Observations, points: Floats) -> Verdicts:
    """For the labels of one sweep."""
    if not (len(labels) and len(points)):
        return {}
    reach_m = max(points.max(), -points.min()) + _NEAR_M
    astray = np.ones(np.count_nonzero(np.abs(labels.boxes.centre).max(axis=1) > reach_m), bool)
    labels = labels[labels.boxes.range_m < _NEAR_M]
    if not len(labels):
        return {"empty-boxes": astray}
    boxes, kinds = labels.boxes, _CLASSES.index_of(labels.category)
    ground = Ground.under(points)
    # Signs and lamps hang in the air, so only road users are held to the ground.
    users = boxes[kinds != IGNORED]
    gap_m = users.centre[:, 2] - users.size[:, 2] / 2 - ground.z_at(users.centre)
    vehicles = boxes[kinds == _VEHICLE]
    wide = vehicles.size[:, 1] > 1.2 * vehicles.size[:, 0]
    near = points[_around(boxes, points)]
    return {
        "empty-boxes": np.concatenate([boxes.count_points(near) == 0, astray]),
        "floating-boxes": gap_m > _GAP_M,
        "sunken-boxes": gap_m < -_GAP_M,
        "swapped-size": wide,
        "wrong-heading": _misturned(vehicles[~wide], near[near[:, 2] > ground.z_at(near) + 0.3]),
    }


def _around(boxes: Boxes, points: Floats) -> Bools:
    """(P,): the points that a box could hold if it were turned."""
    side = np.hypot(boxes.size[:, 0], boxes.size[:, 1]) + 1
    size = np.column_stack([side, side, boxes.size[:, 2] + 1])
    return Boxes.upright(boxes.centre, size, np.zeros(len(boxes))).contains(points).max(axis=0)


def _misturned(vehicles: Boxes, points: Floats) -> Bools:
    def counts(turn_rad: float) -> Ints:
        roomy = replace(vehicles, size=vehicles.size + np.array([0.3, 0.3, 0]))
        turned = replace(roomy, angles=roomy.angles + np.array([0, 0, turn_rad]))
        return turned.count_points(points)

    own, best = counts(0), np.max([counts(turn) for turn in _TURNS_RAD], axis=0)
    return (best > 1.3 * own)[np.maximum(own, best) >= _FEWEST_POINTS]


@dataclass(eq=False)
class BoxTally:
    """The verdicts on the boxes of a log, or of all logs."""

    judged: Counter[str] = field(default_factory=Counter)
    wrong: Counter[str] = field(default_factory=Counter)
    worst: dict[str, tuple[int, str]] = field(default_factory=dict)

    def add(self, place: str, verdicts: Verdicts) -> None:
        for code, wrong in verdicts.items():
            count = int(wrong.sum())
            self.judged[code] += len(wrong)
            self.wrong[code] += count
            most, _ = self.worst.get(code, (0, ""))
            if count > max(most, _RULES[code].chance_share * len(wrong)):
                self.worst[code] = count, place

    def is_systematic(self, code: str, fewest: int = _FEWEST_WRONG) -> bool:
        return self.wrong[code] >= max(_RULES[code].error_share * self.judged[code], fewest)

    def message(self, code: str) -> str:
        rule, (_, place) = _RULES[code], self.worst[code]
        counts = f"{self.wrong[code]:,} of {self.judged[code]:,}"
        return f"{counts} {rule.finding}, most of all in {place}. {rule.cure}"


class BoxTallies:
    """Judges all the logs together, and each of them by itself. Logs come one after another."""

    def __init__(self) -> None:
        self._all, self._log, self._log_id = BoxTally(), BoxTally(), ""
        self._spoiled: list[tuple[str, str]] = []

    def add(self, log_id: str, place: str, verdicts: Verdicts) -> None:
        if log_id != self._log_id:
            self._close_log()
            self._log_id = log_id
        self._all.add(place, verdicts)
        self._log.add(place, verdicts)

    def report(self, problems: Problems) -> None:
        self._close_log()
        for code in self._all.worst:
            if self._all.is_systematic(code):
                problems.add(code, "error", self._all.message(code))
            elif spoiled := [message for other, message in self._spoiled if other == code]:
                for message in spoiled:
                    problems.add(code, "error", message)
            else:
                problems.add(code, "warning", self._all.message(code))

    def _close_log(self) -> None:
        # One frame of a real street can hold half a dozen hidden cars.
        codes = (code for code in self._log.worst if self._log.is_systematic(code, fewest=10))
        self._spoiled += [(code, self._log.message(code)) for code in codes]
        self._log = BoxTally()
