"""How good detections, forecasts, plans and labels are. docs/metrics.md defines each figure."""

from lidarloop.metrics.marking import Answers, Marks, mark
from lidarloop.metrics.results import (
    Agreement,
    AveragePrecision,
    ClassScores,
    ForecastErrors,
    ForecastScores,
    Histogram,
    Interval,
    KittiPrecision,
    KittiScores,
    LabelScores,
    PlanningScores,
    Scores,
    SelectionStatistics,
)
from lidarloop.metrics.scores import score_models
from lidarloop.metrics.selection import selection_statistics
from lidarloop.metrics.settings import MetricSettings

__all__ = [
    "Agreement",
    "Answers",
    "AveragePrecision",
    "ClassScores",
    "ForecastErrors",
    "ForecastScores",
    "Histogram",
    "Interval",
    "KittiPrecision",
    "KittiScores",
    "LabelScores",
    "Marks",
    "MetricSettings",
    "PlanningScores",
    "Scores",
    "SelectionStatistics",
    "mark",
    "score_models",
    "selection_statistics",
]
