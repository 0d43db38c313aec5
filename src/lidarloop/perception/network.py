"""The network: a bird's-eye detector, a refiner of its boxes, and the forecaster."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from lidarloop.perception import raster
from lidarloop.perception.closeups import CONTEXT_TERMS, GUESS_TERMS, POINT_TERMS
from lidarloop.perception.forecaster import Forecaster
from lidarloop.settings import Settings

ANCHOR_M = 2 * raster.CELL_M
"""The detector answers once for each square of this side."""

BOX_TERMS = 10
"""x and y from the anchor; the bottom above the ground; log length, width and height; cosine and
sine of twice the yaw, which do not care which end is the front; and of the yaw, which do."""


class Shape(Settings):
    """What a weights file must say for the network to be built again."""

    classes: tuple[str, ...]
    widths: tuple[int, int, int] = (32, 48, 64)
    hidden: int = 64


class Block(nn.Sequential):
    def __init__(self, inputs: int, outputs: int, stride: int = 1) -> None:
        super().__init__(
            nn.Conv2d(inputs, outputs, 3, stride, 1, bias=False),
            nn.BatchNorm2d(outputs),
            nn.ReLU(inplace=True),
        )


class Detector(nn.Module):
    """Fully convolutional, so it trains on small crops and runs on whole scenes."""

    def __init__(self, shape: Shape) -> None:
        super().__init__()
        fine, middle, coarse = shape.widths
        self.near = nn.Sequential(
            Block(raster.CHANNELS, fine), Block(fine, middle, 2), Block(middle, middle)
        )
        self.far = nn.Sequential(
            Block(middle, coarse, 2), Block(coarse, coarse), Block(coarse, middle)
        )
        self.join = Block(middle, middle)
        self.head = nn.Linear(middle, len(shape.classes) + BOX_TERMS)
        with torch.no_grad():
            self.head.weight.mul_(0.1)
            self.head.bias[:-BOX_TERMS] = -2.0

    def forward(self, rasters: Tensor) -> tuple[Tensor, Tensor]:
        """Class logits (B, A, A, classes) and `BOX_TERMS`, from (B, 2A, 2A, CHANNELS) rasters."""
        return self.answers(self.features(rasters))

    def features(self, rasters: Tensor) -> Tensor:
        near = self.near(rasters.permute(0, 3, 1, 2))
        joined = self.join(functional.interpolate(self.far(near), scale_factor=2).add_(near))
        return joined.permute(0, 2, 3, 1).float()

    def answers(self, features: Tensor) -> tuple[Tensor, Tensor]:
        with torch.autocast(features.device.type, enabled=False):  # Boxes need all their digits.
            answers = self.head(features)
        return answers[..., :-BOX_TERMS], answers[..., -BOX_TERMS:]


class Refiner(nn.Module):
    """A small point network that says how to change a box. Untrained, it changes nothing."""

    def __init__(self, shape: Shape) -> None:
        super().__init__()
        self.classes, wide = len(shape.classes), shape.hidden
        self.each = nn.Sequential(
            nn.Linear(POINT_TERMS, wide // 2), nn.ReLU(inplace=True), nn.Linear(wide // 2, wide)
        )
        self.whole = nn.Sequential(
            nn.Linear(2 * wide + CONTEXT_TERMS + self.classes, wide),
            nn.SiLU(),
            nn.Linear(wide, wide),
            nn.SiLU(),
        )
        self.head = nn.Linear(wide, GUESS_TERMS)
        nn.init.zeros_(self.head.weight)
        nn.init.zeros_(self.head.bias)

    def forward(self, points: Tensor, context: Tensor, class_index: Tensor) -> Tensor:
        """(N, GUESS_TERMS), from `Closeups`."""
        each, kind = self.each(points), functional.one_hot(class_index.long(), self.classes)
        pooled = torch.cat([each.amax(dim=1), each.mean(dim=1), context, kind], dim=1)
        return 0.2 * self.head(self.whole(pooled))

    def hidden_weights(self) -> list[nn.Parameter]:
        return [self.get_parameter(f"{name}.weight") for name in ("each.2", "whole.0", "whole.2")]


class Network(nn.Module):
    def __init__(self, shape: Shape) -> None:
        super().__init__()
        self.shape = shape
        self.detector = Detector(shape)
        self.refiner = Refiner(shape)
        self.forecaster = Forecaster(len(shape.classes), shape.hidden)
        self.to(memory_format=torch.channels_last)
