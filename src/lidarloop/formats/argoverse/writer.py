"""Writing a log as Argoverse 2's own tools read it."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np

from lidarloop.errors import InputError
from lidarloop.formats.argoverse import layout
from lidarloop.formats.argoverse.extent import ALL_ROUND, Extent, write_extent
from lidarloop.formats.argoverse.lane_map import write_lane_map
from lidarloop.formats.frames import count_scores, frames_of, named_actors
from lidarloop.formats.labelled import LabelledLog
from lidarloop.formats.naming import place, safe_name
from lidarloop.formats.pictures import write_image
from lidarloop.formats.tables import SIZE, Columns, spread, write_feather
from lidarloop.geometry import Camera, Floats, Ints, Pinhole, Pose
from lidarloop.parallel import in_parallel
from lidarloop.scene import Log, Observations, Sweep
from lidarloop.scene.coverage import NOWHERE
from lidarloop.scene.truth import Recording, Truth
from lidarloop.staging import staged_folder


def write(recording: Recording, folder: Path) -> None:
    """Write one log into `folder`, which must be new or empty. Its name becomes the log's id.

    Each sweep and image is read once, and only one is held at a time.
    """
    log = recording.log
    if log.trajectory is None and len(log.timestamps_ns) > 1:
        raise InputError(f"{log.id} has no poses, which Argoverse 2 needs. Choose another format.")
    if not all(isinstance(camera.lens, Pinhole) for camera in log.cameras.values()):
        raise InputError(f"{log.id} has distorted images, unlike Argoverse 2. Undistort them.")
    truth = recording.truth() if recording.truth else None
    observations = truth.observations if truth else Observations.empty()
    labelled_ns = truth.timestamps_ns if truth else observations.timestamp_ns
    with staged_folder(folder) as staged:
        origins, counts = _write_sweeps(log, observations, staged)
        _write_calibration(log.cameras, origins, staged)
        _write_poses(log, np.concatenate([_write_images(log, staged), labelled_ns]), staged)
        if (lane_map := log.lane_map()) is not None:
            name = f"{layout.MAP_PREFIX}{folder.name}.json"
            write_lane_map(lane_map, place(staged, layout.MAP, name))
        if truth:
            write_feather(_annotations(observations, counts), staged / layout.ANNOTATIONS)
        write_extent(Extent.of(log.view, truth), staged)


def write_data_set(labelled: Iterable[LabelledLog], folder: Path) -> Counter[str]:
    """A folder for each log."""

    def write_log(item: LabelledLog) -> Counter[str]:
        dropped = Counter[str]()
        if item.coverage is None or item.only_ns is not None:
            item = _cut_to_frames(item, dropped)
        write(_recording(item), folder / safe_name(item.log.id))
        count_scores(item.observations, dropped)
        areas = set((item.coverage or {}).values())
        dropped["logs' coverage where it differs between frames"] += len(areas) > 1
        return dropped

    return sum(in_parallel(write_log, labelled), Counter())


def _cut_to_frames(item: LabelledLog, dropped: Counter[str]) -> LabelledLog:
    """A log of only the sweeps to write, with the images and the boxes that go with them."""
    frames = frames_of(item, dropped)
    images = {
        camera: {
            f.images[camera].timestamp_ns: f.images[camera] for f in frames if camera in f.images
        }
        for camera in item.log.cameras
    }
    log = replace(item.log, timestamps_ns=item.times_ns, images=images.__getitem__)
    labels = [Observations.empty(), *(frame.labels for frame in frames if frame.labels)]
    area = ALL_ROUND if log.view is None else log.view
    coverage = item.coverage or dict.fromkeys(item.times_ns.tolist(), area)
    return LabelledLog(log, named_actors(Observations.concatenate(labels)), coverage=coverage)


def _recording(item: LabelledLog) -> Recording:
    if not (areas := item.coverage):
        return Recording(item.log)
    times = np.array(sorted(areas), np.int64)
    truth = Truth(item.observations, times, lambda time: areas.get(time, NOWHERE))
    return Recording(item.log, lambda: truth)


def _write_sweeps(log: Log, observations: Observations, folder: Path) -> tuple[Floats, Ints]:
    """Returns where the LiDARs are, and how many of the points as stored lie in each box."""
    counts = np.zeros(len(observations), np.int64)
    for time in log.timestamps_ns.tolist():
        sweep = log.sweep(time)
        points = sweep.points.astype(np.float16)
        path = place(folder, *layout.SWEEPS, f"{time}.feather")
        write_feather({**spread(points, "xyz"), **_attributes(sweep)}, path)
        now = observations.timestamp_ns == time
        counts[now] = observations.boxes[now].count_points(points.astype(np.float32))
    return sweep.origins, counts


def _attributes(sweep: Sweep) -> Columns:
    zeros = np.zeros(len(sweep.points), np.uint8)
    levels = zeros if sweep.intensity is None else np.rint(sweep.intensity * 255).astype(np.uint8)
    return {"intensity": levels, "laser_number": zeros, "offset_ns": zeros.astype(np.int32)}


def _write_images(log: Log, folder: Path) -> Ints:
    """Returns the images' times."""
    times = []
    for camera in log.cameras:
        for time, image in log.images(camera).items():
            write_image(image, place(folder, *layout.CAMERAS, safe_name(camera), f"{time}.jpg"))
            times.append(time)
    return np.array(times, np.int64)


def _write_poses(log: Log, other_ns: Ints, folder: Path) -> None:
    """av2 looks poses up by exact time, so every sweep, image and label gets one."""
    times = np.union1d(log.timestamps_ns, other_ns)
    if log.trajectory is None:
        poses = Pose.from_angles(np.zeros((len(times), 3)), np.zeros((len(times), 3)))
    else:
        times = np.union1d(times, log.trajectory.timestamps_ns)
        poses = log.trajectory.at(times)
    write_feather({"timestamp_ns": times, **layout.pose_columns(poses)}, folder / layout.POSES)


def _write_calibration(cameras: Mapping[str, Camera], origins: Floats, folder: Path) -> None:
    # av2 wants both of its LiDARs, so a lone one is listed twice.
    lidars = ["up_lidar", "down_lidar", *(f"lidar_{n}" for n in range(2, len(origins)))]
    mounts = {safe_name(name): camera.ego_from_camera for name, camera in cameras.items()}
    mounts |= {name: Pose(np.eye(3), origins[n % len(origins)]) for n, name in enumerate(lidars)}
    poses = Pose.from_matrix(
        [np.column_stack([m.rotation, m.translation]) for m in mounts.values()]
    )
    names = np.array(list(mounts))
    write_feather(
        {"sensor_name": names, **layout.pose_columns(poses)}, place(folder, *layout.MOUNTS)
    )
    pinholes = np.array([(*c.focal_px, *c.centre_px) for c in cameras.values()], np.float64)
    sizes = np.array([camera.size_px for camera in cameras.values()], np.uint16).reshape(-1, 2)
    intrinsics = {
        "sensor_name": names[: len(cameras)],
        **spread(pinholes.reshape(-1, 4), layout.PINHOLE),
        **spread(np.zeros((len(cameras), 3)), ("k1", "k2", "k3")),
        "height_px": sizes[:, 1],
        "width_px": sizes[:, 0],
    }
    write_feather(intrinsics, place(folder, *layout.INTRINSICS))


def _annotations(observations: Observations, counts: Ints) -> Columns:
    columns = {
        "timestamp_ns": observations.timestamp_ns,
        "track_uuid": observations.actor,
        "category": observations.category,
        **spread(observations.boxes.size, SIZE),
        **layout.pose_columns(observations.boxes.frame_from_box),
        "num_interior_pts": counts,
    }
    order = np.argsort(observations.timestamp_ns, kind="stable")
    return {name: column[order] for name, column in columns.items()}
