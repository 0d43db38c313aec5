"""Logs, and what was bought of them: all that selection and training may know."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from itertools import groupby

import numpy as np

from lidarloop.errors import InputError
from lidarloop.perception.cloud import Cloud
from lidarloop.project import RoundTotals, Store
from lidarloop.scene import IGNORED, Area, Classes, Coverage, Labels, Log, Scene
from lidarloop.workflows.config import Config
from lidarloop.workflows.split import Split

OWNED = "owned"
"""Stands as the strategy of a round of labels that the user already had."""


@dataclass(frozen=True)
class Campaign:
    """A project, or one run of an experiment. It holds no truth."""

    config: Config
    logs: Mapping[str, Log]
    split: Split
    store: Store
    look: Callable[[Scene, float], Cloud] = Cloud.of
    """An experiment puts a cache here, which its runs share."""

    def cloud(self, scene: Scene) -> Cloud:
        return self.look(scene, self.config.grid.range_m)

    def labelled(self) -> Iterator[tuple[Scene, Labels, Coverage]]:
        """Each scene that has coverage, with every actor known there, covered or not."""
        classes, coverage = self.config.class_map(), self.store.coverage()
        for log, keys in groupby(coverage, lambda key: key.log):
            observations = self.store.observations(log)
            for key in keys:
                scene = Scene(self.logs[log], key.timestamp_ns)
                covered = _in_todays_classes(coverage[key], classes)
                yield scene, observations.labels(scene, classes), covered


def last_delivered(rounds: Iterable[RoundTotals]) -> int:
    """The number of the last round of which something was labelled, or 0."""
    return max((r.number for r in rounds if r.regions > r.waiting), default=0)


def _in_todays_classes(coverage: Coverage, classes: Classes) -> Coverage:
    """A class that lists older classes among its names is covered where all of those were."""
    areas: dict[str, Area] = {}
    for then, index in zip(coverage.areas, classes.index_of(coverage.areas), strict=True):
        if index != IGNORED:
            now = classes.names[index]
            areas[now] = areas[now] & coverage[then] if now in areas else coverage[then]
    lost = [name for name in coverage.areas if classes.index_of([name])[0] == IGNORED]
    if lost and (new := [name for name in classes.names if name not in areas]):
        raise InputError(
            f"Labels were bought for the class {lost[0]!r}, which the settings lack, and not for "
            f"{new[0]!r}. If that is its new name, add {lost[0]!r} to its list under [classes] in "
            f"lidarloop.toml. If not, put the class {lost[0]!r} back."
        )
    return Coverage(areas)


def generator(seed: int, round_number: int, purpose: str) -> np.random.Generator:
    """One stream for each use, so that a change to training cannot move a selection."""
    return np.random.default_rng([seed, round_number, *purpose.encode()])
