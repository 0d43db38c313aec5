import subprocess
import sys

import lidarloop


def test_every_public_name_resolves():
    assert all(callable(getattr(lidarloop, name)) for name in lidarloop.__all__)


def test_help_imports_no_heavy_library():
    run = [sys.executable, "-X", "importtime", "-m", "lidarloop", "--help"]
    result = subprocess.run(run, capture_output=True, text=True, check=True)
    imported = {line.split("|")[-1].strip() for line in result.stderr.splitlines()}
    assert "typer" in imported
    assert not imported & {"torch", "numpy", "numba"}
