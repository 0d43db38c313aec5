import os
import sys
from importlib import import_module
from pathlib import Path
from typing import NamedTuple
from unittest.mock import MagicMock

import pytest
from hypothesis import settings

from lidarloop.cli import main

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def real_data():
    """The folder of real test data. Tests must not write in it."""
    folder = os.environ.get("LIDARLOOP_TEST_DATA")
    if not folder:
        pytest.skip("needs real data: LIDARLOOP_TEST_DATA is not set")
    return Path(folder)


UNUSED_BY_ORACLES = (
    *("cv2", "yaml", "lxml", "pycocotools", "pycocotools.mask", "tqdm", "upath"),
    "nuscenes.nuscenes",
    "nuscenes.utils.data_classes",
    "nuscenes.map_expansion.map_api",
    "nuscenes.prediction",
    "nuscenes.prediction.input_representation.static_layers",
)


@pytest.fixture
def oracle(monkeypatch):
    """Imports a module of another project, without the heavy parts that no test reaches."""
    for name in UNUSED_BY_ORACLES:
        monkeypatch.setitem(sys.modules, name, MagicMock())
    return import_module


class Outcome(NamedTuple):
    status: int
    out: str
    err: str


@pytest.fixture
def cli(capsys, monkeypatch):
    """Runs the command line in this process: `cli("status", folder, "--json")`."""

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["lidarloop", *map(str, arguments)])
        capsys.readouterr()
        with pytest.raises(SystemExit) as stop:
            main()
        return Outcome(stop.value.code, *capsys.readouterr())

    return run
