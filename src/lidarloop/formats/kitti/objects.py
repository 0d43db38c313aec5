"""KITTI object: lone frames, each a log with the one timestamp 0."""

from collections.abc import Iterable
from functools import partial
from pathlib import Path

from lidarloop.formats import pictures
from lidarloop.formats.faults import Failures
from lidarloop.formats.files import child, files_in, has_files, read_text
from lidarloop.formats.kitti import scans
from lidarloop.formats.kitti.calibration import KIND, Calibration, Entries, benchmark_calibration
from lidarloop.formats.kitti.log import TESTING, Naming, kitti_log, split_of
from lidarloop.formats.kitti.truth import read_truth
from lidarloop.scene.truth import Recording

_CAMERA = "image_2"
_SIGNS = ("calib", "calib.txt", "label_2", _CAMERA, scans.FOLDERS[1])
"""People call any folder of Velodyne scans `velodyne`, so it takes one of these to be KITTI."""


def holds(path: Path) -> bool:
    return bool(_scan_folders(path)) and (
        path.name.casefold() in ("training", TESTING)
        or any(child(path, name).exists() for name in _SIGNS)
    )


def read(path: Path) -> list[Recording]:
    scan_files = files_in(_scan_folders(path)[0], (scans.SUFFIX,))
    picture_files = files_in(child(path, _CAMERA), pictures.SUFFIXES)
    label_files = files_in(child(path, "label_2"), (".txt",))
    failures = Failures()
    calibrations = _calibrations(child(path, "calib"), list(scan_files), picture_files, failures)
    split, recordings = split_of(path), []
    for stem in filter(calibrations.__contains__, scan_files):
        scan = scan_files[stem]
        picture = {0: picture_files[stem]} if stem in picture_files else {}
        naming = Naming(stem, split, _CAMERA, digits=0)
        log = kitti_log(naming, calibrations[stem], {0: 0}, {0: scan}, picture)
        truth = partial(read_truth, log, label_files[stem]) if stem in label_files else None
        recordings.append(Recording(log, truth, partial(scans.verify_scans, [scan])))
    return failures.unless_any(recordings)


def _scan_folders(path: Path) -> list[Path]:
    folders = (child(path, name) for name in scans.FOLDERS)
    return [folder for folder in folders if has_files(folder, scans.SUFFIX)]


def _calibrations(
    folder: Path, stems: list[str], picture_files: dict[str, Path], failures: Failures
) -> dict[str, Calibration]:
    """Thousands of frames share a few calibrations: each is parsed once, and opens one picture."""
    listed = files_in(folder, (".txt",))
    frames_by_text: dict[str, list[str]] = {}
    for stem in stems:
        with failures.kept():
            text = read_text(listed.get(stem) or folder / f"{stem}.txt", KIND)
            frames_by_text.setdefault(text, []).append(stem)
    calibrations: dict[str, Calibration] = {}
    for text, frames in frames_by_text.items():
        picture = _first_sound((picture_files[s] for s in frames if s in picture_files), failures)
        with failures.kept():
            calibration = benchmark_calibration(Entries(listed[frames[0]], text), picture)
            calibrations |= dict.fromkeys(frames, calibration)
    return calibrations


def _first_sound(picture_files: Iterable[Path], failures: Failures) -> Path | None:
    for path in picture_files:
        with failures.kept():
            pictures.size_of(path)
            return path
    return None
