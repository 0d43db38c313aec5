"""What every writer of labels takes."""

from dataclasses import dataclass

from lidarloop.geometry import Floats, Rows, Texts
from lidarloop.scene import Log, Observations


@dataclass(frozen=True, eq=False)
class Sources(Rows):
    """The 2D box that each of N observations was lifted from."""

    camera: Texts
    """(N,) empty text for an observation that had none."""
    ltrb: Floats
    """(N, 4) left, top, right and bottom, in pixels."""


@dataclass(frozen=True, eq=False)
class LabelledLog:
    """All the labels of one log. There may be none: it is then labelled and empty."""

    log: Log
    observations: Observations
    sources: Sources | None = None

    def __post_init__(self) -> None:
        if self.sources is not None and len(self.sources) != len(self.observations):
            raise ValueError("Sources need one row for each observation.")
