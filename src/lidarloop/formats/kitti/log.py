"""What the three layouts' logs share."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from lidarloop.formats.kitti.calibration import Calibration
from lidarloop.formats.kitti.scans import read_scan
from lidarloop.formats.pictures import image_at
from lidarloop.geometry import Trajectory
from lidarloop.scene import Log

TESTING = "testing"
"""The split whose frames and sequences have the same names as the training split's."""


@dataclass(frozen=True)
class Naming:
    """What KITTI calls a log and its frames."""

    stem: str
    """Of the log's label file."""
    split: str
    """`training` or `testing`; empty for a raw drive."""
    camera: str
    digits: int
    """In the name of a sequence's frame; 0 for a lone frame, which is named by the stem."""

    @property
    def log_id(self) -> str:
        return f"{TESTING}-{self.stem}" if self.split == TESTING else self.stem

    def image(self, frame: int) -> str:
        number = f"/{frame:0{self.digits}}" if self.digits else ""
        return f"{self.split}/{self.camera}/{self.stem}{number}".lstrip("/")


@dataclass(frozen=True, eq=False, kw_only=True)
class KittiLog(Log):
    """A log that remembers enough of its source for label rows to be read and written."""

    naming: Naming
    calibration: Calibration
    times_ns: Mapping[int, int]
    """By frame number, rising. A lone frame is number 0. A frame may lack its scan."""


def split_of(folder: Path) -> str:
    return TESTING if folder.name.casefold() == TESTING else "training"


def kitti_log(
    naming: Naming,
    calibration: Calibration,
    times_ns: Mapping[int, int],
    scans: Mapping[int, Path],
    pictures: Mapping[int, Path],
    trajectory: Trajectory | None = None,
) -> KittiLog:
    """From files by frame number. The LiDAR triggers the camera, so a frame has one time."""
    scan_at = {times_ns[frame]: path for frame, path in scans.items()}
    timed = {times_ns[frame]: path for frame, path in pictures.items() if frame in times_ns}
    return KittiLog(
        id=naming.log_id,
        timestamps_ns=np.array(list(scan_at), np.int64),
        sweep=lambda time: read_scan(scan_at[time]),
        trajectory=trajectory,
        cameras={naming.camera: calibration.camera},
        images=lambda camera: {time: image_at(path, time) for time, path in timed.items()},
        view=calibration.view,
        image_names=lambda camera: {naming.image(frame): times_ns[frame] for frame in scans},
        naming=naming,
        calibration=calibration,
        times_ns=times_ns,
    )
