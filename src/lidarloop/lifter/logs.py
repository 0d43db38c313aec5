"""Lifting a whole log: images at their own times, several cameras, and tracks."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from lidarloop.geometry import Camera, Floats, Ints, Pose
from lidarloop.lifter import linking
from lidarloop.lifter.lifter import Lifter
from lidarloop.lifter.network import Estimates
from lidarloop.lifter.sightings import Sightings, groups, in_world, moved
from lidarloop.parallel import in_parallel
from lidarloop.progress import Progress, silent, tracked
from lidarloop.scene import NS_PER_S, BoxedImage, BoxStyle, Image, ImageBoxes, Log, Observations
from lidarloop.scene.clock import nearest

FILLED = -1
"""The source of an observation that lies between key frames."""

_LONGEST_FILL_S = 3.05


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


def lift_log(
    lifter: Lifter,
    log: Log,
    images: Sequence[BoxedImage],
    style: BoxStyle = "drawn",
    *,
    tracks: bool = True,
    fill: bool = False,
    workers: int | None = None,
    progress: Progress = silent,
) -> LiftedLog:
    """Lift each image's boxes, and make one box of each actor at each time.

    With `tracks`, boxes with no id are linked over time, and each actor is fitted to its whole
    track. `fill` then adds its box at the sweeps between two sightings up to 3 s apart.
    """
    images = [image for image in images if len(image.boxes)]
    if not images:
        return LiftedLog(Observations.empty(), np.empty(0, np.int64), np.empty(0, np.int64))

    def lift(image: BoxedImage) -> tuple[int, Estimates]:
        sweep_ns, camera = placed(log, image)
        picture = picture_of(log, image) if lifter.network.shape.image else None
        frustums = lifter.frustums(log.sweep(sweep_ns), camera, image.boxes, style, picture)
        return sweep_ns, lifter.estimate(frustums)

    lifted = list(
        tracked(in_parallel(lift, images, workers), len(images), f"Lifting {log.id}", progress)
    )
    number = np.repeat(np.arange(len(images)), [len(image.boxes) for image in images])
    times_ns = np.array([sweep_ns for sweep_ns, _ in lifted], np.int64)[number]
    found = Estimates.concatenate([estimates for _, estimates in lifted])
    given = ImageBoxes.concatenate([image.boxes for image in images])
    sightings = Sightings(
        number,
        np.array([image.camera for image in images], str)[number],
        _seconds(log, times_ns),
        given.actor,
        lifter.vocabulary.meanings(given.category)[0],
        in_world(found, _world_from_ego(log, times_ns)),
        found.boxes.range_m,
    )
    actor = linking.actors(sightings, over_time=tracks, has_poses=log.trajectory is not None)
    alone = Observations(times_ns, actor, given.category, found.boxes, found.score)

    together = groups(actor)
    if not tracks:
        together = [rows[part] for rows in together for part in groups(times_ns[rows])]
    single = np.array([rows[0] for rows in together if len(rows) == 1], np.int64)
    parts, source, answer = [alone[single]], [single], np.empty(len(alone), np.int64)
    answer[single], count = np.arange(len(single)), len(single)
    for rows in (rows for rows in together if len(rows) > 1):
        track, surest = _joined(log, sightings[rows], alone[rows], fill)
        answer[rows] = count + np.searchsorted(track.timestamp_ns, times_ns[rows])
        source.append(np.where(surest == FILLED, FILLED, rows[surest]))
        parts.append(track)
        count += len(track)

    observations, sources = Observations.concatenate(parts), np.concatenate(source)
    order = np.lexsort([sources, sources == FILLED, observations.timestamp_ns])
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
