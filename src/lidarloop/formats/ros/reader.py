"""A bag's topics as one log."""

import re
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lidarloop.errors import InputError
from lidarloop.formats import rig
from lidarloop.formats.clouds import CleanedSweep, merged
from lidarloop.formats.faults import Note, NotedRecording
from lidarloop.formats.files import child
from lidarloop.formats.ros import decoding
from lidarloop.formats.ros.containers import reading_bag
from lidarloop.formats.ros.contents import Contents, Stream, read_contents
from lidarloop.formats.ros.vehicle import Vehicle, vehicle_of
from lidarloop.geometry import Camera, Ints
from lidarloop.scene import Image, Log, Sweep
from lidarloop.scene.clock import nearest
from lidarloop.scene.truth import Recording

_USUAL_PERIOD_NS = 100_000_000
_LEFT = re.compile(r"left|infra1", re.I)
_NOT_PICTURES = re.compile(
    r"depth|disparity|(range|noise|intensity|signal|reflec|nearir)_image", re.I
)


class _Timeline:
    """A stream's messages in order of time, one for each time."""

    def __init__(self, bag: Path, stream: Stream, vehicle: Vehicle) -> None:
        self.bag, self.stream = bag, stream
        self.times_ns: Ints
        self.times_ns, self._rows = np.unique(vehicle.clock.times_ns(stream), return_index=True)

    def message(self, index: int) -> Any:
        return decoding.decode(self.stream.channel, self.stream.places[self._rows[index]].read())

    def pixels(self, index: int) -> NDArray[np.uint8]:
        with reading_bag(self.bag):
            return decoding.pixels_of(self.stream.channel, self.message(index))

    def images(self) -> dict[int, Image]:
        times = enumerate(self.times_ns.tolist())
        return {time: Image(time, partial(self.pixels, index)) for index, time in times}


def read_bag(bag: Path, files: Sequence[Path]) -> Recording:
    inside, beside = child(bag, rig.NAME), child(bag.parent, rig.NAME)
    stated = rig.read_rig(inside if inside.exists() else beside)
    contents = read_contents(files)
    notes = list(contents.notes)
    vehicle = vehicle_of(bag, contents, stated, notes)
    lidars = [_Timeline(bag, stream, vehicle) for stream in vehicle.lidars]
    cameras, films = _cameras(bag, contents, vehicle, stated, notes)
    for timeline in (*lidars, *films.values()):
        notes += _time_notes(timeline, vehicle)
    times = lidars[0].times_ns
    period_ns = int(np.median(np.diff(times))) if len(times) > 1 else _USUAL_PERIOD_NS
    log = Log(
        id=bag.name if bag.is_dir() else bag.stem,
        timestamps_ns=times,
        sweep=partial(_sweep, lidars, vehicle, period_ns),
        trajectory=vehicle.trajectory,
        cameras=cameras,
        images=lambda camera: films[camera].images(),
    )
    return NotedRecording(log, notes=tuple(notes))


def _sweep(lidars: list[_Timeline], vehicle: Vehicle, period_ns: int, time_ns: int) -> Sweep:
    """The nearest cloud of each LiDAR that has one within a period, moved to the sweep's time."""
    sweeps: list[CleanedSweep] = []
    for lidar in lidars:
        index = int(nearest(lidar.times_ns, np.array(time_ns)))
        then_ns = int(lidar.times_ns[index])
        if abs(then_ns - time_ns) < period_ns:
            ego_from_lidar = vehicle.tree.pose(vehicle.frame, lidar.stream.frame, then_ns)
            if vehicle.trajectory is not None and then_ns != time_ns:
                ego_from_lidar = vehicle.trajectory.between(time_ns, then_ns) @ ego_from_lidar
            with reading_bag(lidar.bag):
                sweeps.append(decoding.cloud_of(lidar.message(index)).mounted(ego_from_lidar))
    return merged(sweeps)


def _time_notes(timeline: _Timeline, vehicle: Vehicle) -> list[Note]:
    stream, notes = timeline.stream, []
    subject = f"{timeline.bag}: {stream.topic}"
    if not vehicle.clock.keeps(stream):
        cure = "Times of arrival are used, which are less exact. Synchronise the sensor's clock."
        notes.append(Note("clock", f"{subject} is not stamped by the clock of the others. {cure}"))
    if repeated := len(stream.places) - len(timeline.times_ns):
        cure = "They are left out. Look for a second publisher."
        notes.append(
            Note("clock", f"{subject} has {repeated} messages with a repeated time. {cure}")
        )
    return notes


def _cameras(
    bag: Path, contents: Contents, vehicle: Vehicle, stated: rig.Rig, notes: list[Note]
) -> tuple[dict[str, Camera], dict[str, _Timeline]]:
    """Those that are calibrated, with one stream each. Adds the others to `notes`."""
    cameras, films, streams = {}, {}, _films(bag, contents, stated)
    for name in sorted(stated.cameras.keys() - streams.keys()):
        message = f"{bag} has no camera {name}, which {rig.NAME} describes. Give it a `topic`."
        notes.append(Note("unused-sensor", message))
    for name, stream in streams.items():
        film = _Timeline(bag, stream, vehicle)
        try:
            camera = _camera(film, contents, vehicle, stated.cameras.get(name))
        except ValueError as error:
            cure = f"Describe it under [cameras.{name}] in {rig.NAME}, beside the bag."
            notes.append(
                Note("no-calibration", f"{bag}: {stream.topic} is not used: {error}. {cure}")
            )
        else:
            cameras[name], films[name] = camera, film
    return cameras, films


def _films(bag: Path, contents: Contents, stated: rig.Rig) -> dict[str, Stream]:
    """By camera. Of one camera's topics, the rectified and then the coloured are preferred."""
    streams = {stream.topic: stream for stream in contents.streams_of(*decoding.IMAGES)}
    pictures = [stream for stream in streams.values() if not _NOT_PICTURES.search(stream.topic)]
    pictures.sort(key=lambda stream: (_is_rectified(stream), "color" in _base(stream).name))
    films = {_camera_name(stream): stream for stream in pictures}
    for name, entry in stated.cameras.items():
        if entry.topic is not None:
            if (stream := streams.get(f"/{entry.topic.lstrip('/')}")) is None:
                raise InputError(f"{bag} has no images on {entry.topic}. Correct {rig.NAME}.")
            films.pop(_camera_name(stream), None)
            films[name] = stream
    return dict(sorted(films.items()))


def _base(stream: Stream) -> PurePosixPath:
    """The topic without its transport."""
    return PurePosixPath(stream.topic.removesuffix("/compressed") or "/camera")


def _is_rectified(stream: Stream) -> bool:
    return bool(re.search(r"(?<![a-z])(rect|rectified|undistorted)(?![a-z])", stream.topic))


def _camera_name(stream: Stream) -> str:
    """`/cam/front/image_raw/compressed` is `cam_front`."""
    base = _base(stream)
    own = re.sub(r"(^|_)(image|raw|rect|color|mono|compressed)(?=_|$)", "", base.name)
    return re.sub(r"\W+", "_", f"{base.parent}/{own.strip('_')}").strip("_") or "camera"


def _camera(
    film: _Timeline, contents: Contents, vehicle: Vehicle, stated: rig.RigCamera | None
) -> Camera:
    """Raises `ValueError` with what is missing. What the user stated comes before the bag."""
    stream, start_ns = film.stream, int(film.times_ns[0])
    ego_from_lidar = vehicle.tree.pose(vehicle.frame, vehicle.lidars[0].frame, start_ns)
    if stated and stated.has_intrinsics:
        height, width, _ = film.pixels(0).shape
        return stated.camera(ego_from_lidar, (width, height))
    info = _info_of(stream, contents.camera_infos)
    frame = decoding.frame_name(info.header.frame_id) or stream.frame
    if stated and stated.has_mount:
        mount = stated.mount(ego_from_lidar)
    elif vehicle.tree.joined(vehicle.frame, frame):
        mount = vehicle.tree.pose(vehicle.frame, frame, start_ns)
        # By ROS's convention, both cameras of a stereo pair name the left one's frame.
        for topic, left in contents.camera_infos.items():
            if _LEFT.search(topic) and decoding.frame_name(left.header.frame_id) == frame:
                mount = mount @ decoding.left_from_right(left, info)
                break
    else:
        raise ValueError(f"no tf joins its frame, {frame}, to {vehicle.frame}")
    return decoding.camera_of(info, mount, rectified=_is_rectified(stream))


def _info_of(stream: Stream, infos: Mapping[str, Any]) -> Any:
    """The camera info beside the topic, or else the one that is in the images' frame."""
    for folder in (_base(stream), _base(stream).parent):
        if (topic := str(folder / "camera_info")) in infos:
            return infos[topic]
    alike = [i for i in infos.values() if decoding.frame_name(i.header.frame_id) == stream.frame]
    if len(alike) != 1:
        raise ValueError("it has no camera info")
    return alike[0]
