"""KITTI's label and result rows, in KITTI's own conventions."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from lidarloop.errors import InputError
from lidarloop.formats.files import files_in, must_exist, read_text
from lidarloop.geometry import Bools, Boxes, Floats, Ints, Pose, Rows, Texts

NONE = -1
"""The frame of an object row, and the track of a row that has none."""

_NUMBERS = 17  # Frame, track, the 14 that every row has, and the score.
UPRIGHT_FROM_RECTIFIED = Pose(np.array([[0.0, 0, 1], [-1, 0, 0], [0, -1, 0]]), np.zeros(3))


@dataclass(frozen=True, eq=False)
class KittiRows(Rows):
    """Object rows (15 columns) and tracking rows (17), each with or without a score."""

    file: Ints
    """(N,) into the paths that were read; rising."""
    line: Ints
    """(N,) counted from 1."""
    frame: Ints
    track: Ints
    category: Texts
    truncated: Floats
    occluded: Floats
    alpha: Floats
    ltrb: Floats
    """(N, 4) left, top, right and bottom, in pixels."""
    hwl: Floats
    """(N, 3) height, width and length, metres."""
    location: Floats
    """(N, 3) bottom centres in the rectified camera frame: x right, y down, z forward."""
    rotation_y: Floats
    score: Floats
    """(N,) NaN where the row has none."""

    @property
    def dont_care(self) -> Bools:
        return np.strings.lower(self.category) == "dontcare"

    def upright_boxes(self) -> Boxes:
        """The boxes about the rectified camera, with its axes renamed to forward, left and up."""
        centre = UPRIGHT_FROM_RECTIFIED.apply(self.location)
        centre[:, 2] += self.hwl[:, 0] / 2
        return Boxes.upright(centre, self.hwl[:, ::-1], -self.rotation_y - np.pi / 2)

    def boxes(self, rectified_from_ego: Pose) -> Boxes:
        """The boxes in the ego frame, with the roll and pitch that the change of frame gives."""
        upright_from_ego = UPRIGHT_FROM_RECTIFIED @ rectified_from_ego
        return self.upright_boxes().transformed(upright_from_ego.inverse())


def label_files(folder: Path) -> dict[str, Path]:
    """The text files in a folder, by stem and in order."""
    must_exist(folder)
    return files_in(folder, (".txt",))


def fields_of(text: str) -> list[list[str]]:
    """Each line's fields, parted by spaces, tabs, commas or semicolons, and unquoted."""
    split = _split_with_commas if "," in text else str.split
    return list(map(split, text.replace(";", " ").replace('"', "").splitlines()))


def _split_with_commas(line: str) -> list[str]:
    """Where spaces part the fields, a comma within a number is its decimal mark."""
    words = [word.strip(",") for word in line.split()]
    if len(words) < 3:
        return line.replace(",", " ").split()
    return [word if "." in line else word.replace(",", ".") for word in words if word]


def read_rows(paths: Sequence[Path], *, finite: bool = True) -> KittiRows:
    """All rows of the files, in order. Unless `finite` is off, NaN and infinity are errors."""
    places, categories, words = [], [], []
    for file, path in enumerate(paths):
        for line, fields in enumerate(fields_of(read_text(path, "KITTI label file")), start=1):
            if not fields:
                continue
            if not 15 <= len(fields) <= 18:
                raise InputError(
                    f"{path}, line {line}: {len(fields)} columns, where a KITTI row has 15 "
                    "(object) or 17 (tracking), and perhaps a score. Correct or remove the line."
                )
            if len(fields) < 17:
                fields[:0] = ("-1", "-1")
            categories.append(fields.pop(2))
            scored = len(fields) == _NUMBERS
            places.append((file, line, scored))
            words += fields if scored else [*fields, "0"]
    files, lines, has_score = np.array(places, np.int64).reshape(-1, 3).T
    numbers, wrong = _parse(words, finite)
    if wrong.any():
        row, column = np.argwhere(wrong)[0]
        wanted = "a frame or track number" if column < 2 else "a finite number"
        raise InputError(
            f"{paths[files[row]]}, line {lines[row]}: {words[row * _NUMBERS + column][:40]!r} "
            f"is not {wanted}. Correct or remove the line."
        )
    return KittiRows(
        file=files,
        line=lines,
        frame=numbers[:, 0].astype(np.int64),
        track=numbers[:, 1].astype(np.int64),
        category=np.array(categories, str),
        truncated=numbers[:, 2],
        occluded=numbers[:, 3],
        alpha=numbers[:, 4],
        ltrb=numbers[:, 5:9],
        hwl=numbers[:, 9:12],
        location=numbers[:, 12:15],
        rotation_y=numbers[:, 15],
        score=np.where(has_score, numbers[:, 16], np.nan),
    )


def _parse(words: list[str], finite: bool) -> tuple[Floats, Bools]:
    """(N, _NUMBERS) values, and which of them are unusable."""
    try:
        numbers = np.fromiter(map(float, words), np.float64, len(words)).reshape(-1, _NUMBERS)
    except ValueError:
        wrong = np.array([not is_number(word) for word in words]).reshape(-1, _NUMBERS)
        return np.zeros(wrong.shape), wrong
    wrong = ~np.isfinite(numbers) & finite
    counts = numbers[:, :2]
    wrong[:, :2] = (counts != counts.round()) | (counts < NONE) | (counts >= 2**31)
    return numbers, wrong


def is_number(word: str) -> bool:
    try:
        float(word)
    except ValueError:
        return False
    return True
