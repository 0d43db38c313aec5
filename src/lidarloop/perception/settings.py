"""How long and how the model trains."""

from pydantic import Field

from lidarloop.settings import Settings


class TrainingSettings(Settings):
    steps: int = Field(default=1500, ge=1, le=10_000_000)
    """Optimiser steps in each round."""
    crops: int = Field(default=16, ge=2, le=4096)
    """Crops of 16 m by 16 m in each step."""
    learning_rate: float = Field(default=0.006, gt=0, le=0.1)
    """The peak of the cosine schedule."""
