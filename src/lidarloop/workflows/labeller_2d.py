"""The simulated labeller's 2D boxes: what a camera shows, and what the lifter makes of it."""

from collections.abc import Mapping, Sequence

import numpy as np
import shapely

from lidarloop.geometry import Bools
from lidarloop.perception.cloud import BODY_CM, M_PER_CM, Cloud
from lidarloop.project import Delivered, Region
from lidarloop.scene import Area, Log, Observations


def lifted(
    logs: Mapping[str, Log], quoted: Sequence[tuple[Region, Delivered]], rng: np.random.Generator
) -> list[Delivered]:
    return [delivered for _, delivered in quoted]
