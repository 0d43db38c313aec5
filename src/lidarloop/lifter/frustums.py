"""What the lifter keeps of a sweep for each 2D box.

A 2D box becomes four planes through the camera's centre, so nothing after this module knows of
lenses or pixels. Positions are measured from that centre, along the ego frame's axes.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
import PIL.Image
from numpy.typing import NDArray

from lidarloop.geometry import Bools, Camera, Floats, Ground, Ints, Rows, jit
from lidarloop.lifter.kinds import KINDS, Vocabulary
from lidarloop.scene import BoxStyle, ImageBoxes, Sweep

RANGES_M = np.geomspace(1.5, 220.0, 64)
"""The distances from the camera, seen from above, at which a frustum is profiled."""
CROP_PX = 32
GROUND_M = 0.2
"""A point lower than this above the ground is taken for ground."""

X, Y, Z, HEIGHT, CLAIMED, INTENSITY = range(6)
"""A cloud's columns, all in hundredths. A point is claimed if it lies in a nearer 2D box."""

_VOXEL_M = 0.2
_SLOTS = 1 << 14
_ANY_VEHICLE = KINDS.index("vehicle")
# Two places on each edge, as shares of the box, in the order that makes the normals point inwards.
_ON_EDGES = np.array(
    [
        [(0, 0.8), (0, 0.2)],
        [(0.2, 0), (0.8, 0)],
        [(1, 0.2), (1, 0.8)],
        [(0.8, 1), (0.2, 1)],
    ]
)


@dataclass(frozen=True, eq=False)
class Frustums(Rows):
    """N boxes. Their edges are in the order left, top, right, bottom."""

    cloud: NDArray[np.int16]
    """(N, P, 6): an even sample of the points in and beside each frustum, from left to right."""
    count: Ints
    """(N,) how many rows of each cloud are in use."""
    planes: Floats
    """(N, 4, 3) unit normals, pointing inwards."""
    cut: Bools
    """(N, 4): the edge is the image's border, so the object may go on beyond it."""
    hidden: Floats
    """(N, 4) the share of each edge that lies in a nearer box."""
    axis: Floats
    """(N, 3) the unit direction through the middle of the box."""
    pixel_rad: Floats
    ground_z: Floats
    """(N, 64) the ground under the axis, at `RANGES_M`."""
    camera: Floats
    """(N, 3) the camera's centre in the ego frame."""
    lidar: Floats
    """(N, 3) the LiDAR, from the camera."""
    kind: Ints
    rough_size: Floats
    """(N, 3) what the class name says of the length, width and height."""
    drawn: Bools
    crop: NDArray[np.uint8]
    """(N, CROP_PX, CROP_PX, 3) the picture in the box; (N, 0, 0, 3) if none is wanted."""

    @classmethod
    def of(
        cls,
        sweep: Sweep,
        camera: Camera,
        boxes: ImageBoxes,
        style: BoxStyle,
        vocabulary: Vocabulary,
        capacity: int,
    ) -> Self:
        """Cut a sweep by the boxes of one image, keeping up to `capacity` points for each."""
        ltrb, count, origin = boxes.ltrb, len(boxes), camera.ego_from_camera.translation
        corner, extent = ltrb[:, None, None, :2], (ltrb[:, 2:] - ltrb[:, :2])[:, None, None]
        on_edges = corner + _ON_EDGES * extent
        rays = camera.rays(on_edges)
        planes = _unit(np.cross(rays[:, :, 0], rays[:, :, 1]))
        axis = _unit(rays.sum(axis=(1, 2)))
        border_px = 1.5 if style == "projected" else 1.5 + 0.002 * camera.size_px[0]
        cut = np.hstack([ltrb[:, :2], camera.size_px - ltrb[:, 2:]]) <= border_px
        nearer = ltrb[None, :, 3] > ltrb[:, None, 3]  # What stands nearer reaches lower.
        within = (on_edges[..., None, :] > ltrb[:, :2] - 2) & (
            on_edges[..., None, :] < ltrb[:, 2:] + 2
        )
        hidden = (within.all(axis=-1) & nearer[:, None, None]).any(axis=-1).mean(axis=-1)

        kind, rough_size = vocabulary.meanings(boxes.category)
        largest = rough_size * np.where(kind == _ANY_VEHICLE, 2.4, 1.4)[:, None]
        points = np.ascontiguousarray(sweep.points, np.float32)
        ground = Ground.under(points)
        bearing = _unit(axis * (1, 1, 0))[:, None]
        below_axis = (origin + bearing * RANGES_M[:, None]).reshape(-1, 3)
        ground_z = ground.z_at(below_axis).reshape(count, len(RANGES_M)) - origin[2]

        cloud, used = np.zeros((count, capacity, 6), np.int16), np.zeros(count, np.int64)
        seen = np.ascontiguousarray((points - origin.astype(np.float32)).T)
        intensity = (
            np.full(len(points), -1, np.float32) if sweep.intensity is None else sweep.intensity
        )
        for row in range(count):
            # An object that the image cuts goes on beyond it, where the LiDAR may still see it.
            margins_m = np.where(cut[row], largest[row, [0, 2, 0, 2]], (0.7, 0.4, 0.7, 0.5))
            near = np.flatnonzero(_beside(seen, planes[row], margins_m))
            heights = points[near, 2] - ground.z_at(points.take(near, axis=0))
            columns = np.vstack(
                [seen.take(near, axis=1), heights, intensity[near]], dtype=np.float32
            )
            used[row] = _sample(columns, planes, row, nearer[row], largest[row], cloud[row])
        return cls(
            cloud,
            used,
            planes,
            cut,
            hidden,
            axis,
            np.full(count, 1 / camera.focal_px[0]),
            ground_z.astype(np.float32),
            np.tile(origin, (count, 1)),
            np.tile(sweep.origins.mean(axis=0) - origin, (count, 1)),
            kind,
            rough_size,
            np.full(count, style == "drawn"),
            np.zeros((count, 0, 0, 3), np.uint8),
        )

    @property
    def bearing_rad(self) -> Floats:
        return np.arctan2(self.axis[:, 1], self.axis[:, 0])

    @property
    def projected(self) -> Bools:
        """(N, 4): the edge bounds the 3D box, if it is not cut. KITTI draws pedestrians' sides."""
        sides = (self.kind == KINDS.index("pedestrian"))[:, None] & (True, False, True, False)
        return ~self.drawn[:, None] & ~sides

    @property
    def spread_rad(self) -> Floats:
        """(N, 2) the angles from the left edge to the right, and from the top to the bottom."""
        return np.arccos(-(self.planes[:, :2] * self.planes[:, 2:]).sum(axis=2).clip(-1, 1))

    def ground_at(self, range_m: Floats) -> Floats:
        """(N,) z of the ground at a distance along each frustum."""
        at = np.interp(range_m, RANGES_M, np.arange(len(RANGES_M))).clip(max=len(RANGES_M) - 1.001)
        rows, before, share = np.arange(len(self)), at.astype(int), at % 1
        return (1 - share) * self.ground_z[rows, before] + share * self.ground_z[rows, before + 1]


def crops(picture: NDArray[np.uint8] | None, camera: Camera, ltrb: Floats) -> NDArray[np.uint8]:
    """(N, CROP_PX, CROP_PX, 3), from a picture of any scale. They are grey without a picture."""
    cropped = np.full((len(ltrb), CROP_PX, CROP_PX, 3), 128, np.uint8)
    if picture is not None:
        image = PIL.Image.fromarray(picture)
        shares = (ltrb / np.tile(camera.size_px, 2)).clip(0, 1)
        for crop, window in zip(cropped, shares * np.tile(image.size, 2), strict=True):
            small = image.resize((CROP_PX, CROP_PX), PIL.Image.Resampling.BILINEAR, tuple(window))
            crop[:] = np.asarray(small)
    return cropped


@jit
def choose(weights: Floats, count: int, phase: float) -> Ints:
    """Up to `count` distinct rows, in order, spaced evenly by weight. None has a weight of zero."""
    gain, available, total = 0.0, 0, 0.0
    for weight in weights:
        available += weight > 0
    for _ in range(5 if available > count else 0):  # Chances stop at 1, so the gain is iterated.
        certain, rest = 0, 1e-9
        for weight in weights:
            if gain * weight >= 1:
                certain += 1
            else:
                rest += weight
        gain = max(gain, (count - certain) / rest)
    chosen, taken = np.empty(count, np.int64), 0
    for row in range(len(weights)):
        total += min(1.0, gain * weights[row]) if available > count else weights[row] > 0
        if taken < count and total > taken + phase:
            chosen[taken] = row
            taken += 1
    return chosen[:taken]


def _unit(vectors: Floats) -> Floats:
    return vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-12)


@jit
def _beside(seen: Floats, planes: Floats, margins_m: Floats) -> Bools:
    """Which of the (3, P) points lie outside no plane by more than its margin."""
    near = np.ones(seen.shape[1], np.bool_)
    xs, ys, zs = seen[0], seen[1], seen[2]
    for edge in range(4):
        a, b, c = (
            np.float32(planes[edge, 0]),
            np.float32(planes[edge, 1]),
            np.float32(planes[edge, 2]),
        )
        least = np.float32(-margins_m[edge])
        for point in range(len(near)):
            near[point] &= a * xs[point] + b * ys[point] + c * zs[point] > least
    return near


@jit
def _sample(
    columns: Floats, planes: Floats, row: int, nearer: Bools, largest: Floats, cloud: Ints
) -> int:
    """Fill `cloud` from (5, P) x, y, z, height and intensity. Returns how many rows it took.

    Every occupied voxel weighs the same, so a dense occluder cannot crowd out what is behind it.
    """
    points, own = columns.shape[1], planes[row]
    spread = np.sqrt(
        max(1 - (own[1, 0] * own[3, 0] + own[1, 1] * own[3, 1] + own[1, 2] * own[3, 2]) ** 2, 1e-9)
    )
    farthest_m = min(largest[2] / spread + largest[0], 300.0)
    slots, filled = np.empty(points, np.int64), np.zeros(_SLOTS, np.int32)
    for point in range(points):
        i, j = int(columns[0, point] / _VOXEL_M + 4096), int(columns[1, point] / _VOXEL_M + 4096)
        slots[point] = (i * 6151 + j * 389 + int(columns[2, point] / _VOXEL_M + 4096) * 53) % _SLOTS
        filled[slots[point]] += 1
    weights = np.empty(points)
    for point in range(points):
        x, y, z = columns[0, point], columns[1, point], columns[2, point]
        range_m = np.sqrt(x * x + y * y + z * z)
        weights[point] = (
            (range_m < 300)
            / filled[slots[point]]
            * (1.0 if _inside(own, x, y, z) else 0.35)
            * (1.0 if columns[3, point] > GROUND_M else 0.15)
            * (0.05 if range_m > farthest_m else 0.3 if range_m < 0.2 * farthest_m else 1.0)
        )
    chosen = choose(weights, len(cloud), 0.5)
    # An insertion sort by the share of the way from the left edge to the right one.
    across = np.empty(len(chosen))
    for taken in range(len(chosen)):
        point, at = chosen[taken], taken
        x, y, z = columns[0, point], columns[1, point], columns[2, point]
        key = (x * (own[0, 0] - own[2, 0]) + y * (own[0, 1] - own[2, 1])) / (np.hypot(x, y) + 1e-6)
        while at > 0 and across[at - 1] > key:
            across[at], chosen[at] = across[at - 1], chosen[at - 1]
            at -= 1
        across[at], chosen[at] = key, point
    for taken in range(len(chosen)):
        point = chosen[taken]
        for column in range(4):
            cloud[taken, column] = round(100 * columns[column, point])
        cloud[taken, INTENSITY] = round(100 * columns[4, point])
        x, y, z = columns[0, point], columns[1, point], columns[2, point]
        for other in range(len(planes)):
            if nearer[other] and _inside(planes[other], x, y, z):
                cloud[taken, CLAIMED] = 100
    return len(chosen)


@jit
def _inside(planes: Floats, x: float, y: float, z: float) -> bool:
    inside = True
    for edge in range(4):
        inside &= planes[edge, 0] * x + planes[edge, 1] * y + planes[edge, 2] * z >= 0
    return inside
