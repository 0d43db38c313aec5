"""Pricing a clip's finished regions, and writing down those that changed."""

from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass, field
from functools import cache, cached_property

import numpy as np

from lidarloop.costs import Route
from lidarloop.geometry import Bools
from lidarloop.project import Delivered, Held, Region
from lidarloop.scene import IGNORED, Coverage, Observations
from lidarloop.workflows.campaign import Campaign
from lidarloop.workflows.tasks import repairs
from lidarloop.workflows.tasks.allotting import allot
from lidarloop.workflows.tasks.clips import Clip, Work, keys_of, work_in
from lidarloop.workflows.tasks.findings import Finding, Findings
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
        store, log = self.campaign.store, clip.log.id
        held, paid = store.held(log), self._till.paid_for(log)
        in_use = {actor for _, actor in paid}
        work = work_in(clip, held, in_use, self.campaign.config.class_map(), self.findings)
        # A box that changes hands between actors is still the box that was paid for.
        for (time, actor), was in zip(keys_of(work.observations), work.was, strict=True):
            if (time, was) in paid:
                paid.setdefault((time, actor), paid[time, was])
        rows_of, unasked = allot(clip, work, self.findings)
        unread = [time for time in clip.frames if time not in clip.returned or time in clip.flawed]
        states, changed, superseded = store.states(rows_of), {}, set()
        for id, rows in rows_of.items():
            region, own = clip.regions[id], work[rows]
            before, again = held.observations[held.region == id], states[id] == "labelled"
            if again and _same(before, own.observations):
                self.counts["unchanged"] += 1
            elif again and not may_correct:
                self.counts["unchanged"] += 1
                superseded.add(region.scene.timestamp_ns)
            elif len(lost := before[np.isin(before.timestamp_ns, unread)]):
                self._refuse(clip, region, int(lost.timestamp_ns[0]))
            else:
                counted = self._counted(clip, held, region)
                changed[id] = self._priced(region, own, unasked[rows], counted, again)
                self.counts["corrected" if again else "new"] += 1
                self.counts["empty"] += not again and not len(own)
                self.counts["accepted"] += int((own.untouched & own.helped).sum())
        late = {clip.regions[id].scene.timestamp_ns for id in changed if states[id] == "cancelled"}
        lacking = {time for time in clip.frames if time not in clip.returned} if changed else set()
        for finding, times in (
            (Finding.LATE, late),
            (Finding.SUPERSEDED, superseded),
            (Finding.SHORT, lacking),
        ):
            self.findings.note(finding, (clip.frames[time].name for time in sorted(times)))
        store.deliver(changed, self.origin)

    @cached_property
    def _till(self) -> Till:
        return Till(self.campaign, cache(self.campaign.store.paid_for))

    def _counted(self, clip: Clip, held: Held, region: Region) -> Collection[str]:
        """The scene's actors that are labels already, through its regions of other rounds."""
        theirs = set(self.campaign.store.regions_in(region.scene)) - set(clip.regions)
        now = held.observations.timestamp_ns == region.scene.timestamp_ns
        return held.observations.actor[now & np.isin(held.region, list(theirs))].tolist()

    def _priced(
        self, region: Region, own: Work, unasked: Bools, counted: Collection[str], again: bool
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
        coverage = Coverage.of(region.area, classes.names)
        return Delivered(coverage, seen, routes, costs_s, overhead_s, labels, drawn_s)

    def _refuse(self, clip: Clip, region: Region, lost_ns: int) -> None:
        message = (
            f"{self.origin}: scene {clip.frames[region.scene.timestamp_ns].name} is not corrected, "
            f"as its boxes in {clip.frames[lost_ns].name} would be lost. Deliver the whole task."
        )
        if message not in self.findings.errors:
            self.findings.errors.append(message)


def _same(before: Observations, after: Observations) -> bool:
    """Whether two versions of a region differ by no more than rounding."""
    before, after = (seen[np.lexsort((seen.actor, seen.timestamp_ns))] for seen in (before, after))
    return (
        keys_of(before) == keys_of(after)
        and before.category.tolist() == after.category.tolist()
        and bool((before.confidence == after.confidence).all())
        and bool(repairs.alike(before.boxes, after.boxes).diagonal().all())
    )
