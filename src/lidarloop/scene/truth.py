"""A data set's own labels. Only the simulated labeller, metrics and reports may see them."""

from collections.abc import Callable
from dataclasses import dataclass

from lidarloop.geometry import Ints
from lidarloop.scene.coverage import Area
from lidarloop.scene.labels import Observations
from lidarloop.scene.log import Log


@dataclass(frozen=True, eq=False)
class Truth:
    """The labels of one log, and where they are complete."""

    observations: Observations
    timestamps_ns: Ints
    """Rising: the times that were labelled, with or without an actor. Some may have no sweep."""
    coverage: Callable[[int], Area]
    """Where every actor is labelled at a time, in its ego frame. Empty for an unlabelled time."""


@dataclass(frozen=True, eq=False)
class Recording:
    """What a reader or the simulator gives: a log and, apart from it, its truth."""

    log: Log
    truth: Callable[[], Truth] | None = None
    """Reads the labels. None where the source has none."""
    verify: Callable[[], None] = lambda: None
    """Raises `InputError` for a sweep file that is plainly damaged, without reading its points."""
