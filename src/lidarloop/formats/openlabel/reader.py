"""Reading cuboids, in whichever coordinate system they are given, into the LiDAR's."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np

from lidarloop.formats.cuboids import (
    Collector,
    LabelledFrame,
    mapping,
    numbers,
    quaternion_pose,
)
from lidarloop.formats.optics import pose_of
from lidarloop.geometry import Floats, Pose

MAX_SYSTEMS = 1000

_Links = Mapping[tuple[str, str], Any]
"""Transforms as the file has them, by their target and source."""


def wrote(document: Any, path: Path) -> bool:
    return isinstance(document, dict) and "openlabel" in document


def parse(document: Any, path: Path) -> Iterator[LabelledFrame]:
    content = mapping(document["openlabel"])
    objects, systems = mapping(content.get("objects")), mapping(content.get("coordinate_systems"))
    if len(systems) > MAX_SYSTEMS:
        raise ValueError(f"it has over {MAX_SYSTEMS} coordinate systems")
    streams = mapping(content.get("streams"))
    lidar = next((n for n, stream in streams.items() if mapping(stream).get("type") == "lidar"), "")
    mounts = {
        (system["parent"], name): system["pose_wrt_parent"]
        for name, system in systems.items()
        if "pose_wrt_parent" in system
    }
    # A file about one cloud may have no frames, and keep its cuboids with the objects.
    frames = mapping(content.get("frames")) or {path.stem: {"objects": dict.fromkeys(objects)}}
    for key, frame in frames.items():
        properties = mapping(mapping(frame).get("frame_properties"))
        present = mapping(mapping(frame).get("objects"))
        if present or properties.get("labelled") is not False:
            moves = mapping(properties.get("transforms")).values()
            links = {(m["dst"], m["src"]): m["transform_src_to_dst"] for m in moves}
            links |= {k: v for k, v in mounts.items() if k not in links and k[::-1] not in links}
            collector = Collector(path, _name(key, properties, lidar))
            placer = _Placer(lidar if lidar in systems else "", links)
            for uid, seen in present.items():
                with collector.box():
                    _add(collector, uid, mapping(objects[uid]), mapping(seen), placer)
            yield collector.frame()


@dataclass(frozen=True)
class _Placer:
    """Knows how one frame's coordinate systems lie."""

    lidar: str
    """Empty where the file describes no LiDAR: its cuboids are then taken as they are."""
    links: _Links

    def lidar_from(self, system: str | None) -> Pose:
        poses, waiting = {self.lidar: Pose.identity()}, [self.lidar]
        if not system or not self.lidar:
            return poses[self.lidar]
        if len(self.links) > MAX_SYSTEMS:
            raise ValueError(f"its frame has over {MAX_SYSTEMS} transforms")
        while waiting and system not in poses:
            known = waiting.pop()
            for (target, source), link in self.links.items():
                other = source if target == known else target
                if known in (target, source) and other not in poses:
                    step = _transform(link)
                    poses[other] = poses[known] @ (step if target == known else step.inverse())
                    waiting.append(other)
        if system not in poses:
            raise ValueError(f"no transform leads from {system} to {self.lidar}")
        return poses[system]


def _name(key: str, properties: Mapping[str, Any], lidar: str) -> str:
    uri = mapping(mapping(properties.get("streams")).get(lidar)).get("uri")
    return PurePosixPath(uri).stem if uri else str(properties.get("external_id") or key)


def _add(
    collector: Collector,
    uid: str,
    entry: Mapping[str, Any],
    seen: Mapping[str, Any],
    placer: _Placer,
) -> None:
    data = mapping(entry.get("object_data")) | mapping(seen.get("object_data"))
    lasting = _named(mapping(entry.get("object_data")), "text")
    cuboids = [cuboid for cuboid in data.get("cuboid", []) if cuboid["val"] is not None]
    if not cuboids:
        return
    system = cuboids[0].get("coordinate_system") or entry.get("coordinate_system")
    system_from_box, size = _cuboid(cuboids[0]["val"])
    if str(entry["type"]).casefold() == "dontcare" and (size < 0).all():
        return  # KITTI's placeholder, for an area that has only a 2D box.
    pose, size = _stood_up(placer.lidar_from(system) @ system_from_box, size)
    actor = str(lasting.get("actor") or f"object-{uid}")
    collector.add(actor, entry["type"], pose, size, _named(data, "num").get("score", 1))


def _named(data: Mapping[str, Any], kind: str) -> dict[str, Any]:
    return {value.get("name"): value["val"] for value in data.get(kind, [])}


def _cuboid(listed: Any) -> tuple[Pose, Floats]:
    """Nine values hold the angles of Rz Ry Rx, and ten a quaternion with its scalar last."""
    values = numbers(listed, 9 if len(listed) == 9 else 10)
    if len(values) == 9:
        return Pose.from_angles(values[3:6], values[:3]), values[6:]
    return quaternion_pose(np.roll(values[3:7], 1), values[:3]), values[7:]


def _transform(link: Mapping[str, Any]) -> Pose:
    if "matrix4x4" in link:
        return pose_of(link["matrix4x4"])
    translation = numbers(link["translation"], 3)
    if "quaternion" in link:
        return quaternion_pose(np.roll(numbers(link["quaternion"], 4), 1), translation)
    if link.get("sequence", "ZYX") != "ZYX":
        raise ValueError("a transform has Euler angles in another sequence than ZYX")
    return Pose.from_angles(numbers(link["euler_angles"], 3)[::-1], translation)


def _stood_up(pose: Pose, size: Floats) -> tuple[Pose, Floats]:
    """The same solid with its z axis up. In a camera's system, a box's height is along y."""
    up = int(np.abs(pose.rotation[2]).argmax())
    front = 2 if up == 0 else 0
    x, z = pose.rotation[:, front], pose.rotation[:, up] * np.sign(pose.rotation[2, up])
    rotation = np.column_stack([x, np.cross(z, x), z])
    return Pose(rotation, pose.translation), size[[front, 3 - front - up, up]]
