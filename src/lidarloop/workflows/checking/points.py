"""Faults of the points themselves."""

from collections import Counter
from dataclasses import dataclass
from typing import Self

import numpy as np

from lidarloop.formats.clouds import CleanedSweep
from lidarloop.formats.kitti.log import KittiLog
from lidarloop.formats.naming import is_lone
from lidarloop.scene import Log, Sweep
from lidarloop.workflows.checking.results import Problems

_FAR_M = 200.0
_ODD_SHARE = 0.01

_MESSAGES = {
    "no-points": "hold no points. Remove them, or export them again.",
    "far-from-origin": (
        f"have most of their points over {_FAR_M:.0f} m away. Save them in metres, "
        "in the frame of the sensor or the vehicle."
    ),
    "nan-points": (
        "hold points that are NaN or infinite, {not_finite:,} in all, which are left out. That is "
        "usual in organised clouds. In others, look at the program that wrote them."
    ),
    "cut": (
        "have intensities that are NaN, negative or beyond their scale, which are cut to it. "
        "Save intensity from 0 to 1 or from 0 to 255, and see that it is the fourth column."
    ),
    "rescaled": (
        "have their intensity on another scale than their log or layout: 0 to 255 for 0 to 1, or "
        "the reverse. Each is scaled by itself. See that all were saved in the same way."
    ),
    "flat": "have the same intensity in every point. See that the right column was saved.",
}
_ERRORS = ("no-points", "far-from-origin")
_INTENSITY = ("cut", "rescaled", "flat")


@dataclass(frozen=True)
class PointFindings:
    """Of one sweep."""

    count: int
    not_finite: int
    blank: int
    full_scale: int | None
    faults: tuple[str, ...]

    @classmethod
    def of(cls, sweep: Sweep) -> Self:
        count, levels = len(sweep.points), sweep.intensity
        cleaned = sweep if isinstance(sweep, CleanedSweep) else None
        sample = sweep.points[:: count // 256 + 1]
        lit = levels is not None and bool(levels.any())
        found = {
            "no-points": count == 0,
            "far-from-origin": count and (np.abs(sample).max(axis=1) > _FAR_M).mean() > 0.5,
            "nan-points": cleaned and cleaned.dropped_points,
            "cut": cleaned and cleaned.cut_intensities > _ODD_SHARE * count,
            "flat": lit and count > 1000 and levels is not None and levels.min() == levels.max(),
        }
        return cls(
            count,
            cleaned.dropped_points if cleaned else 0,
            cleaned.blank_points if cleaned else 0,
            cleaned.full_scale if cleaned and lit else None,
            tuple(fault for fault, is_there in found.items() if is_there),
        )


class PointTally:
    """Of all sweeps, which come log by log."""

    def __init__(self) -> None:
        self.points = self._sweeps = 0
        self.dropped = Counter[str]()
        self._counts = Counter[str]()
        self._firsts: dict[str, str] = {}
        self._first_scale: tuple[Log | None, int] | None = None

    def add(self, log: Log, place: str, findings: PointFindings) -> None:
        self.points += findings.count
        self.dropped.update(not_finite=findings.not_finite, blank=findings.blank)
        self._sweeps += 1
        for fault in findings.faults + ("rescaled",) * self._is_rescaled(log, findings.full_scale):
            self._counts[fault] += 1
            self._firsts.setdefault(fault, place)

    def report(self, problems: Problems) -> None:
        for fault, count in self._counts.items():
            problems.add(
                "odd-intensity" if fault in _INTENSITY else fault,
                "error" if fault in _ERRORS else "warning",
                f"{count:,} of {self._sweeps:,} sweeps, first {self._firsts[fault]}, "
                + _MESSAGES[fault].format_map(self.dropped),
            )

    def _is_rescaled(self, log: Log, full_scale: int | None) -> bool:
        """KITTI's scale is 1. Any other log, or run of lone frames, should keep to its first."""
        if full_scale is None:
            return False
        if isinstance(log, KittiLog):
            return full_scale != 1
        run = None if is_lone(log) else log
        if self._first_scale is None or self._first_scale[0] is not run:
            self._first_scale = run, full_scale
        return full_scale != self._first_scale[1]
