"""3D labels apart from their sensor data, out and in again."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Protocol

from lidarloop.errors import InputError
from lidarloop.formats import parquet
from lidarloop.formats.files import files_in, must_exist
from lidarloop.formats.kitti import labels as kitti
from lidarloop.formats.labelled import LabelledLog
from lidarloop.scene import Log, Observations


class Writer(Protocol):
    """One format of labels."""

    def __call__(self, labelled: Iterable[LabelledLog], folder: Path, /) -> Counter[str]:
        """Write each log as it comes into an empty folder. Returns what was dropped, by kind."""
        ...


WRITERS: Mapping[str, Writer] = {"kitti": kitti.write, "parquet": parquet.write}


def write_labels(name: str, labelled: Iterable[LabelledLog], folder: Path) -> Counter[str]:
    """Run one of `WRITERS`, on logs that each come once. The caller stages the folder."""
    if name not in WRITERS:
        raise InputError(f"There is no format named {name}. Choose from: {', '.join(WRITERS)}.")
    return WRITERS[name](labelled, folder)


def read_labels(path: Path, logs: Sequence[Log]) -> dict[str, Observations]:
    """By log id, the labels in a file or folder. A log that it leaves out is unlabelled."""
    must_exist(path)
    tables = files_in(path, (".parquet",)).values() if path.is_dir() else [path]
    tables = [table for table in tables if table.suffix.lower() == ".parquet"]
    if len(tables) > 1:
        raise InputError(f"{path} holds several tables. Give the one with the labels.")
    labels = parquet.read(tables[0], logs) if tables else kitti.read(path, logs)
    if not labels:
        raise InputError(f"{path} holds no labels. Give KITTI label files, or a Parquet table.")
    return labels
