"""Tracks tables: one Parquet row for each actor and time, in a world frame."""

from pathlib import Path

import numpy as np

from lidarloop.errors import InputError
from lidarloop.formats.files import files_in, must_exist
from lidarloop.formats.tables import CENTRE, SIZE, columns_of, read_parquet, refuse_repeats, stacked
from lidarloop.geometry import Boxes
from lidarloop.scene.traffic import Tracks, Traffic

_COLUMNS = {"log": str, "timestamp_ns": int, "track": str, "category": str} | dict.fromkeys(
    (*CENTRE, *SIZE, "yaw_rad"), float
)


def read_traffic(path: Path) -> list[Traffic]:
    """The logs in a tracks table, or in a folder of them, in order of file and name."""
    must_exist(path)
    files = files_in(path, (".parquet",)).values() if path.is_dir() else [path]
    logs, homes = [], dict[str, Path]()
    for file in files:
        for traffic in _read_table(file):
            if (other := homes.setdefault(traffic.id, file)) != file:
                raise InputError(f"{other} and {file} both hold the log {traffic.id}. Remove one.")
            logs.append(traffic)
    if not logs:
        raise InputError(f"{path} holds no tracks. Give a .parquet table of them, or its folder.")
    return logs


def _read_table(path: Path) -> list[Traffic]:
    columns = columns_of(read_parquet(path, "tracks table"), _COLUMNS, path)
    boxes = Boxes.upright(stacked(columns, CENTRE), stacked(columns, SIZE), columns["yaw_rad"])
    if (flat := (boxes.size <= 0).any(axis=1)).any():
        raise InputError(f"{path}, row {flat.argmax() + 1}: a size is not positive. Correct it.")
    tracks = Tracks(columns["timestamp_ns"], columns["track"], columns["category"], boxes)
    logs = columns["log"]
    return [_traffic(name, tracks[logs == name], path) for name in np.unique(logs).tolist()]


def _traffic(name: str, tracks: Tracks, path: Path) -> Traffic:
    tracks = tracks[np.argsort(tracks.timestamp_ns, kind="stable")]
    is_ego = np.strings.lower(tracks.category) == "ego"
    if not is_ego.any():
        raise InputError(f"{path}: the log {name} has no recording car. Give it the category ego.")
    refuse_repeats(tracks.timestamp_ns, np.where(is_ego, "the ego", tracks.track), path)
    return Traffic(name, tracks[is_ego], tracks[~is_ego])
