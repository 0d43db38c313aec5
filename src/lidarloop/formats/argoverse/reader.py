"""Reading an Argoverse 2 log. Its sweeps are in the ego frame, and its images undistorted."""

import os
from collections.abc import Iterable, Mapping
from functools import cache, partial
from pathlib import Path

import numpy as np

from lidarloop.errors import InputError
from lidarloop.formats import pictures
from lidarloop.formats.argoverse import layout
from lidarloop.formats.argoverse.extent import Extent, read_extent
from lidarloop.formats.argoverse.lane_map import read_lane_map
from lidarloop.formats.clouds import finite_sweep
from lidarloop.formats.files import child, files_in, has_files, numbered_files, reading, subfolders
from lidarloop.formats.tables import (
    SIZE,
    Columns,
    columns_of,
    read_feather,
    refuse_repeats,
    stacked,
)
from lidarloop.geometry import Boxes, Camera, Floats, Ints, Pose, Trajectory
from lidarloop.scene import Image, LaneMap, Log, Observations, Sweep
from lidarloop.scene.coverage import NOWHERE
from lidarloop.scene.truth import Recording, Truth

_END_MARK = b"ARROW1"


def holds(path: Path) -> bool:
    return has_files(child(path, *layout.SWEEPS), ".feather")


def read(path: Path) -> list[Recording]:
    sweeps = numbered_files(child(path, *layout.SWEEPS), (".feather",))
    mounts = _mounts(child(path, *layout.MOUNTS))
    lidars = [tuple(pose.translation) for name, pose in mounts.items() if "lidar" in name]
    origins = np.array(list(dict.fromkeys(lidars)) or [(0.0, 0.0, 0.0)])
    extent = read_extent(path)
    log = Log(
        id=path.name,
        timestamps_ns=np.array(list(sweeps), np.int64),
        sweep=lambda time: _sweep(sweeps[time], origins),
        trajectory=_trajectory(child(path, layout.POSES)),
        cameras=_cameras(path, mounts),
        images=cache(partial(_images, path)),
        lane_map=cache(partial(_lane_map, path)),
        view=extent.view,
    )
    labels = child(path, layout.ANNOTATIONS)
    truth = partial(_truth, labels, log.timestamps_ns, extent) if labels.exists() else None
    return [Recording(log, truth, partial(_verify, sweeps.values()))]


def _sweep(path: Path, origins: Floats) -> Sweep:
    table = read_feather(path, "sweep")
    with reading(path, "sweep"):
        points = np.stack([table[axis].to_numpy() for axis in "xyz"], axis=1, dtype=np.float32)
        levels = table["intensity"].to_numpy() if "intensity" in table.column_names else np.zeros(0)
        if levels.dtype == np.uint8:  # The layout's own type. Other scales are told by the values.
            levels = levels / np.float32(255)
        return finite_sweep(points, levels if levels.any() else None, origins)


def _verify(sweeps: Iterable[Path]) -> None:
    for path in sweeps:
        with reading(path, "sweep"), path.open("rb") as file:
            file.seek(max(file.seek(0, os.SEEK_END) - len(_END_MARK), 0))
            if file.read() != _END_MARK:
                raise ValueError("it is truncated, or not a Feather file")


def _columns(path: Path, kind: str, types: Mapping[str, type]) -> Columns:
    return columns_of(read_feather(path, kind), types, path)


def _mounts(path: Path) -> dict[str, Pose]:
    """`ego_from_sensor`, by sensor."""
    columns = _columns(path, "calibration file", {"sensor_name": str} | layout.POSE_COLUMNS)
    poses = layout.poses_of(columns, path)
    return {name: poses[row] for row, name in enumerate(columns["sensor_name"].tolist())}


def _trajectory(path: Path) -> Trajectory:
    columns = _columns(path, "table of poses", {"timestamp_ns": int} | layout.POSE_COLUMNS)
    times, rows = np.unique(columns["timestamp_ns"], return_index=True)
    if len(times) == 0:
        raise InputError(f"{path} holds no poses. Copy it again.")
    return Trajectory(times, layout.poses_of(columns, path)[rows])


def _cameras(folder: Path, mounts: Mapping[str, Pose]) -> dict[str, Camera]:
    path = child(folder, *layout.INTRINSICS)
    if not path.exists() and not subfolders(child(folder, *layout.CAMERAS)):
        return {}
    types = {"sensor_name": str, "width_px": int, "height_px": int}
    columns = _columns(path, "calibration file", types | dict.fromkeys(layout.PINHOLE, float))
    cameras = {}
    for name, width, height, fx, fy, cx, cy in zip(
        *(c.tolist() for c in columns.values()), strict=True
    ):
        if name not in mounts:
            raise InputError(f"{child(folder, *layout.MOUNTS)} has no row for {name}. Add it.")
        if min(width, height, fx, fy) <= 0:
            raise InputError(f"{path}: {name} needs a positive size and focal length. Correct it.")
        cameras[name] = Camera(mounts[name], (fx, fy), (cx, cy), (width, height))
    return cameras


def _images(folder: Path, camera: str) -> dict[int, Image]:
    files = numbered_files(child(folder, *layout.CAMERAS, camera), pictures.SUFFIXES)
    return {time: pictures.image_at(path, time) for time, path in files.items()}


def _lane_map(folder: Path) -> LaneMap | None:
    files = files_in(child(folder, layout.MAP), (".json",))
    return next(
        (read_lane_map(p) for s, p in files.items() if s.startswith(layout.MAP_PREFIX)), None
    )


def _truth(path: Path, sweeps_ns: Ints, extent: Extent) -> Truth:
    types = {"timestamp_ns": int, "track_uuid": str, "category": str} | dict.fromkeys(SIZE, float)
    columns = _columns(path, "table of annotations", types | layout.POSE_COLUMNS)
    times, actors = columns["timestamp_ns"], columns["track_uuid"]
    refuse_repeats(times, actors, path)
    boxes = Boxes.posed(layout.poses_of(columns, path), stacked(columns, SIZE))
    observations = Observations(times, actors, columns["category"], boxes, np.ones(len(times)))
    labelled = np.union1d(times, extent.empty_ns)
    if len(labelled) == 0:  # As in every layout, an empty label file says that nobody is there.
        labelled = sweeps_ns
    return Truth(observations, labelled, lambda t: extent.coverage if t in labelled else NOWHERE)
