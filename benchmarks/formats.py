"""How fast KITTI and Argoverse 2 files are listed and read: CPU time, the median of five runs."""

import os
import shutil
import statistics
import tempfile
import time
from collections.abc import Callable
from itertools import cycle
from pathlib import Path

from lidarloop import formats
from lidarloop.formats.kitti import label_files, read_rows

KITTI_FRAMES = 7481


def seconds(work: Callable[[], object]) -> float:
    runs = []
    for _ in range(5):
        start = time.process_time()
        work()
        runs.append(time.process_time() - start)
    return statistics.median(runs)


def repeat_frames(source: Path, target: Path) -> None:
    """A folder of the full data set's size. Text is copied, and scans and images are linked."""
    for kind in ("velodyne", "image_2", "calib", "label_2"):
        (target / kind).mkdir()
        files = cycle(sorted((source / kind).iterdir()))
        for frame, file in zip(range(KITTI_FRAMES), files, strict=False):
            place = shutil.copyfile if file.suffix == ".txt" else os.symlink
            place(file, target / kind / f"{frame:06}{file.suffix}")


def main() -> None:
    data = Path(os.environ["LIDARLOOP_TEST_DATA"]).absolute()
    with tempfile.TemporaryDirectory() as scratch:
        repeat_frames(data / "kitti-object/training", Path(scratch))
        print(f"list {KITTI_FRAMES} frames: {seconds(lambda: formats.read(Path(scratch))):.2f} s")
    folders = [data / "kitti-ap" / name for name in ("label_2", "results")]
    parsing_s = seconds(lambda: [read_rows(list(label_files(f).values())) for f in folders])
    print(f"parse the labels and results of the val split: {parsing_s:.2f} s")
    for name in ("kitti-object", "argoverse"):
        logs = [recording.log for recording in formats.read(data / name)]
        scenes = [scene for log in logs for scene in log.scenes()]
        reading_s = seconds(lambda scenes=scenes: sum(len(s.sweep().points) for s in scenes))
        print(f"read a sweep of {name}: {1000 * reading_s / len(scenes):.1f} ms")


if __name__ == "__main__":
    main()
