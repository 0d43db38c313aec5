"""Pricing a clip's finished regions, and writing down those that changed."""

from collections import Counter, defaultdict
from collections.abc import Collection
from dataclasses import dataclass, field, replace
from functools import cache, cached_property

import numpy as np
import shapely

from lidarloop.costs import Route
from lidarloop.geometry import Bools
from lidarloop.project import Delivered, Held, Region
from lidarloop.scene import IGNORED, Area, Coverage, Observations, SceneKey
from lidarloop.workflows.campaign import Campaign
from lidarloop.workflows.tasks import identity, protocol
from lidarloop.workflows.tasks.allotting import allot
from lidarloop.workflows.tasks.clips import Clip, Work, work_in
from lidarloop.workflows.tasks.findings import Finding, Findings
from lidarloop.workflows.tasks.repairs import alike, keys_of, rows_of
from lidarloop.workflows.till import Till


@dataclass(eq=False)
class Recorder:
    """Records the clips of one delivery, inside the caller's transaction."""

    campaign: Campaign
    origin: str
    findings: Findings
    counts: Counter[str] = field(default_factory=Counter)
    """Of `new`, `empty`, `corrected` and `unchanged` regions, and of `accepted` pre-labels."""

    def record(self, clip: Clip, *, may_correct: bool) -> None:
        store = self.campaign.store
        held = store.held(clip.log.id)
        work = self._work(clip, held)
        allotted, unasked = allot(clip, work, self.findings)
        changed = {}
        for id, state in store.states(allotted).items():
            region, own, again = clip.regions[id], work[allotted[id]], state == "labelled"
            if again and not self._corrects(clip, id, held, own.observations, may_correct):
                continue
            counted = self._counted(clip, held, id)
            changed[id] = self._priced(clip, region, own, unasked[allotted[id]], counted, again)
            self.counts["corrected" if again else "new"] += 1
            self.counts["empty"] += not again and not len(own)
            self.counts["accepted"] += int((own.untouched & own.helped).sum())
            if state == "cancelled":
                self._note_late(region, clip.name_of(id))
        if changed:
            self.findings.note(Finding.REMOVED, clip.places(_removed(clip, held, work, changed)))
            classes = self.campaign.config.class_map()
            asked = protocol.kinds_of(np.array(clip.classes), classes)
            self.findings.note(Finding.UNCOVERED, {*classes.names} - {*asked})
            lacking = (frame.name for t, frame in clip.frames.items() if t not in clip.returned)
            self.findings.note(Finding.SHORT, lacking)
            self.findings.note(Finding.UNFOLLOWED, clip.places(self._unfollowed(clip, work)))
        store.deliver(changed, self.origin)

    @cached_property
    def _till(self) -> Till:
        return Till(self.campaign, cache(self.campaign.store.paid_for))

    @cached_property
    def _on_order(self) -> dict[SceneKey, list[Area]]:
        areas = defaultdict(list)
        for region in self.campaign.store.waiting().values():
            areas[region.scene].append(region.area)
        return areas

    def _note_late(self, region: Region, name: str) -> None:
        self.findings.note(Finding.LATE, [name])
        shared = shapely.intersection(region.area, self._on_order[region.scene])
        if shapely.area(shared).any():
            self.findings.note(Finding.REORDERED, [name])

    def _work(self, clip: Clip, held: Held) -> Work:
        paid, classes = self._till.paid_for(clip.log.id), self.campaign.config.class_map()
        # Actors of no class are free, so the till does not know those of this very delivery.
        in_use = {*(actor for _, actor in paid), *held.observations.actor.tolist()}
        work = work_in(clip, held, in_use, classes, self.findings)
        # A box that changes hands, or comes back after its removal, is still the one paid for.
        seen, past = work.observations, self.campaign.store.replaced(clip.log.id)
        former = np.append(past.actor, "")[identity.matches(seen, past, classes)]
        names = np.where(work.was == "", former, work.was)
        for (time, actor), was in zip(keys_of(seen), names, strict=True):
            if (time, was) in paid:
                paid.setdefault((time, actor), paid[time, was])
        return work

    def _corrects(
        self, clip: Clip, region: int, held: Held, after: Observations, may_correct: bool
    ) -> bool:
        """Whether those boxes are to replace a labelled region's."""
        before = held.observations[held.region == region]
        unread = {time for time in clip.frames if time not in clip.returned or time in clip.flawed}
        if lost := [t for t, _ in {*keys_of(before)} - {*keys_of(after)} if t in unread]:
            self.findings.refuse(
                f"{self.origin}: scene {clip.name_of(region)} is not corrected, as its boxes in "
                f"{clip.frames[min(lost)].name} would be lost. Deliver the whole task."
            )
            return False
        differs = not _same(before, after)
        if differs and not may_correct:
            self.findings.note(Finding.SUPERSEDED, [clip.name_of(region)])
        self.counts["unchanged"] += not (differs and may_correct)
        return differs and may_correct

    def _unfollowed(self, clip: Clip, work: Work) -> Observations:
        seen = work.observations
        last_ns = {actor: time for time, actor in sorted(keys_of(seen))}
        ends = seen.timestamp_ns == [last_ns[actor] for actor in seen.actor]
        wanted = self.campaign.config.class_map().index_of(seen.category) != IGNORED
        own = np.isin(clip.region_of(seen), clip.finished_regions)
        return seen[own & wanted & ends & (seen.timestamp_ns < max(clip.returned))]

    def _counted(self, clip: Clip, held: Held, region: int) -> Collection[str]:
        """The scene's actors that are labels already, through its regions of other rounds."""
        theirs = set(self.campaign.store.labelled_before(region)) - set(clip.regions)
        now = held.observations.timestamp_ns == clip.regions[region].scene.timestamp_ns
        return held.observations.actor[now & np.isin(held.region, list(theirs))].tolist()

    def _priced(
        self,
        clip: Clip,
        region: Region,
        own: Work,
        unasked: Bools,
        counted: Collection[str],
        again: bool,
    ) -> Delivered:
        classes, seen = self.campaign.config.class_map(), own.observations
        now = seen.timestamp_ns == region.scene.timestamp_ns
        helped = np.isin(seen.actor, seen.actor[now & own.helped])
        routes = tuple(Route.CORRECT if was_helped else Route.DRAW for was_helped in helped)
        wanted = (classes.index_of(seen.category) != IGNORED) & ~unasked
        overhead_s, costs_s, drawn_s = self._till.charge(region, seen, routes, wanted)
        if again:  # A correction pays only for the boxes that it adds.
            overhead_s, drawn_s = 0.0, drawn_s - overhead_s
        labels = int((now & wanted & ~np.isin(seen.actor, list(counted))).sum())
        coverage = Coverage.of(region.area, clip.classes)
        return Delivered(coverage, seen, routes, costs_s, overhead_s, labels, drawn_s)


def _removed(clip: Clip, held: Held, work: Work, changed: Collection[int]) -> Observations:
    """The labels of the changed regions that no delivered box is a version of."""
    scenes = {(id, clip.regions[id].scene.timestamp_ns) for id in changed}
    keys = zip(held.region.tolist(), held.observations.timestamp_ns.tolist(), strict=True)
    labels = held.observations[np.array([key in scenes for key in keys], bool)]
    now = work.observations
    return labels[(rows_of(labels, now) < 0) & (rows_of(labels, replace(now, actor=work.was)) < 0)]


def _same(before: Observations, after: Observations) -> bool:
    """Whether two versions of a region differ by no more than rounding."""
    before, after = (seen[np.lexsort((seen.actor, seen.timestamp_ns))] for seen in (before, after))
    return (
        keys_of(before) == keys_of(after)
        and before.category.tolist() == after.category.tolist()
        and bool((before.confidence == after.confidence).all())
        and bool(alike(before.boxes, after.boxes).diagonal().all())
    )
