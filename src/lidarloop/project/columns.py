"""Observations as the thirteen columns that the store's tables of boxes share."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from lidarloop.geometry import Boxes
from lidarloop.scene import Observations

BOX_COLUMNS = (
    "actor, category, x_m, y_m, z_m, length_m, width_m, height_m, "
    "roll_rad, pitch_rad, yaw_rad, confidence"
)
"""They follow the time."""


def as_rows(seen: Observations, *more: Sequence[object]) -> Iterator[tuple[object, ...]]:
    """The time, `BOX_COLUMNS`, and any more columns."""
    boxes = seen.boxes
    numbers = np.column_stack([boxes.centre, boxes.size, boxes.angles, seen.confidence])
    columns = (seen.timestamp_ns, seen.actor, seen.category, *numbers.T)
    return zip(*(column.tolist() for column in columns), *more, strict=True)


def as_observations(rows: Sequence[Sequence[Any]]) -> Observations:
    """From rows that start with the time and `BOX_COLUMNS`."""
    if not rows:
        return Observations.empty()
    times, actors, categories, *numbers = zip(*rows, strict=True)
    table = np.array(numbers[:10]).T
    boxes = Boxes(table[:, 0:3], table[:, 3:6], table[:, 6:9])
    return Observations(np.array(times), np.array(actors), np.array(categories), boxes, table[:, 9])
