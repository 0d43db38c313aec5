"""Recognising a file of 2D boxes from its contents, and checking each box."""

import math
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Protocol

import numpy as np

from lidarloop.errors import InputError
from lidarloop.formats import pictures
from lidarloop.formats.files import files_under, must_exist, read_text
from lidarloop.formats.image_boxes import coco, cvat, kitti, label_studio, yolo
from lidarloop.formats.image_boxes.frames import Frame, Frames
from lidarloop.formats.image_boxes.sheet import Mark, Sheet
from lidarloop.formats.kitti.log import KittiLog
from lidarloop.formats.zipped import unzipped
from lidarloop.scene import BoxedImage, ImageBoxes, Log

type _MarksByImage = dict[tuple[str, int, str], list[Mark]]
"""By log, time and camera."""

_SUFFIXES = (".txt", ".json", ".xml")
_DEEPEST = 4
_NOT_BOXES = re.compile(r"classes|labels|train|val(id)?|test|trainval|readme.*|licen[cs]e", re.I)
"""The stems of the text files that exports put beside their boxes."""


class BoxFormat(Protocol):
    """One format of 2D boxes. A module with these two functions will do."""

    def holds(self, text: str, /) -> bool:
        """Whether a file's text looks like the format. It need not be valid."""
        ...

    def read(self, files: Sequence[Path], frames: Frames, /) -> Iterator[Sheet]:
        """A sheet for each image that the files name."""
        ...


BOX_FORMATS: Mapping[str, BoxFormat] = {
    "COCO": coco,
    "Label Studio": label_studio,
    "CVAT XML": cvat,
    "KITTI": kitti,
    "YOLO": yolo,
}


@dataclass(frozen=True)
class BoxFile:
    """What a file or folder of 2D boxes holds."""

    images: list[BoxedImage]
    """One for each image that is named and found, even with no box; by log, time and camera."""
    rejected: list[str]
    """A message for each box, or image with its boxes, that was left out."""


def read_image_boxes(path: str | PathLike[str], logs: Sequence[Log]) -> BoxFile:
    """The boxes in a file, folder or zip, in the pixels of the logs' cameras."""
    with unzipped(Path(path), (*_SUFFIXES, ".names", ".yaml", ".yml")) as (opened, as_given):
        marks_by_image, rejected = _read_marks(opened, logs)
    images = [
        BoxedImage(log, camera, time, as_boxes(marks, as_given))
        for (log, time, camera), marks in sorted(marks_by_image.items())
    ]
    return BoxFile(images, list(map(as_given, rejected)))


def _read_marks(path: Path, logs: Sequence[Log]) -> tuple[_MarksByImage, list[str]]:
    box_format, files = _recognise(path)
    marks_by_image: _MarksByImage = {}
    rejected = []
    for sheet in box_format.read(files, Frames(logs)):
        rejected += sheet.rejected
        if isinstance(frame := sheet.frame, str):
            rejected.append(f"{sheet.origin}: {frame} (boxes left out: {len(sheet.marks)}).")
            continue
        kept = marks_by_image.setdefault((frame.log.id, frame.timestamp_ns, frame.camera), [])
        # Files may each hold other classes. The same again is a copy, perhaps an augmented one.
        classes = {mark.category for mark in sheet.marks}
        if earlier := next((mark for mark in kept if mark.category in classes), None):
            cause = f"its image is labelled already, in {earlier.origin}"
            rejected.append(f"{sheet.origin}: {cause} (boxes left out: {len(sheet.marks)}).")
            continue
        rejected += add_sound(sheet, frame, kept)
    return marks_by_image, rejected


def add_sound(sheet: Sheet, frame: Frame, kept: list[Mark]) -> list[str]:
    """Add the sheet's sound boxes to those of its image, and say what is wrong with the others."""
    rejected = []
    for mark in _in_pixels(sheet, frame):
        if fault := _fault(mark, frame, kept):
            corners = ", ".join(f"{value:g}" for value in mark.ltrb)
            rejected.append(f"{mark.origin}: the box ({corners}) {fault}.")
        else:
            kept.append(mark)
    return rejected


def _recognise(path: Path) -> tuple[BoxFormat, list[Path]]:
    must_exist(path)
    files = files_under(path, _SUFFIXES, _DEEPEST) if path.is_dir() else [path]
    texts = {file for file in files if file.suffix.lower() == ".txt"}
    extras = {file for file in texts if file != path and _NOT_BOXES.fullmatch(file.stem)}
    claimed: dict[str | None, list[Path]] = {}
    for file in files:
        if file not in extras:
            text = read_text(file, "file of 2D boxes")
            if file in texts and text.rstrip()[-8:].lower().endswith(pictures.SUFFIXES):
                continue  # It lists the images of a subset, which may have any name.
            name = next((name for name, known in BOX_FORMATS.items() if known.holds(text)), None)
            claimed.setdefault(name, []).append(file)
    unclaimed_texts = [file for file in claimed.pop(None, []) if file in texts]
    if len(claimed) > 1:
        examples = " and ".join(f"{name} ({files[0]})" for name, files in claimed.items())
        raise InputError(f"{path} holds boxes in several formats: {examples}. Give one of them.")
    if not claimed and not unclaimed_texts:
        known = ", ".join(BOX_FORMATS)
        raise InputError(f"{path} holds no 2D boxes in a known format. Export them as: {known}.")
    name, files = next(iter(claimed.items()), ("KITTI", []))
    if texts.issuperset(files):  # Among files of rows, the others are empty or have a bad row.
        files = sorted(files + unclaimed_texts)
    return BOX_FORMATS[str(name)], files


def _in_pixels(sheet: Sheet, frame: Frame) -> list[Mark]:
    size_px = frame.log.cameras[frame.camera].size_px
    if sheet.size is None or sheet.size == size_px:
        return sheet.marks
    if isinstance(frame.log, KittiLog) and not frame.log.calibration.size_is_known:
        if sheet.in_pixels:
            return sheet.marks
        raise InputError(
            f"{sheet.origin} gives boxes as shares of an image whose size is unknown. "
            f"Put the pictures of {frame.log.id} in the data's {frame.camera} folder."
        )
    scale = 2 * [size_px[0] / sheet.size[0], size_px[1] / sheet.size[1]]
    return [
        mark._replace(ltrb=[value * by for value, by in zip(mark.ltrb, scale, strict=True)])
        for mark in sheet.marks
    ]


def _fault(mark: Mark, frame: Frame, earlier: list[Mark]) -> str | None:
    left, top, right, bottom = mark.ltrb
    width, height = frame.log.cameras[frame.camera].size_px
    if not all(map(math.isfinite, mark.ltrb)):
        return "has a value that is not finite"
    if right < left or bottom < top:
        return "is inverted: it ends left of or above where it starts"
    if right == left or bottom == top:
        return "is empty"
    if right <= 0 or bottom <= 0 or left >= width or top >= height:
        return f"lies outside the image, which is {width} by {height} pixels"
    if right <= 1 and bottom <= 1:
        return "lies within the first pixel: it needs pixels, and not shares of the image"
    if mark.actor and any(mark.actor == other.actor for other in earlier):
        return f"is the second of track {mark.actor} in this image"
    return None


def as_boxes(marks: list[Mark], as_given: Callable[[str], str]) -> ImageBoxes:
    return ImageBoxes(
        np.array([mark.ltrb for mark in marks], np.float64).reshape(-1, 4),
        np.array([mark.category for mark in marks], str),
        np.array([mark.actor for mark in marks], str),
        np.array([as_given(mark.origin) for mark in marks], str),
    )
