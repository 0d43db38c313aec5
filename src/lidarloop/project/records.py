"""What goes into the store and what comes out."""

from dataclasses import dataclass
from typing import Self

from lidarloop.costs import Route
from lidarloop.geometry import Floats, Ints, Rows, Texts
from lidarloop.scene import Area, Coverage, Observations, SceneKey


@dataclass(frozen=True)
class KnownLog:
    """A log of the project: how to find it, and how to know it again."""

    id: str
    """Never changes. It is the source's name, with a suffix if that was taken."""
    name: str
    """What the source calls it now."""
    source: str
    """The absolute path of the data that holds it."""
    source_from_project: str
    """The same from the project's folder, for when the two move together."""
    fingerprint: str
    """A hash of the points of the sweep at `fingerprint_ns`."""
    fingerprint_ns: int
    held_out_from_ns: int | None
    """Scenes from this time on are kept for testing, and never bought."""


@dataclass(frozen=True)
class Region:
    """Ground in one scene that is ordered from the labellers."""

    scene: SceneKey
    area: Area
    route: Route
    estimated_labels: float
    estimated_s: float


@dataclass(frozen=True, eq=False)
class Delivered:
    """A finished region. With no observations it is labelled and empty."""

    coverage: Coverage
    observations: Observations
    """Its actors at the scene's time and after it, with those that were known already."""
    routes: tuple[Route, ...]
    """How each observation was made."""
    observation_s: Floats
    """What each cost: nothing, if it had been paid for before."""
    overhead_s: float
    """The cost of opening the scene and looking the region over."""
    labels: int
    """How many of its actors are of one of the project's classes."""
    drawn_s: float
    """What the whole would have cost by the `draw` route."""

    @property
    def cost_s(self) -> float:
        return self.overhead_s + float(self.observation_s.sum())


@dataclass(frozen=True, eq=False)
class Held(Rows):
    """Observations that stand in one log, the better ones last. Regions may share a box."""

    observations: Observations
    route: Texts
    region: Ints

    def best(self) -> Self:
        """One row for each time and actor, in that order."""
        keys = zip(self.observations.timestamp_ns.tolist(), self.observations.actor, strict=True)
        last = {key: row for row, key in enumerate(keys)}
        return self[[last[key] for key in sorted(last)]]


@dataclass(frozen=True)
class RoundTotals:
    """One round alone. Cancelled regions count only as `cancelled`."""

    number: int
    strategy: str
    route: str
    regions: int
    waiting: int
    """Regions that are neither delivered nor cancelled."""
    cancelled: int
    labels: int
    spent_s: float
    """With what was paid for deliveries that were corrected since."""
    drawn_s: float
    estimated_labels: float
    estimated_s: float
