"""Pick the regions of LiDAR logs worth labelling, lift 2D boxes to 3D, and train on the result.

There is one function here for each command. Each is imported when it is first used, so that
importing the package costs nothing.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from lidarloop.errors import InputError

if TYPE_CHECKING:
    from lidarloop.workflows.adding import add, init
    from lidarloop.workflows.checking import check
    from lidarloop.workflows.config import Config
    from lidarloop.workflows.conversion import convert
    from lidarloop.workflows.experiments import demo, experiment
    from lidarloop.workflows.exporting import export
    from lidarloop.workflows.from_truth import ingest_from_truth
    from lidarloop.workflows.inference import predict
    from lidarloop.workflows.lifter_training import train_lifter
    from lidarloop.workflows.lifting import lift, lift_arrays
    from lidarloop.workflows.modelling import evaluate, write_report
    from lidarloop.workflows.predicting import pool_scenes
    from lidarloop.workflows.prediction_arrays import predictions_from_arrays
    from lidarloop.workflows.rounds import cancel, status
    from lidarloop.workflows.scoring import score_kitti, score_labels
    from lidarloop.workflows.selecting import select
    from lidarloop.workflows.simulation import simulate
    from lidarloop.workflows.tasks import ingest, send
    from lidarloop.workflows.training import train

_WORKFLOWS = {
    "adding": ("add", "init"),
    "checking": ("check",),
    "config": ("Config",),
    "conversion": ("convert",),
    "experiments": ("demo", "experiment"),
    "exporting": ("export",),
    "from_truth": ("ingest_from_truth",),
    "inference": ("predict",),
    "lifter_training": ("train_lifter",),
    "lifting": ("lift", "lift_arrays"),
    "modelling": ("evaluate", "write_report"),
    "predicting": ("pool_scenes",),
    "prediction_arrays": ("predictions_from_arrays",),
    "rounds": ("cancel", "status"),
    "scoring": ("score_kitti", "score_labels"),
    "selecting": ("select",),
    "simulation": ("simulate",),
    "tasks": ("ingest", "send"),
    "training": ("train",),
}

__all__ = [
    "Config", "InputError", "add", "cancel", "check", "convert", "demo", "evaluate", "experiment",
    "export", "ingest", "ingest_from_truth", "init", "lift", "lift_arrays", "pool_scenes",
    "predict", "predictions_from_arrays", "score_kitti", "score_labels", "select", "send",
    "simulate", "status", "train", "train_lifter", "write_report",
]  # fmt: skip


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})


def __getattr__(name: str) -> Any:
    for module, names in _WORKFLOWS.items():
        if name in names:
            return getattr(import_module(f"lidarloop.workflows.{module}"), name)
    raise AttributeError(f"module 'lidarloop' has no attribute {name!r}")
