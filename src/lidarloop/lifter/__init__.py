"""Lifts 2D boxes to 3D."""

from lidarloop.lifter.kinds import Size, Vocabulary
from lidarloop.lifter.lifter import Lifted, Lifter

__all__ = ["Lifted", "Lifter", "Size", "Vocabulary"]
