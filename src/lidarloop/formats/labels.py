"""Reading 3D labels that lie apart from their sensor data, and finding their frames."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path

from lidarloop.errors import InputError
from lidarloop.formats import nuscenes_results, openpcdet, parquet
from lidarloop.formats.cuboids import LabelledFrame, read_document
from lidarloop.formats.files import child, files_under, must_exist
from lidarloop.formats.frame_sets import at_time
from lidarloop.formats.kitti import labels as kitti
from lidarloop.formats.naming import flat_name, frame_names, safe_name, source_names
from lidarloop.formats.tools import read_delivery
from lidarloop.formats.zipped import refuse_zip
from lidarloop.scene import Log, Observations, SceneKey


def read_labels(path: Path, logs: Sequence[Log]) -> dict[str, Observations]:
    """By log id, the labels in a file or folder. A log that it leaves out is unlabelled."""
    must_exist(path)
    refuse_zip(path)
    labels = _read(path, logs)
    if not labels:
        raise InputError(
            f"{path} holds no labels. Give KITTI or OpenPCDet label files, a Parquet table, or "
            "the JSON of CVAT, SUSTechPOINTS, OpenLABEL or nuScenes results."
        )
    return labels


def _read(path: Path, logs: Sequence[Log]) -> dict[str, Observations]:
    if len(tables := _files(path, ".parquet")) > 1:
        raise InputError(f"{path} holds several tables. Give the one with the labels.")
    if tables:
        return parquet.read(tables[0], logs)
    for file in _files(path, ".json"):
        if nuscenes_results.wrote(document := read_document(file)):
            return nuscenes_results.read(document, file, logs)
    if (path.is_dir() or _files(path, ".json")) and (frames := read_delivery(path)):
        return _by_log(frames, logs)
    texts = _files(path, ".txt") or _files(child(path, "labels"), ".txt")
    if openpcdet.wrote(texts):
        return _by_log(map(openpcdet.read_frame, texts), logs)
    return {} if _files(path, ".json") and path.is_file() else kitti.read(path, logs)


def _files(path: Path, suffix: str) -> list[Path]:
    if path.is_file():
        return [path] if path.suffix.lower() == suffix else []
    return files_under(path, (suffix,), depth=0)


def _by_log(frames: Iterable[LabelledFrame], logs: Sequence[Log]) -> dict[str, Observations]:
    scenes = _scenes_by_name(logs)
    parts = defaultdict[str, dict[int, Observations]](dict)
    for frame in frames:
        log, time = _scene_of(frame, scenes.get(_unpadded(frame.name), set()))
        if time in parts[log]:
            raise InputError(f"{frame.file} labels {frame.name} a second time. Remove one of them.")
        parts[log][time] = at_time(frame.complete(), time)
    return {log: Observations.concatenate(list(found.values())) for log, found in parts.items()}


def _scenes_by_name(logs: Sequence[Log]) -> dict[str, set[SceneKey]]:
    scenes = defaultdict(set)
    for log in logs:
        ours = frame_names(log).items()
        flat = ((time, flat_name(log, name)) for time, name in ours)
        for time, name in (*ours, *flat, *source_names(log).items()):
            scenes[_unpadded(name)].add(SceneKey(log.id, time))
    return scenes


def _scene_of(frame: LabelledFrame, namesakes: set[SceneKey]) -> SceneKey:
    """Frames of several logs may have one name. The log that the file's path names last wins."""
    if not namesakes:
        raise InputError(f"{frame.file}: the data has no frame {frame.name}. Give its own data.")
    if len(namesakes) == 1:
        return next(iter(namesakes))
    stem = [] if frame.file.stem == frame.name else [frame.file.stem]
    for part in [*frame.file.absolute().parent.parts, *stem][::-1]:
        exact = [scene for scene in namesakes if safe_name(scene.log) == part]
        if len(named := exact or [s for s in namesakes if _is_word_of(s.log, part)]) == 1:
            return named[0]
    first, second, *_ = sorted(scene.log for scene in namesakes)
    raise InputError(
        f"{frame.file}: both {first} and {second} have a frame {frame.name}. "
        "Put the file in a folder that is named after its log."
    )


def _is_word_of(word: str, text: str) -> bool:
    return bool(re.search(rf"(?<![^\W_]){re.escape(word)}(?![^\W_])", text))


def _unpadded(name: str) -> str:
    """OpenLABEL and spreadsheets write frame 000007 as 7."""
    return name.lstrip("0") if name.isdecimal() else name
