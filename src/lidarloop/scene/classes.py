"""A project's classes, and how the sources' own names map to them."""

import re
from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from lidarloop.geometry import Ints

IGNORED = -1
"""The class index of an actor whose category maps to no class. It is never background."""

DEFAULT_CLASSES: Mapping[str, tuple[str, ...]] = {
    "vehicle": (
        "car",
        "van",
        "truck",
        "bus",
        "regular_vehicle",
        "large_vehicle",
        "box_truck",
        "truck_cab",
        "school_bus",
        "articulated_bus",
        "emergency_vehicle",
        *("PoliceCar", "TourCar", "LongVehicle", "ConcreteTruck"),
        *(f"vehicle.{kind}" for kind in ("car", "truck", "bus", "bus.bendy", "bus.rigid")),
        *(f"vehicle.{kind}" for kind in ("construction", "ambulance", "police", "fire")),
        *(f"vehicle.emergency.{kind}" for kind in ("ambulance", "police")),
    ),
    "pedestrian": (
        "person",
        "official_signaler",
        *("Child", "RoadWorker"),
        *(
            f"{group}.{kind}"
            for group in ("human.pedestrian", "pedestrian")
            for kind in ("adult", "child", "construction_worker", "police_officer")
        ),
    ),
    "cyclist": (
        "bicyclist",
        "motorcyclist",
        "wheeled_rider",
        *("BicycleRider", "ScooterRider", "MotorcyleRider"),  # As SUSTechPOINTS spells it.
        *(
            f"{group}{kind}.with_rider"
            for group in ("vehicle.", "")
            for kind in ("bicycle", "motorcycle")
        ),
    ),
}


def plain_name(category: str) -> str:
    """One spelling for names that differ only in letter case, spaces, hyphens and underscores."""
    return re.sub(r"[\s_-]+", "_", category.strip().casefold())


class Classes:
    """Class names in order, each with the categories that it takes besides its own name."""

    def __init__(self, categories: Mapping[str, Sequence[str]] = DEFAULT_CLASSES) -> None:
        if not categories:
            raise ValueError("at least one class is needed")
        self.names = tuple(categories)
        self._index: dict[str, int] = {}
        for index, name in enumerate(self.names):
            for category in (name, *categories[name]):
                owner = self._index.setdefault(plain_name(category), index)
                if owner != index:
                    raise ValueError(f"{category!r} is in both {self.names[owner]!r} and {name!r}")

    def __len__(self) -> int:
        return len(self.names)

    def index_of(self, categories: Iterable[str]) -> Ints:
        """(N,): each category's class, or `IGNORED`."""
        return np.array([self._index.get(plain_name(c), IGNORED) for c in categories], np.int64)
