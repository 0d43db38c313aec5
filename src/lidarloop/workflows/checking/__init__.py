"""`check`: finding faults of conversion and calibration before money is spent on labels."""

from lidarloop.workflows.checking.checker import check
from lidarloop.workflows.checking.results import Checked, Problem

__all__ = ["Checked", "Problem", "check"]
