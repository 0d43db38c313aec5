"""Lifting the boxes of one image."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Self

import numpy as np
import torch

from lidarloop.errors import InputError
from lidarloop.geometry import Boxes, Camera, Floats, Rows
from lidarloop.lifter.frustums import Frustums, crops
from lidarloop.lifter.kinds import Vocabulary
from lidarloop.lifter.network import Estimates, Network, Shape
from lidarloop.scene import BoxStyle, Image, ImageBoxes, Sweep
from lidarloop.training import best_device, load_weights, save_weights

SHIPPED = Path(__file__).with_name("fast.safetensors")
_KIND, _VERSION = "lifter", 1


@dataclass(frozen=True, eq=False)
class Lifted(Rows):
    """A 3D box for each 2D box."""

    boxes: Boxes
    """In the ego frame."""
    score: Floats
    """(N,) the chance of a hit: an IoU of 0.7 for a vehicle, and of 0.5 for anything smaller."""


@dataclass(frozen=True)
class Lifter:
    """A trained network, and the class names that it takes. Threads may share one."""

    network: Network
    vocabulary: Vocabulary = field(default_factory=Vocabulary)

    @classmethod
    def load(cls, path: Path | None = None, device: torch.device | None = None) -> Self:
        """The weights in a file that `train-lifter` wrote or, by default, the shipped ones."""
        shape, tensors = load_weights(path or SHIPPED, Shape, _KIND, _VERSION)
        network = Network(shape)
        try:
            network.load_state_dict(tensors)
        except RuntimeError as error:
            raise InputError(
                f"{path}: the weights do not fit their own header. Copy it again."
            ) from error
        return cls(network.to(device or best_device()).eval())

    def save(self, path: Path) -> None:
        save_weights(path, self.network, self.network.shape, _KIND, _VERSION)

    def lift(
        self,
        sweep: Sweep,
        camera: Camera,
        boxes: ImageBoxes,
        style: BoxStyle = "drawn",
        image: Image | None = None,
    ) -> Lifted:
        """A row for each box. Only the `paper` preset reads the picture, and it can do without."""
        found = self.estimate(self.frustums(sweep, camera, boxes, style, image))
        return Lifted(found.boxes, found.score)

    def frustums(
        self, sweep: Sweep, camera: Camera, boxes: ImageBoxes, style: BoxStyle, image: Image | None
    ) -> Frustums:
        shape = self.network.shape
        frustums = Frustums.of(sweep, camera, boxes, style, self.vocabulary, shape.cloud)
        if not shape.image:
            return frustums
        return replace(frustums, crop=crops(image.read() if image else None, camera, boxes.ltrb))

    def estimate(self, frustums: Frustums, guess: Boxes | None = None) -> Estimates:
        """Boxes in the ego frame for the frustums of one image: afresh, or by refining a guess."""
        if not len(frustums):
            return Estimates(Boxes.empty(), np.empty(0), np.empty(0), np.empty((0, 7, 7)))
        # In a fixed order even rounding errors do not depend on the order of the rows in a file.
        order = np.lexsort([frustums.kind, *frustums.planes.reshape(-1, 12).T])
        group, camera = np.zeros(len(order), np.int64), frustums.camera
        with torch.inference_mode():
            if guess is None:
                found = self.network.estimate(frustums[order], group)
            else:
                guess = replace(guess, centre=guess.centre - camera)
                found = self.network.refine(frustums[order], guess[order], group)
        found = found[np.argsort(order)]
        return replace(found, boxes=replace(found.boxes, centre=found.boxes.centre + camera))
