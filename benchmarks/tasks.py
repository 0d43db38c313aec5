"""CPU time of `send` and `ingest` for a large simulated round, and false repairs on real tracks.

Run it from the repository's root, as `python -m benchmarks.tasks`: the tests' vendor labels it.
"""

import os
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

import numpy as np

from lidarloop.costs import Route
from lidarloop.formats import read_traffic
from lidarloop.project import Region
from lidarloop.scene import IGNORED, STEP_S, Classes, Observations
from lidarloop.scene.clock import key_times
from lidarloop.simulator import SimulatorSettings
from lidarloop.workflows.adding import init
from lidarloop.workflows.config import Config
from lidarloop.workflows.projects import open_project
from lidarloop.workflows.simulation import simulate
from lidarloop.workflows.tasks import repairs
from lidarloop.workflows.tasks.protocol import kinds_of
from tests.workflows.tasks.vendor import Vendor, assert_true_labels, truths_in

LOGS, SCENES, REGIONS_PER_SCENE = 20, 40, 50


def order(project: Path) -> None:
    rng = np.random.default_rng(0)
    with open_project(project) as opened:
        pool, grid = opened.campaign.split.pool, opened.config.grid
        regions = [
            Region(pool[scene].key, area, Route.DRAW, 0, 0)
            for scene in rng.choice(len(pool), SCENES, replace=False)
            for area in grid.polygons(rng.choice(grid.count, REGIONS_PER_SCENE, replace=False))
        ]
        opened.store.order(1, "random-regions", "{}", regions)


def measure(*arguments: object) -> None:
    command = [sys.executable, "-m", "lidarloop", *map(str, arguments)]
    _, status, used = os.wait4(subprocess.Popen(command, stderr=subprocess.DEVNULL).pid, 0)
    assert status == 0
    print(f"  {used.ru_utime + used.ru_stime:.1f} s of CPU")


def false_repairs(folder: Path) -> None:
    """How often the repairs change real tracks, which need none."""
    classes, counts = Classes(), Counter[str]()
    for traffic in (t for file in sorted(folder.glob("*.parquet")) for t in read_traffic(file)):
        rows, times = traffic.actors, np.unique(traffic.actors.timestamp_ns)
        on_step = np.isin(rows.timestamp_ns, key_times(times, STEP_S, int(times[0])))
        rows = rows[on_step & (classes.index_of(rows.category) != IGNORED)]
        ones = np.ones(len(rows))
        true = Observations(rows.timestamp_ns, rows.track, rows.category, rows.boxes, ones)
        kinds = kinds_of(true.category, classes)
        pieces, cuts = repairs.cut_tracks(true, kinds, None)
        _, keep = repairs.join_tracks(pieces, kinds, np.full(len(rows), -1), ones == 0)
        _, turned = repairs.put_right(pieces, ones == 1, Observations.empty(), None)
        counts.update(
            boxes=len(true), cut=len(cuts), joined=int((~keep).sum()), turned=int(turned.sum())
        )
    print(f"Repairs of real tracks: {dict(counts)}")


def main() -> None:
    if real := os.environ.get("LIDARLOOP_TEST_DATA"):
        false_repairs(Path(real, "traffic"))
    with tempfile.TemporaryDirectory() as scratch:
        data, project, out = (Path(scratch, name) for name in ("data", "project", "out"))
        simulate(
            data, logs=LOGS, test_logs=0, settings=SimulatorSettings(duration_s=10, sweep_hz=2)
        )
        init(project, data / "train", config=Config(held_out_share=0))
        order(project)
        measure("send", project, out, "--to", "cvat")
        print(f"  {sum(file.stat().st_size for file in out.iterdir()) >> 20} MB written")
        truths = truths_in(data / "train")
        measure("ingest", project, Vendor(out, truths).finish().deliver(Path(scratch, "back.zip")))
        print(f"  {assert_true_labels(project, truths)} labels match the truth")


if __name__ == "__main__":
    main()
