"""CVAT's "KITTI raw" export, which has KITTI's file names and none of its conventions.

A position is the centre of its box, and `l` is the height. The length is `w` in some versions and
`h` in others, and nothing in the file says which, so the points decide.
"""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from xml.etree.ElementTree import Element

from lidarloop.formats.cuboids import Collector, numbers, refuse_huge, xyz_pose
from lidarloop.formats.files import child, files_in, read_text, read_xml, reading, text_of
from lidarloop.formats.frame_sets import FrameSet, uncalibrated
from lidarloop.formats.pcd import read_pcd
from lidarloop.scene import Observations
from lidarloop.scene.truth import Recording

_KIND = "tracklet file"
_OUTSIDE = "99"
"""The truncation of a pose that only fills a gap in its track."""
_FRAMES_TO_ASK = 10


def holds(path: Path) -> bool:
    return bool(_clouds(path))


def read(path: Path) -> list[Recording]:
    clouds, file = _clouds(path), child(path, "tracklet_labels.xml")
    frames = cache(partial(_read_tracklets, file, clouds))

    def labels(name: str) -> Observations:
        return frames().get(name, Observations.empty())

    readers = {name: partial(labels, name) for name in clouds} if file.exists() else {}
    return FrameSet(path, clouds, readers, notes=uncalibrated(child(path, "image_00"))).recordings()


def _clouds(path: Path) -> dict[str, Path]:
    return files_in(child(path, "velodyne_points", "data"), (".pcd",))


def _read_tracklets(path: Path, clouds: Mapping[str, Path]) -> dict[str, Observations]:
    refuse_huge(path, _KIND)
    root, names = read_xml(path, _KIND), _names(child(path.parent, "frame_list.txt"), clouds)
    poses = defaultdict[str, list[tuple[int, Element, Element]]](list)
    with reading(path, _KIND):
        if (tracklets := root.find("tracklets")) is None:
            raise KeyError("tracklets")
        for actor, track in enumerate(tracklets.findall("item")):
            first = int(text_of(track, "first_frame"))
            for frame, pose in enumerate(track.findall("poses/item"), start=first):
                if frame not in names:
                    raise ValueError(f"it labels frame {frame}, for which there is no cloud")
                if pose.findtext("truncation", "").strip() != _OUTSIDE:
                    poses[names[frame]].append((actor, track, pose))
    frames = {name: _frame(path, name, rows) for name, rows in poses.items()}
    if _length_is_h(frames, clouds):
        return {name: _sides_swapped(labels) for name, labels in frames.items()}
    return frames


def _names(path: Path, clouds: Mapping[str, Path]) -> dict[int, str]:
    """The clouds by frame number."""
    if not path.exists():
        return dict(enumerate(clouds))
    rows = [line.split(maxsplit=1) for line in read_text(path, "list of frames").splitlines()]
    with reading(path, "list of frames"):
        names = {int(row[0]): row[1].strip().rpartition("/")[2] for row in rows if row}
    return {frame: name for frame, name in names.items() if name in clouds}


def _frame(path: Path, name: str, rows: list[tuple[int, Element, Element]]) -> Observations:
    collector = Collector(path, name)
    for actor, track, pose in rows:
        with collector.box():
            values = numbers([text_of(pose, kind + axis) for kind in "tr" for axis in "xyz"], 6)
            size = numbers([text_of(track, tag) for tag in "whl"], 3)
            category = text_of(track, "objectType")
            collector.add(str(actor), category, xyz_pose(values[:3], values[3:]), size)
    return collector.frame().complete()


def _length_is_h(frames: Mapping[str, Observations], clouds: Mapping[str, Path]) -> bool:
    """Whether more points lie in the boxes that way round; on a tie, whether they are longer."""
    gained = 0
    for name in list(frames)[:: len(frames) // _FRAMES_TO_ASK + 1]:
        points, labels = read_pcd(clouds[name]).sweep().points, frames[name]
        gained += int(_sides_swapped(labels).boxes.count_points(points).sum())
        gained -= int(labels.boxes.count_points(points).sum())
    longer_m = sum((f.boxes.size[:, 1] - f.boxes.size[:, 0]).sum() for f in frames.values())
    return (gained, longer_m) > (0, 0)


def _sides_swapped(labels: Observations) -> Observations:
    return replace(labels, boxes=replace(labels.boxes, size=labels.boxes.size[:, [1, 0, 2]]))
