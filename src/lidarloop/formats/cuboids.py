"""3D boxes as people draw them in labelling tools, checked one by one."""

import json
import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from lidarloop.errors import InputError
from lidarloop.formats.files import read_json, reading
from lidarloop.geometry import Boxes, Floats, Pose
from lidarloop.geometry.pose import rotation_from_angles
from lidarloop.scene import Observations

MAX_FILE_BYTES = 2**30
MAX_BOXES = 20_000
"""In one frame. A crowded street has a few hundred."""
MAX_METRES = 1e7
MAX_ANGLE_RAD = 4 * math.pi
"""Tools and detectors go past one turn, but not past two: such an angle is in degrees."""
IN_DEGREES = "an angle is over two turns, so it looks like degrees where radians are expected"
MAX_NAME = 1000
"""Characters in the name of a class or an actor."""


@dataclass(frozen=True, eq=False)
class LabelledFrame:
    """What a file says of one frame. With no rows and nothing rejected, the frame is empty."""

    file: Path
    name: str
    labels: Observations
    """At the time 0. Each actor is there once: a box with no track is named `FRAME#NUMBER`."""
    rejected: tuple[str, ...] = ()
    """For each box that could not be used, where it is and why."""

    def complete(self) -> Observations:
        """The labels, for those who cannot do with a part of them."""
        if self.rejected:
            raise InputError(f"{self.rejected[0]} Correct or remove the box.")
        return self.labels


class Collector:
    """Gathers the boxes of one frame."""

    def __init__(self, file: Path, name: str) -> None:
        self._file, self._name, self._seen = file, name, 0
        self._rows: dict[str, tuple[str, list[float]]] = {}
        self._rejected: list[str] = []

    @contextmanager
    def box(self) -> Iterator[None]:
        """Parse one box in this block. If that fails, the box is rejected and the others kept."""
        self._seen += 1
        if self._seen > MAX_BOXES:
            raise InputError(
                f"{self._file}: frame {self._name} has over {MAX_BOXES:,} boxes, which is the "
                "limit. Export it again."
            )
        try:
            yield
        except (ValueError, LookupError, TypeError, AttributeError, ArithmeticError) as error:
            cause = f"it lacks {error}" if isinstance(error, KeyError) else str(error)
            place = f"{self._file}, frame {self._name}, box {self._seen}"
            self._rejected.append(f"{place}: {cause[:120].rstrip('.')}.")

    def add(self, actor: str, category: Any, pose: Pose, size: Floats, score: Any = 1.0) -> None:
        """A tool that lets a face be dragged through its opposite writes a negative size."""
        if not isinstance(category, str) or not category.strip():
            raise ValueError("it has no class")
        if max(len(category), len(actor)) > MAX_NAME:
            raise ValueError(f"a name has over {MAX_NAME} characters")
        if not size.all():
            raise ValueError("one of its sizes is zero")
        if not actor or actor in self._rows:
            actor = f"{self._name}#{self._seen}"
        values = [*pose.translation, *np.abs(size), *pose.angles_rad, *numbers([score], 1)]
        self._rows[actor] = category, values

    def frame(self) -> LabelledFrame:
        table = np.array([values for _, values in self._rows.values()]).reshape(-1, 10)
        labels = Observations(
            np.zeros(len(table), np.int64),
            np.array(list(self._rows), str),
            np.array([category for category, _ in self._rows.values()], str),
            Boxes(table[:, :3], table[:, 3:6], table[:, 6:9]),
            table[:, 9],
        )
        return LabelledFrame(self._file, self._name, labels, tuple(self._rejected))


def refuse_huge(path: Path, kind: str) -> None:
    with reading(path, kind):
        if path.stat().st_size > MAX_FILE_BYTES:
            raise InputError(f"{path} is over {MAX_FILE_BYTES >> 30} GiB. Export it in parts.")


def read_document(path: Path, kind: str = "label file") -> Any:
    refuse_huge(path, kind)
    return read_json(path, kind)


def write_document(content: object, path: Path) -> None:
    path.write_text(json.dumps(content), encoding="utf-8")


def mapping(value: Any) -> dict[str, Any]:
    """A JSON object, where null counts as an empty one."""
    if not isinstance(value, dict | None):
        raise ValueError(f"it has {str(value)[:30]!r} in place of an object")
    return value or {}


def numbers(values: Sequence[Any], count: int) -> Floats:
    """Exactly `count` usable numbers. Some tools write them as text."""
    if not isinstance(values, list | tuple) or len(values) != count:
        raise ValueError(f"it has {str(values)[:30]!r} in place of {count} numbers")
    if None in values:
        raise ValueError("it has null in place of a number")
    parsed = [float(value) for value in values]
    if not all(math.isfinite(value) and abs(value) <= MAX_METRES for value in parsed):
        raise ValueError("a number is not finite, or is far too large")
    return np.array(parsed)


def quaternion_pose(wxyz: Floats, translation: Floats) -> Pose:
    if abs(np.linalg.norm(wxyz) - 1) > 0.05:
        raise ValueError("a rotation is not a unit quaternion")
    return Pose.from_quaternion(wxyz, translation)


def matrix_of(pose: Pose) -> list[float]:
    """The 16 numbers, row by row."""
    return [*np.column_stack([pose.rotation, pose.translation]).ravel().tolist(), 0, 0, 0, 1]


def xyz_pose(centre: Floats, angles_rad: Floats) -> Pose:
    """From the angles of Rx Ry Rz: the order of three.js, and so of CVAT and SUSTechPOINTS."""
    if np.abs(angles_rad).max() > MAX_ANGLE_RAD:
        raise ValueError(IN_DEGREES)
    return Pose(np.swapaxes(rotation_from_angles(-angles_rad), -1, -2), centre)


def xyz_angles(boxes: Boxes) -> Floats:
    """(N, 3): the reverse of `xyz_pose`."""
    return 0.0 - boxes.frame_from_box.inverse().angles_rad  # Subtracting leaves no negative zero.
