"""Lifts 2D boxes to 3D."""

from lidarloop.lifter.kinds import Size, Vocabulary
from lidarloop.lifter.lifter import Lifted, Lifter
from lidarloop.lifter.logs import FILLED, LiftedLog, lift_logs

__all__ = ["FILLED", "Lifted", "LiftedLog", "Lifter", "Size", "Vocabulary", "lift_logs"]
