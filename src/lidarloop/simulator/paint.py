"""The colours of the ground: asphalt, pavements, verges and markings. Only cameras see them."""

import numpy as np
from PIL import Image, ImageDraw

from lidarloop.geometry import Floats
from lidarloop.simulator.roads import PAVEMENT_M, Roads, Street
from lidarloop.simulator.shapes import ASPHALT

_VERGE, _PAVEMENT, _ROAD, _MARKING = range(4)
_COLOURS = np.array([(0.36, 0.45, 0.26), (0.6, 0.58, 0.55), ASPHALT.colour, (0.9, 0.9, 0.86)])
_CELL_M = 0.12
_CELLS = 1500
_DASH_M = 3.0


def ground_colours(roads: Roads, centre: Floats, xy: Floats) -> Floats:
    """(P, 3) RGB at (P, 2) points of the world, read from a plan that is drawn around `centre`."""
    corner = centre - _CELL_M * _CELLS / 2
    plan = Image.new("L", (_CELLS, _CELLS), _VERGE)
    pen = ImageDraw.Draw(plan)

    def cells(points: Floats) -> list[float]:
        return ((points - corner) / _CELL_M).ravel().tolist()

    for colour, beyond_kerb_m in ((_PAVEMENT, PAVEMENT_M), (_ROAD, 0.0)):
        for outline in roads.surfaces(beyond_kerb_m):
            pen.polygon(cells(outline), colour)
    for side in roads.sides:
        for line in _lines(side):
            pen.line(cells(line), _MARKING)
    for crossing in roads.crossings():
        bars = int(np.linalg.norm(crossing[1] - crossing[0]))
        for bar in np.linspace(crossing[[0, 3]], crossing[[1, 2]], bars)[1:-1]:
            pen.line(cells(bar), _MARKING, width=4)
    column, row = ((xy - corner) / _CELL_M).clip(0, _CELLS - 1).astype(np.int64).T
    return _COLOURS.take(np.asarray(plan)[row, column], axis=0)


def _lines(side: Street) -> list[Floats]:
    """The middle and edge lines, the stop line, and the dashes between lanes."""
    profile = side.profile
    bounds_m = np.array([profile.median_m / 2, profile.edge_m])
    lines = [*map(side.line, bounds_m), side.point_at(np.full(2, side.length_m), bounds_m)]
    dashes_m = np.arange(0, side.length_m - _DASH_M, 3 * _DASH_M)[:, None] + [0, _DASH_M]
    for lane in range(1, profile.lanes):
        lines += list(side.point_at(dashes_m, bounds_m[0] + lane * profile.lane_m))
    return lines
