"""Settings of the metrics."""

from itertools import pairwise

from pydantic import Field, PositiveFloat, field_validator

from lidarloop.settings import Settings


class MetricSettings(Settings):
    """How models are scored."""

    recall: float = Field(default=0.5, gt=0, le=1)
    """Forecasts are scored on a model's surest detections that find this share of the actors."""
    bands_m: tuple[PositiveFloat, ...] = (20.0, 40.0)
    """The ranges at which one band of AP ends and the next begins."""
    resamples: int = Field(default=1000, ge=100)
    """How many times the logs are resampled for an interval."""

    @field_validator("bands_m")
    @classmethod
    def _rising(cls, bands_m: tuple[float, ...]) -> tuple[float, ...]:
        if any(near >= far for near, far in pairwise(bands_m)):
            raise ValueError("the ranges must rise")
        return bands_m
