"""From a folder with a file for each frame to logs."""

from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

import numpy as np
import shapely

from lidarloop.errors import InputError
from lidarloop.formats.cloud_files import read_cloud
from lidarloop.formats.faults import Note, NotedRecording
from lidarloop.formats.frame_names import FrameName, parse_name
from lidarloop.formats.index import Entry, read_index
from lidarloop.formats.naming import NamedLog
from lidarloop.formats.pictures import image_at
from lidarloop.geometry import Camera, Pose, Trajectory
from lidarloop.scene import Image, Observations, Sweep
from lidarloop.scene.coverage import NOWHERE
from lidarloop.scene.truth import Recording, Truth

_ALL_ROUND = shapely.Point(0, 0).buffer(150.0)
"""No labelling tool records an area, so a labelled frame is taken to be labelled all over."""


@dataclass(frozen=True)
class FrameSet:
    """A folder's files, by frame name."""

    folder: Path
    clouds: Mapping[str, Path]
    labels: Mapping[str, Callable[[], Observations | None]]
    """Of the frames that may be labelled."""
    cameras: Callable[[str], Mapping[str, Camera]] = lambda frame: {}
    pictures: Mapping[str, Mapping[str, Path]] = field(default_factory=dict)
    """By camera, and then by frame."""
    is_sequence: bool = True
    """Whether the frames that our side file does not list are one log, or each a lone frame."""
    notes: tuple[Note, ...] = ()

    def recordings(self) -> list[Recording]:
        listed, logs = read_index(self.folder), defaultdict[str, dict[str, Entry]](dict)
        others = [name for name in self.clouds if name not in listed]
        if self.is_sequence:
            listed |= {name: Entry(self.folder.name, t) for name, t in _times(others).items()}
        else:
            listed |= {name: Entry(name, 0) for name in others}
        for name in sorted(self.clouds, key=lambda name: listed[name].timestamp_ns):
            logs[listed[name].log][name] = listed[name]
        return [self._recording(log, logs[log]) for log in sorted(logs)]

    def _recording(self, id: str, entries: Mapping[str, Entry]) -> Recording:
        names = {entry.timestamp_ns: name for name, entry in entries.items()}
        if len(names) < len(entries):
            raise InputError(f"{self.folder}: two frames of {id} have the same time. Rename one.")

        def sweep(time: int) -> Sweep:
            cloud = read_cloud(self.clouds[names[time]])
            return replace(cloud.sweep(), origins=entries[names[time]].origins)

        def images(camera: str) -> dict[int, Image]:
            files = self.pictures.get(camera, {})
            return {t: image_at(files[name], t) for t, name in names.items() if name in files}

        log = NamedLog(
            id=id,
            timestamps_ns=np.array(list(names), np.int64),
            sweep=sweep,
            trajectory=_trajectory(entries),
            cameras=self.cameras(next(iter(entries))),
            images=images,
            image_names=lambda camera: {f"{id}/{camera}/{n}": t for t, n in names.items()},
            frame_names=names,
        )
        labelled = any(name in self.labels for name in entries)
        truth = partial(self._truth, entries) if labelled else None
        return NotedRecording(log, truth, notes=self.notes)

    def _truth(self, entries: Mapping[str, Entry]) -> Truth:
        parts, areas = [Observations.empty()], {}
        for name, entry in entries.items():
            if name in self.labels and (labels := self.labels[name]()) is not None:
                parts.append(at_time(labels, entry.timestamp_ns))
                areas[entry.timestamp_ns] = _ALL_ROUND if entry.coverage is None else entry.coverage
        times = np.array(list(areas), np.int64)
        return Truth(Observations.concatenate(parts), times, lambda t: areas.get(t, NOWHERE))


def uncalibrated(*folders: Path) -> tuple[Note, ...]:
    """For those of the folders of images that exist."""
    return tuple(
        Note("no-calibration", f"{folder} has no calibration, so its images are not used.")
        for folder in folders
        if folder.is_dir()
    )


def at_time(labels: Observations, timestamp_ns: int) -> Observations:
    return replace(labels, timestamp_ns=np.full(len(labels), timestamp_ns, np.int64))


def _trajectory(entries: Mapping[str, Entry]) -> Trajectory | None:
    poses = [entry.world_from_ego for entry in entries.values() if entry.world_from_ego]
    if len(poses) < len(entries):
        return None
    return Trajectory(
        np.array([entry.timestamp_ns for entry in entries.values()], np.int64),
        Pose(np.array([p.rotation for p in poses]), np.array([p.translation for p in poses])),
    )


def _times(names: list[str]) -> dict[str, int]:
    """From names that are all times or frame numbers; otherwise 10 Hz in the order of the names."""
    times = [parse_name(name).at_ns() for name in names]
    if len(set(times)) < len(names):
        times = [FrameName("", frame=number).at_ns() for number in range(len(names))]
    return dict(zip(names, times, strict=True))
