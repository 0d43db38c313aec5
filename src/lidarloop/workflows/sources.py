"""Opening several data sets together, and telling logs apart."""

import hashlib
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path

from lidarloop import formats
from lidarloop.errors import InputError
from lidarloop.formats.faults import NotedRecording
from lidarloop.parallel import in_parallel
from lidarloop.scene import Log
from lidarloop.scene.truth import Recording, Truth

type Where = str | PathLike[str]
type Data = Where | Iterable[Where | Recording]
"""One folder, or several folders or recordings."""


def listed[Entry](data: Where | Iterable[Where | Entry]) -> list[Path | Entry]:
    """One or several, as a list."""
    entries: list[Where | Entry] = [data] if isinstance(data, str | PathLike) else list(data)
    if not entries:
        raise InputError("No data was given. Name at least one folder of logs.")
    return [Path(entry) if isinstance(entry, str | PathLike) else entry for entry in entries]


def as_opened[Entry](data: Sequence[Entry], function: str) -> Sequence[Entry]:
    """For a function that takes one folder, or else logs that are open already."""
    if any(isinstance(entry, str | PathLike) for entry in data):
        raise InputError(f"`{function}` takes one folder, and not a list. Call it for each.")
    return data


def open_data(data: Data) -> list[Recording]:
    """Each log once, under an id of its own, with its files checked as far as is cheap."""
    opened: dict[str, Recording] = {}
    for entry in listed(data):
        for recording in [entry] if isinstance(entry, Recording) else formats.read(entry):
            recording.verify()
            log = recording.log
            if log.id in opened and fingerprint(log) != fingerprint(opened[log.id].log):
                recording = renamed(recording, second_id(log.id, fingerprint(log)))
            opened.setdefault(recording.log.id, recording)
    return list(opened.values())


def fingerprint(log: Log, timestamp_ns: int | None = None) -> str:
    """A hash of one sweep, by which a log is known under any name."""
    sweep = log.sweep(middle_ns(log) if timestamp_ns is None else timestamp_ns)
    return hashlib.sha256(sweep.points.astype("<f4").tobytes()).hexdigest()[:32]


def middle_ns(log: Log) -> int:
    """The sweep to fingerprint. It survives trimming, and moves if the frames are timed anew."""
    return int(log.timestamps_ns[len(log.timestamps_ns) // 2])


def fingerprints(logs: Collection[Log]) -> dict[Log, str]:
    return dict(zip(logs, in_parallel(fingerprint, logs), strict=True))


def outline(log: Log) -> tuple[object, ...]:
    """For a key: what a log may have from files outside its folder, such as a day's calibration."""
    poses = [camera.ego_from_camera for camera in log.cameras.values()]
    lenses = [(name, camera.focal_px, camera.centre_px) for name, camera in log.cameras.items()]
    placed = [pose.rotation.tobytes() + pose.translation.tobytes() for pose in poses]
    return log.id, log.timestamps_ns.tobytes(), lenses, placed


def second_id(name: str, fingerprint: str) -> str:
    """The id of a log whose name another has taken. Many data sets have a log 0000."""
    return f"{name}~{fingerprint[:8]}"


def renamed(recording: Recording, id: str) -> Recording:
    return replace(recording, log=replace(recording.log, id=id))


def notes_of(recordings: Iterable[Recording]) -> list[str]:
    """What the readers left out or worked around: the first note of each kind."""
    first: dict[str, str] = {}
    for recording in recordings:
        for note in recording.notes if isinstance(recording, NotedRecording) else ():
            first.setdefault(note.code, note.message)
    return list(first.values())


def truths_of(recordings: Sequence[Recording], logs: Iterable[Log]) -> dict[str, Truth]:
    """By id, the truth of those of the logs that have one."""
    wanted = {log.id for log in logs}
    return {r.log.id: r.truth() for r in recordings if r.truth and r.log.id in wanted}
