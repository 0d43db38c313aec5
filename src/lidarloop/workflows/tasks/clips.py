"""An unbroken stretch of a task as it came back, and its boxes as the project's own actors."""

from collections import defaultdict
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import shapely

from lidarloop.costs import Route
from lidarloop.geometry import Bools, Floats, Ints, Rows, Texts, iou_bev
from lidarloop.project import Held, Region, SentFrame, SentTask, Span, Store
from lidarloop.scene import FUTURE_S, IGNORED, NS_PER_S, Classes, Log, Observations, SceneKey
from lidarloop.scene.classes import plain_name
from lidarloop.scene.keys import rows_of
from lidarloop.workflows.tasks import identity, protocol, repairs
from lidarloop.workflows.tasks.findings import Finding, Findings
from lidarloop.workflows.till import GOOD_PRE_LABEL_IOU

_LONGEST_FUTURE_NS = int(2 * FUTURE_S[-1] * NS_PER_S)
"""With room to spare."""


@dataclass(frozen=True, eq=False)
class Clip:
    log: Log
    classes: tuple[str, ...]
    """Those that the task asked for."""
    frames: Mapping[int, SentFrame]
    """By time, rising."""
    regions: Mapping[int, Region]
    """By id."""
    drawn: Observations
    """What came back, without the markers. An `actor` is a track of the tool."""
    returned: Collection[int]
    """The times of the frames that came back."""
    flawed: Collection[int]
    """The times of those of which a box could not be read."""
    finished: Collection[int]
    """The times of the scenes that are to be recorded."""

    @cached_property
    def shown(self) -> Observations:
        return Observations.concatenate([frame.shown for frame in self.frames.values()])

    @cached_property
    def finished_regions(self) -> list[int]:
        """In the order of time, so that a box is paid for as a future where it is one."""
        times = {id: region.scene.timestamp_ns for id, region in self.regions.items()}
        return sorted((id for id in times if times[id] in self.finished), key=times.__getitem__)

    @property
    def span(self) -> Span:
        """The scenes that can have boxes in its frames. A long log is not read for each clip."""
        return Span(min(self.frames) - _LONGEST_FUTURE_NS, max(self.frames))

    @cached_property
    def scene_times(self) -> set[int]:
        return {region.scene.timestamp_ns for region in self.regions.values()}

    def region_of(self, boxes: Observations) -> Ints:
        """(N,): the region that holds each centre, or -1. On an edge, the first."""
        ids, regions = np.array(list(self.regions), np.int64), self.regions.values()
        times_ns = np.array([region.scene.timestamp_ns for region in regions], np.int64)
        areas = shapely.STRtree([region.area for region in regions])
        rows, places = areas.query(shapely.points(boxes.boxes.xy), "intersects")
        own, first = boxes.timestamp_ns[rows] == times_ns[places], np.full(len(boxes), len(ids))
        np.minimum.at(first, rows[own], places[own])
        return np.append(ids, -1)[first]

    def name_of(self, region: int) -> str:
        """That of its scene's frame."""
        return self.frames[self.regions[region].scene.timestamp_ns].name

    def places(self, boxes: Observations) -> list[str]:
        """How a person finds those boxes."""
        rows = zip(
            boxes.timestamp_ns.tolist(), boxes.category.tolist(), boxes.boxes.xy, strict=True
        )
        return [f"{self.frames[t].name}, {c!r} at x {x:.1f} y {y:.1f}" for t, c, (x, y) in rows]


def regions_by_scene(store: Store, task: SentTask) -> dict[SceneKey, dict[int, Region]]:
    regions: dict[SceneKey, dict[int, Region]] = defaultdict(dict)
    for id, region in store.regions_of(task.name).items():
        regions[region.scene][id] = region
    return dict(regions)


class Spill:
    """Finds the repeats of a track that was not switched off in an earlier clip of the task."""

    def __init__(self) -> None:
        self._last: dict[str, tuple[bytes, str, Floats]] = {}
        """By track: its last box, that box's log, and where it was in the world."""

    def removed_from(self, clip: Clip, findings: Findings) -> Clip:
        """A parked car stays where the ego has not moved, if a labeller passed it in a region."""
        drawn, log = clip.drawn, clip.log
        numbers = [row.tobytes() for row in np.hstack([drawn.boxes.centre, drawn.boxes.size])]
        world = repairs.in_world(drawn, log.trajectory).xy
        passed = set(drawn.actor[np.isin(clip.region_of(drawn), clip.finished_regions)])
        spilled = np.zeros(len(drawn), bool)
        for row, track in enumerate(drawn.actor):
            if track in self._last:
                box, other_log, xy = self._last[track]
                still = other_log == log.id and np.linalg.norm(world[row] - xy) < repairs.STILL_M
                spilled[row] = box == numbers[row] and not (still and track in passed)
        for row in np.flatnonzero(~spilled).tolist():
            self._last[drawn.actor[row]] = numbers[row], log.id, world[row]
        findings.note(Finding.RIDING, clip.places(drawn[spilled]))
        return replace(clip, drawn=drawn[~spilled])


@dataclass(frozen=True, eq=False)
class Work(Rows):
    """A clip's boxes, mended."""

    observations: Observations
    was: Texts
    """(N,) the actor under which a box was stored before, or empty."""
    untouched: Bools
    """(N,) it is a box that we sent."""
    settled: Bools
    """(N,) it is untouched, and another region holds it as a person's work."""
    helped: Bools
    """(N,) it lies on a pre-label, or on a lifted box."""
    copy: Bools
    """(N,) it only repeats the last real box of its track or, in 2D, a known one."""


def work_in(
    clip: Clip, held: Held, in_use: Collection[str], classes: Classes, findings: Findings
) -> Work:
    """Mend the clip's boxes and name their actors, given the log's stored ones and used names."""
    held = held[np.isin(held.observations.timestamp_ns, list(clip.frames))]
    known, others = held.best().observations, held[~np.isin(held.region, clip.finished_regions)]
    others = others.best()
    drawn, source, copy = _mended(clip, classes, findings)
    # A lifted track that nobody was asked about must not keep its name from a person's box.
    live = ~np.append(clip.shown.confidence < 1, False)[source] | (clip.region_of(drawn) >= 0)
    live = np.isin(drawn.actor, drawn.actor[live])
    expected = clip.shown[np.delete(np.arange(len(clip.shown)), source[~live])]
    drawn, source, copy = drawn[live], source[live], copy[live]

    # What we sent comes back rounded, under a class's name, and may have been corrected since.
    untouched = source >= 0
    latest = rows_of(clip.shown, others.observations)[source[untouched]]
    versions = Observations.concatenate([drawn, clip.shown, others.observations])
    version = np.arange(len(drawn))
    version[untouched] = len(drawn) + np.where(
        latest < 0, source[untouched], len(clip.shown) + latest
    )
    drawn = replace(versions[version], actor=drawn.actor, confidence=np.ones(len(drawn)))
    settled = untouched.copy()
    settled[untouched] = np.append(others.route != Route.LIFT, False)[latest]

    was = np.append(known.actor, "")[identity.matches(drawn, known, classes)]
    pinned = rows_of(replace(drawn, actor=was), others.observations) >= 0
    drawn = replace(drawn, actor=identity.actors_of(drawn, was, pinned, in_use))
    owed = others.observations[rows_of(others.observations, expected) >= 0]
    findings.note(Finding.DELETED, clip.places(_deleted_in_vain(clip, owed, drawn)))
    return Work(drawn, was, untouched, settled, _helped(drawn, clip.shown), copy)


def _deleted_in_vain(clip: Clip, owed: Observations, drawn: Observations) -> Observations:
    """Other regions' boxes that did not come back. Lifted ones may be deleted from a region."""
    lacking = (rows_of(owed, drawn) < 0) & np.isin(owed.timestamp_ns, list(clip.returned))
    for region in map(clip.regions.__getitem__, clip.finished_regions):
        lifted = (owed.confidence < 1) & (owed.timestamp_ns == region.scene.timestamp_ns)
        if (rows := np.flatnonzero(lacking & lifted)).size:
            lacking[rows] = ~region.purpose.overrules(region.area, owed.boxes.xy[rows])
    return owed[lacking]


def _mended(clip: Clip, classes: Classes, findings: Findings) -> tuple[Observations, Ints, Bools]:
    """The boxes; the row of `clip.shown` that each is, or -1; and which are trailing copies."""
    drawn, trajectory = clip.drawn, clip.log.trajectory
    source = _source(drawn, clip.shown, classes)
    copy, rides = repairs.trailing_copies(drawn, trajectory)
    rides &= (source < 0) & ~np.isin(clip.region_of(drawn), clip.finished_regions)
    findings.note(Finding.RIDING, clip.places(drawn[rides]))
    drawn, source, copy = drawn[~rides], source[~rides], copy[~rides]

    kinds = protocol.kinds_of(drawn.category, classes)
    drawn, cuts = repairs.cut_tracks(drawn, kinds, trajectory)
    findings.note(Finding.CUT, clip.places(drawn[cuts]))
    guessed = np.append(_is_guess(clip.shown), False)[source]
    drawn, keep = repairs.join_tracks(drawn, kinds, np.where(guessed, -1, source), guessed)
    findings.note(Finding.DOUBLE, clip.places(drawn[~keep]))
    drawn, source, copy = drawn[keep], source[keep], copy[keep]

    wanted = classes.index_of(drawn.category) != IGNORED
    offered = np.array([plain_name(name) in protocol.IGNORABLE for name in drawn.category], bool)
    findings.note(Finding.UNKNOWN_CLASS, clip.places(drawn[~wanted & ~offered]))
    # A barrier or a sign is rightly wider than it is long.
    drawn, turned = repairs.put_right(drawn, wanted & (source < 0), clip.shown, trajectory)
    findings.note(Finding.TURNED, clip.places(drawn[turned]))
    return drawn, _source(drawn, clip.shown, classes), copy


def _source(drawn: Observations, shown: Observations, classes: Classes) -> Ints:
    """(N,): the shown box that each drawn one is, but for rounding; or -1."""
    source = np.full(len(drawn), -1)
    drawn_class, shown_class = classes.index_of(drawn.category), classes.index_of(shown.category)
    for rows, others in repairs.at_same_times(drawn, shown):
        same = repairs.alike(drawn.boxes[rows], shown.boxes[others])
        same &= drawn_class[rows, None] == shown_class[others]
        source[rows] = np.where(same.any(axis=1), others[same.argmax(axis=1)], -1)
    return source


def _is_guess(shown: Observations) -> Bools:
    """(N,): a pre-label or a lifted box."""
    return (shown.actor == "") | (shown.confidence < 1)


def _helped(drawn: Observations, shown: Observations) -> Bools:
    guesses = shown[_is_guess(shown)]
    helped = np.zeros(len(drawn), bool)
    for rows, others in repairs.at_same_times(drawn, guesses):
        overlap = iou_bev(drawn.boxes[rows], guesses.boxes[others])
        helped[rows] = (overlap >= GOOD_PRE_LABEL_IOU).any(axis=1)
    return helped
