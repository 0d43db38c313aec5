"""What a task asks of a labeller: the rules that sending and ingesting share.

Tools export every frame, whether or not anybody looked at it, and keep no notes of ours. So each
scene carries a marker box, which the labeller flips from `todo` to `done`. A missing marker proves
nothing, since a lost file looks the same.
"""

import re
from collections.abc import Iterable
from enum import Enum, auto

import numpy as np

from lidarloop.geometry import Boxes, Ints, Texts
from lidarloop.scene import IGNORED, STEP_S, Classes, Log, Observations
from lidarloop.scene.classes import plain_name

TODO, DONE = "todo", "done"
IGNORE = "ignore"
"""The class offered for what a labeller cannot tell, or the project has no class for."""
IGNORABLE = (IGNORE, "dontcare")
"""The latter stands for it in SUSTechPOINTS."""

_MARKER = Boxes.upright([0, 0, 4], [1, 1, 1], 0)
"""Over the recording vehicle, where no actor can be."""
_FRAME_NAME = re.compile(r"r\d+-t\d+-[0-9a-f]{8}-\d{5,}")


class Mark(Enum):
    """What a frame's marker says."""

    TODO = auto()
    DONE = auto()
    GONE = auto()


def marker(timestamp_ns: int, index: int) -> Observations:
    """Each is a track of its own, because a tool may change the class of a whole track."""
    names = np.array([f"{TODO}-{index}"]), np.array([TODO])
    return Observations(np.array([timestamp_ns]), *names, _MARKER, np.ones(1))


def read_marker(drawn: Observations) -> tuple[Mark, Observations]:
    """One frame's mark, and its other boxes.

    SUSTechPOINTS has a fixed list of classes, so there the marker's track id is changed. A `done`
    box that spilled over from another frame does not count while the frame's own is unflipped.
    """
    category, actor = _plain(drawn.category), _plain(drawn.actor)
    flipped = (category == DONE) | (actor == DONE)
    in_place = np.linalg.norm(drawn.boxes.centre - _MARKER.centre, axis=1) < 0.5
    markers = (category == TODO) | (category == DONE) | in_place
    if not markers.any():
        return Mark.GONE, drawn
    return Mark.DONE if flipped[markers].all() else Mark.TODO, drawn[~markers]


def kinds_of(categories: Texts, classes: Classes) -> Texts:
    """(N,): the names under which a task shows those categories."""
    index = classes.index_of(categories)
    return np.where(index == IGNORED, IGNORE, np.array(classes.names)[index])


def task_name(round_number: int, number: int, digest: str) -> str:
    return f"r{round_number:02}-t{number:03}-{digest[:8]}"


def frame_name(task: str, index: int) -> str:
    """They sort in the task's order, which is how tools order frames."""
    return f"{task}-{index:05}"


def frame_in(name: str) -> str:
    """Our name for a frame, without the folders and endings that a tool has added."""
    return [name, *_FRAME_NAME.findall(name.lower())][-1]


def steps_of(log: Log) -> Ints:
    """The times at which actors are followed: one clock a log, so that scenes share frames."""
    scenes = [] if log.trajectory is None else log.scenes(1 / STEP_S)
    return np.array([scene.timestamp_ns for scene in scenes], np.int64)


def _plain(names: Iterable[str]) -> Texts:
    return np.array([plain_name(name) for name in names], str)
