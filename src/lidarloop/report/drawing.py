"""What the pictures are made of: embedded images, SVG paths, and views from above."""

import base64
import io
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

import numpy as np
import PIL.Image

from lidarloop.geometry import Bools, Boxes, Floats

SIDE = 400
"""The width and height of a view from above, in SVG units."""

_SHADES = 16
_TOP_M = 2.0
"""Points this high above the ground, or higher, are the brightest."""
_BACKGROUND_RGB, _GROUND_RGB, _TOP_RGB = (18, 24, 33), (66, 78, 94), (226, 232, 240)
_PALETTE = np.vstack([_BACKGROUND_RGB, np.linspace(_GROUND_RGB, _TOP_RGB, _SHADES - 1)])


def data_url(picture: PIL.Image.Image, kind: str) -> str:
    """The picture as the text of an `<img src>`. `kind` is `png` or `jpeg`."""
    encoded = io.BytesIO()
    picture.save(encoded, kind)
    return f"data:image/{kind};base64,{base64.b64encode(encoded.getvalue()).decode()}"


def path(lines: Iterable[Floats], *, closed: bool = False) -> str:
    """The `d` of an SVG path through each of the (P, 2) lines."""
    end = "Z" if closed else ""
    return "".join(
        "M" + " ".join(f"{x:.1f},{y:.1f}" for x, y in line.tolist()) + end
        for line in lines
        if len(line)
    )


@dataclass(frozen=True, eq=False)
class Overhead:
    """A square of ground seen from above, with the ego's forward direction up."""

    centre_xy: Floats
    """(2,) in the ego frame."""
    side_m: float

    @classmethod
    def around(cls, xy: Floats, margin_m: float, least_side_m: float) -> Self:
        """The smallest view that holds the (N, 2) points and a margin."""
        low, high = xy.min(axis=0), xy.max(axis=0)
        return cls((low + high) / 2, max(float((high - low).max()) + 2 * margin_m, least_side_m))

    def shows(self, xy: Floats) -> Bools:
        """(...): which of the (..., 2) points are in view."""
        x, y = self.centre_xy.tolist()
        return (abs(xy[..., 0] - x) < self.side_m / 2) & (abs(xy[..., 1] - y) < self.side_m / 2)

    def place(self, xy: Floats) -> Floats:
        """(..., 2) SVG positions, right and down, of (..., 2) points."""
        return SIDE * (0.5 - (xy - self.centre_xy)[..., ::-1] / self.side_m)

    def lines(self, lines_xy: Iterable[Floats], *, closed: bool = False) -> str:
        """An SVG path through (P, 2) lines."""
        return path(map(self.place, lines_xy), closed=closed)

    def boxes(self, boxes: Boxes) -> str:
        """An SVG path of the outlines, each with a stroke from its centre to its front."""
        outlines = boxes.footprints()
        facing = np.stack([boxes.xy, outlines[:, [0, 3]].mean(axis=1)], axis=1)
        return self.lines(outlines, closed=True) + self.lines(facing)

    def points(self, xy: Floats, height_m: Floats, side_px: int) -> str:
        """An embedded picture of (N, 2) points, each pixel as bright as its highest point."""
        shown = self.shows(xy)
        pixels = self.place(xy[shown]) * side_px / SIDE
        column, row = pixels.astype(np.int64).clip(0, side_px - 1).T
        shade = 1 + (_SHADES - 2) * np.sqrt(np.clip(height_m[shown] / _TOP_M, 0, 1))
        raster = np.zeros((side_px, side_px), np.uint8)
        np.maximum.at(raster, (row, column), shade.astype(np.uint8))
        picture = PIL.Image.fromarray(raster)
        picture.putpalette(_PALETTE.astype(np.uint8).tobytes())
        return data_url(picture, "png")

    @property
    def ruler(self) -> tuple[int, float]:
        """A round distance for a scale bar, in metres and in SVG units."""
        metres = max((m for m in (2, 5, 10, 20, 50) if m <= self.side_m / 4), default=1)
        return metres, round(SIDE * metres / self.side_m, 1)
