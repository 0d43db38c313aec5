"""What both networks share: the training loop, the device, and weights files."""

from lidarloop.training.checkpoints import Checkpoint
from lidarloop.training.device import best_device, fast_precision, has_bfloat16, one_thread, seeded
from lidarloop.training.loop import fit
from lidarloop.training.weights import load_weights, save_weights

__all__ = [
    "Checkpoint",
    "best_device",
    "fast_precision",
    "fit",
    "has_bfloat16",
    "load_weights",
    "one_thread",
    "save_weights",
    "seeded",
]
