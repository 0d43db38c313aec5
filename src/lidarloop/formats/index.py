"""Our side file for folders of frames: each one's log, time, pose and coverage, a line a frame."""

import json
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import shapely

from lidarloop.formats.files import read_text, reading, refuse_other_version
from lidarloop.formats.frames import Frame
from lidarloop.formats.naming import place
from lidarloop.formats.optics import pose_of
from lidarloop.geometry import Floats, Pose
from lidarloop.parallel import in_parallel
from lidarloop.scene import Area, Sweep

FILE = "lidarloop-frames.jsonl"
_KIND = "list of frames"
_VERSION = 1


@dataclass(frozen=True, eq=False)
class Entry:
    """What a format's own files may not say of a frame."""

    log: str
    timestamp_ns: int
    world_from_ego: Pose | None = None
    coverage: Area | None = None
    origins: Floats = field(default_factory=lambda: np.zeros((1, 3)))
    """(L, 3): where the LiDARs are."""


def write_each(
    write: Callable[[Frame, Sweep], Counter[str]], frames: Iterable[Frame], folder: Path
) -> Counter[str]:
    """Write frames a few at a time, and list them in the side file. Adds up what was dropped."""

    def work(frame: Frame) -> tuple[str, Counter[str]]:
        sweep = frame.sweep()
        return _line(frame, sweep.origins), write(frame, sweep)

    dropped = Counter[str]()
    with place(folder, FILE).open("w", encoding="utf-8", newline="\n") as file:
        for line, lost in in_parallel(work, frames):
            file.write(line)
            dropped.update(lost)
    return dropped


def append_index(frames: Iterable[Frame], folder: Path) -> None:
    """List frames without reading their sweeps."""
    with place(folder, FILE).open("a", encoding="utf-8", newline="\n") as file:
        file.writelines(_line(frame, None) for frame in frames)


def read_index(folder: Path) -> dict[str, Entry]:
    """By frame name. Empty for a folder that another program wrote."""
    path = folder / FILE
    if not path.exists():
        return {}
    lines = read_text(path, _KIND).splitlines()
    with reading(path, _KIND):
        try:  # Not `from_json`, which refuses the name of a log whose folder is not UTF-8.
            return dict(_entry(json.loads(line), path) for line in lines if line.strip())
        except RecursionError as error:
            raise ValueError("it is nested too deeply") from error


def _line(frame: Frame, origins: Floats | None) -> str:
    pose = frame.world_from_ego
    matrix = None if pose is None else np.column_stack([pose.rotation, pose.translation]).tolist()
    stored = {
        "version": _VERSION,
        "frame": frame.name,
        "log": frame.log,
        "timestamp_ns": frame.timestamp_ns,
        "world_from_ego": matrix,
        "lidar_origins": None if origins is None else origins.tolist(),
        "coverage": shapely.to_wkt(frame.coverage, rounding_precision=-1),
    }
    return json.dumps(stored) + "\n"


def _entry(stored: Any, path: Path) -> tuple[str, Entry]:
    refuse_other_version(stored["version"], _VERSION, path)
    coverage = shapely.from_wkt(stored["coverage"], on_invalid="ignore")
    if stored["coverage"] is not None and not shapely.is_valid(coverage):
        raise ValueError("a coverage is not a valid polygon in WKT")
    matrix = stored["world_from_ego"]
    return str(stored["frame"]), Entry(
        str(stored["log"]),
        int(np.int64(stored["timestamp_ns"])),
        None if matrix is None else pose_of(matrix),
        coverage,
        np.array(stored["lidar_origins"] or [0, 0, 0], np.float64).reshape(-1, 3),
    )
