"""SUSTechPOINTS: a folder for each scene, with a cloud, a label file and images for each frame."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np

from lidarloop.formats import pictures
from lidarloop.formats.cuboids import (
    Collector,
    LabelledFrame,
    mapping,
    matrix_of,
    numbers,
    read_document,
    write_document,
    xyz_angles,
    xyz_pose,
)
from lidarloop.formats.faults import Note
from lidarloop.formats.files import child, files_in, reading, subfolders
from lidarloop.formats.frame_sets import FrameSet, uncalibrated
from lidarloop.formats.frames import Frame, count_scores, write_cloud
from lidarloop.formats.index import write_each
from lidarloop.formats.naming import place, safe_name
from lidarloop.formats.optics import pinhole_of, pose_of
from lidarloop.geometry import Camera, Pinhole, Pose
from lidarloop.scene import Observations, Sweep
from lidarloop.scene.truth import Recording

_CLOUDS = (".pcd", ".bin")


def holds(path: Path) -> bool:
    beside = child(path, "label").is_dir() or child(path, "calib", "camera").is_dir()
    return beside and bool(files_in(child(path, "lidar"), _CLOUDS))


def read(path: Path) -> list[Recording]:
    label_files = files_in(child(path, "label"), (".json",))
    calibrations = files_in(child(path, "calib", "camera"), (".json",))
    images = {c: files_in(child(path, "camera", c), pictures.SUFFIXES) for c in calibrations}
    camera_in = cache(_read_camera)

    def cameras(frame: str) -> dict[str, Camera]:
        found = {}
        for name, common in calibrations.items():
            own = common.with_suffix("") / f"{frame}.json"
            picture = images[name].get(frame) or next(iter(images[name].values()), None)
            found[name] = camera_in(own if own.exists() else common, picture)
        return found

    labels = {name: partial(_read_labels, file) for name, file in label_files.items()}
    clouds = files_in(child(path, "lidar"), _CLOUDS)
    notes = uncalibrated(*(f for f in subfolders(child(path, "camera")) if f.name not in images))
    if (poses := child(path, "ego_pose")).is_dir():
        cause = "no file says where the LiDAR is in their frame. Each frame stands alone"
        notes += (Note("no-calibration", f"The poses in {poses} are not used: {cause}."),)
    return FrameSet(path, clouds, labels, cameras, images, notes=notes).recordings()


def wrote(document: Any, path: Path) -> bool:
    if isinstance(document, dict):
        return "objs" in document
    return isinstance(document, list) and (
        path.parent.name.casefold() == "label"
        or not document
        or any(isinstance(box, dict) and "psr" in box for box in document)
    )


def parse(document: Any, path: Path) -> Iterator[LabelledFrame]:
    boxes = document["objs"] if isinstance(document, dict) else document
    if not isinstance(boxes, list):
        raise ValueError("it holds no list of boxes")
    collector = Collector(path, path.stem)
    for box in boxes:
        with collector.box():
            centre, size, angles = (
                numbers([box["psr"][part][axis] for axis in "xyz"], 3)
                for part in ("position", "scale", "rotation")
            )
            actor = "" if box.get("obj_id") is None else str(box["obj_id"])
            collector.add(actor, box["obj_type"], xyz_pose(centre, angles), size)
    yield collector.frame()


def write_labels(frames: Sequence[Frame], folder: Path, classes: Sequence[str]) -> Counter[str]:
    """The tool's classes are set in its own source code, so `classes` has no place here."""
    dropped = Counter[str]()
    (folder / "label").mkdir(parents=True, exist_ok=True)
    for frame in frames:
        if frame.labels is not None:
            write_document(_boxes(frame.labels), folder / "label" / f"{frame.name}.json")
            count_scores(frame.labels, dropped)
    return dropped


def write_sensors(frames: Sequence[Frame], folder: Path) -> Counter[str]:
    # The tool takes one suffix for all of a scene's images, and `.jpg` unless it finds several.
    suffixes = {pictures.suffix_of(image) for frame in frames for image in frame.images.values()}
    suffix = ".png" if suffixes == {".png"} and len(frames) > 1 else ".jpg"

    def write(frame: Frame, sweep: Sweep) -> Counter[str]:
        write_cloud(frame, sweep, place(folder, "lidar", f"{frame.name}.pcd"))
        for camera, image in frame.images.items():
            path = place(folder, "camera", safe_name(camera), frame.name + suffix)
            pictures.write_image(image, path)
        return Counter()

    return _write_calibrations(frames, folder) + write_each(write, frames, folder)


def _boxes(labels: Observations) -> list[dict[str, Any]]:
    parts = {"position": labels.boxes.centre, "scale": labels.boxes.size}
    parts["rotation"] = xyz_angles(labels.boxes)
    return [
        {
            "psr": {k: dict(zip("xyz", v[row].tolist(), strict=True)) for k, v in parts.items()},
            "obj_type": str(labels.category[row]),
            "obj_id": str(labels.actor[row]),
        }
        for row in range(len(labels))
    ]


def _write_calibrations(frames: Sequence[Frame], folder: Path) -> Counter[str]:
    """A camera's first calibration is the scene's. A frame with another gets a file of its own."""
    common: dict[str, Mapping[str, Any]] = {}
    distorted = set()
    for frame in frames:
        for name, camera in frame.cameras.items():
            (fx, fy), (cx, cy) = camera.focal_px, camera.centre_px
            calibration = {
                "extrinsic": matrix_of(camera.camera_from_ego),
                "intrinsic": [fx, 0, cx, 0, fy, cy, 0, 0, 1],
                "size_px": camera.size_px,
            }
            home = ("calib", "camera", safe_name(name))
            if name not in common:
                write_document(calibration, place(folder, *home[:-1], f"{home[-1]}.json"))
            if common.setdefault(name, calibration) != calibration:
                write_document(calibration, place(folder, *home, f"{frame.name}.json"))
            if not isinstance(camera.lens, Pinhole):
                distorted.add(name)
    return Counter({"cameras' lens distortion": len(distorted)})


def _read_labels(path: Path) -> Observations:
    document = read_document(path)
    with reading(path, "label file"):
        return next(parse(document, path)).complete()


def _read_camera(path: Path, picture: Path | None) -> Camera:
    """The tool's own files do not state the image size: a picture gives it."""
    stored = read_document(path, "calibration file")
    with reading(path, "calibration file"):
        stored = mapping(stored)
        camera_from_ego = pose_of(stored.get("lidar_to_camera") or stored["extrinsic"])
        listed = stored["intrinsic"]
        projection = numbers(listed, 12 if len(listed) == 12 else 9).reshape(3, -1)
        matrix = projection[:, :3]
        # A calibration that came from KITTI has its rectification, and its offset in a last column.
        if stored.get("rect"):
            camera_from_ego = pose_of(stored["rect"]) @ camera_from_ego
        if len(listed) == 12:
            offset = np.linalg.solve(matrix, projection[:, 3])
            camera_from_ego = Pose(np.eye(3), offset) @ camera_from_ego
        width, height = numbers(stored.get("size_px", (2 * matrix[:2, 2]).tolist()), 2).tolist()
        size_px = (round(width), round(height))
        if picture and "size_px" not in stored:
            size_px = pictures.size_of(picture)
        return pinhole_of(matrix, camera_from_ego.inverse(), size_px)
