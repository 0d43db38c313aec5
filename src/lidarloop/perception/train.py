"""Training on partly labelled scenes."""

import copy
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from lidarloop.errors import InputError
from lidarloop.perception.crops import Crops
from lidarloop.perception.examples import Example, Futures
from lidarloop.perception.loss import detection_loss, forecast_loss
from lidarloop.perception.model import Model
from lidarloop.perception.network import Forecaster, Network, Shape
from lidarloop.perception.settings import TrainingSettings
from lidarloop.progress import Progress, silent
from lidarloop.training import fast_precision, fit, seeded

_FUTURES_A_STEP = 128
_MOST_FORECASTER_STEPS_PER_FUTURE = 0.5
_CUE_NOISE = 0.15


def train_model(
    examples: Sequence[Example],
    class_names: tuple[str, ...],
    settings: TrainingSettings,
    rng: np.random.Generator,
    device: torch.device,
    start: Model | None = None,
    progress: Progress = silent,
) -> Model:
    """A new model. The detector goes on from `start`, which is left as it was.

    The forecaster begins afresh, and for a number of steps that grows with the futures: it is
    cheap to train, and would otherwise learn a few hundred of them by heart.
    """
    if not any(len(example.other_places) for example in examples):
        raise InputError("No ground is labelled yet. Select regions and ingest their labels first.")
    crops = Crops(examples)
    with seeded(int(rng.integers(2**31))):
        network = Network(Shape(classes=class_names)).to(device)
    if start is not None:
        network.detector = copy.deepcopy(start.network.detector).to(device)

    def next_loss() -> Tensor:
        batch = crops.batch(settings.crops, rng)
        with fast_precision(device):
            logits, terms = network.detector(torch.from_numpy(batch.rasters).to(device))
        return detection_loss(logits, terms, batch) / settings.crops

    fit(
        network.detector,
        next_loss,
        steps=settings.steps,
        learning_rate=settings.learning_rate,
        weight_decay=0.05,
        orthogonal=[weight for weight in network.detector.parameters() if weight.ndim == 4],
        task="Training the detector",
        progress=progress,
    )
    futures = Futures.concatenate([example.futures for example in examples])
    steps = min(settings.steps, int(_MOST_FORECASTER_STEPS_PER_FUTURE * len(futures)))
    if steps:
        _train_forecaster(network.forecaster, futures, steps, rng, device, progress)
    return Model(network.eval(), device)


def _train_forecaster(
    forecaster: Forecaster,
    futures: Futures,
    steps: int,
    rng: np.random.Generator,
    device: torch.device,
    progress: Progress,
) -> None:
    def tensor(array: np.ndarray) -> Tensor:
        return torch.as_tensor(array, dtype=torch.float32, device=device)

    def next_loss() -> Tensor:
        batch = futures[rng.integers(len(futures), size=_FUTURES_A_STEP)]
        features = batch.features + rng.normal(0, _CUE_NOISE, batch.features.shape)
        mixture = forecaster(
            tensor(features), tensor(batch.velocity), tensor(batch.class_index).long()
        )
        loss = forecast_loss(
            mixture, tensor(batch.xy), tensor(batch.seen), tensor(batch.confidence)
        )
        return loss / _FUTURES_A_STEP

    fit(
        forecaster,
        next_loss,
        steps=steps,
        learning_rate=0.005,
        weight_decay=0.1,
        task="Training the forecaster",
        progress=progress,
    )
