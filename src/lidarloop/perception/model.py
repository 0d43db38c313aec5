"""A trained network, and what it says of a scene."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from lidarloop.geometry import Boxes, Floats, Ints, rotate_xy, suppress
from lidarloop.perception import cues, raster
from lidarloop.perception.cloud import Cloud
from lidarloop.perception.network import ANCHOR_M, Network, Shape
from lidarloop.scene import Forecasts, Predictions
from lidarloop.training import fast_precision, load_weights, save_weights, seeded

_KIND, _VERSION = "perception", 1
_LOWEST_SCORE = 0.1
_MOST_DETECTIONS_PER_HECTARE = 150
_SAME_ACTOR_IOU = 0.1


@dataclass(frozen=True)
class Model:
    """Safe to call from several threads."""

    network: Network
    device: torch.device

    @classmethod
    def load(cls, path: Path, device: torch.device) -> Self:
        shape, tensors = load_weights(path, Shape, _KIND, _VERSION)
        with seeded(0):
            network = Network(shape)
        network.load_state_dict(tensors)
        return cls(network.to(device).eval(), device)

    def save(self, path: Path) -> None:
        save_weights(path, self.network, self.network.shape, _KIND, _VERSION)

    @property
    def class_names(self) -> tuple[str, ...]:
        return self.network.shape.classes

    @torch.inference_mode()
    def predict(self, cloud: Cloud) -> Predictions:
        """The actors within the cloud's range, surest first."""
        class_index, score, boxes = self._detect(cloud)
        told = cues.gather(cloud, boxes)
        mixture = self.network.forecaster(
            self._tensor(told.features),
            self._tensor(told.velocity),
            torch.from_numpy(class_index).to(self.device),
        )
        log_weight, xy, log_sigma = (part.double().cpu().numpy() for part in mixture)
        xy = rotate_xy(xy, told.boxes.yaw[:, None, None]) + boxes.xy[:, None, None]
        forecasts = Forecasts(np.exp(log_weight), xy, np.exp(log_sigma))
        return Predictions(class_index, score, told.boxes, forecasts)[told.points > 0]

    def _detect(self, cloud: Cloud) -> tuple[Ints, Floats, Boxes]:
        window = raster.Window.whole(cloud.range_m)
        picture = np.zeros((window.cells, window.cells, raster.CHANNELS), np.float32)
        raster.draw(cloud, window, picture)
        with fast_precision(self.device):
            logits, terms = self.network.detector(self._tensor(picture[None]))
        best, class_index = logits[0].max(dim=-1)
        peaks = best == functional.max_pool2d(best[None], 3, 1, 1)[0]
        scores = (best.sigmoid() * peaks).flatten()
        most = int(_MOST_DETECTIONS_PER_HECTARE * (cloud.range_m / 50) ** 2) + 20
        anchors = scores.topk(min(most, int((scores > _LOWEST_SCORE).sum()))).indices
        score = scores[anchors].double().cpu().numpy()
        cells = np.column_stack(np.divmod(anchors.cpu().numpy(), len(best)))
        anchor_xy = (cells + 0.5 - len(best) / 2) * ANCHOR_M
        boxes = _decode(terms.flatten(0, 2)[anchors].double().cpu().numpy(), anchor_xy, cloud)
        kept = suppress(boxes, score, _SAME_ACTOR_IOU)
        return class_index.flatten()[anchors].cpu().numpy()[kept], score[kept], boxes[kept]

    def _tensor(self, array: Floats) -> Tensor:
        return torch.as_tensor(array, dtype=torch.float32, device=self.device)


def _decode(terms: Floats, anchor_xy: Floats, cloud: Cloud) -> Boxes:
    """Boxes from (N, BOX_TERMS)."""
    xy, size = anchor_xy + terms[:, :2], np.exp(np.clip(terms[:, 3:6], -3, 3.5))
    z = cloud.ground.z_at(xy) + terms[:, 2] + size[:, 2] / 2
    axis = np.arctan2(terms[:, 7], terms[:, 6]) / 2
    facing_away = np.cos(axis) * terms[:, 8] + np.sin(axis) * terms[:, 9] < 0
    return Boxes.upright(np.column_stack([xy, z]), size, axis + np.pi * facing_away)
