"""The page that `lift` writes: the least sure boxes, each in its image and from above."""

import bisect
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import PIL.Image

from lidarloop.errors import InputError
from lidarloop.geometry import Boxes, Camera, Floats
from lidarloop.geometry.boxes import EDGES
from lidarloop.report.drawing import Overhead, data_url, path
from lidarloop.report.page import fill
from lidarloop.scene import Image, ImageBoxes

_CROP_PX = np.array([320, 240])
_CROP_MARGIN = 1.5
_NARROWEST_CROP_PX = 96
_POINTS_PX = 100
_HEADROOM_M = 1.0
"""Points further than this above a box are left out, so that a tree does not hide it."""


@dataclass(frozen=True, eq=False)
class LiftedImage:
    """One image's 2D boxes and, row for row, what they were lifted to."""

    name: str
    """What the user calls the image, such as `000123`."""
    given: ImageBoxes
    lifted: Boxes
    """In the ego frame of the image's time."""
    score: Floats
    """(N,) from 0 to 1."""
    points: Floats
    """(P, 3) the sweep, in the frame of `lifted`."""
    camera: Camera
    image: Image | None = None


@dataclass(frozen=True, eq=False)
class _Doubt:
    """One box, with no more of its sweep than its card shows."""

    score: float
    origin: str
    image_name: str
    category: str
    ltrb: Floats
    box: Boxes
    view: Overhead
    points: Floats
    camera: Camera
    image: Image | None


class _Crop(NamedTuple):
    """The picture around a 2D box, and SVG paths in its pixels."""

    picture: str
    given: str
    lifted: str


class Review:
    """Keeps the least sure of the boxes that it is shown, so time and memory are bounded.

    The page does not depend on the order in which images are added. Add from one thread.
    """

    def __init__(self, cards: int = 48) -> None:
        self._cards = cards
        self._boxes = 0
        self._doubts: list[_Doubt] = []

    def add(self, lifted: LiftedImage) -> None:
        """Consider one image's boxes. Nothing is decoded or drawn yet."""
        self._boxes += len(lifted.score)
        for row, score in enumerate(lifted.score.tolist()):
            rank = (score, str(lifted.given.origin[row]), lifted.name)
            place = bisect.bisect(self._doubts, rank, key=_rank)
            if place < self._cards:
                self._doubts.insert(place, _doubt(lifted, row))
                del self._doubts[self._cards :]

    def render(self, boxes: int | None = None) -> str:
        """The page, as one offline HTML file. Each image on it is decoded once.

        `boxes` is how many were lifted, if only the images with the least sure were added.
        """
        crops, warnings = _crops(self._doubts)
        return fill(
            "review.html",
            cards=[_card(doubt, crops.get(doubt)) for doubt in self._doubts],
            boxes=boxes or self._boxes,
            crop_px=_CROP_PX.tolist(),
            warnings=warnings,
        )


def _rank(doubt: _Doubt) -> tuple[float, str, str]:
    return doubt.score, doubt.origin, doubt.image_name


def _doubt(lifted: LiftedImage, row: int) -> _Doubt:
    box = lifted.lifted[[row]]
    view = Overhead.around(box.footprints()[0], margin_m=2.5, least_side_m=6.0)
    return _Doubt(
        score=float(lifted.score[row]),
        origin=str(lifted.given.origin[row]),
        image_name=lifted.name,
        category=str(lifted.given.category[row]),
        ltrb=lifted.given.ltrb[row],
        box=box,
        view=view,
        points=lifted.points[view.shows(lifted.points)],
        camera=lifted.camera,
        image=lifted.image,
    )


def _card(doubt: _Doubt, crop: _Crop | None) -> dict[str, object]:
    box, view = doubt.box, doubt.view
    height_m = doubt.points[:, 2] - (box.centre[0, 2] - box.size[0, 2] / 2)
    low = height_m < box.size[0, 2] + _HEADROOM_M
    apex = doubt.camera.ego_from_camera.translation
    left, top, right, bottom = doubt.ltrb
    sides = doubt.camera.rays(np.array([[left, (top + bottom) / 2], [right, (top + bottom) / 2]]))
    reach_m = 2 * (box.range_m[0] + view.side_m)
    return {
        "doubt": doubt,
        "crop": crop,
        "points": view.points(doubt.points[low, :2], height_m[low], _POINTS_PX),
        "sight_lines": view.lines(np.array([apex, apex + reach_m * ray])[:, :2] for ray in sides),
        "outline": view.boxes(box),
    }


def _crops(doubts: Sequence[_Doubt]) -> tuple[dict[_Doubt, _Crop], list[str]]:
    """Also says which images are damaged. That is no reason to lose the labels or the page."""
    by_image: dict[Image, list[_Doubt]] = defaultdict(list)
    for doubt in doubts:
        if doubt.image is not None:
            by_image[doubt.image].append(doubt)
    crops: dict[_Doubt, _Crop] = {}
    warnings = []
    for image, own in by_image.items():
        try:
            picture = PIL.Image.fromarray(image.read())
        except InputError as error:
            warnings.append(str(error))
        else:
            crops.update({doubt: _crop(picture, doubt) for doubt in own})
    return crops, warnings


def _crop(picture: PIL.Image.Image, doubt: _Doubt) -> _Crop:
    low, high = doubt.ltrb.reshape(2, 2).clip(0, picture.size)  # A box may reach far outside.
    zoom = max(_CROP_MARGIN * ((high - low) / _CROP_PX).max(), _NARROWEST_CROP_PX / _CROP_PX[0])
    size = np.ceil(zoom * _CROP_PX)
    # Slide the window into the image, or centre it on an image that it is larger than.
    slack = picture.size - size
    corner = np.where(slack < 0, slack / 2, np.clip((low + high - size) / 2, 0, slack)).round()
    window = picture.crop((*corner, *(corner + size)))
    window = window.resize(_CROP_PX.tolist(), PIL.Image.Resampling.BILINEAR)
    given = doubt.ltrb[[[0, 1], [2, 1], [2, 3], [0, 3]]]
    return _Crop(
        data_url(window, "jpeg"),
        path([(given - corner) * _CROP_PX / size], closed=True),
        path((edge - corner) * _CROP_PX / size for edge in _edges(doubt.box, doubt.camera)),
    )


def _edges(box: Boxes, camera: Camera) -> list[Floats]:
    """The pixels along each edge of one box, as far as it is in the image. A lens bends them."""
    start, end = box.corners()[0][EDGES.T]
    pixels, seen = camera.project(np.linspace(start, end, 13, axis=1))
    return [edge[visible] for edge, visible in zip(pixels, seen, strict=True)]
