import os
import sys
from pathlib import Path
from typing import NamedTuple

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
