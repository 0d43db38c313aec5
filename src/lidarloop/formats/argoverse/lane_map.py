"""The vector map, which gives a lane by its two boundaries."""

import json
from pathlib import Path
from typing import Any

import numpy as np

from lidarloop.formats.files import read_json, reading
from lidarloop.geometry import Floats
from lidarloop.scene import LaneMap

_LANE_WIDTH_M = 3.5
"""A `LaneMap` has no widths, so lanes are written with this one."""


def read_lane_map(path: Path) -> LaneMap:
    stored = read_json(path, "map")
    with reading(path, "map"):
        stored = {"pedestrian_crossings": {}} | stored
        lanes, areas, crossings = (
            dict(stored[key]).values()
            for key in ("lane_segments", "drivable_areas", "pedestrian_crossings")
        )
        return LaneMap(
            tuple(_centre_line(lane) for lane in lanes),
            tuple(_line(area["area_boundary"]) for area in areas),
            tuple(_line(crossing["edge1"] + crossing["edge2"][::-1]) for crossing in crossings),
        )


def write_lane_map(lane_map: LaneMap, path: Path) -> None:
    areas = [{"area_boundary": _points(outline)} for outline in lane_map.drivable]
    crossings = [{"edge1": _points(c[:2]), "edge2": _points(c[:1:-1])} for c in lane_map.crossings]
    stored = {
        "lane_segments": _numbered([_lane_segment(line) for line in lane_map.lanes]),
        "drivable_areas": _numbered(areas),
        "pedestrian_crossings": _numbered(crossings),
    }
    path.write_text(json.dumps(stored, separators=(",", ":")), encoding="utf-8")


def _centre_line(lane: dict[str, Any]) -> Floats:
    sides = lane["left_lane_boundary"], lane["right_lane_boundary"]
    count = max(map(len, sides))
    # At a dead end, the inner boundary may be one point.
    left, right = (_line(side * count if len(side) == 1 else side) for side in sides)
    if len(left) != len(right):
        left, right = _resampled(left, count), _resampled(right, count)
    return (left + right) / 2


def _resampled(line: Floats, count: int) -> Floats:
    """(count, 3) points at even steps along a (P, 3) line."""
    along_m = np.cumsum([0, *np.linalg.norm(np.diff(line, axis=0), axis=1)])
    steps_m = np.linspace(0, along_m[-1], count)
    return np.column_stack([np.interp(steps_m, along_m, axis) for axis in line.T])


def _lane_segment(line: Floats) -> dict[str, Any]:
    dx, dy = np.gradient(line[:, :2], axis=0).T
    heading = np.arctan2(dy, dx)
    leftwards = np.column_stack([-np.sin(heading), np.cos(heading), np.zeros(len(line))])
    return {
        "is_intersection": False,
        "lane_type": "VEHICLE",
        "left_lane_boundary": _points(line + leftwards * _LANE_WIDTH_M / 2),
        "left_lane_mark_type": "NONE",
        "right_lane_boundary": _points(line - leftwards * _LANE_WIDTH_M / 2),
        "right_lane_mark_type": "NONE",
        "successors": [],
        "predecessors": [],
        "left_neighbor_id": None,
        "right_neighbor_id": None,
    }


def _line(points: list[dict[str, float]]) -> Floats:
    line = np.array([(point["x"], point["y"], point["z"]) for point in points], np.float64)
    if len(line) < 2 or not np.isfinite(line).all():
        raise ValueError("a line has fewer than two points, or one that is not finite")
    return line


def _points(line: Floats) -> list[dict[str, float]]:
    return [dict(zip("xyz", point, strict=True)) for point in line.astype(float).round(2).tolist()]


def _numbered(items: list[dict[str, Any]]) -> dict[str, Any]:
    return {str(number): {"id": number, **item} for number, item in enumerate(items, start=1)}
