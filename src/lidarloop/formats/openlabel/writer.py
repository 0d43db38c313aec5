"""Writing cuboids of ten values in the ego frame, with the cameras and poses around them."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import astuple
from pathlib import Path
from typing import Any

import numpy as np

from lidarloop.formats import pictures
from lidarloop.formats.cuboids import matrix_of, write_document
from lidarloop.formats.frames import Frame, write_cloud
from lidarloop.formats.index import write_each
from lidarloop.formats.naming import place, safe_name
from lidarloop.geometry import BrownConrady, Camera, Fisheye, Pose
from lidarloop.scene import Observations, Sweep

_FILE = "openlabel.json"
_EGO = "lidar"
"""The stream of clouds and its coordinate system, which is our ego frame."""
_WORLD = "world"


def write_labels(frames: Sequence[Frame], folder: Path, classes: Sequence[str]) -> Counter[str]:
    cameras = {name: camera for frame in frames[::-1] for name, camera in frame.cameras.items()}
    objects: dict[tuple[str, str, str], dict[str, Any]] = {}
    described = {}
    for number, frame in enumerate(frames):
        described[str(number)] = {"frame_properties": _properties(frame, cameras)}
        if frame.labels is not None:
            described[str(number)]["objects"] = dict(_cuboids(frame, frame.labels, objects))
    systems: dict[str, Any] = {
        _WORLD: {"type": "scene_cs", "parent": "", "children": [_EGO]},
        _EGO: {"type": "sensor_cs", "parent": _WORLD, "children": list(map(_stream, cameras))},
    }
    for name, camera in cameras.items():
        pose = {"matrix4x4": matrix_of(camera.ego_from_camera)}
        systems[_stream(name)] = {"type": "sensor_cs", "parent": _EGO, "pose_wrt_parent": pose}
    content = {
        "metadata": {"schema_version": "1.0.0", "annotator": "lidarloop", "classes": list(classes)},
        "coordinate_systems": systems,
        "streams": {_EGO: {"type": "lidar"}} | {_stream(n): _lens(c) for n, c in cameras.items()},
        "objects": {entry.pop("uid"): entry for entry in objects.values()},
        "frames": described,
        "frame_intervals": [{"frame_start": 0, "frame_end": len(frames) - 1}],
    }
    write_document({"openlabel": content}, place(folder, _FILE))
    return Counter()


def write_sensors(frames: Sequence[Frame], folder: Path) -> Counter[str]:
    def write(frame: Frame, sweep: Sweep) -> Counter[str]:
        write_cloud(frame, sweep, place(folder, _cloud_uri(frame)))
        for camera, image in frame.images.items():
            pictures.write_image(image, place(folder, _image_uri(frame, camera)))
        return Counter()

    return write_each(write, frames, folder)


def _stream(camera: str) -> str:
    return f"camera_{camera}" if camera in (_EGO, _WORLD) else camera


def _cloud_uri(frame: Frame) -> str:
    return f"pointcloud/{frame.name}.pcd"


def _image_uri(frame: Frame, camera: str) -> str:
    return f"images/{safe_name(camera)}/{frame.name}{pictures.suffix_of(frame.images[camera])}"


def _properties(frame: Frame, common: dict[str, Camera]) -> dict[str, Any]:
    streams: dict[str, dict[str, Any]] = {_EGO: {"uri": _cloud_uri(frame)}}
    streams |= {_stream(camera): {"uri": _image_uri(frame, camera)} for camera in frame.images}
    transforms: dict[str, Any] = {}
    if frame.world_from_ego:
        transforms |= _transform(_EGO, _WORLD, frame.world_from_ego)
    for name, camera in frame.cameras.items():
        if camera is not common[name]:  # Frames of several logs share a task.
            streams[_stream(name)] = streams.get(_stream(name), {}) | _lens(camera)
            transforms |= _transform(_stream(name), _EGO, camera.ego_from_camera)
    properties = {
        "timestamp": str(frame.timestamp_ns),  # As a number it would lose digits in JavaScript.
        "external_id": frame.name,
        "streams": streams,
        "transforms": transforms,
    }
    return properties | ({"labelled": False} if frame.labels is None else {})


def _transform(source: str, target: str, pose: Pose) -> dict[str, Any]:
    matrix = {"matrix4x4": matrix_of(pose)}
    return {f"{source}_to_{target}": {"src": source, "dst": target, "transform_src_to_dst": matrix}}


def _lens(camera: Camera) -> dict[str, Any]:
    (fx, fy), (cx, cy), (width, height) = camera.focal_px, camera.centre_px, camera.size_px
    intrinsics: dict[str, Any] = {"width_px": int(width), "height_px": int(height)}
    intrinsics["camera_matrix"] = [fx, 0, cx, 0, 0, fy, cy, 0, 0, 0, 1, 0]
    kind = "intrinsics_pinhole"
    if isinstance(camera.lens, BrownConrady):
        intrinsics["distortion_coeffs"] = astuple(camera.lens)
    elif isinstance(camera.lens, Fisheye):  # The standard's own fisheye is another model.
        kind = "intrinsics_custom"
        intrinsics |= {"model": "kannala_brandt", "distortion_coeffs": astuple(camera.lens)}
    return {"type": "camera", "stream_properties": {kind: intrinsics}}


def _cuboids(
    frame: Frame, labels: Observations, objects: dict[tuple[str, str, str], dict[str, Any]]
) -> Iterator[tuple[str, dict[str, Any]]]:
    """Each box under its object's uid. Objects that are new are put in `objects`."""
    xyzw = np.roll(labels.boxes.frame_from_box.quaternion, -1, axis=-1)
    values = np.hstack([labels.boxes.centre, xyzw, labels.boxes.size]).tolist()
    pairs = zip(labels.actor.tolist(), labels.category.tolist(), strict=True)
    for row, (actor, category) in enumerate(pairs):
        name = actor or f"{frame.name}#{row + 1}"
        entry = {"uid": str(len(objects)), "name": name, "type": category}
        named = {"object_data": {"text": [{"name": "actor", "val": name}]}}
        uid = objects.setdefault((frame.log, name, category), entry | named)["uid"]
        cuboid = {"name": "box3d", "coordinate_system": _EGO, "val": values[row]}
        data: dict[str, Any] = {"cuboid": [cuboid]}
        if labels.confidence[row] != 1:
            data["num"] = [{"name": "score", "val": float(labels.confidence[row])}]
        yield uid, {"object_data": data}
