"""`ingest`: a delivery, checked against what was sent, into the store."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import groupby
from pathlib import Path

import numpy as np

from lidarloop.progress import Progress, silent, tracked
from lidarloop.project import Region, SentTask, Store
from lidarloop.scene import Observations, SceneKey
from lidarloop.workflows.campaign import Campaign
from lidarloop.workflows.projects import open_project
from lidarloop.workflows.sources import Where
from lidarloop.workflows.tasks.clips import Clip, Spill
from lidarloop.workflows.tasks.deliveries import Returned, digest_of, read_frames
from lidarloop.workflows.tasks.findings import Finding, Findings
from lidarloop.workflows.tasks.protocol import Mark
from lidarloop.workflows.tasks.recording import Recorder


@dataclass(frozen=True)
class Ingested:
    """What a delivery changed or, in a dry run, would change."""

    new_regions: int
    empty_regions: int
    """Those of the new ones that are labelled and hold nothing."""
    corrected_regions: int
    unchanged_regions: int
    waiting_regions: int
    """Of the whole round, afterwards."""
    labels: int
    """How many more the project has. A correction may leave it with fewer."""
    accepted_pre_labels: int
    """Boxes of a model that a person passed as they were."""
    spent_s: float
    warnings: list[str]
    errors: list[str]
    """What was refused. The rest is recorded all the same."""


def ingest(
    project: Where,
    delivery: Where,
    *,
    unmarked_done: bool = False,
    dry_run: bool = False,
    progress: Progress = silent,
) -> Ingested:
    """Record the finished scenes of a delivery, in one transaction. It is a file, folder or zip.

    A scene is finished when its marker says `done` or, with `unmarked_done`, has been deleted.
    """
    origin, findings = str(delivery), Findings()
    with open_project(project) as opened:
        store, returned = opened.store, read_frames(Path(delivery))
        if unmarked_done:
            gone = (name for name, frame in returned.items() if frame.mark is Mark.GONE)
            returned |= {name: replace(returned[name], mark=Mark.DONE) for name in gone}
        recorder, digest = Recorder(opened.campaign, origin, findings), digest_of(returned)
        with store.transaction(keep=not dry_run):
            labels, spent_s = _totals(store)
            tasks = store.tasks.holding(returned)
            _check_names(tasks, returned, origin, findings)
            repeated = store.has_delivery(digest)
            for task in tracked(tasks, len(tasks), "Checking tasks", progress):
                for clip in _clips(opened.campaign, task, returned, findings):
                    recorder.record(clip, may_correct=not repeated)
            if recorder.counts.total():
                store.note_delivery(digest, origin)
            elif not findings.errors():
                findings.refuse(
                    f"{origin}: no scene is marked done, so nothing is recorded. The labeller "
                    "must change each finished scene's marker from todo to done."
                )
            labels_now, spent_now_s = _totals(store)
            return Ingested(
                new_regions=recorder.counts["new"],
                empty_regions=recorder.counts["empty"],
                corrected_regions=recorder.counts["corrected"],
                unchanged_regions=recorder.counts["unchanged"],
                waiting_regions=len(store.waiting()),
                labels=labels_now - labels,
                accepted_pre_labels=recorder.counts["accepted"],
                spent_s=spent_now_s - spent_s,
                warnings=findings.warnings(),
                errors=findings.errors(),
            )


def _totals(store: Store) -> tuple[int, float]:
    rounds = store.rounds()
    return sum(totals.labels for totals in rounds), sum(totals.spent_s for totals in rounds)


def _check_names(
    tasks: list[SentTask], returned: Mapping[str, Returned], origin: str, findings: Findings
) -> None:
    ours = {frame.name for task in tasks for frame in task.frames}
    for name in sorted(ours & {*returned}):
        findings.refuse(*returned[name].faults)
    foreign = [
        name
        for name, frame in returned.items()
        if name not in ours and (not ours or len(frame.drawn) or frame.mark is not Mark.GONE)
    ]
    if foreign:
        findings.refuse(
            f"{origin}: this project did not send {len(foreign)} of the frames, such as "
            f"{foreign[0][:80]!r}. Check the project, and that the files kept their names."
        )


def _clips(
    campaign: Campaign, task: SentTask, returned: Mapping[str, Returned], findings: Findings
) -> Iterator[Clip]:
    """Those that came back, wholly or in part."""
    regions: dict[SceneKey, dict[int, Region]] = defaultdict(dict)
    for id, region in campaign.store.regions_of(task.name).items():
        regions[region.scene][id] = region
    spill = Spill()
    for _, group in groupby(task.frames, lambda frame: frame.clip):
        frames = {frame.timestamp_ns: frame for frame in group}
        log = next(iter(frames.values())).log
        back = {time: returned[f.name] for time, f in frames.items() if f.name in returned}
        if not back:
            continue
        scenes = {time: regions[key] for time in frames if (key := SceneKey(log, time)) in regions}
        marks = {time: back[time].mark for time in scenes if time in back and not back[time].faults}
        gone = (time for time, mark in marks.items() if mark is Mark.GONE)
        findings.note(Finding.UNMARKED, (frames[time].name for time in gone))
        flawed = {time for time, frame in back.items() if frame.faults}
        findings.note(Finding.FLAWED, (frames[time].name for time in scenes if time in flawed))
        drawn = [replace(f.drawn, timestamp_ns=np.full(len(f.drawn), t)) for t, f in back.items()]
        clip = Clip(
            campaign.logs[log],
            task.classes,
            frames,
            {id: region for held in scenes.values() for id, region in held.items()},
            Observations.concatenate(drawn),
            returned=back.keys(),
            flawed=flawed,
            finished={time for time, mark in marks.items() if mark is Mark.DONE},
        )
        yield spill.removed_from(clip, findings)
