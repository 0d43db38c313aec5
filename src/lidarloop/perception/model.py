"""A trained network, and what it says of a scene."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from importlib.resources import as_file, files
from pathlib import Path
from typing import Any, NamedTuple, Self
from weakref import WeakKeyDictionary

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from lidarloop.geometry import Boxes, Floats, Ints, rotate_xy, suppress
from lidarloop.perception import cues, raster, weights
from lidarloop.perception.closeups import Patches, boxes_of
from lidarloop.perception.cloud import Cloud
from lidarloop.perception.forecaster import Mixture
from lidarloop.perception.frozen import frozen
from lidarloop.perception.futures import Futures, Sightings
from lidarloop.perception.loss import forecast_loss
from lidarloop.perception.network import ANCHOR_M, Detector, Network
from lidarloop.scene import Forecasts, Predictions
from lidarloop.training import fast_precision

_LOWEST_SCORE = 0.1
_MOST_DETECTIONS_PER_HECTARE = 100
_SAME_ACTOR_IOU = 0.1
_REFINEMENTS = 3


class Detected(NamedTuple):
    sightings: Sightings
    features: Floats
    """(D,) the detector's last layer, averaged over the scene."""


@dataclass(frozen=True, eq=False)
class Model:
    """Safe to call from several threads."""

    network: Network
    device: torch.device
    _detected: WeakKeyDictionary[Cloud, Detected] = field(default_factory=WeakKeyDictionary)
    """For as long as a cloud is kept: an experiment tracks, selects and pre-labels on the same."""

    @classmethod
    def load(cls, path: Path, device: torch.device) -> Self:
        return cls(weights.load(path).to(device).eval(), device)

    @classmethod
    def shipped(cls, device: torch.device) -> Self:
        """The starting weights, for the default classes. They have seen the simulator alone."""
        with as_file(files(__package__) / "starting.safetensors") as path:
            return cls.load(path, device)

    def for_classes(self, classes: Mapping[str, int]) -> Self:
        """For other classes, each with the index of the one that it takes after, or `IGNORED`."""
        return type(self)(
            weights.for_classes(self.network, classes).to(self.device).eval(), self.device
        )

    def save(self, path: Path) -> None:
        weights.save(self.network, path)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.network, self.device)

    @property
    def class_names(self) -> tuple[str, ...]:
        return self.network.shape.classes

    @torch.inference_mode()
    def predict(self, cloud: Cloud) -> Predictions:
        """The actors within the cloud's range, surest first."""
        found = self.detect(cloud).sightings
        boxes, mixture = found.cues.boxes, self.mixture(found.cues, found.class_index)
        log_weight, xy, log_sigma = (part.double().cpu().numpy() for part in mixture)
        xy = rotate_xy(xy, boxes.yaw[:, None, None]) + boxes.xy[:, None, None]
        forecasts = Forecasts(np.exp(log_weight), xy, np.exp(log_sigma))
        return Predictions(found.class_index, found.score, boxes, forecasts)

    @torch.inference_mode()
    def detect(self, cloud: Cloud) -> Detected:
        if (known := self._detected.get(cloud)) is not None:
            return known
        class_index, score, boxes, features = self._peaks(cloud)
        boxes = self._refined(cloud, boxes, class_index)
        kept = suppress(boxes, score, _SAME_ACTOR_IOU)
        found = Sightings(class_index[kept], score[kept], cues.gather(cloud, boxes[kept]))
        self._detected[cloud] = detected = Detected(found[found.cues.points > 0], features)
        return detected

    def mixture(self, told: cues.Cues, class_index: Ints) -> Mixture:
        columns = (told.features, told.velocity, told.ways.xy, told.ways.on_lane, class_index)
        return self.network.forecaster(*map(self.tensor, columns))

    def forecast_loss(self, futures: Futures, noise: Floats | float = 0.0) -> Tensor:
        """Summed over the futures. The noise is added to their cues."""
        told = replace(futures.cues, features=futures.cues.features + noise)
        answers = map(self.tensor, (futures.xy, futures.seen, futures.weight))
        return forecast_loss(self.mixture(told, futures.class_index), *answers)

    def tensor(self, array: np.ndarray) -> Tensor:
        return torch.as_tensor(array, dtype=torch.float32, device=self.device)

    @cached_property
    def _detector(self) -> Detector:
        """As it is at the first detection, so its training must be over by then."""
        return frozen(self.network.detector)

    def _peaks(self, cloud: Cloud) -> tuple[Ints, Floats, Boxes, Floats]:
        window, detector = raster.Window.whole(cloud.range_m), self._detector
        picture = np.zeros((window.cells, window.cells, raster.CHANNELS), np.float32)
        raster.draw(cloud, window, picture)
        with fast_precision(self.device):
            features = detector.features(self.tensor(picture[None]))
        logits, terms = detector.answers(features)
        best, class_index = logits[0].max(dim=-1)
        peaks = best == functional.max_pool2d(best[None], 3, 1, 1)[0]
        scores = (best.sigmoid() * peaks).flatten()
        most = int(_MOST_DETECTIONS_PER_HECTARE * (cloud.range_m / 50) ** 2) + 70
        anchors = scores.topk(min(most, int((scores > _LOWEST_SCORE).sum()))).indices
        cells = np.column_stack(np.divmod(anchors.cpu().numpy(), len(best)))
        anchor_xy = (cells + 0.5 - len(best) / 2) * ANCHOR_M
        return (
            class_index.flatten()[anchors].cpu().numpy(),
            scores[anchors].double().cpu().numpy(),
            _decode(terms.flatten(0, 2)[anchors].double().cpu().numpy(), anchor_xy, cloud),
            features.flatten(0, 2).mean(dim=0).cpu().numpy(),
        )

    def _refined(self, cloud: Cloud, boxes: Boxes, class_index: Ints) -> Boxes:
        patches = Patches.about(cloud, boxes, class_index)
        guess = patches.own
        for _ in range(_REFINEMENTS):
            seen = patches.seen_from(guess)
            change = self.network.refiner(
                *map(self.tensor, (seen.points, seen.context, class_index))
            )
            guess = seen.changed(guess, change.cpu().numpy())
        return boxes_of(guess, boxes, cloud)


def _decode(terms: Floats, anchor_xy: Floats, cloud: Cloud) -> Boxes:
    """Boxes from (N, BOX_TERMS)."""
    size, axis = np.exp(np.clip(terms[:, 3:6], -3, 3.5)), np.arctan2(terms[:, 7], terms[:, 6]) / 2
    facing_away = np.cos(axis) * terms[:, 8] + np.sin(axis) * terms[:, 9] < 0
    return cloud.standing(anchor_xy + terms[:, :2], terms[:, 2], size, axis + np.pi * facing_away)
