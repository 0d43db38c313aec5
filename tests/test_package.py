import subprocess
import sys
from importlib.metadata import version

import pytest

import lidarloop


def test_every_public_name_resolves():
    assert all(callable(getattr(lidarloop, name)) for name in lidarloop.__all__)


def test_a_notebook_can_complete_every_public_name():
    assert set(lidarloop.__all__) <= set(dir(lidarloop))


def test_the_version_can_be_asked_for(cli):
    assert cli("--version")[:2] == (0, f"lidarloop {version('lidarloop')}\n")


def test_help_lists_a_round_in_its_order_and_cuts_no_summary_short(cli, monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    lines = cli("--help").out.partition("Commands:")[2].strip().splitlines()
    assert "select send ingest" in " ".join(line.split()[0] for line in lines)
    assert not [line for line in lines if line.endswith("...")]


@pytest.mark.parametrize(
    ("command", "status", "heavy"),
    [("--help", 0, {"torch", "numpy", "numba"}), ("status nowhere", 2, {"torch", "scipy.special"})],
)
def test_a_quick_command_imports_no_heavy_library(command, status, heavy):
    run = [sys.executable, "-X", "importtime", "-m", "lidarloop", *command.split()]
    result = subprocess.run(run, capture_output=True, text=True)
    assert result.returncode == status
    assert "Traceback" not in result.stderr
    imported = {line.split("|")[-1].strip() for line in result.stderr.splitlines()}
    assert "typer" in imported
    assert not imported & heavy


def test_a_command_that_has_trained_ends_in_silence():
    """An optimiser loads torch's compiler, whose libraries are strict about being cleaned up."""
    script = "import torch._dynamo; from lidarloop.cli import main; main()"
    result = subprocess.run([sys.executable, "-c", script, "--version"], capture_output=True)
    assert (result.returncode, result.stderr) == (0, b"")
