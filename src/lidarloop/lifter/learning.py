"""Training the lifter on lessons, whether they come from the simulator or from a user's labels."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import torch
from pydantic import Field

from lidarloop.geometry import Boxes, Floats, Ints, Rows, iou_3d
from lidarloop.lifter.frustums import Frustums
from lidarloop.lifter.kinds import Vocabulary
from lidarloop.lifter.lifter import Lifter
from lidarloop.lifter.network import Network, Preset
from lidarloop.progress import Progress, silent
from lidarloop.scene.lesson import Lesson
from lidarloop.settings import Settings
from lidarloop.training import fast_precision, fit


class Recipe(Settings):
    """How a network is trained."""

    streets: int = Field(gt=0)
    """How many simulated streets it sees. Each gives about 20 boxes."""
    steps: int = Field(gt=0)
    batch: int = Field(gt=0)
    learning_rate: float = Field(gt=0)
    weight_decay: float = Field(ge=0)
    muon: bool
    """Whether hidden matrices are trained by Muon. All else is trained by AdamW."""


RECIPES: Mapping[Preset, Recipe] = {
    "fast": Recipe(
        streets=25_000, steps=12_000, batch=384, learning_rate=5e-3, weight_decay=0.05, muon=True
    ),
    # 1,000 epochs, over about as many boxes as KITTI's training split has.
    "paper": Recipe(
        streets=800, steps=20_000, batch=800, learning_rate=1e-4, weight_decay=0.05, muon=False
    ),
}
FINE_TUNING = Recipe(
    streets=200, steps=200, batch=128, learning_rate=2e-4, weight_decay=0.0, muon=False
)


@dataclass(frozen=True, eq=False)
class Examples(Rows):
    """Frustums with their answers: all that training keeps of a lesson."""

    frustums: Frustums
    answers: Boxes
    """Upright, and measured from the camera."""
    group: Ints
    """(N,) the number of the lesson. A lesson's rows are together."""

    @classmethod
    def of(cls, lesson: Lesson, group: int, lifter: Lifter) -> Self:
        if lesson.sizes:
            lifter = replace(lifter, vocabulary=Vocabulary(lesson.sizes))
        frustums = lifter.frustums(
            lesson.sweep, lesson.camera, lesson.boxes, lesson.style, lesson.image
        )
        boxes = lesson.answers
        answers = Boxes.upright(boxes.centre - frustums.camera, boxes.size, boxes.yaw)
        return cls(frustums, answers, np.full(len(boxes), group))

    def lessons(self) -> list[Ints]:
        """The rows of each lesson."""
        return np.split(np.arange(len(self)), np.flatnonzero(np.diff(self.group)) + 1)

    def iou(self, lifter: Lifter) -> Floats:
        """(N,) how well the lifter answers each."""
        lessons = self.lessons()
        parts = (self[np.concatenate(rows)] for rows in lifter.batches(lessons, len))
        found = Boxes.concatenate(
            [lifter.estimate(part.frustums, part.group).boxes for part in parts]
        )
        found = replace(found, centre=found.centre - self.frustums.camera)
        return iou_3d(found, self.answers, paired=True)


def train(
    network: Network,
    pools: Sequence[Examples],
    recipe: Recipe,
    rng: np.random.Generator,
    progress: Progress = silent,
) -> list[float]:
    """Train in place, on batches that take equally from each pool. Returns each step's loss."""
    streams = [_batches(pool, math.ceil(recipe.batch / len(pools)), rng) for pool in pools]
    earlier = [np.full((len(pool), 7), np.nan) for pool in pools]

    def next_loss() -> torch.Tensor:
        losses = []
        for pool, stream, boxes in zip(pools, streams, earlier, strict=True):
            batch = pool[rows := next(stream)]
            with fast_precision(network.device):
                loss, boxes[rows] = network.loss(
                    batch.frustums, batch.answers, batch.group, boxes[rows], rng
                )
            losses.append(loss)
        return torch.stack(losses).mean()

    network.train()
    hidden = [
        weight
        for name, weight in network.named_parameters()
        if weight.ndim == 2 and not {"head", "judge"} & set(name.split("."))
    ]
    return fit(
        network,
        next_loss,
        steps=recipe.steps,
        learning_rate=recipe.learning_rate,
        weight_decay=recipe.weight_decay,
        orthogonal=hidden if recipe.muon else (),
        task="Training the lifter",
        progress=progress,
    )


def _batches(examples: Examples, size: int, rng: np.random.Generator) -> Iterator[Ints]:
    """Endless epochs of shuffled lessons. Each stays together, since Batch-SA works within it."""
    lessons, size = examples.lessons(), min(size, len(examples))
    while True:
        rows = np.concatenate([lessons[index] for index in rng.permutation(len(lessons))])
        yield from rows[: len(rows) // size * size].reshape(-1, size)
