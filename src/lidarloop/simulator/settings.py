"""What can be set: how long a log is, and the sensors that record it."""

from typing import Literal

import numpy as np
from pydantic import Field, field_validator

from lidarloop.geometry import Ints
from lidarloop.scene import NS_PER_S
from lidarloop.settings import Settings
from lidarloop.simulator.lidar import Lidar

LONGEST_RANGE_M = 110.0
"""The simulated world ends a little further than this from the ego."""


class SimulatorSettings(Settings):
    duration_s: float | None = Field(default=None, ge=0, le=15)
    """From the first sweep to the last. Unset, it is 4.5 s (10 scenes), or all of a replay."""
    sweep_hz: int = Field(default=4, ge=2, le=20, multiple_of=2)
    """Even, so that a sweep falls on each key frame."""
    lidar: Lidar = Lidar.model_validate({"range_m": 80.0})
    cameras: Literal["none", "front", "ring"] = "front"
    """`ring` is seven cameras that see all round. Each takes a picture at each key frame."""
    image_px: int = Field(default=320, ge=16, le=2048)
    """The pictures' width. Their height is five eighths of it."""

    @field_validator("lidar")
    @classmethod
    def _stays_in_the_world(cls, lidar: Lidar) -> Lidar:
        if lidar.range_m > LONGEST_RANGE_M:
            raise ValueError(f"its range_m must be at most {LONGEST_RANGE_M:.0f}")
        return lidar

    @property
    def truth_range_m(self) -> float:
        """Every actor whose centre is this near is labelled, whether it is seen or hidden."""
        return max(self.lidar.range_m, 75.0)

    def ticks_ns(self, span_s: float) -> Ints:
        """The times of the sweep clock from 0 to `span_s`, inclusive."""
        count = int(span_s * self.sweep_hz + 1e-6) + 1
        return np.arange(count, dtype=np.int64) * NS_PER_S // self.sweep_hz


DEFAULTS = SimulatorSettings()
