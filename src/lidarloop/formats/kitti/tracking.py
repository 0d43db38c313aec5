"""KITTI tracking: sequences at 10 Hz, whose frame 0 is at time 0."""

from collections.abc import Iterator, Mapping
from functools import partial
from pathlib import Path

import numpy as np

from lidarloop.errors import InputError
from lidarloop.formats import pictures
from lidarloop.formats.faults import Failures
from lidarloop.formats.files import child, has_files, numbered_files, subfolders
from lidarloop.formats.kitti import oxts, scans
from lidarloop.formats.kitti.calibration import Entries, benchmark_calibration
from lidarloop.formats.kitti.log import Naming, kitti_log, split_of
from lidarloop.formats.kitti.truth import read_truth
from lidarloop.geometry import Trajectory
from lidarloop.scene.truth import Recording

_CAMERA = "image_02"
_PERIOD_NS = 100_000_000
_MOST_FRAMES = 1_000_000


class _Clock(Mapping[int, int]):
    """The time of any frame number. Labels may run on where scans were left out."""

    def __getitem__(self, frame: int) -> int:
        if not 0 <= frame < _MOST_FRAMES:
            raise KeyError(frame)
        return frame * _PERIOD_NS

    def __iter__(self) -> Iterator[int]:
        return iter(range(_MOST_FRAMES))

    def __len__(self) -> int:
        return _MOST_FRAMES


def holds(path: Path) -> bool:
    return bool(_sequences(path))


def read(path: Path) -> list[Recording]:
    failures, recordings = Failures(), []
    for sequence in _sequences(path):
        with failures.kept():
            recordings.append(_recording(path, sequence))
    return failures.unless_any(recordings)


def _sequences(path: Path) -> list[Path]:
    """Each sequence's folder of scans."""
    folders = [folder for name in scans.FOLDERS[::-1] for folder in subfolders(child(path, name))]
    preferred = {folder.name: folder for folder in folders if has_files(folder, scans.SUFFIX)}
    return [preferred[name] for name in sorted(preferred)]


def _recording(root: Path, sequence: Path) -> Recording:
    text_file = f"{sequence.name}.txt"
    scan_files = numbered_files(sequence, (scans.SUFFIX,))
    if (last := max(scan_files)) >= _MOST_FRAMES:
        raise InputError(f"{scan_files[last]} is not named by a frame number. Count from 000000.")
    picture_files = numbered_files(child(root, _CAMERA, sequence.name), pictures.SUFFIXES)
    entries = Entries(child(root, "calib", text_file))
    log = kitti_log(
        Naming(sequence.name, split_of(root), _CAMERA, digits=6),
        benchmark_calibration(entries, next(iter(picture_files.values()), None)),
        _Clock(),
        scan_files,
        picture_files,
        _trajectory(child(root, "oxts", text_file), entries, last),
    )
    labels = child(root, "label_02", text_file)
    truth = partial(read_truth, log, labels) if labels.exists() else None
    return Recording(log, truth, partial(scans.verify_scans, scan_files.values()))


def _trajectory(path: Path, entries: Entries, last_frame: int) -> Trajectory | None:
    if not path.exists():
        return None
    packets = oxts.read_packets(path)
    if len(packets) <= last_frame:
        raise InputError(
            f"{path} has {len(packets)} rows, but the scans run to frame {last_frame}. "
            "Copy it again, or remove it to work without poses."
        )
    ego_from_imu = entries.pose("Tr_imu_to_velo", "Tr_imu_velo")
    return oxts.trajectory_of(np.arange(len(packets)) * _PERIOD_NS, packets, ego_from_imu)
