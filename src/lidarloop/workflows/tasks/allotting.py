"""Which of a clip's boxes are recorded, and with which region."""

import numpy as np
import shapely

from lidarloop.geometry import Bools, Ints
from lidarloop.project import Purpose
from lidarloop.scene.clock import in_future
from lidarloop.workflows.tasks import protocol
from lidarloop.workflows.tasks.clips import Clip, Work
from lidarloop.workflows.tasks.findings import Finding, Findings


def allot(clip: Clip, work: Work, findings: Findings) -> tuple[dict[int, Ints], Bools]:
    """By finished region, its rows of the work; and which rows nobody asked for.

    A region gets the actors whose centres it holds, with their futures. A box that we sent is
    recorded only so, since only then has a person vouched for it.
    """
    seen, steps = work.observations, protocol.steps_of(clip.log)
    owner = clip.region_of(seen)
    outside = _strays(clip, work, owner)
    # A box that is checked often moves off the small region that was cut to fit it.
    if any(region.purpose is Purpose.LABEL for region in clip.regions.values()):
        findings.note(Finding.OUTSIDE, clip.places(seen[outside]))
    for row in np.flatnonzero(outside):
        owner[row] = _nearest_region(clip, work, row, int(seen.timestamp_ns[row]))

    rows_of, taken = dict[int, Ints](), np.zeros(len(seen), bool)
    on_step = np.isin(seen.timestamp_ns, steps)
    for id in clip.finished_regions:
        own, time = owner == id, clip.regions[id].scene.timestamp_ns
        if not own.any():
            rows_of[id] = np.empty(0, np.int64)
            continue
        ahead = on_step & in_future(seen.timestamp_ns, time)
        future = ahead & np.isin(seen.actor, seen.actor[own]) & ~work.settled
        rows_of[id] = np.concatenate([np.flatnonzero(own), np.flatnonzero(future)])
        taken |= own | future
    return rows_of, _add_rest(clip, work, ~taken, rows_of, findings)


def _add_rest(
    clip: Clip, work: Work, left: Bools, rows_of: dict[int, Ints], findings: Findings
) -> Bools:
    """Give what else was drawn to the scene before it, unless an unfinished scene may claim it."""
    seen, rest = work.observations, left & ~work.untouched & ~work.copy
    for time in clip.scene_times - {*clip.finished}:
        pending = (seen.timestamp_ns == time) | in_future(seen.timestamp_ns, time)
        findings.note(Finding.UNFINISHED, clip.places(seen[rest & pending]))
        rest &= ~pending
    findings.note(Finding.UNASKED, clip.places(seen[rest]))
    for row in np.flatnonzero(rest):
        before = max(time for time in clip.finished if time < seen.timestamp_ns[row])
        id = _nearest_region(clip, work, row, before)
        rows_of[id] = np.append(rows_of[id], row)
    return rest


def _strays(clip: Clip, work: Work, owner: Ints) -> Bools:
    """Boxes that were drawn in a finished scene, outside its regions, and follow no earlier one."""
    seen, strays = work.observations, np.zeros(len(work), bool)
    for time in sorted(clip.finished):
        followed = seen.actor[((owner >= 0) | strays) & (seen.timestamp_ns < time)]
        fresh = ~work.untouched & ~np.isin(seen.actor, followed)
        strays |= fresh & (seen.timestamp_ns == time) & (owner < 0)
    return strays


def _nearest_region(clip: Clip, work: Work, row: int | np.integer, scene_ns: int) -> int:
    place = shapely.Point(work.observations.boxes.xy[row])
    ids = (id for id, region in clip.regions.items() if region.scene.timestamp_ns == scene_ns)
    return min(ids, key=lambda id: clip.regions[id].area.distance(place))
