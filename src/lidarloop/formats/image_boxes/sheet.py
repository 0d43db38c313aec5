"""What a file says of one image, before it is checked."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from lidarloop.formats.image_boxes.frames import Match
from lidarloop.geometry import rotate_xy


class Mark(NamedTuple):
    """One box."""

    origin: str
    """The file and the row."""
    category: str
    ltrb: Sequence[float]
    actor: str = ""


@dataclass(frozen=True)
class Sheet:
    """The boxes of one image."""

    origin: str
    frame: Match
    size: tuple[float, float] | None = None
    """The image's width and height in the boxes' own units, where the file states them."""
    in_pixels: bool = True
    """Otherwise the units are shares of the image."""
    marks: list[Mark] = field(default_factory=list)
    rejected: list[str] = field(default_factory=list)
    """Messages about rows that gave no box."""


def stated_size(
    width: str | float | None, height: str | float | None
) -> tuple[float, float] | None:
    """None where the file leaves the size out or gives zero, as some tools do."""
    size = float(width or 0), float(height or 0)
    return size if all(0 < side < np.inf for side in size) else None


def bounds(outline: ArrayLike) -> list[float]:
    """Left, top, right and bottom of x, y pairs."""
    xy = np.asarray(outline, np.float64).reshape(-1, 2)
    return [*xy.min(axis=0).tolist(), *xy.max(axis=0).tolist()]


def turned(ltrb: Sequence[float], degrees: float, pivot: Sequence[float]) -> list[float]:
    """The bounds of a box in pixels that is turned clockwise, as seen, about a pivot."""
    if not degrees or not np.isfinite([*ltrb, degrees]).all():
        return list(ltrb)
    corners = np.array(ltrb)[[[0, 1], [2, 1], [2, 3], [0, 3]]]
    return bounds(rotate_xy(corners - pivot, np.radians(degrees)) + pivot)
