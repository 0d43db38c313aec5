"""`convert`: a data set in another format."""

import threading
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from os import PathLike
from pathlib import Path

import numpy as np
import shapely

from lidarloop import formats
from lidarloop.errors import InputError
from lidarloop.formats import LabelledLog
from lidarloop.formats.clouds import CleanedSweep
from lidarloop.formats.faults import NotedRecording
from lidarloop.formats.kitti.log import KittiLog
from lidarloop.formats.readers import SUFFIXES
from lidarloop.formats.zipped import unzipped
from lidarloop.progress import Progress, silent
from lidarloop.scene import Observations, Sweep
from lidarloop.scene.truth import Recording
from lidarloop.staging import staged_folder
from lidarloop.workflows.sources import Where

_NEAR_GROUND = shapely.Point(0, 0).buffer(30.0)
"""Labels that leave a tenth of this out cover only a part of what a detector looks at."""


@dataclass
class Written:
    """What was written, and what the format could not hold."""

    logs: int = 0
    frames: int = 0
    boxes: int = 0
    dropped: Counter[str] = field(default_factory=Counter)
    """How many of each kind of thing."""
    warnings: list[str] = field(default_factory=list)


@dataclass(frozen=True, eq=False, kw_only=True)
class _CroppedSweep(Sweep):
    dropped: dict[str, int]


def convert(
    data: Where | Sequence[Recording],
    out: Where,
    to: str,
    *,
    covered_only: bool = False,
    overwrite: bool = False,
    progress: Progress = silent,
) -> Written:
    """Write a data set, with its own labels, in one of `formats.WRITERS`.

    `covered_only` keeps only the labelled frames, cut down as `export` cuts them.
    """
    formats.writer_of(to)  # An unknown name is refused before a bag is opened.
    if not isinstance(data, str | PathLike):
        return _convert("The data", data, Path(out), to, covered_only, overwrite, progress)
    with unzipped(Path(data), SUFFIXES) as (path, as_given):
        for _, home in formats.data_sets(path):
            if Path(out).resolve().is_relative_to(home.resolve()):
                raise InputError(f"{out} is inside {home}, which is only read. Choose another.")
        recordings = formats.read(path)
        written = _convert(str(data), recordings, Path(out), to, covered_only, overwrite, progress)
    return replace(written, warnings=list(map(as_given, written.warnings)))


def _convert(
    source: str,
    recordings: Sequence[Recording],
    out: Path,
    to: str,
    covered_only: bool,
    overwrite: bool,
    progress: Progress,
) -> Written:
    writer = formats.writer_of(to)
    if (covered_only or not writer.has_sweeps) and not any(r.truth for r in recordings):
        cure = "Drop --covered-only" if writer.has_sweeps else "Choose a format that holds sweeps"
        raise InputError(f"{source} has no 3D labels, so there is nothing to write. {cure}.")
    partly = 0

    def labelled() -> Iterator[LabelledLog]:
        nonlocal partly
        for item in map(with_truth, recordings):
            partly += _partly_labelled(item)
            if not covered_only:
                yield item
            elif item.coverage:
                only_ns = np.intersect1d(item.log.timestamps_ns, list(item.coverage))
                yield safe_for_training(replace(item, only_ns=only_ns), Observations.empty())

    total = sum(len(recording.log.timestamps_ns) for recording in recordings)
    written = write(labelled(), total, out, to, overwrite, progress)
    written.warnings += _source_warnings(recordings)
    if partly and writer.has_sweeps and not covered_only:
        written.warnings.append(
            f"{partly} frames are labelled in only a part of their sweep, such as a camera's view. "
            "A trainer will take the actors outside it for background, unless it crops the sweep "
            "itself. --covered-only removes those points."
        )
    return written


def with_truth(recording: Recording) -> LabelledLog:
    """A log with its own labels, or with no labelled time if it has none."""
    if recording.truth is None:
        return LabelledLog(recording.log, Observations.empty(), coverage={})
    truth = recording.truth()
    coverage = {time: truth.coverage(time) for time in truth.timestamps_ns.tolist()}
    return LabelledLog(recording.log, truth.observations, coverage=coverage)


def safe_for_training(item: LabelledLog, ignored: Observations) -> LabelledLog:
    """The same log, whose sweeps hold no point of an actor that is unlabelled or `ignored`."""
    from lidarloop.workflows.cropping import safe_points  # SciPy takes a while to import.

    log, areas = item.log, item.coverage or {}

    def sweep(time: int) -> Sweep:
        boxes = (seen.boxes[seen.timestamp_ns == time] for seen in (item.observations, ignored))
        whole = log.sweep(time)
        kept = safe_points(whole, areas[time], *boxes)
        intensity = None if whole.intensity is None else whole.intensity[kept]
        dropped = _dropped(whole) | {"points that may be an unlabelled actor's": int((~kept).sum())}
        return _CroppedSweep(whole.points[kept], intensity, whole.origins, dropped=dropped)

    return replace(item, log=replace(log, sweep=sweep))


def write(
    labelled: Iterable[LabelledLog],
    frames: int,
    out: Path,
    to: str,
    overwrite: bool,
    progress: Progress,
) -> Written:
    """Write logs that have at most so many `frames` in all, whole or not at all."""
    written, lock, done = Written(), threading.Lock(), 0

    def watched(read: Callable[[int], Sweep]) -> Callable[[int], Sweep]:
        def sweep(time: int) -> Sweep:
            nonlocal done
            found = read(time)
            with lock:
                written.dropped.update(_dropped(found))
                progress("Writing frames", done := done + 1, frames)
            return found

        return sweep

    def counted() -> Iterator[LabelledLog]:
        for item in labelled:
            written.logs += 1
            written.frames += len(item.times_ns)
            written.boxes += len(item.observations)
            yield replace(item, log=replace(item.log, sweep=watched(item.log.sweep)))

    with staged_folder(out, overwrite=overwrite) as staged:
        lost = formats.write_data_set(to, counted(), staged)
    written.dropped += lost
    written.frames -= sum(count for kind, count in lost.items() if kind.startswith("frames "))
    written.boxes -= sum(count for kind, count in lost.items() if kind.startswith("boxes "))
    progress("Writing frames", frames, frames)
    return written


def _dropped(sweep: Sweep) -> dict[str, int]:
    """The points of its file that a sweep lacks, by kind."""
    if isinstance(sweep, CleanedSweep):
        return {
            "points that are not finite": sweep.dropped_points,
            "points at the sensor itself": sweep.blank_points,
        }
    return sweep.dropped if isinstance(sweep, _CroppedSweep) else {}


def _partly_labelled(item: LabelledLog) -> int:
    areas = Counter(
        area for t, area in (item.coverage or {}).items() if t in item.log.timestamps_ns
    )
    enough_m2 = 0.9 * _NEAR_GROUND.area
    return sum(count for area, count in areas.items() if (area & _NEAR_GROUND).area < enough_m2)


def _source_warnings(recordings: Sequence[Recording]) -> list[str]:
    """Of what the readers left behind."""
    noted = (r for r in recordings if isinstance(r, NotedRecording))
    found = list({note.code: note.message for r in noted for note in r.notes}.values())
    if any(isinstance(r.log, KittiLog) and r.truth for r in recordings):
        found.append(
            "KITTI's own 2D boxes, truncation, occlusion and DontCare rows are not carried over. "
            "Score against the original labels."
        )
    return found
