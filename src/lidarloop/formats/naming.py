"""What logs and frames are called in the files that we write."""

import hashlib
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from lidarloop.formats.kitti.log import KittiLog
from lidarloop.scene import Log

_LONGEST_NAME = 60
"""Characters. Two such names make a file's, which may have 255 bytes."""


@dataclass(frozen=True, eq=False, kw_only=True)
class NamedLog(Log):
    """A log whose source has names for its frames, which the files made from it keep."""

    frame_names: Mapping[int, str]
    """By timestamp."""


def safe_name(text: str) -> str:
    """The text as one word that names a visible file on any system, and nothing outside a folder.

    A name that had to change ends in a hash of the original, so that two never become one.
    """
    safe = re.sub(r"[^\w.+~-]|^\.|\.$", "_", text)
    if safe == text and 0 < len(text.encode()) <= 2 * _LONGEST_NAME:
        return text
    digest = hashlib.sha256(text.encode(errors="replace")).hexdigest()[:6]
    return f"{safe.encode()[:_LONGEST_NAME].decode(errors='ignore')}-{digest}"


def one_word(category: str) -> str:
    """A class name that is one field of a row of text."""
    return re.sub(r"[\s,;]+", "_", category.strip()) or "Misc"


def is_lone(log: Log) -> bool:
    return len(log.timestamps_ns) == 1


def frame_names(log: Log) -> dict[int, str]:
    """By timestamp, names that are unique in the log and that sort in the order of time.

    They are the source's own where those will do, and otherwise the timestamps. A lone frame has
    its log's name, because lone frames share a folder.
    """
    times = log.timestamps_ns.tolist()
    if is_lone(log):
        return {times[0]: safe_name(log.id)}
    names = [safe_name(name) for name in source_names(log).values()]
    if len(names) != len(times) or names != sorted(set(names)):
        names = [f"{time:018}" for time in times]
    return dict(zip(times, names, strict=True))


def source_names(log: Log) -> dict[int, str]:
    """By timestamp, what the source calls its sweeps. Empty where it knows them only by time."""
    times = log.timestamps_ns.tolist()
    if isinstance(log, NamedLog):
        return {time: log.frame_names[time] for time in times if time in log.frame_names}
    if isinstance(log, KittiLog) and log.naming.digits and log.image_names:
        names = log.image_names(log.naming.camera)
        return {time: name.rpartition("/")[2] for name, time in names.items()}
    return {}


def flat_name(log: Log, frame_name: str) -> str:
    """A frame's name in a folder that holds those of all logs."""
    return frame_name if is_lone(log) else f"{safe_name(log.id)}_{frame_name}"


def place(folder: Path, *names: str) -> Path:
    """The path of a file, with its folders made."""
    path = folder.joinpath(*names)
    path.parent.mkdir(parents=True, exist_ok=True)
    return path
