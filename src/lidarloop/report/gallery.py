"""Chosen regions from above, with their points, labels, forecasts and the ego's plan."""

from dataclasses import dataclass

import numpy as np
import shapely

from lidarloop.geometry import Bools, Floats
from lidarloop.report.drawing import Overhead
from lidarloop.scene import IGNORED, Area, Labels, Predictions
from lidarloop.scene.plan import Plan

_POINTS_PX = 360
_HIGHEST_M = 3.5
"""Higher points are left out, so that trees and roofs do not hide the road."""
_ROAD_AHEAD_M = 15.0
_LEAST_SCORE = 0.3
"""Less sure detections are not drawn."""
_LEAST_WEIGHT = 0.1
"""Nor are less likely paths."""


@dataclass(frozen=True, eq=False)
class Picture:
    """One scene in which regions were bought. Everything is in its ego frame."""

    strategy: str
    round: int
    """Counted from 1."""
    log: str
    time_s: float
    """Since the log's first sweep."""
    points: Floats
    """(P, 3) x, y and height above the ground, metres."""
    bought: Area
    labels: Labels
    predictions: Predictions | None = None
    plan: Plan | None = None
    lanes: tuple[Floats, ...] = ()
    """(L, 2) centre lines."""


@dataclass(frozen=True, eq=False)
class Drawn:
    """A picture that is ready for the page."""

    picture: Picture
    view: Overhead
    points: str
    layers: dict[str, str]
    """SVG paths by their style, bottom first. None is empty."""


def draw(picture: Picture) -> Drawn:
    """Frame the bought area, the ego and the road ahead, and draw what falls in that view."""
    rings = shapely.get_rings(shapely.get_parts(picture.bought))
    outlines = [shapely.get_coordinates(ring) for ring in rings]
    framed = np.vstack([(0, 0), (_ROAD_AHEAD_M, 0), *outlines])
    view = Overhead.around(framed, margin_m=6.0, least_side_m=50.0)
    layers = {
        "lane": view.lines(lane for lane in picture.lanes if view.shows(lane).any()),
        "bought": view.lines(outlines, closed=True),
        **(_planned(view, picture.plan) if picture.plan else {}),
        **(_predicted(view, picture.predictions) if picture.predictions else {}),
        **_labelled(view, picture.labels),
    }
    low = picture.points[picture.points[:, 2] < _HIGHEST_M]
    points = view.points(low[:, :2], low[:, 2], _POINTS_PX)
    return Drawn(picture, view, points, {style: d for style, d in layers.items() if d})


def _labelled(view: Overhead, labels: Labels) -> dict[str, str]:
    ignored = labels.class_index == IGNORED
    moving = labels[labels.moving & ~ignored]
    futures = zip(moving.boxes.xy, moving.future_xy, moving.future_seen, strict=True)
    return {
        "ignored": view.boxes(labels.boxes[ignored]),
        "future": view.lines(np.vstack([now, xy[seen]]) for now, xy, seen in futures),
        "label": view.boxes(labels.boxes[~ignored]),
    }


def _predicted(view: Overhead, predictions: Predictions) -> dict[str, str]:
    shown = predictions[(predictions.score >= _LEAST_SCORE) & view.shows(predictions.boxes.xy)]
    weight = shown.forecasts.weight
    likeliest = weight == weight.max(axis=1, keepdims=True)

    def paths(modes: Bools) -> str:
        now = shown.boxes.xy[np.nonzero(modes)[0], None]
        return view.lines(np.concatenate([now, shown.forecasts.xy[modes]], axis=1))

    return {
        "alternative": paths(~likeliest & (weight >= _LEAST_WEIGHT)),
        "forecast": paths(likeliest),
        "detection": view.lines(shown.boxes.footprints(), closed=True),
    }


def _planned(view: Overhead, plan: Plan) -> dict[str, str]:
    return {"plan": view.lines([plan.xy]), "ego": view.boxes(plan.body[:1])}
