"""How good detections, forecasts, plans and labels are. docs/metrics.md defines each figure."""

from lidarloop.metrics.results import (
    Agreement,
    AveragePrecision,
    ClassScores,
    ForecastErrors,
    ForecastScores,
    Histogram,
    Interval,
    PlanningScores,
    Scores,
    SelectionStatistics,
)
from lidarloop.metrics.selection import selection_statistics

__all__ = [
    "Agreement",
    "AveragePrecision",
    "ClassScores",
    "ForecastErrors",
    "ForecastScores",
    "Histogram",
    "Interval",
    "PlanningScores",
    "Scores",
    "SelectionStatistics",
    "selection_statistics",
]
