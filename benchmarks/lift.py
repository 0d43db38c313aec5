"""The lifter's speed, memory and accuracy on the real data in LIDARLOOP_TEST_DATA.

python benchmarks/lift.py [speed|accuracy] [--weights FILE]
"""

import argparse
import resource
import sys
import tempfile
import time
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

import numpy as np
from lift_data import (
    KITTI,
    Marks,
    Test,
    compare,
    kitti_drawn,
    kitti_projected,
    mark,
    print_row,
    projections,
    without_ids,
)

from lidarloop.formats.kitti import read_rows
from lidarloop.lifter import FILLED, Lifter, lift_logs
from lidarloop.lifter.network import SHAPES, Network
from lidarloop.parallel import cores
from lidarloop.training import one_thread
from lidarloop.workflows.lifting import lift


def copies(folder: Path, stems: list[str], times: int) -> Path:
    """A larger KITTI object folder, of links to the same frames."""
    sources = [*(KITTI / "training").iterdir(), KITTI / "boxes-projected"]
    for source in sources:
        target = folder / source.relative_to(KITTI)
        target.mkdir(parents=True)
        for file in (file for file in source.iterdir() if file.stem in stems):
            for copy in range(times):
                (target / f"{copy * 10_000 + int(file.stem):06}{file.suffix}").symlink_to(file)
    return folder


def time_files_to_files(name: str, lifter: Lifter, stems: list[str], times: int) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        data = copies(Path(scratch, "data"), stems, times)
        start, start_cpu = time.perf_counter(), time.process_time()
        out = Path(scratch, "out")
        done = lift(data, data / "boxes-projected", out, style="projected", weights=lifter)
        wall_s, cpu_s = time.perf_counter() - start, time.process_time() - start_cpu
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    print_row(
        name,
        f"{sum(p.numel() for p in lifter.network.parameters()) / 1e6:.1f} M",
        len(stems) * times,
        f"{done.boxes / wall_s:.1f}",
        f"{1000 * cpu_s / done.boxes:.1f}",
        f"{peak / (1e9 if sys.platform == 'darwin' else 1e6):.2f}",
    )


def speed(lifter: Lifter) -> None:
    stems = sorted(path.stem for path in (KITTI / "boxes-projected").iterdir())
    print(f"On {cores()} cores. The first run loads the compiled code.")
    print_row("preset", "parameters", "frames", "boxes a second", "CPU ms a box", "peak GB so far")
    time_files_to_files("fast, first run", lifter, stems, 1)
    for times in (1, 10):
        time_files_to_files("fast", lifter, stems, times)
    time_files_to_files("paper, untrained", Lifter(Network(SHAPES["paper"])), stems[::12], 1)


def print_marks(name: str, marks: Marks) -> None:
    surest = marks[np.argsort(-marks.score, kind="stable")[: round(0.7 * len(marks))]]
    shares = (marks.hit, surest.hit, marks.facing, marks.score)
    print_row(name, len(marks), f"{marks.iou.mean():.3f}", *(f"{x.mean():.1%}" for x in shares))


def beside_mtrans(test: Test, ours: Marks) -> tuple[Marks, Marks]:
    """Our marks and MTrans's, on the cars that it labelled."""
    shared, theirs = [], []
    for (log, (image,)), truth in zip(test.jobs, test.truth, strict=True):
        path = KITTI / "peer-mtrans" / f"{log.id}.txt"
        rows = read_rows([path] if path.exists() else [])
        same = np.abs(image.boxes.ltrb[:, None] - rows.ltrb).max(axis=2) < 0.06
        own, peer = np.nonzero(same & (truth.category == "Car")[:, None])
        shared += np.isin(np.arange(len(truth)), own).tolist()
        boxes = rows[peer].boxes(log.calibration.rectified_from_ego)
        theirs.append(compare(log, truth[own], replace(truth[own], boxes=boxes)))
    return ours[np.array(shared)], Marks.concatenate(theirs)


def filled(lifter: Lifter, test: Test, every: int) -> Marks:
    """The labels that `fill` adds when only one image in `every` is boxed."""
    jobs, marks = [(log, images[::every]) for log, images in test.jobs], []
    with one_thread():
        done = list(lift_logs(lifter, jobs, test.style, fill=True))
    for (log, _), truth, lifted in zip(jobs, test.truth, done, strict=True):
        found = lifted.observations[lifted.source == FILLED]
        same = (truth.timestamp_ns[:, None] == found.timestamp_ns) & (
            truth.actor[:, None] == found.actor
        )
        true, given = np.nonzero(same)
        marks.append(compare(log, truth[true], found[given]))
    return Marks.concatenate(marks)


def accuracy(lifter: Lifter) -> None:
    sequences = {
        "KITTI tracking": kitti_projected("kitti-tracking"),
        "KITTI raw": projections("kitti-raw"),
        "Argoverse": projections("argoverse/sample-log"),
    }
    projected, drawn = mark(lifter, kitti_projected()), mark(lifter, kitti_drawn())
    alone = {name: mark(lifter, test) for name, test in sequences.items()}
    tracked = {name: mark(lifter, test, tracks=True) for name, test in sequences.items()}
    ours, mtrans = beside_mtrans(kitti_projected(), projected)

    print_row("test", "objects", "mean IoU", "hits", "of the surest 70%", "facing", "mean score")
    for kind in ("car", "van", "truck", "pedestrian", "cyclist"):
        print_marks(f"{kind}, projected", projected.of(kind))
    print_marks("cars that MTrans labels", ours)
    print_row("MTrans's own boxes", len(mtrans), mtrans.brief())
    for kind in ("car", "pedestrian"):
        print_marks(f"{kind}, drawn", drawn.of(kind))
    for name, marks in (("frame by frame", alone), ("tracks", tracked)):
        vehicles = marks["Argoverse"].vehicles
        print_marks(f"Argoverse vehicles, 5 points or more, {name}", vehicles[vehicles.points >= 5])

    print()
    print_row(
        "sequence", "objects", "frame by frame", "tracks", "no ids", "filled, 1 key frame in 5"
    )
    for name, test in sequences.items():
        runs = (
            alone[name],
            tracked[name],
            mark(lifter, without_ids(test), True),
            filled(lifter, test, 5),
        )
        print_row(name, len(runs[0]), *(run.brief() for run in runs))
        print_row("  cars", len(runs[0].of("car")), *(run.of("car").brief() for run in runs))

    columns = (projected.of("car"), drawn.of("car"), alone["Argoverse"].vehicles)
    for field, limits in (("range_m", (0, 20, 40, 60, 300)), ("points", (0, 1, 5, 20, 100, 10**6))):
        print()
        print_row(field, "KITTI cars, projected", "KITTI cars, drawn", "Argoverse vehicles")
        for low, high in pairwise(limits):
            bands = (m[(getattr(m, field) >= low) & (getattr(m, field) < high)] for m in columns)
            print_row(
                f"{low} to under {high}", *(f"{band.brief()} ({len(band)})" for band in bands)
            )

    print()
    print_row("score", "KITTI, projected", "KITTI, drawn", "Argoverse", "Argoverse, tracks")
    columns = (projected, drawn, alone["Argoverse"], tracked["Argoverse"])
    for low, high in pairwise((0, 0.5, 0.8, 0.95, 1.001)):
        bands = (m[(m.score >= low) & (m.score < high)] for m in columns)
        cells = (
            f"{b.score.mean():.2f}: {b.hit.mean():.0%} ({len(b)})" if len(b) else "-" for b in bands
        )
        print_row(f"{low} to {high:.3g}", *cells)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", nargs="?", choices=["speed", "accuracy"])
    parser.add_argument("--weights", type=Path)
    arguments = parser.parse_args()
    for part in (speed, accuracy):
        if arguments.part in (None, part.__name__):
            part(Lifter.load(arguments.weights))
