"""KITTI rows: a file for each frame, or tracking rows in a file for each sequence."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from lidarloop.formats.image_boxes.frames import Frames, Match
from lidarloop.formats.image_boxes.sheet import Mark, Sheet
from lidarloop.formats.kitti.log import KittiLog
from lidarloop.formats.kitti.rows import NONE, fields_of, is_number, read_rows


def holds(text: str) -> bool:
    fields = next(filter(None, fields_of(text[:4096])), [])
    return 15 <= len(fields) <= 18 and not all(map(is_number, fields[:3]))


def read(files: Sequence[Path], frames: Frames) -> Iterator[Sheet]:
    rows = read_rows(files, finite=False)
    marks: list[dict[int, list[Mark]]] = [{} for _ in files]
    tracks = np.where(rows.track == NONE, "", rows.track.astype(str))
    columns = (rows.file, rows.frame, rows.line, rows.category, rows.ltrb, tracks, rows.dont_care)
    for file, frame, line, category, ltrb, track, ignored in zip(
        *(c.tolist() for c in columns), strict=True
    ):
        in_frame = marks[file].setdefault(frame, [])
        if not ignored:
            in_frame.append(Mark(f"{files[file]}, line {line}", category, ltrb, track))
    for path, by_frame in zip(files, marks, strict=True):
        if not by_frame:
            yield Sheet(str(path), _of_empty_file(path, frames))
        if NONE in by_frame:
            yield Sheet(str(path), frames.of_file(path), marks=by_frame.pop(NONE))
        if by_frame:
            yield from _sequence_sheets(path, by_frame, frames)


def _of_empty_file(path: Path, frames: Frames) -> Match:
    """Its frame. For a sequence's file that is the first, so that the log counts as labelled."""
    if isinstance(match := frames.of_file(path), str):
        run = frames.sequence(path.stem, path.absolute().parent)
        if not isinstance(run, str) and path.stem.casefold() in run[0].folders:
            return run[0]
    return match


def _sequence_sheets(path: Path, marks: dict[int, list[Mark]], frames: Frames) -> Iterator[Sheet]:
    run = frames.sequence(path.stem, path.absolute().parent)
    if isinstance(run, str):
        yield Sheet(str(path), run, marks=[mark for some in marks.values() for mark in some])
        return
    is_kitti = isinstance(run[0].log, KittiLog)
    numbered = {int(frame.stem): frame for frame in run} if is_kitti else dict(enumerate(run))
    for number, some in marks.items():
        match = numbered.get(number, f"frame {number} matches no frame of {run[0].log.id}")
        yield Sheet(some[0].origin if some else str(path), match, marks=some)
