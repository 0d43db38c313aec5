"""What the layouts made for detectors share: KITTI object's and OpenPCDet's."""

from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np

from lidarloop.formats.frames import Frame
from lidarloop.formats.naming import place
from lidarloop.geometry import Floats
from lidarloop.scene import Sweep


class ImageSets:
    """The lists of frames: labelled and unlabelled. Trainers also need a `val` list to exist."""

    def __init__(self) -> None:
        self._names: dict[str, list[str]] = {"train": [], "val": [], "test": []}

    def listing(self, frames: Iterable[Frame]) -> Iterator[Frame]:
        """Pass the frames on, and note each one."""
        for frame in frames:
            split = "test" if frame.labels is None else "train"
            self._names[split].append(frame.name)
            yield frame

    def write(self, folder: Path) -> None:
        for split, names in self._names.items():
            text = "".join(f"{name}\n" for name in names)
            place(folder, "ImageSets", f"{split}.txt").write_text(text, "utf-8", newline="\n")


def xyzi(sweep: Sweep) -> Floats:
    """(N, 4) little-endian float32. Intensity is zero where the sweep has none."""
    intensity = np.zeros(len(sweep.points)) if sweep.intensity is None else sweep.intensity
    return np.stack([*sweep.points.T, intensity], axis=1, dtype="<f4")
