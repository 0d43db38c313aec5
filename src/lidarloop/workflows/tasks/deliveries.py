"""A delivery's files, as frames under the names that we gave them."""

import hashlib
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from lidarloop.errors import InputError
from lidarloop.formats import archives, coco_task
from lidarloop.formats.cuboids import LabelledFrame
from lidarloop.formats.tools import read_delivery
from lidarloop.scene import Observations
from lidarloop.workflows.tasks import protocol
from lidarloop.workflows.tasks.protocol import Mark

_LARGEST_M = 100.0
_FURTHEST_M = 1000.0


@dataclass(frozen=True, eq=False)
class Returned:
    """One frame as it came back."""

    file: str
    mark: Mark
    drawn: Observations
    """Without the marker. An `actor` is a track of the tool, and the times are not yet set."""
    faults: tuple[str, ...]
    """For each box that cannot be used, its file, its place and the cause."""

    def content(self) -> bytes:
        """The same however a tool has ordered and numbered the boxes."""
        boxes = self.drawn.boxes
        numbers = np.hstack([boxes.centre, boxes.size, boxes.angles]).round(6) + 0.0
        rows = sorted(zip(self.drawn.category.tolist(), numbers.tolist(), strict=True))
        return repr((self.mark.name, len(self.faults), rows)).encode()


def read_frames(path: Path) -> dict[str, Returned]:
    """From a label file, a folder or a zip, of any of the tools."""
    returned: dict[str, Returned] = {}
    with archives.unpacked(path, (".json",)) as opened:
        listed = [frame for place in opened.places for frame in read_delivery(place)]
        if not listed:
            raise InputError(_nothing_in(path, opened.places))
    frames_in = Counter(frame.file for frame in listed)
    for frame in listed:
        # Each export numbers its tracks afresh. With a file a frame, the ids are the task's.
        scope = opened.as_given(str(frame.file)) if frames_in[frame.file] > 1 else ""
        name, new = protocol.frame_in(frame.name), _returned(frame, scope, opened)
        if (old := returned.setdefault(name, new)).content() != new.content():
            raise InputError(
                f"{old.file} and {new.file} differ on the frame {name}. Give only one of them."
            )
    return returned


def digest_of(returned: Mapping[str, Returned]) -> str:
    """A hash of the boxes, and of which of them are one track."""
    digest, first_of = hashlib.sha256(), dict[str, str]()
    for name, frame in sorted(returned.items()):
        places = (f"{name}{xyz}" for xyz in frame.drawn.boxes.centre.round(6).tolist())
        links = sorted(
            (place, first_of.setdefault(track, place))
            for track, place in zip(frame.drawn.actor, places, strict=True)
        )
        digest.update(name.encode() + frame.content() + repr(links).encode())
    return digest.hexdigest()


def _returned(frame: LabelledFrame, scope: str, opened: archives.Unpacked) -> Returned:
    file = opened.as_given(str(frame.file))
    mark, drawn = protocol.read_marker(frame.labels)
    absurd = (drawn.boxes.size.max(axis=1) > _LARGEST_M) | (drawn.boxes.range_m > _FURTHEST_M)
    faults = [opened.as_given(fault) for fault in frame.rejected] + [
        f"{file}, frame {frame.name}, {track}: it is over {_LARGEST_M:.0f} m long or "
        f"{_FURTHEST_M:.0f} m away. Boxes are in metres, in the frame of their cloud."
        for track in drawn.actor[absurd]
    ]
    tracks = np.array([f"{scope}\n{track}" for track in drawn.actor], str)
    return Returned(file, mark, replace(drawn, actor=tracks)[~absurd], tuple(faults))


def _nothing_in(path: Path, places: Iterable[Path]) -> str:
    if any(map(coco_task.holds, places)):
        return (
            f"{path} holds 2D boxes, which `ingest` does not take. Turn them into 3D labels with "
            f"`lidarloop lift DATA --boxes FILE --out FOLDER`."
        )
    return (
        f"{path} holds no 3D labels. Give CVAT's export as Datumaro 3D, SUSTechPOINTS' label "
        "folder, or an OpenLABEL file."
    )
