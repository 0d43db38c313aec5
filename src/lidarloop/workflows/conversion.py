"""`convert`: a data set in another format."""

import tempfile
import threading
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from os import PathLike
from pathlib import Path

import numpy as np
import shapely

from lidarloop import formats
from lidarloop.errors import InputError
from lidarloop.formats import LabelledLog
from lidarloop.formats.clouds import CleanedSweep
from lidarloop.formats.joining import join_data_sets
from lidarloop.formats.kitti.log import KittiLog
from lidarloop.formats.naming import is_lone
from lidarloop.formats.readers import SUFFIXES
from lidarloop.formats.zipped import refuse_zip, unzipped
from lidarloop.parallel import runs, spread_with_progress
from lidarloop.progress import Progress, silent
from lidarloop.scene import Observations, Sweep
from lidarloop.scene.truth import Recording
from lidarloop.staging import key_of, resumable_folder, staged_folder
from lidarloop.workflows.sources import Where, as_opened, notes_of, outline

_NEAR_GROUND = shapely.Point(0, 0).buffer(30.0)
"""Labels that leave a tenth of this out cover only a part of what a detector looks at."""
_FRAMES_A_JOB = 64
_TASK = "Writing frames"


@dataclass
class Written:
    """What was written, and what the format could not hold."""

    logs: int = 0
    frames: int = 0
    boxes: int = 0
    dropped: Counter[str] = field(default_factory=Counter)
    """How many of each kind of thing."""
    warnings: list[str] = field(default_factory=list)

    def lose(self, lost: Counter[str]) -> None:
        """Count what a writer dropped. Frames and boxes that it left out whole were not written."""
        self.dropped += lost
        self.frames -= sum(count for kind, count in lost.items() if kind.startswith("frames "))
        self.boxes -= sum(count for kind, count in lost.items() if kind.startswith("boxes "))


@dataclass(frozen=True, eq=False, kw_only=True)
class _CroppedSweep(Sweep):
    dropped: dict[str, int]


@dataclass(frozen=True)
class _Part:
    """What one job wrote."""

    folder: str
    written: Written
    partly: int
    """How many of its frames are labelled in only a part of their sweep."""


def convert(
    data: Where | Sequence[Recording],
    out: Where,
    to: str,
    *,
    covered_only: bool = False,
    overwrite: bool = False,
    ray: str | None = None,
    progress: Progress = silent,
) -> Written:
    """Write a data set, with its own labels, in one of `formats.WRITERS`.

    `covered_only` keeps only the labelled frames, cut down as `export` cuts them. `ray` is the
    address of a cluster to run on. From files, a run that was killed goes on where it stopped.
    """
    writer = formats.writer_of(to)  # An unknown name is refused before a bag is opened.
    with _opened(data, Path(out), ray) as (recordings, as_given):
        path = Path(data) if isinstance(data, str | PathLike) else None
        if (covered_only or not writer.has_sweeps) and not any(r.truth for r in recordings):
            cure = (
                "Drop --covered-only" if writer.has_sweeps else "Choose a format that holds sweeps"
            )
            source = path or "The data"
            raise InputError(f"{source} has no 3D labels, so there is nothing to write. {cure}.")
        outlines = (outline(recording.log) for recording in recordings)
        key = key_of("convert", to.casefold(), covered_only, path, *outlines) if path else None
        jobs = _jobs(recordings, to)
        with resumable_folder(Path(out), key, overwrite=overwrite) as (staged, kept):
            work, sizes = partial(_write_part, kept, to, covered_only), list(map(_frames, jobs))
            parts = list(
                spread_with_progress(work, jobs, sizes, _TASK, progress, ray=ray, kept=kept)
            )
            join_data_sets(to, (kept / part.folder for part in parts), staged)
    warnings = list(map(as_given, _source_warnings(recordings)))
    if (partly := sum(part.partly for part in parts)) and writer.has_sweeps and not covered_only:
        warnings.append(
            f"{partly} frames are labelled in only a part of their sweep, such as a camera's view. "
            "A trainer will take the actors outside it for background, unless it crops the sweep "
            "itself. --covered-only removes those points."
        )
    return Written(
        sum(part.written.logs for part in parts),
        sum(part.written.frames for part in parts),
        sum(part.written.boxes for part in parts),
        sum((part.written.dropped for part in parts), Counter()),
        warnings,
    )


@contextmanager
def _opened(
    data: Where | Sequence[Recording], out: Path, ray: str | None
) -> Iterator[tuple[Sequence[Recording], Callable[[str], str]]]:
    """The logs, and what puts a zip's name into a message."""
    if not isinstance(data, str | PathLike):
        yield as_opened(data, "convert"), str
        return
    if ray is not None:
        refuse_zip(Path(data))  # It would be unpacked where no other machine can see it.
    with unzipped(Path(data), SUFFIXES) as (path, as_given):
        for _, home in formats.data_sets(path):
            if out.resolve().is_relative_to(home.resolve()):
                raise InputError(f"{out} is inside {home}, which is only read. Choose another.")
        yield formats.read(path), as_given


def _jobs(recordings: Sequence[Recording], to: str) -> list[list[Recording]]:
    """Runs of logs that can be written apart."""
    names = Counter(recording.log.id.casefold() for recording in recordings)
    share_a_task = to.casefold() in formats.TOOLS and any(is_lone(r.log) for r in recordings)
    # Names that differ only in case are left to one writer, which knows whether they clash.
    if share_a_task or not formats.writer_of(to).has_sweeps or len(names) < len(recordings):
        return [list(recordings)]
    return runs(recordings, lambda recording: _frames([recording]), _FRAMES_A_JOB) or [[]]


def _frames(recordings: Iterable[Recording]) -> int:
    return sum(len(recording.log.timestamps_ns) for recording in recordings)


def _write_part(
    kept: Path, to: str, covered_only: bool, recordings: list[Recording], progress: Progress
) -> _Part:
    """Into a new folder, since a worker that is thought dead may still be writing."""
    folder, partly = Path(tempfile.mkdtemp(dir=kept)), 0

    def labelled() -> Iterator[LabelledLog]:
        nonlocal partly
        for item in map(with_truth, recordings):
            partly += _partly_labelled(item)
            if not covered_only:
                yield item
            elif item.coverage:
                only_ns = np.intersect1d(item.log.timestamps_ns, list(item.coverage))
                yield safe_for_training(replace(item, only_ns=only_ns), Observations.empty())

    written = write(labelled(), _frames(recordings), folder, to, False, progress)
    return _Part(folder.name, written, partly)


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
                progress(_TASK, done := done + 1, frames)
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
    written.lose(lost)
    progress(_TASK, frames, frames)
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
    found = notes_of(recordings)
    if any(isinstance(r.log, KittiLog) and r.truth for r in recordings):
        found.append(
            "KITTI's own 2D boxes, truncation, occlusion and DontCare rows are not carried over. "
            "Score against the original labels."
        )
    return found
