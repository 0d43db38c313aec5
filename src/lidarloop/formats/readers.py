"""Recognising a data set from its contents."""

import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Protocol

from lidarloop.errors import InputError
from lidarloop.formats import argoverse
from lidarloop.formats.files import must_exist, subfolders
from lidarloop.formats.kitti import objects, raw, tracking
from lidarloop.scene.truth import Recording

_DEEPEST = 4
"""How many folders may wrap a data set."""


class Reader(Protocol):
    """One layout. A module with these two functions will do."""

    def holds(self, path: Path, /) -> bool:
        """Whether this very path is in the layout, judged by its sweeps alone.

        Whatever else is missing is left for `read` to name.
        """
        ...

    def read(self, path: Path, /) -> list[Recording]:
        """List the logs at an absolute path, without reading a sweep, a picture or a label."""
        ...


READERS: Mapping[str, Reader] = {
    "kitti-object": objects,
    "kitti-tracking": tracking,
    "kitti-raw": raw,
    "argoverse2": argoverse,
}


def read(path: Path) -> list[Recording]:
    """Every log at or under `path`, read in place and lazily, in order of folder and name."""
    recordings, homes = [], dict[str, Path]()
    for layout, home in _data_sets(path):
        for recording in READERS[layout].read(home):
            if (other := homes.setdefault(recording.log.id, home)) != home:
                raise InputError(
                    f"{other} and {home} both hold a log named {recording.log.id}. "
                    "Give one of them, or rename the log."
                )
            recordings.append(recording)
    return recordings


def layout_of(path: Path) -> str:
    """A key of `READERS`; for a folder that wraps several layouts, their keys joined by commas."""
    return ", ".join(dict.fromkeys(layout for layout, _ in _data_sets(path)))


def _data_sets(path: Path) -> list[tuple[str, Path]]:
    must_exist(path)
    # Ids come from folders' names, so "." and ".." are spelled out. Links keep their own names.
    found = list(_search(Path(os.path.normpath(path.absolute())), _DEEPEST))
    if not found:
        raise InputError(
            f"{path} holds no LiDAR sweeps in a known layout ({', '.join(READERS)}). "
            "Give the folder that has velodyne/, velodyne_points/ or sensors/lidar/ in it."
        )
    return found


def _search(path: Path, depth: int) -> Iterator[tuple[str, Path]]:
    if layout := next((name for name, reader in READERS.items() if reader.holds(path)), None):
        yield layout, path
    elif depth:
        for folder in subfolders(path):
            yield from _search(folder, depth - 1)
