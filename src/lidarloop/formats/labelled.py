"""What every writer takes."""

from collections.abc import Mapping
from dataclasses import dataclass

from lidarloop.geometry import Floats, Ints, Rows, Texts
from lidarloop.scene import Area, Log, Observations


@dataclass(frozen=True, eq=False)
class Sources(Rows):
    """The 2D box that each of N observations was lifted from."""

    camera: Texts
    """(N,) empty text for an observation that had none."""
    ltrb: Floats
    """(N, 4) left, top, right and bottom, in pixels."""


@dataclass(frozen=True, eq=False)
class LabelledLog:
    """A log with all its labels. A labelled frame that has none is labelled and empty."""

    log: Log
    observations: Observations
    sources: Sources | None = None
    coverage: Mapping[int, Area] | None = None
    """The times that are labelled, each with the area in which its labels are complete.

    None is for a model's labels, which promise no area. Every frame then counts as labelled, and a
    box that was seen between two sweeps goes to the nearer.
    """
    only_ns: Ints | None = None
    """Rising: the sweeps to write, if not all."""

    def __post_init__(self) -> None:
        if self.sources is not None and len(self.sources) != len(self.observations):
            raise ValueError("Sources need one row for each observation.")

    @property
    def times_ns(self) -> Ints:
        """The sweeps to write."""
        return self.log.timestamps_ns if self.only_ns is None else self.only_ns

    @property
    def is_labelled(self) -> bool:
        return self.coverage is None or bool(self.coverage)
