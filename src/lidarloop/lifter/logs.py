"""Lifting a whole log: images at their own times, several cameras, and tracks."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain

import numpy as np

from lidarloop.geometry import Bools, Camera, Floats, Ints, Pose, Rows, Texts, iou_3d
from lidarloop.lifter import breaks, linking
from lidarloop.lifter.frustums import Frustums
from lidarloop.lifter.lifter import Lifter
from lidarloop.lifter.network import Estimates
from lidarloop.lifter.sightings import Edges, Sightings, groups, in_world, moved
from lidarloop.parallel import cores, in_parallel
from lidarloop.progress import Progress, silent, tracked
from lidarloop.scene import NS_PER_S, BoxedImage, BoxStyle, Image, ImageBoxes, Log, Observations
from lidarloop.scene.clock import nearest

FILLED = -1
"""The source of an observation that lies between key frames."""

_LONGEST_FILL_S = 3.05
_MOST_THREADS = 6
"""Each holds a batch, so this bounds the memory on a machine with many cores."""


@dataclass(frozen=True, eq=False)
class LiftedLog:
    """Input boxes are counted through the images, in the order given."""

    observations: Observations
    """At the times of sweeps. The confidence is the chance of a hit."""
    source: Ints
    """For each observation, its surest input box, or `FILLED`."""
    answer: Ints
    """For each input box, its observation. Boxes of one actor from two cameras share one."""


def placed(log: Log, image: BoxedImage) -> tuple[int, Camera]:
    """The time of the image's nearest sweep, and where in that sweep's frame the camera was."""
    sweep_ns = int(log.timestamps_ns[nearest(log.timestamps_ns, np.array([image.timestamp_ns]))[0]])
    camera = log.cameras[image.camera]
    if log.trajectory is None or sweep_ns == image.timestamp_ns:
        return sweep_ns, camera
    sweep_from_image = log.trajectory.between(sweep_ns, image.timestamp_ns)
    return sweep_ns, replace(camera, ego_from_camera=sweep_from_image @ camera.ego_from_camera)


def picture_of(log: Log, image: BoxedImage) -> Image | None:
    return log.images(image.camera).get(image.timestamp_ns)


def lift_logs(
    lifter: Lifter,
    jobs: Sequence[tuple[Log, Sequence[BoxedImage]]],
    style: BoxStyle = "drawn",
    *,
    tracks: bool = True,
    fill: bool = False,
    progress: Progress = silent,
) -> Iterator[LiftedLog]:
    """For each log in turn, lift its images' boxes and make one box of each actor at each time.

    With `tracks`, boxes with no id are linked over time, and each actor is fitted to its whole
    track. `fill` then adds its box at the sweeps between two sightings up to 3 s apart.
    """
    images = [(log, image) for log, own in jobs for image in own if len(image.boxes)]
    batches = lifter.batches(images, lambda job: len(job[1].boxes))
    lifted = in_parallel(partial(_lift_images, lifter, style), batches, min(cores(), _MOST_THREADS))
    waiting = tracked(chain.from_iterable(lifted), len(images), "Lifting", progress)
    for log, own in jobs:
        if parts := [next(waiting) for image in own if len(image.boxes)]:
            yield _assembled(log, _Alone.concatenate(parts), tracks, fill)
        else:
            yield LiftedLog(Observations.empty(), np.empty(0, np.int64), np.empty(0, np.int64))
    next(waiting, None)  # Reports the last image, and ends the threads.


@dataclass(frozen=True, eq=False)
class _Alone(Rows):
    """Boxes as their own images and sweeps show them, in the sweeps' ego frames."""

    first: Bools
    """(N,): it is the first box of its image."""
    camera: Texts
    sweep_ns: Ints
    given: ImageBoxes
    kind: Ints
    found: Estimates
    edges: Edges


def _lift_images(
    lifter: Lifter, style: BoxStyle, images: list[tuple[Log, BoxedImage]]
) -> list[_Alone]:
    parts, times_ns = [], []
    for log, image in images:
        sweep_ns, camera = placed(log, image)
        picture = picture_of(log, image) if lifter.network.shape.image else None
        parts.append(lifter.frustums(log.sweep(sweep_ns), camera, image.boxes, style, picture))
        times_ns.append(sweep_ns)
    frustums = Frustums.concatenate(parts)
    number = np.repeat(np.arange(len(parts)), [len(part) for part in parts])
    lifted = _Alone(
        np.diff(number, prepend=-1) > 0,
        np.array([image.camera for _, image in images], str)[number],
        np.array(times_ns, np.int64)[number],
        ImageBoxes.concatenate([image.boxes for _, image in images]),
        frustums.kind,
        lifter.estimate(frustums, number),
        Edges.of(frustums),
    )
    return [lifted[rows] for rows in groups(number)]


def _assembled(log: Log, lifted: _Alone, tracks: bool, fill: bool) -> LiftedLog:
    times_ns, found = lifted.sweep_ns, lifted.found
    world_from_ego = _world_from_ego(log, times_ns)
    sightings = Sightings(
        np.cumsum(lifted.first),
        lifted.camera,
        _seconds(log, times_ns),
        lifted.given.actor,
        lifted.kind,
        in_world(found, world_from_ego),
        lifted.edges.in_world(world_from_ego),
        found.boxes.range_m,
    )
    actor = linking.actors(sightings, over_time=tracks, has_poses=log.trajectory is not None)
    alone = Observations(times_ns, actor, lifted.given.category, found.boxes, found.score)

    together = groups(actor)
    if not tracks:
        together = [rows[part] for rows in together for part in groups(times_ns[rows])]
    single = np.array([rows[0] for rows in together if len(rows) == 1], np.int64)
    parts, source, answer = [alone[single]], [single], np.empty(len(alone), np.int64)
    answer[single], count = np.arange(len(single)), len(single)
    waiting = [
        rows[run]
        for rows in together
        if len(rows) > 1
        for run in breaks.runs_of_one_family(sightings[rows])
    ]
    while waiting:
        own = sightings[rows := waiting.pop()]
        track, surest = _joined(log, own, alone[rows], fill)
        at = np.searchsorted(track.timestamp_ns, times_ns[rows])
        fit_iou = iou_3d(track.boxes[at], found.boxes[rows], paired=True)
        if (break_s := breaks.break_s(own, fit_iou)) is not None:
            waiting += [rows[own.time_s < break_s], rows[own.time_s >= break_s]]
            continue
        answer[rows] = count + at
        source.append(np.where(surest == FILLED, FILLED, rows[surest]))
        parts.append(track)
        count += len(track)

    observations, sources = Observations.concatenate(parts), np.concatenate(source)
    order = np.lexsort([observations.actor, sources, sources == FILLED, observations.timestamp_ns])
    return LiftedLog(observations[order], sources[order], np.argsort(order)[answer])


def _joined(
    log: Log, sightings: Sightings, alone: Observations, fill: bool
) -> tuple[Observations, Ints]:
    """One actor's observations by time, and for each its surest sighting or `FILLED`."""
    from lidarloop.lifter.smoothing import smoothed  # SciPy is slow to import.

    ranked = np.argsort(-alone.confidence, kind="stable")
    seen_ns, first = np.unique(alone.timestamp_ns[ranked], return_index=True)
    times_ns = np.union1d(seen_ns, _between(log.timestamps_ns, seen_ns)) if fill else seen_ns
    track = smoothed(sightings, _seconds(log, times_ns), log.trajectory is not None)
    surest = ranked[first][np.searchsorted(seen_ns, times_ns, "right") - 1]
    boxes = moved(track.boxes, _world_from_ego(log, times_ns).inverse(), old_is_ego=False)
    observations = Observations(
        times_ns, alone.actor[surest], alone.category[surest], boxes, track.score
    )
    return observations, np.where(np.isin(times_ns, seen_ns), surest, FILLED)


def _between(sweeps_ns: Ints, seen_ns: Ints) -> Ints:
    """The sweeps that fall in a short enough gap between two sightings."""
    inner = sweeps_ns[(sweeps_ns > seen_ns[0]) & (sweeps_ns < seen_ns[-1])]
    gap_ns = np.diff(seen_ns)[np.searchsorted(seen_ns, inner) - 1]
    return inner[gap_ns <= _LONGEST_FILL_S * NS_PER_S]


def _seconds(log: Log, times_ns: Ints) -> Floats:
    return (times_ns - log.timestamps_ns[0]) / NS_PER_S


def _world_from_ego(log: Log, times_ns: Ints) -> Pose:
    if log.trajectory is None:
        return Pose(np.tile(np.eye(3), (len(times_ns), 1, 1)), np.zeros((len(times_ns), 3)))
    return log.trajectory.at(times_ns)
