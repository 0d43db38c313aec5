"""Datumaro 3D: one JSON file of cuboids, beside media in the layout that CVAT makes a task from."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from functools import cache, partial
from pathlib import Path
from typing import Any

from lidarloop.errors import InputError
from lidarloop.formats import pictures
from lidarloop.formats.cuboids import (
    Collector,
    LabelledFrame,
    mapping,
    numbers,
    read_document,
    write_document,
    xyz_angles,
    xyz_pose,
)
from lidarloop.formats.files import child, files_in, files_under, reading
from lidarloop.formats.frame_sets import FrameSet, uncalibrated
from lidarloop.formats.frames import Frame, write_cloud
from lidarloop.formats.index import write_each
from lidarloop.formats.naming import place, safe_name
from lidarloop.scene import Observations, Sweep
from lidarloop.scene.truth import Recording

_ACTOR = "actor"
"""CVAT renumbers tracks, so our name for an actor travels in an attribute."""
_MEDIA = ("pointcloud", "point_clouds")
"""Where clouds lie in an upload, and in an export."""
_POINT_CLOUD_MEDIA = 6
_DEEPEST = 4


def holds(path: Path) -> bool:
    return bool(files_in(child(path, "annotations"), (".json",)) and _clouds(path))


def read(path: Path) -> list[Recording]:
    @cache
    def frames() -> dict[str, LabelledFrame]:
        found: dict[str, LabelledFrame] = {}
        for file in files_in(child(path, "annotations"), (".json",)).values():
            document = read_document(file)
            with reading(file, "Datumaro file"):
                found |= {frame.name: frame for frame in parse(document, file)}
        return found

    def labels(name: str) -> Observations | None:
        return frames()[name].complete() if name in frames() else None

    clouds: dict[str, Path] = {}
    for cloud in _clouds(path):
        if clouds.setdefault(cloud.stem, cloud) != cloud:
            raise InputError(f"{cloud} has the name of {clouds[cloud.stem]}. Export each task.")
    readers = {name: partial(labels, name) for name in clouds}
    notes = uncalibrated(child(path, "related_images"))
    return FrameSet(path, clouds, readers, notes=notes).recordings()


def wrote(document: Any, path: Path) -> bool:
    return isinstance(document, dict) and "items" in document and "categories" in document


def parse(document: Any, path: Path) -> Iterator[LabelledFrame]:
    declared = mapping(mapping(document["categories"]).get("label")).get("labels", [])
    classes = dict(enumerate(label["name"] for label in declared))
    tracks_by_actor: dict[str, str] = {}
    for item in document["items"]:
        # An item is named by the path of its cloud within the upload.
        collector = Collector(path, str(item["id"]).replace("\\", "/").rpartition("/")[2])
        for shape in map(mapping, item.get("annotations", [])):
            if shape.get("type") == "cuboid_3d":
                with collector.box():
                    _add(collector, shape, classes, tracks_by_actor)
        yield collector.frame()


def write_labels(frames: Sequence[Frame], folder: Path, classes: Sequence[str]) -> Counter[str]:
    used = {name for frame in frames if frame.labels for name in frame.labels.category.tolist()}
    class_numbers = {name: n for n, name in enumerate(dict.fromkeys([*classes, *sorted(used)]))}
    tracks: dict[tuple[str, str, str], int] = {}
    items = [
        {
            "id": frame.name,
            "annotations": list(_cuboids(frame.log, frame.labels, class_numbers, tracks)),
            "attr": {"frame": number},
            "point_cloud": {"path": f"{frame.name}.pcd"},
        }
        for number, frame in enumerate(frames)
        if frame.labels is not None
    ]
    labels = [{"name": name, "parent": "", "attributes": [_ACTOR]} for name in class_numbers]
    document = {
        "info": {},
        "media_type": _POINT_CLOUD_MEDIA,
        "categories": {"label": {"labels": labels, "attributes": ["occluded"]}},
        "items": items,
    }
    write_document(document, place(folder, "annotations", "default.json"))
    if class_numbers:
        write_document(list(map(_declaration, class_numbers)), folder / "cvat-labels.json")
    return Counter()


def write_sensors(frames: Sequence[Frame], folder: Path) -> Counter[str]:
    def write(frame: Frame, sweep: Sweep) -> Counter[str]:
        write_cloud(frame, sweep, place(folder, _MEDIA[0], f"{frame.name}.pcd"))
        for camera, image in frame.images.items():
            name = safe_name(camera) + pictures.suffix_of(image)
            pictures.write_image(image, place(folder, "related_images", f"{frame.name}_pcd", name))
        return Counter()

    cameras = {(frame.log, camera) for frame in frames for camera in frame.images}
    return write_each(write, frames, folder) + Counter({"camera calibrations": len(cameras)})


def _clouds(path: Path) -> list[Path]:
    return [f for name in _MEDIA for f in files_under(child(path, name), (".pcd",), _DEEPEST)]


def _add(
    collector: Collector,
    shape: Mapping[str, Any],
    classes: Mapping[int, str],
    tracks_by_actor: dict[str, str],
) -> None:
    attributes = mapping(shape.get("attributes"))
    if str(attributes.get("outside")).casefold() == "true":  # It marks where a track has ended.
        return
    actor = _text(attributes.get(_ACTOR))
    if attributes.get("track_id") is not None:
        track = f"track-{_text(attributes['track_id'])}"
        # Copying a box copies its attributes. The first track to bear a name keeps it.
        if not actor or tracks_by_actor.setdefault(actor, track) != track:
            actor = track
    pose = xyz_pose(numbers(shape["position"], 3), numbers(shape["rotation"], 3))
    size, score = numbers(shape["scale"], 3), attributes.get("score", 1)
    collector.add(actor, classes.get(shape["label_id"]), pose, size, score)


def _text(value: object) -> str:
    """CVAT exports text that looks like a number as one."""
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    return "" if value is None else str(value)


def _cuboids(
    log: str,
    labels: Observations,
    class_numbers: Mapping[str, int],
    tracks: dict[tuple[str, str, str], int],
) -> Iterator[dict[str, Any]]:
    angles = xyz_angles(labels.boxes)
    for row, (actor, category) in enumerate(zip(labels.actor, labels.category, strict=True)):
        attributes: dict[str, object] = {"occluded": False, _ACTOR: str(actor)}
        if actor:  # A box joins a track only with both attributes. A track has one class.
            track = tracks.setdefault((log, actor, category), len(tracks))
            attributes |= {"track_id": track, "keyframe": True}
        if labels.confidence[row] != 1:
            attributes["score"] = float(labels.confidence[row])
        yield {
            "id": row,
            "type": "cuboid_3d",
            "attributes": attributes,
            "group": 0,
            "label_id": class_numbers[category],
            "position": labels.boxes.centre[row].tolist(),
            "rotation": angles[row].tolist(),
            "scale": labels.boxes.size[row].tolist(),
        }


def _declaration(class_name: str) -> dict[str, Any]:
    """For CVAT's raw label editor. An attribute that is not declared there is lost."""
    actor = {"name": _ACTOR, "input_type": "text", "mutable": False, "values": [""]}
    return {"name": class_name, "type": "cuboid", "attributes": [actor | {"default_value": ""}]}
