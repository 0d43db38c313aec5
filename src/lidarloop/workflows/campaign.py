"""Logs, and what was bought of them: all that selection and training may know."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from itertools import groupby

import numpy as np

from lidarloop.perception.cloud import Cloud
from lidarloop.project import Store
from lidarloop.scene import Coverage, Labels, Log, Scene
from lidarloop.workflows.config import Config
from lidarloop.workflows.split import Split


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
                yield scene, observations.labels(scene, classes), coverage[key]


def generator(seed: int, round_number: int, purpose: str) -> np.random.Generator:
    """One stream for each use, so that a change to training cannot move a selection."""
    return np.random.default_rng([seed, round_number, *purpose.encode()])
