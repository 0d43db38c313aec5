"""Pricing a clip's finished regions, and writing down those that changed."""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cache, cached_property, partial

import numpy as np
import shapely

from lidarloop.costs import Route
from lidarloop.geometry import Bools, Texts
from lidarloop.project import Delivered, Held, Region
from lidarloop.scene import IGNORED, Area, Coverage, Observations, SceneKey
from lidarloop.scene.keys import keys_of, rows_of
from lidarloop.workflows.campaign import Campaign
from lidarloop.workflows.tasks import identity, protocol
from lidarloop.workflows.tasks.allotting import allot
from lidarloop.workflows.tasks.clips import Clip, Work, work_in
from lidarloop.workflows.tasks.findings import Finding, Findings
from lidarloop.workflows.tasks.repairs import alike
from lidarloop.workflows.till import Till


@dataclass(eq=False)
class Recorder:
    """Records the clips of one delivery, inside the caller's transaction."""

    campaign: Campaign
    origin: str
    findings: Findings
    counts: Counter[str] = field(default_factory=Counter)
    """Of regions: `new`, `empty`, `corrected`, `unchanged`. Of labels: `accepted`, `lifted`."""

    def record(self, clip: Clip, *, may_correct: bool) -> None:
        """A clip of 3D boxes."""
        store, classes = self.campaign.store, self.campaign.config.class_map()
        held = store.held(clip.log.id, clip.span)
        work = work_in(clip, held, self.names_in(clip.log.id), classes, self.findings)
        self.carry_payments(clip, work.observations, work.was)
        allotted, unasked = allot(clip, work, self.findings)
        changed = {}
        for id, state in store.states(allotted).items():
            region, own = clip.regions[id], work[allotted[id]]
            seen = own.observations
            if state == "labelled":
                before = held.observations[held.region == id]
                lost_ns = [time for time, _ in {*keys_of(before)} - {*keys_of(seen)}]
                if not self.corrects(clip, id, not _same(before, seen), lost_ns, may_correct):
                    continue
            now = seen.timestamp_ns == region.scene.timestamp_ns
            helped = set(seen.actor[now & own.helped])
            routes = tuple(Route.CORRECT if actor in helped else Route.DRAW for actor in seen.actor)
            done = self.priced(clip, held, id, own, routes, unasked[allotted[id]], region.area)
            changed[id] = replace(done, route=Route.DRAW) if region.route is Route.LIFT else done
        self.write(clip, held, work, changed)

    def carry_payments(self, clip: Clip, seen: Observations, was: Texts) -> None:
        """A box that changes hands, or comes back after its removal, is still the one paid for."""
        log = clip.log.id
        paid, past = self._till.paid_for(log), self.campaign.store.replaced(log, clip.span)
        former = np.append(past.actor, "")[
            identity.matches(seen, past, self.campaign.config.class_map())
        ]
        for (time, actor), name in zip(
            keys_of(seen), np.where(was == "", former, was), strict=True
        ):
            if (time, name) in paid:
                paid.setdefault((time, actor), paid[time, name])

    def corrects(
        self, clip: Clip, region: int, differs: bool, lost_ns: Iterable[int], may_correct: bool
    ) -> bool:
        """Whether a version that lacks boxes at those times is to replace a labelled region's."""
        unread = {time for time in clip.frames if time not in clip.returned or time in clip.flawed}
        if lost := unread.intersection(lost_ns):
            self.findings.refuse(
                f"{self.origin}: scene {clip.name_of(region)} is not corrected, as its boxes in "
                f"{clip.frames[min(lost)].name} would be lost. Deliver the whole task."
            )
            return False
        if differs and not may_correct:
            self.findings.note(Finding.SUPERSEDED, [clip.name_of(region)])
        self.counts["unchanged"] += not (differs and may_correct)
        return differs and may_correct

    def priced(
        self,
        clip: Clip,
        held: Held,
        id: int,
        own: Work,
        routes: tuple[Route, ...],
        unasked: Bools,
        covered: Area,
    ) -> Delivered:
        """Charge and count a region that is about to be written."""
        region, seen = clip.regions[id], own.observations
        state = self.campaign.store.states([id])[id]
        again = state == "labelled"
        self.counts["corrected" if again else "new"] += 1
        self.counts["empty"] += not again and not len(own)
        self.counts["accepted"] += int((own.untouched & own.helped).sum())
        if state == "cancelled":
            self._note_late(region, clip.name_of(id))
        wanted = (self.campaign.config.class_map().index_of(seen.category) != IGNORED) & ~unasked
        if region.scene not in self._till.opened and self._was_opened(id):
            self._till.opened.add(region.scene)
        overhead_s, costs_s, drawn_s = self._till.charge(region, seen, routes, wanted)
        if again:  # A correction pays only for the boxes that it adds.
            overhead_s, drawn_s = 0.0, drawn_s - overhead_s
        actors = seen.actor[wanted & (seen.timestamp_ns == region.scene.timestamp_ns)]
        labels = len(actors) and int((~np.isin(actors, self._counted(clip, held, id))).sum())
        coverage = Coverage.of(covered, clip.classes)
        return Delivered(coverage, seen, routes, costs_s, overhead_s, labels, drawn_s)

    def write(self, clip: Clip, held: Held, work: Work, changed: Mapping[int, Delivered]) -> None:
        if changed:
            self.findings.note(Finding.REMOVED, clip.places(_removed(clip, held, work, changed)))
            classes = self.campaign.config.class_map()
            asked = protocol.kinds_of(np.array(clip.classes), classes)
            self.findings.note(Finding.UNCOVERED, {*classes.names} - {*asked})
            lacking = (frame.name for t, frame in clip.frames.items() if t not in clip.returned)
            self.findings.note(Finding.SHORT, lacking)
            self.findings.note(Finding.UNFOLLOWED, clip.places(self._unfollowed(clip, work)))
        self.campaign.store.deliver(changed, self.origin)
        for done in changed.values():
            named = (done.observations.actor, *(image.boxes.actor for image in done.images))
            self.names_in(clip.log.id).update(np.concatenate(named).tolist())

    @cached_property
    def names_in(self) -> Callable[[str], set[str]]:
        """By log, the actors' names that are taken."""
        return cache(self.campaign.store.actors)

    @cached_property
    def _till(self) -> Till:
        classes = self.campaign.config.class_map()
        return Till(self.campaign, cache(partial(self.campaign.store.paid_for, classes=classes)))

    @cached_property
    def _on_order(self) -> dict[SceneKey, list[Area]]:
        areas = defaultdict(list)
        for region in self.campaign.store.waiting().values():
            areas[region.scene].append(region.area)
        return areas

    def _was_opened(self, region: int) -> bool:
        """Its round has paid for opening its scene, perhaps with another delivery."""
        store = self.campaign.store
        rounds = store.round_of([region, *store.labelled_before(region)])
        return rounds.pop(region) in rounds.values()

    def _note_late(self, region: Region, name: str) -> None:
        self.findings.note(Finding.LATE, [name])
        shared = shapely.intersection(region.area, self._on_order[region.scene])
        if shapely.area(shared).any():
            self.findings.note(Finding.REORDERED, [name])

    def _unfollowed(self, clip: Clip, work: Work) -> Observations:
        seen = work.observations
        last_ns = {actor: time for time, actor in sorted(keys_of(seen))}
        ends = seen.timestamp_ns == [last_ns[actor] for actor in seen.actor]
        wanted = self.campaign.config.class_map().index_of(seen.category) != IGNORED
        own = np.isin(clip.region_of(seen), clip.finished_regions)
        early = seen.timestamp_ns < max({*clip.returned, *clip.finished})
        return seen[own & wanted & ends & early & ~(work.settled & work.copy)]

    def _counted(self, clip: Clip, held: Held, region: int) -> Texts:
        """The scene's actors that are labels already, through its regions of other rounds."""
        before = self.campaign.store.labelled_before(region)
        theirs = [id for id in before if id not in clip.regions]
        now = held.observations.timestamp_ns == clip.regions[region].scene.timestamp_ns
        return held.observations.actor[now & np.isin(held.region, theirs)]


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
