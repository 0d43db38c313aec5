"""Tracks without sensor data: what the simulator's sensors are pointed at."""

from dataclasses import dataclass

from lidarloop.geometry import Boxes, Ints, Rows, Texts


@dataclass(frozen=True, eq=False)
class Tracks(Rows):
    """Boxes in a world frame whose z axis is up: at most one row for each track and time."""

    timestamp_ns: Ints
    track: Texts
    """(N,) ids, unique within the log."""
    category: Texts
    """(N,) the source's own class names."""
    boxes: Boxes


@dataclass(frozen=True, eq=False)
class Traffic:
    """Who was where during one log, recorded or simulated."""

    id: str
    ego: Tracks
    """The recording car alone, with at least one row, in rising order of time."""
    actors: Tracks
    """Everyone else, in any order. There may be nobody."""
