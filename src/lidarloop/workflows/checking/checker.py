"""One pass over all the data, which holds a few sweeps at a time."""

import os
import tempfile
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from lidarloop import formats
from lidarloop.errors import InputError
from lidarloop.formats.faults import Fault, NotedRecording, PartlyRead
from lidarloop.formats.naming import safe_name
from lidarloop.formats.readers import SUFFIXES
from lidarloop.formats.zipped import unzipped
from lidarloop.parallel import in_parallel
from lidarloop.progress import Progress, silent, tracked
from lidarloop.scene import Log, Observations
from lidarloop.scene.truth import Recording
from lidarloop.staging import staged_folder
from lidarloop.workflows.checking.boxes import BoxTallies, Verdicts, judge
from lidarloop.workflows.checking.cameras import CameraTally
from lidarloop.workflows.checking.motion import check_motion, place_of
from lidarloop.workflows.checking.overlay import Example
from lidarloop.workflows.checking.points import PointFindings, PointTally
from lidarloop.workflows.checking.results import Checked, Problems
from lidarloop.workflows.sources import Where, as_opened

_ABOVE = ""
"""Stands for the view from above among the names of cameras."""


def check(
    data: Where | Sequence[Recording],
    out: Where | None = None,
    *,
    overwrite: bool = False,
    progress: Progress = silent,
) -> Checked:
    """Read every sweep and label, and name what is wrong. A damaged file is one more problem.

    An overlay for each camera, and a view from above, go into `out`, or else into a new
    temporary folder. Nothing is written among the data.
    """
    if not isinstance(data, str | os.PathLike):
        return _check("memory", as_opened(data, "check"), _Survey(), out, overwrite, progress)
    if out is not None and Path(out).resolve().is_relative_to(Path(data).resolve()):
        raise InputError(f"{out} is inside {data}, which is only read. Choose another folder.")
    with unzipped(Path(data), SUFFIXES) as (path, as_given):
        survey = _Survey()
        checked = _check(*_open(path, survey.problems), survey, out, overwrite, progress)
    problems = [p.model_copy(update={"message": as_given(p.message)}) for p in checked.problems]
    return checked.model_copy(update={"problems": problems})


def _check(
    layout: str,
    recordings: Sequence[Recording],
    survey: _Survey,
    out: Where | None,
    overwrite: bool,
    progress: Progress,
) -> Checked:
    frames = sum(len(recording.log.timestamps_ns) for recording in recordings)
    with ExitStack() as stack:
        staged = out and stack.enter_context(staged_folder(Path(out), overwrite=overwrite))
        outcomes = in_parallel(_inspect, survey.frames_of(recordings))
        for frame, outcome in tracked(outcomes, frames, "Checking", progress):
            survey.add(frame, outcome)
        written = survey.draw(Path(staged or tempfile.mkdtemp(prefix="lidarloop-check-")))
    survey.points.report(survey.problems)
    survey.boxes.report(survey.problems)
    return Checked(
        layout=layout,
        logs=len(recordings),
        logs_with_poses=sum(recording.log.trajectory is not None for recording in recordings),
        frames=frames,
        points=survey.points.points,
        dropped_points=survey.points.dropped.total(),
        boxes=survey.categories.total(),
        categories=dict(survey.categories.most_common()),
        images=survey.cameras.images,
        pictures=[Path(out or path.parent) / path.name for path in written],
        problems=survey.problems.listed(),
    )


def _open(path: Path, problems: Problems) -> tuple[str, list[Recording]]:
    """Each data set by itself, so that a damaged one hides no other."""
    data_sets, recordings, homes = formats.data_sets(path), [], dict[str, Path]()
    for layout, home in data_sets:
        try:
            found = formats.READERS[layout].read(home)
        except PartlyRead as error:
            found = error.sound
            for failure in error.failures:
                problems.add_failure(failure)
        except InputError as error:
            if isinstance(error, Fault) and error.code == "missing-extra":
                raise  # The data is not at fault.
            problems.add_failure(error)
            continue
        recordings += found
        for name in (recording.log.id for recording in found):
            if (other := homes.setdefault(name, home)) != home:
                message = f"{other} and {home} both hold a log named {name}."
                problems.add("same-id", "error", f"{message} Give one at a time, or rename one.")
    return ", ".join(dict.fromkeys(layout for layout, _ in data_sets)), recordings


@dataclass(frozen=True, eq=False)
class _Frame:
    log: Log
    index: int
    labels: Observations
    pictured: frozenset[str]
    """The cameras that have images in this log."""

    @property
    def timestamp_ns(self) -> int:
        return int(self.log.timestamps_ns[self.index])


def _inspect(frame: _Frame) -> tuple[_Frame, tuple[PointFindings, Verdicts] | InputError]:
    try:
        sweep = frame.log.sweep(frame.timestamp_ns)
    except InputError as error:
        return frame, error
    findings = PointFindings.of(sweep)
    far = "far-from-origin" in findings.faults
    return frame, (findings, {} if far else judge(frame.labels, sweep))


class _Survey:
    """All that is kept from one frame to the next."""

    def __init__(self) -> None:
        self.problems, self.categories = Problems(), Counter[str]()
        self.points, self.boxes, self.cameras = PointTally(), BoxTallies(), CameraTally()
        self._examples: dict[str, tuple[tuple[float, ...], Example]] = {}

    def frames_of(self, recordings: Sequence[Recording]) -> Iterator[_Frame]:
        """Checks each log as a whole when its turn comes."""
        for recording in recordings:
            log, labels = recording.log, Observations.empty()
            for note in recording.notes if isinstance(recording, NotedRecording) else ():
                self.problems.add(note.code, note.severity, note.message)
            check_motion(log, self.problems)
            pictured = frozenset(self.cameras.add(log, self.problems))
            with self.problems.catching():
                log.lane_map()
            with self.problems.catching():
                labels = recording.truth().observations if recording.truth else labels
            self.categories.update(labels.category.tolist())
            labels = labels[np.argsort(labels.timestamp_ns, kind="stable")]
            for index, time in enumerate(log.timestamps_ns.tolist()):
                start, end = np.searchsorted(labels.timestamp_ns, [time, time + 1])
                yield _Frame(log, index, labels[start:end], pictured)

    def add(self, frame: _Frame, outcome: tuple[PointFindings, Verdicts] | InputError) -> None:
        if isinstance(outcome, InputError):
            self.problems.add_failure(outcome)
            return
        log, (findings, verdicts) = frame.log, outcome
        self.points.add(log, place_of(log, frame.index), findings)
        self.boxes.add(log.id, place_of(log, frame.index), verdicts)
        # The best example has an image and many near boxes, and lies in the middle of its log.
        near = max((verdict.judged for verdict in verdicts.values()), default=0)
        from_middle = frame.index / len(log.timestamps_ns) - 0.5
        for name in (_ABOVE, *log.cameras):
            merit = name in frame.pictured, findings.count > 0, near, -abs(from_middle)
            if name not in self._examples or merit > self._examples[name][0]:
                self._examples[name] = merit, Example(log, frame.timestamp_ns, frame.labels.boxes)

    def draw(self, folder: Path) -> list[Path]:
        written = []
        for name, (_, example) in self._examples.items():
            with self.problems.catching():
                picture, shown = example.through(name) if name else (example.from_above(), 1)
                written.append(folder / (f"camera-{safe_name(name)}.jpg" if name else "above.jpg"))
                picture.save(written[-1], quality=90, subsampling=0)
                if not shown:
                    message = f"No point of {example.log.id} falls in the image of {name}."
                    cure = "Unless the LiDAR looks elsewhere, the extrinsics are wrong."
                    self.problems.add("nothing-in-view", "warning", f"{message} {cure}")
        return written
