"""The strategies. Each only ranks: inference and spending the budget happen once, elsewhere."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
from pydantic import Field, field_validator

from lidarloop.errors import InputError
from lidarloop.geometry import Floats
from lidarloop.scene.candidates import Candidates
from lidarloop.settings import Settings


class SelectionSettings(Settings):
    entropy: Literal["both", "forecast", "detection"] = "both"
    """What fine-grained selection is unsure of: "forecast", "detection" or "both"."""
    actors_per_scene: int = Field(default=5, ge=0)
    """A scene that is opened gets about this many actors at least. Sparser labels train badly."""
    beyond_view: bool = False
    """Also buy ground that the data's layout cannot hold labels for: in KITTI, off camera."""

    @field_validator("entropy", mode="before")
    @classmethod
    def _in_any_case(cls, entropy: object) -> object:
        return entropy.lower() if isinstance(entropy, str) else entropy


@dataclass(frozen=True)
class Strategy:
    name: str
    rank: Callable[[Candidates, SelectionSettings, np.random.Generator], Floats]
    """(N,) priorities: the highest is bought first."""
    needs_model: bool
    fills_scenes: bool
    """Whether it keeps to `actors_per_scene`."""


def by_chance(pool: Candidates, settings: SelectionSettings, rng: np.random.Generator) -> Floats:
    return rng.random(len(pool))


def by_entropy(pool: Candidates, settings: SelectionSettings, rng: np.random.Generator) -> Floats:
    """Uncertainty for each label that the region is expected to cost."""
    entropy = {
        "forecast": pool.forecast_entropy,
        "detection": pool.detection_entropy,
        "both": pool.forecast_entropy + pool.detection_entropy,
    }
    return entropy[settings.entropy] / np.maximum(pool.actors, 1)


STRATEGIES: Mapping[str, Strategy] = {
    strategy.name: strategy
    for strategy in (
        Strategy("fine-grained", by_entropy, needs_model=True, fills_scenes=True),
        Strategy("random-regions", by_chance, needs_model=False, fills_scenes=False),
    )
}
DEFAULT_STRATEGY = "fine-grained"

FIRST_ROUND = replace(STRATEGIES["random-regions"], fills_scenes=True)
"""Stands in for any strategy that needs a model, until there is one."""


def strategy_named(name: str) -> Strategy:
    if name not in STRATEGIES:
        raise InputError(f"Unknown strategy {name!r}. Choose from {', '.join(STRATEGIES)}.")
    return STRATEGIES[name]
