"""KITTI raw: synchronised drives, with tracklets in the LiDAR's frame."""

import re
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from xml.etree.ElementTree import Element

import numpy as np

from lidarloop.errors import InputError
from lidarloop.formats import pictures
from lidarloop.formats.cuboids import IN_DEGREES, MAX_ANGLE_RAD
from lidarloop.formats.files import (
    child,
    has_files,
    numbered_files,
    read_text,
    read_xml,
    reading,
    text_of,
)
from lidarloop.formats.kitti import oxts, scans
from lidarloop.formats.kitti.calibration import Entries, raw_calibration
from lidarloop.formats.kitti.log import KittiLog, Naming, kitti_log
from lidarloop.formats.kitti.truth import truth_of
from lidarloop.geometry import Boxes, Pose, Trajectory
from lidarloop.scene import Observations
from lidarloop.scene.truth import Recording, Truth

_CAMERA = "image_02"
_TIME = re.compile(r"\d{4}-\d\d-\d\d[ T]\d\d:\d\d:\d\d(\.\d{1,9})?")


def holds(path: Path) -> bool:
    return has_files(child(path, "velodyne_points", "data"), scans.SUFFIX)


def read(path: Path) -> list[Recording]:
    scan_files = numbered_files(child(path, "velodyne_points", "data"), (scans.SUFFIX,))
    times_ns = _times(child(path, "velodyne_points", "timestamps.txt"), scan_files)
    homes = (path, path.parent, path.resolve().parent)
    day = next((h for h in homes if child(h, "calib_cam_to_cam.txt").exists()), path.parent)
    log = kitti_log(
        Naming(path.name, "", _CAMERA, digits=10),
        raw_calibration(day),
        times_ns,
        scan_files,
        numbered_files(child(path, _CAMERA, "data"), pictures.SUFFIXES),
        _trajectory(child(path, "oxts", "data"), day, times_ns, scan_files),
    )
    labels = child(path, "tracklet_labels.xml")
    truth = partial(_read_tracklets, log, labels) if labels.exists() else None
    return [Recording(log, truth, partial(scans.verify_scans, scan_files.values()))]


def _times(path: Path, scan_files: Mapping[int, Path]) -> dict[int, int]:
    """By frame number, which is the line's. KITTI leaves the line of a lost scan blank."""
    times_ns: dict[int, int] = {}
    for frame, line in enumerate(map(str.strip, read_text(path, "timestamps file").splitlines())):
        if not line:
            continue
        if not _TIME.fullmatch(line):
            raise InputError(
                f"{path}, line {frame + 1}: not a time like 2011-09-26 13:02:25.951. Correct it."
            )
        with reading(path, "timestamps file"):
            time_ns = int(np.datetime64(line, "ns").astype(np.int64))
        if times_ns and time_ns <= next(reversed(times_ns.values())):
            raise InputError(f"{path}, line {frame + 1}: the time does not rise. Correct it.")
        times_ns[frame] = time_ns
    if untimed := [scan for frame, scan in scan_files.items() if frame not in times_ns]:
        raise InputError(f"{path} has no time for {untimed[0].name}. Copy the file again.")
    return times_ns


def _trajectory(
    folder: Path, day: Path, times_ns: Mapping[int, int], scan_files: Mapping[int, Path]
) -> Trajectory | None:
    files = numbered_files(folder, (".txt",))
    if not files:
        return None
    frames = [frame for frame in times_ns if frame in files or frame in scan_files]
    packets = [oxts.read_packets(files.get(f) or folder / f"{f:010}.txt")[0] for f in frames]
    ego_from_imu = Entries(child(day, "calib_imu_to_velo.txt")).r_and_t()
    times = np.array([times_ns[frame] for frame in frames], np.int64)
    return oxts.trajectory_of(times, np.array(packets), ego_from_imu)


def _read_tracklets(log: KittiLog, path: Path) -> Truth:
    root = read_xml(path, "tracklet file")
    with reading(path, "tracklet file"):
        if (tracklets := root.find("tracklets")) is None:
            raise KeyError("tracklets")
        items = enumerate(tracklets.findall("item"))
        tracks = [_tracklet(str(actor), item, log.times_ns) for actor, item in items]
    observations = Observations.concatenate([Observations.empty(), *tracks])
    return truth_of(log, observations, np.empty(0, np.int64), np.empty((0, 4)))


def _tracklet(actor: str, item: Element, times_ns: Mapping[int, int]) -> Observations:
    """One actor, in the frames that have a time. Its poses are those of its bottom centre."""
    size = np.array([float(text_of(item, tag)) for tag in "lwh"])
    numbered = enumerate(item.findall("poses/item"), start=int(text_of(item, "first_frame")))
    poses = {times_ns[frame]: pose for frame, pose in numbered if frame in times_ns}
    tags = ("tx", "ty", "tz", "rx", "ry", "rz")
    values = np.array([float(text_of(p, tag)) for p in poses.values() for tag in tags]).reshape(
        -1, 6
    )
    if not (np.isfinite(values).all() and np.isfinite(size).all() and size.min() > 0):
        raise ValueError(f"tracklet {actor} has a size or a pose that is not usable")
    if (np.abs(values[:, 3:]) > MAX_ANGLE_RAD).any():
        raise ValueError(f"in tracklet {actor}, {IN_DEGREES}")
    ego_from_bottom = Pose.from_angles(values[:, 3:], values[:, :3])
    ego_from_box = ego_from_bottom @ Pose(np.eye(3), np.array([0, 0, size[2] / 2]))
    count = len(poses)
    return Observations(
        np.array(list(poses), np.int64),
        np.full(count, actor),
        np.full(count, text_of(item, "objectType")),
        Boxes.posed(ego_from_box, np.tile(size, (count, 1))),
        np.ones(count),
    )
