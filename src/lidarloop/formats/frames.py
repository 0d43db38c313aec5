"""One sweep with all that goes with it: the unit of every format that has a file a frame."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from lidarloop.errors import InputError
from lidarloop.formats.labelled import LabelledLog
from lidarloop.formats.naming import flat_name, frame_names, is_lone
from lidarloop.formats.pcd import write_pcd
from lidarloop.formats.tables import repeats
from lidarloop.geometry import Boxes, Camera, Ints, Pose
from lidarloop.scene import Area, Image, Log, Observations, Sweep
from lidarloop.scene.clock import nearest

_IMAGE_GAP_NS = 60_000_000
"""An image goes with a sweep that is this near: over half a period at 10 Hz, and under a whole."""
_PLAIN_TILT_RAD = np.radians(3)
"""More than the angle between any sensible LiDAR and camera."""


@dataclass(frozen=True, eq=False)
class Frame:
    """Making one reads no sweep or picture."""

    name: str
    """The stem of its files. See `naming.safe_name`."""
    log: str
    timestamp_ns: int
    sweep: Callable[[], Sweep]
    labels: Observations | None = None
    """In its ego frame; None where it is not labelled. An actor with no name has no track."""
    cameras: Mapping[str, Camera] = field(default_factory=dict)
    images: Mapping[str, Image] = field(default_factory=dict)
    """By camera."""
    world_from_ego: Pose | None = None
    coverage: Area | None = None
    """Where its labels are complete, if that is known."""
    colours: Callable[[Sweep], NDArray[np.uint8]] | None = None
    """Gives (N, 3) RGB for the sweep's points, which a labelling tool then shows."""


def frames_at(log: Log, times_ns: Ints) -> list[Frame]:
    """Unlabelled frames of a log, each with the nearest image of every camera."""
    names, poses = frame_names(log), log.trajectory.at(times_ns) if log.trajectory else None
    images = {camera: images_at(log.images(camera), times_ns) for camera in log.cameras}
    return [
        Frame(
            names[time],
            log.id,
            time,
            partial(log.sweep, time),
            cameras=log.cameras,
            images={camera: near[time] for camera, near in images.items() if time in near},
            world_from_ego=None if poses is None else poses[row],
        )
        for row, time in enumerate(times_ns.tolist())
    ]


def frames_of(item: LabelledLog, dropped: Counter[str]) -> list[Frame]:
    """The frames to write. Boxes that belong to none of them are counted in `dropped`."""
    observations = item.observations
    if item.coverage is None:
        observations = _at_sweeps(item.log, observations, dropped)
    order = np.argsort(observations.timestamp_ns, kind="stable")
    starts, ends = (
        np.searchsorted(observations.timestamp_ns[order], item.times_ns, side)
        for side in ("left", "right")
    )
    frames, placed = [], 0
    for frame, start, end in zip(frames_at(item.log, item.times_ns), starts, ends, strict=True):
        time = frame.timestamp_ns
        if item.coverage is None or time in item.coverage:
            area = None if item.coverage is None else item.coverage[time]
            frame = replace(frame, labels=observations[order[start:end]], coverage=area)
            placed += int(end - start)
        frames.append(frame)
    dropped["boxes at times that have no labelled sweep"] += len(observations) - placed
    return frames


def flat_frames(labelled: Iterable[LabelledLog], dropped: Counter[str]) -> Iterator[Frame]:
    """The frames of all logs, named for one folder of a format that has no tracks."""
    logs: dict[str, str] = {}
    for item in labelled:
        _, lengths = np.unique(item.observations.actor, return_counts=True)
        dropped["track ids"] += int((lengths > 1).sum()) if not is_lone(item.log) else 0
        for frame in frames_of(item, dropped):
            name = flat_name(item.log, frame.name)
            if (other := logs.setdefault(name.casefold(), frame.log)) != frame.log:
                raise InputError(f"{other} and {frame.log} both have a frame {name}. Rename one.")
            yield replace(frame, name=name)


def named_actors(observations: Observations) -> Observations:
    """For formats in which every box has a track: one that has none is a track of its own."""
    by_row = np.strings.add("#", np.arange(1, len(observations) + 1).astype(str))
    return replace(
        observations, actor=np.where(observations.actor == "", by_row, observations.actor)
    )


def write_cloud(frame: Frame, sweep: Sweep, path: Path) -> None:
    write_pcd(path, sweep.points, sweep.intensity, frame.colours(sweep) if frame.colours else None)


def counting_unused(
    labelled: Iterable[LabelledLog], dropped: Counter[str]
) -> Iterator[LabelledLog]:
    """Pass the logs on, and count the sensor data that none of their frames will hold."""
    for item in labelled:
        for camera in item.log.cameras if item.only_ns is None else ():
            images = item.log.images(camera)
            used = set(images_at(images, item.times_ns).values())
            dropped["images that go with no sweep"] += len(images) - len(used)
        dropped["lane maps"] += item.log.lane_map() is not None
        yield item


def count_tilted(boxes: Boxes, dropped: Counter[str]) -> None:
    """For formats that hold yaw alone."""
    tilted = np.abs(boxes.angles[:, :2]).max(axis=1, initial=0) > _PLAIN_TILT_RAD
    dropped["roll and pitch of tilted boxes"] += int(tilted.sum())


def count_scores(labels: Observations, dropped: Counter[str]) -> None:
    """For formats that hold none."""
    dropped["scores of model-labelled boxes"] += int((labels.confidence != 1).sum())


def moved_to(log: Log, observations: Observations, times_ns: Ints) -> Boxes:
    """Each box in the ego frame of another time, as if it stood still."""
    if log.trajectory is None or (times_ns == observations.timestamp_ns).all():
        return observations.boxes
    poses = log.trajectory.at(times_ns).inverse() @ log.trajectory.at(observations.timestamp_ns)
    return observations.boxes.transformed(poses)


def _at_sweeps(log: Log, observations: Observations, dropped: Counter[str]) -> Observations:
    """Each box at its nearest sweep. Of a track's boxes that meet there, the nearest is kept."""
    times = log.timestamps_ns[nearest(log.timestamps_ns, observations.timestamp_ns)]
    order = np.argsort(np.abs(times - observations.timestamp_ns), kind="stable")
    second = np.zeros(len(times), bool)
    second[order] = repeats(times[order], observations.actor[order])
    second &= observations.actor != ""
    dropped["boxes of a track that has one in the same frame"] += int(second.sum())
    moved = replace(observations, timestamp_ns=times, boxes=moved_to(log, observations, times))
    return moved[~second]


def images_at(images: Mapping[int, Image], times_ns: Ints) -> dict[int, Image]:
    """The image that goes with each of the sweeps that have one."""
    if not images:
        return {}
    taken = np.array(sorted(images))
    pairs = zip(times_ns.tolist(), taken[nearest(taken, times_ns)].tolist(), strict=True)
    return {time: images[near] for time, near in pairs if abs(near - time) <= _IMAGE_GAP_NS}
