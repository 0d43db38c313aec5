"""OpenPCDet's custom layout: `points/ID.npy`, `labels/ID.txt`, and lists in `ImageSets/`."""

from collections import Counter
from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path

import numpy as np

from lidarloop.formats.cuboids import Collector, LabelledFrame, numbers, refuse_huge, xyz_pose
from lidarloop.formats.files import child, files_in, has_files, read_text
from lidarloop.formats.frame_sets import FrameSet
from lidarloop.formats.frames import Frame, count_scores, count_tilted, counting_unused, flat_frames
from lidarloop.formats.index import write_each
from lidarloop.formats.kitti.rows import fields_of, is_number
from lidarloop.formats.labelled import LabelledLog
from lidarloop.formats.naming import one_word, place
from lidarloop.formats.training_sets import ImageSets, xyzi
from lidarloop.scene import Observations, Sweep
from lidarloop.scene.truth import Recording

_KIND = "OpenPCDet label file"
_ROW_LENGTHS = (8, 9)
"""x y z dx dy dz heading name, and perhaps a score."""


def holds(path: Path) -> bool:
    beside = child(path, "labels").is_dir() or child(path, "ImageSets").is_dir()
    return beside and has_files(child(path, "points"), ".npy")


def read(path: Path) -> list[Recording]:
    def labels(file: Path) -> Observations:
        return read_frame(file).complete()

    label_files = files_in(child(path, "labels"), (".txt",))
    readers = {name: partial(labels, file) for name, file in label_files.items()}
    clouds = files_in(child(path, "points"), (".npy",))
    return FrameSet(path, clouds, readers, is_sequence=False).recordings()


def wrote(files: Iterable[Path]) -> bool:
    """Whether text files of labels hold its rows, which are half as long as KITTI's."""
    rows = (row for file in files for row in _rows(file))
    return len(next(rows, ())) in _ROW_LENGTHS


def read_frame(path: Path) -> LabelledFrame:
    collector = Collector(path, path.stem)
    for row in _rows(path):
        with collector.box():
            if len(row) not in _ROW_LENGTHS:
                raise ValueError(f"{len(row)} columns, where x y z dx dy dz heading name are 8")
            values, (name, *score) = numbers(row[:7], 7), sorted(row[7:], key=is_number)
            pose = xyz_pose(values[:3], np.array([0, 0, values[6]]))
            collector.add("", name, pose, values[3:6], *score)
    return collector.frame()


def write_labels(labelled: Iterable[LabelledLog], folder: Path) -> Counter[str]:
    dropped = Counter[str]()
    for frame in _usable(flat_frames(labelled, dropped), dropped):
        dropped.update(_write_rows(frame, folder))
    return dropped


def write_data_set(labelled: Iterable[LabelledLog], folder: Path) -> Counter[str]:
    def write(frame: Frame, sweep: Sweep) -> Counter[str]:
        np.save(place(folder, "points", f"{frame.name}.npy"), xyzi(sweep))
        return _write_rows(frame, folder) + Counter(images=len(frame.images))

    dropped, sets = Counter[str](), ImageSets()
    frames = sets.listing(
        _usable(flat_frames(counting_unused(labelled, dropped), dropped), dropped)
    )
    dropped.update(write_each(write, frames, folder))
    sets.write(folder)
    return dropped


def _rows(path: Path) -> Iterator[list[str]]:
    refuse_huge(path, _KIND)
    return filter(None, fields_of(read_text(path, _KIND)))


def _usable(frames: Iterable[Frame], dropped: Counter[str]) -> Iterator[Frame]:
    for frame in frames:
        if frame.labels is None or len(frame.labels):
            yield frame
        else:
            dropped["frames with no box, on which OpenPCDet fails"] += 1


def _write_rows(frame: Frame, folder: Path) -> Counter[str]:
    """OpenPCDet splits a row at single spaces, and takes every line for a row."""
    dropped = Counter[str]()
    if (labels := frame.labels) is not None:
        table = np.column_stack([labels.boxes.centre, labels.boxes.size, labels.boxes.yaw])
        rows = (
            " ".join([*(f"{value:.6f}" for value in values), one_word(category)]) + "\n"
            for values, category in zip(table.tolist(), labels.category.tolist(), strict=True)
        )
        path = place(folder, "labels", f"{frame.name}.txt")
        path.write_text("".join(rows), encoding="utf-8", newline="\n")
        count_tilted(labels.boxes, dropped)
        count_scores(labels, dropped)
    return dropped
