"""Overlap of rotated boxes. Roll and pitch are left out, as in every driving benchmark."""

import numpy as np

from lidarloop.geometry.arrays import Bools, Floats, Ints, jit
from lidarloop.geometry.boxes import Boxes


def iou_bev(a: Boxes, b: Boxes, *, paired: bool = False) -> Floats:
    """Bird's-eye IoU: (A, B), or (N,) for `paired` rows. A box with no area overlaps nothing."""
    i, j = _pairs(a, b, paired)
    area_a, area_b = a.size[:, :2].prod(axis=1), b.size[:, :2].prod(axis=1)
    return _over_union(_shared_areas(a, b, i, j), area_a[i], area_b[j])


def iou_3d(a: Boxes, b: Boxes, *, paired: bool = False) -> Floats:
    """IoU of volumes: (A, B), or (N,) for `paired` rows. A box with no volume overlaps nothing."""
    i, j = _pairs(a, b, paired)
    height_a, height_b = a.size[i, 2], b.size[j, 2]
    reach = (height_a + height_b) / 2 - np.abs(a.centre[i, 2] - b.centre[j, 2])
    shared = _shared_areas(a, b, i, j) * np.minimum(reach, np.minimum(height_a, height_b))
    return _over_union(shared, a.size.prod(axis=1)[i], b.size.prod(axis=1)[j])


def suppress(boxes: Boxes, scores: Floats, max_iou: float) -> Ints:
    """The rows, best first, that overlap no better kept box by more than `max_iou` from above."""
    order = np.argsort(-scores, kind="stable")
    ranked = boxes[order]
    return order[_unbeaten(iou_bev(ranked, ranked) > max_iou)]


def rectangles(boxes: Boxes) -> Floats:
    """(N, 5) x, y, length, width and yaw: what `shared_area` takes."""
    return np.column_stack([boxes.xy, boxes.size[:, :2], boxes.yaw]).astype(np.float64)


@jit
def shared_area(a: Floats, b: Floats) -> float:
    """The area common to two `rectangles`. For use inside other compiled loops.

    The outline of `a` is moved into the frame of `b`, where `b` is axis-aligned. By Green's
    theorem the shared area is then a sum over the edges of `a`, each clamped to `b`. That is
    continuous in its inputs, so coincident edges need no tolerance and no special case.
    """
    dx, dy = a[0] - b[0], a[1] - b[1]
    reach = np.sqrt(a[2] * a[2] + a[3] * a[3]) + np.sqrt(b[2] * b[2] + b[3] * b[3])
    if not (4 * (dx * dx + dy * dy) < reach * reach and min(a[2], a[3], b[2], b[3]) > 0):
        return 0.0
    cos, sin = np.cos(b[4]), np.sin(b[4])
    x, y = cos * dx + sin * dy, cos * dy - sin * dx
    cos, sin = np.cos(a[4] - b[4]) / 2, np.sin(a[4] - b[4]) / 2
    fx, fy, lx, ly = cos * a[2], sin * a[2], -sin * a[3], cos * a[3]
    xs = (x + fx + lx, x - fx + lx, x - fx - lx, x + fx - lx)
    ys = (y + fy + ly, y - fy + ly, y - fy - ly, y + fy - ly)
    area = 0.0
    for k in range(4):
        area -= _under_edge(xs[k - 1], ys[k - 1], xs[k], ys[k], b[2] / 2, b[3] / 2)
    # What is left of an exact zero after rounding is no overlap.
    return area if area > 1e-12 * b[2] * b[3] else 0.0


@jit
def _under_edge(x0: float, y0: float, x1: float, y1: float, half_x: float, half_y: float) -> float:
    """The integral of y dx along an edge, with x and y clamped to the half sizes."""
    start, end = min(max(x0, -half_x), half_x), min(max(x1, -half_x), half_x)
    if start == end:
        return 0.0
    first = y0 + (y1 - y0) * (start - x0) / (x1 - x0)
    last = y0 + (y1 - y0) * (end - x0) / (x1 - x0)
    low, high = min(first, last), max(first, last)
    floor, ceiling = min(max(low, -half_y), half_y), min(max(high, -half_y), half_y)
    if floor == ceiling:
        return (end - start) * floor
    below, within, above = floor - low, ceiling - floor, high - ceiling
    mean = (below * floor + within * (floor + ceiling) / 2 + above * ceiling) / (high - low)
    return (end - start) * mean


def _pairs(a: Boxes, b: Boxes, paired: bool) -> tuple[Ints, Ints]:
    if not paired:
        i, j = np.indices((len(a), len(b)))
        return i, j
    if len(a) != len(b):
        raise ValueError(f"Cannot pair {len(a)} boxes with {len(b)}.")
    return np.arange(len(a)), np.arange(len(b))


def _shared_areas(a: Boxes, b: Boxes, i: Ints, j: Ints) -> Floats:
    return _each_shared_area(rectangles(a), rectangles(b), i.ravel(), j.ravel()).reshape(i.shape)


@jit
def _each_shared_area(a: Floats, b: Floats, i: Ints, j: Ints) -> Floats:
    areas = np.empty(len(i))
    for pair in range(len(i)):
        areas[pair] = shared_area(a[i[pair]], b[j[pair]])
    return areas


def _over_union(shared: Floats, own_a: Floats, own_b: Floats) -> Floats:
    ratio = np.divide(shared, own_a + own_b - shared, out=np.zeros_like(shared), where=shared > 0)
    return np.minimum(ratio, 1.0)


@jit
def _unbeaten(overlaps: Bools) -> Bools:
    kept = np.ones(len(overlaps), np.bool_)
    for row in range(len(overlaps)):
        if kept[row]:
            for later in range(row + 1, len(overlaps)):
                kept[later] &= not overlaps[row, later]
    return kept
