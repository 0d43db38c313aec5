"""Marking one scene: all that is kept of a model's predictions for it."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from lidarloop.geometry import Bools, Floats, Ints, Rows
from lidarloop.metrics.forecasting import Errors, forecast_errors
from lidarloop.metrics.matching import UNMATCHED, Rule, Verdicts, judge
from lidarloop.metrics.planning import Drive, judge_plan
from lidarloop.scene import IGNORED, Area, Labels, Predictions
from lidarloop.scene.coverage import within
from lidarloop.scene.plan import Plan


@dataclass(frozen=True, eq=False)
class Answers:
    """The truth of one scene, as scoring needs it."""

    log: str
    labels: Labels
    """Every true actor, counted or not."""
    coverage: Area
    counted: Bools
    """(N,): the actors in the coverage that have a class and hold a LiDAR point."""
    ignored: int
    """How many others are in the coverage."""
    human_xy: Floats | None
    """(STEPS, 2): where the ego was at `FUTURE_S`, if the log goes on for that long."""

    @classmethod
    def of(
        cls, log: str, labels: Labels, points: Ints, coverage: Area, human_xy: Floats | None = None
    ) -> Self:
        """From a scene's true labels, and the (N,) numbers of LiDAR points in their boxes."""
        covered = within(coverage, labels.boxes.xy)
        counted = covered & (labels.class_index != IGNORED) & (points > 0)
        return cls(log, labels, coverage, counted, int((covered & ~counted).sum()), human_xy)


@dataclass(frozen=True, eq=False)
class Finds(Rows):
    """The counted actors that a model detected within 2 m, and how well it forecast them."""

    actor: Ints
    """(N,) rows of the scene's true labels."""
    score: Floats
    errors: Errors


@dataclass(frozen=True, eq=False)
class Marks:
    """How one model did on one scene."""

    verdicts: Verdicts
    finds: Finds
    drive: Drive | None


def mark(answers: Answers, predictions: Predictions, plan: Plan | None = None) -> Marks:
    """Judge a scene's predictions, and the plan that was made from them."""
    labels = answers.labels
    verdicts = judge(predictions, labels, answers.counted, answers.coverage)
    finders = np.flatnonzero(verdicts.actor[:, Rule.WITHIN_2_M] != UNMATCHED)
    actor = verdicts.actor[finders, Rule.WITHIN_2_M]
    errors = forecast_errors(
        predictions.forecasts[finders], labels.future_xy[actor], labels.future_seen[actor]
    )
    drive = None
    if plan is not None and answers.human_xy is not None:
        drive = judge_plan(plan, labels[answers.counted], answers.human_xy)
    return Marks(
        verdicts[np.flatnonzero(verdicts.counted.any(axis=1))],
        Finds(actor, predictions.score[finders], errors),
        drive,
    )
