"""Labelling tools: tasks out, and what people drew back in."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, Protocol

from lidarloop.errors import InputError
from lidarloop.formats import openlabel, sustech
from lidarloop.formats.cuboids import LabelledFrame, read_document
from lidarloop.formats.cvat import datumaro
from lidarloop.formats.files import files_under, must_exist, reading
from lidarloop.formats.frames import Frame, counting_unused, frames_of
from lidarloop.formats.labelled import LabelledLog
from lidarloop.formats.naming import is_lone, safe_name

_LONE_FRAMES = "frames"
"""The task that lone frames share."""
_DEEPEST = 6


class Tool(Protocol):
    """One tool's files. Writers return what they dropped, by kind."""

    def write_sensors(self, frames: Sequence[Frame], folder: Path, /) -> Counter[str]: ...

    def write_labels(
        self, frames: Sequence[Frame], folder: Path, classes: Sequence[str], /
    ) -> Counter[str]:
        """`classes` are declared to the tool, whether or not a box has them."""
        ...

    def wrote(self, document: Any, path: Path, /) -> bool:
        """Whether this parsed JSON file is one of its label files."""
        ...

    def parse(self, document: Any, path: Path, /) -> Iterator[LabelledFrame]:
        """The frames that the file lists. For use inside `files.reading`."""
        ...


TOOLS: Mapping[str, Tool] = {"cvat": datumaro, "sustech": sustech, "openlabel": openlabel}


def write_task(
    name: str, frames: Sequence[Frame], folder: Path, classes: Sequence[str] = ()
) -> Counter[str]:
    """One task for one of `TOOLS`. Its frames may be of several logs. The caller stages it."""
    tool = TOOLS[name]
    return tool.write_sensors(frames, folder) + tool.write_labels(frames, folder, classes)


def write_logs(
    name: str, labelled: Iterable[LabelledLog], folder: Path, *, sensors: bool
) -> Counter[str]:
    """A task for each sequence, and one for all lone frames."""
    dropped, taken = Counter[str](), set[str]()
    wanted = (
        counting_unused(labelled, dropped) if sensors else (i for i in labelled if i.is_labelled)
    )
    for task, frames in _tasks(wanted, dropped):
        if task.casefold() in taken:
            raise InputError(f"Two logs would be written to the folder {task}. Rename one.")
        taken.add(task.casefold())
        if sensors:
            dropped.update(write_task(name, frames, folder / task))
        else:
            dropped.update(TOOLS[name].write_labels(frames, folder / task, ()))
    return dropped


def read_delivery(path: Path) -> list[LabelledFrame]:
    """Every frame that a tool's label file lists, in this file or under this folder.

    A frame that is listed with no box is empty. One that is absent is not known to be.
    """
    must_exist(path)
    frames: list[LabelledFrame] = []
    for file in files_under(path, (".json",), _DEEPEST) if path.is_dir() else [path]:
        document = read_document(file)
        for name, tool in TOOLS.items():
            if tool.wrote(document, file):
                with reading(file, f"{name} label file"):
                    frames += tool.parse(document, file)
                break
    return frames


def _tasks(
    labelled: Iterable[LabelledLog], dropped: Counter[str]
) -> Iterator[tuple[str, list[Frame]]]:
    lone = []
    for item in labelled:
        frames = frames_of(item, dropped)
        if is_lone(item.log):
            lone += frames
        elif frames:
            yield safe_name(item.log.id), frames
    if lone:
        yield _LONE_FRAMES, lone
