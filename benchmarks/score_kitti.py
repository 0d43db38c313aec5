"""Time `lidarloop score kitti`, start-up included, on KITTI's val frames and on ten copies.

LIDARLOOP_TEST_DATA=FOLDER python benchmarks/score_kitti.py
"""

import json
import os
import resource
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

FOLDERS = ("label_2", "results")


def run(data: Path) -> tuple[float, dict]:
    command = [sys.executable, "-m", "lidarloop", "score", "kitti", "--json"]
    start_s = time.perf_counter()
    printed = subprocess.check_output([*command, *(data / name for name in FOLDERS)])
    return time.perf_counter() - start_s, json.loads(printed)


def report(data: Path) -> None:
    median_s = np.median([run(data)[0] for _ in range(5)])
    peak_mb = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1024
    frames = len(list((data / FOLDERS[0]).iterdir()))
    print(f"{frames} frames: {median_s:.2f} s (median of 5); peak so far {peak_mb:.0f} MB")


def main() -> None:
    data = Path(os.environ["LIDARLOOP_TEST_DATA"]) / "kitti-ap"
    _, scores = run(data)  # Also compiles.
    differences = [
        np.subtract(scores[name][view][points], figures)
        for name, views in json.loads((data / "expected.json").read_text()).items()
        for view, by_points in views.items()
        for points, figures in by_points.items()
    ]
    print(f"{np.size(differences)} figures, within {np.abs(differences).max():.4f} of the official")
    report(data)
    with tempfile.TemporaryDirectory() as scratch:
        for name in FOLDERS:
            Path(scratch, name).mkdir()
            for file in (data / name).iterdir():
                for copy in range(10):
                    shutil.copyfile(file, Path(scratch, name, f"{copy}{file.name}"))
        report(Path(scratch))


if __name__ == "__main__":
    main()
