"""The network: a bird's-eye detector, and a forecaster that gives each actor a mixture of paths."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from lidarloop.perception import cues, raster
from lidarloop.scene import FUTURE_S
from lidarloop.settings import Settings

ANCHOR_M = 2 * raster.CELL_M
"""The detector answers once for each square of this side."""

BOX_TERMS = 10
"""x and y from the anchor; the bottom above the ground; log length, width and height; cosine and
sine of twice the yaw, which do not care which end is the front; and of the yaw, which do."""

MODES = 6
_TURN_RAD_PER_S = 0.25
_BRAKE_S = 2.0
_SPEED_UP_MPS2 = 1.0


class Shape(Settings):
    """What a weights file must say for the network to be built again."""

    classes: tuple[str, ...]
    widths: tuple[int, int, int] = (32, 48, 64)
    hidden: int = 64


class Mixture(NamedTuple):
    """For N actors, in the frames of their boxes."""

    log_weight: Tensor
    """(N, MODES)."""
    xy: Tensor
    """(N, MODES, STEPS, 2)."""
    log_sigma: Tensor
    """(N, MODES, STEPS)."""


def _block(inputs: int, outputs: int, stride: int = 1) -> nn.Sequential:
    return nn.Sequential(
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
            _block(raster.CHANNELS, fine), _block(fine, middle, 2), _block(middle, middle)
        )
        self.far = nn.Sequential(
            _block(middle, coarse, 2), _block(coarse, coarse), _block(coarse, middle)
        )
        self.join = _block(middle, middle)
        self.head = nn.Linear(middle, len(shape.classes) + BOX_TERMS)
        with torch.no_grad():
            self.head.weight.mul_(0.1)
            self.head.bias[:-BOX_TERMS] = -2.0

    def forward(self, rasters: Tensor) -> tuple[Tensor, Tensor]:
        """Class logits (B, A, A, classes) and `BOX_TERMS`, from (B, 2A, 2A, CHANNELS) rasters."""
        near = self.near(rasters.permute(0, 3, 1, 2))
        joined = self.join(near + functional.interpolate(self.far(near), scale_factor=2))
        with torch.autocast(rasters.device.type, enabled=False):  # Boxes need all their digits.
            answers = self.head(joined.permute(0, 2, 3, 1).float())
        return answers[..., :-BOX_TERMS], answers[..., -BOX_TERMS:]


class Forecaster(nn.Module):
    """Bends and weighs six manoeuvres: stay, keep going, brake, speed up, turn left, turn right.

    They start from the measured velocity, so the forecasts cannot collapse to "nothing moves".
    """

    times_s: Tensor

    def __init__(self, shape: Shape) -> None:
        super().__init__()
        self.classes = len(shape.classes)
        self.body = nn.Sequential(
            nn.Linear(cues.FEATURES + self.classes, shape.hidden),
            nn.SiLU(),
            nn.Linear(shape.hidden, shape.hidden),
            nn.SiLU(),
        )
        self.head = nn.Linear(shape.hidden, MODES * 7)
        nn.init.zeros_(self.head.weight)
        nn.init.zeros_(self.head.bias)
        self.register_buffer("times_s", torch.tensor(FUTURE_S, dtype=torch.float32), False)

    def forward(self, features: Tensor, velocity: Tensor, class_index: Tensor) -> Mixture:
        inputs = torch.cat([features, functional.one_hot(class_index, self.classes)], dim=1)
        answers = self.head(self.body(inputs)).unflatten(1, (MODES, 7))
        logit, bend, spread = answers[..., 0], answers[..., 1:5], answers[..., 5:]
        share = self.times_s / self.times_s[-1]
        bent = torch.stack([share, share**2], dim=1) @ bend.unflatten(2, (2, 2))
        sigma_m = 0.15 + functional.softplus(spread) @ torch.stack([share, 3 * share**2])
        return Mixture(logit.log_softmax(dim=1), self._manoeuvres(velocity) + bent, sigma_m.log())

    def _manoeuvres(self, velocity: Tensor) -> Tensor:
        time_s, velocity = self.times_s[:, None], velocity[:, None]
        leftwards = torch.stack([-velocity[..., 1], velocity[..., 0]], dim=-1)
        turned = _TURN_RAD_PER_S * time_s
        along = velocity * turned.sin() / _TURN_RAD_PER_S
        aside = leftwards * (1 - turned.cos()) / _TURN_RAD_PER_S
        steady = velocity * time_s
        braking = velocity * _BRAKE_S * (1 - torch.exp(-time_s / _BRAKE_S))
        faster = steady + functional.pad(_SPEED_UP_MPS2 * time_s**2 / 2, (0, 1))
        return torch.stack([0 * steady, steady, braking, faster, along + aside, along - aside], 1)


class Network(nn.Module):
    def __init__(self, shape: Shape) -> None:
        super().__init__()
        self.shape = shape
        self.detector = Detector(shape)
        self.forecaster = Forecaster(shape)
        self.to(memory_format=torch.channels_last)  # type: ignore[call-overload]
