"""Convex solids with materials, and the ray caster that LiDARs and cameras share."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from lidarloop.geometry import Floats, Ints, Pose, Rows, jit

NOBODY = -1
"""The owner of scenery, and the solid of a ray that hit nothing."""

_AZIMUTH_BINS = 720
_HEIGHT_BINS = 32

# A part's planes, each as a blend of its front, back, left, right, top and bottom faces. The
# faces come first, then the upright edges (twice each), the level edges, and the corners.
_FACES = np.eye(6)
_ENDS, _SIDES, _CAPS = _FACES[:2], _FACES[2:4], _FACES[4:]
_BLENDS = np.array(
    [
        *_FACES,
        *(end * a + side * b for end in _ENDS for side in _SIDES for a, b in ((2, 1), (1, 2))),
        *(wall + cap for wall in _FACES[:4] for cap in _CAPS),
        *(end + side + cap for end in _ENDS for side in _SIDES for cap in _CAPS),
    ]
)


class Material(NamedTuple):
    """How a solid looks to a LiDAR and to a camera."""

    reflectivity: float
    """From 0 to 1, which is a retroreflector."""
    colour: tuple[float, float, float]
    """Red, green and blue from 0 to 1."""
    echo: float = 1.0
    """The chance that a pulse which stops here comes back. Dark gloss paint loses many."""
    opacity: float = 1.0
    """The chance that a pulse stops here. Glass and wire fences let most through."""
    depth_m: float = 0.0
    """How far a pulse goes in, on average, before it stops: above zero for foliage."""


class Part(NamedTuple):
    """A block from a level rectangle up to another, with rounded edges."""

    material: Material
    z: tuple[float, float]
    """Bottom and top."""
    base: tuple[float, float, float, float]
    """Back, front, right and left: the least and greatest x, then y."""
    top: tuple[float, float, float, float] | None = None
    """The same as `base` if not given."""
    rounding: tuple[float, float, float] = (0.0, 0.0, 0.0)
    """The edges' radii along x, y and z. Half the block's size makes it an ellipsoid."""


@dataclass(frozen=True, eq=False)
class Solids(Rows):
    """N convex solids. Each keeps its shape in a frame of its own, so posing them is cheap."""

    planes: Floats
    """(N, 30, 4) float32 unit normals and offsets: inside, normal . point <= offset."""
    plane_count: Ints
    """(N,) how many of the planes are in use."""
    bounds: Floats
    """(N, 2, 3) the least and greatest corner of a box around each, in its own frame."""
    rotation: Floats
    translation: Floats
    """With `rotation`: `frame_from_solid`."""
    surface: Floats
    """(N, 4) reflectivity, echo, opacity and depth, as in `Material`."""
    colour: Floats
    """(N, 3) RGB from 0 to 1."""
    owner: Ints
    """(N,) the index of the actor that each belongs to, or `NOBODY`."""

    @classmethod
    def of(cls, parts: Sequence[Part]) -> Self:
        """Solids in the frame that the parts are described in, owned by `NOBODY`."""
        table = np.array(
            [
                (*z, *base, *(top or base), *rounding, look[0], *look[2:], *look.colour)
                for look, z, base, top, rounding in parts
            ],
            np.float64,
        ).reshape(-1, 20)
        count = len(table)
        return cls(
            *_shape(table, _BLENDS),
            np.tile(np.eye(3), (count, 1, 1)),
            np.zeros((count, 3)),
            table[:, 13:17].copy(),
            table[:, 17:].copy(),
            np.full(count, NOBODY),
        )

    def transformed(self, new_from_old: Pose) -> Self:
        """The same solids in another frame, by one pose or by one pose a solid."""
        moved = new_from_old @ Pose(self.rotation, self.translation)
        return replace(self, rotation=moved.rotation, translation=moved.translation)

    def owned_by(self, owner: int | Ints) -> Self:
        """The same solids with one owner, or one owner each."""
        return replace(self, owner=np.full(len(self), owner))


@dataclass(frozen=True, eq=False)
class Hits(Rows):
    """What each of R rays met first."""

    distance_m: Floats
    """(R,); infinite where it met nothing."""
    solid: Ints
    """(R,) the row of the solid, or `NOBODY`."""
    normal: Floats
    """(R, 3) the unit normal of the surface; zero where it met nothing."""


def cast(
    solids: Solids,
    origin: Floats,
    directions: Floats,
    range_m: float = np.inf,
    rng: np.random.Generator | None = None,
) -> Hits:
    """Follow (R, 3) unit directions from one origin. A solid around the origin is not seen.

    With `rng` the rays are laser pulses, which may pass through glass and into foliage.
    Without it every solid is opaque.
    """
    directions = np.ascontiguousarray(directions, np.float64)
    azimuth = np.arctan2(*directions[:, 1::-1].T.astype(np.float32))
    luck = np.zeros(len(directions)) if rng is None else rng.random(len(directions))
    return Hits(
        *_cast(
            solids.planes,
            solids.plane_count,
            solids.bounds,
            np.ascontiguousarray(solids.rotation),
            solids.translation - origin,
            solids.surface,
            directions,
            azimuth,
            luck,
            float(range_m),
        )
    )


@jit
def _shape(table: Floats, blends: Floats) -> tuple[Floats, Ints, Floats]:
    """Each part is a smaller block swept by an ellipsoid; its planes are tangent to that."""
    planes = np.zeros((len(table), len(blends), 4), np.float32)
    counts, bounds = np.empty(len(table), np.int64), np.empty((len(table), 2, 3))
    faces = np.zeros((6, 3))
    faces[0, 0], faces[1, 0], faces[2, 1], faces[3, 1], faces[4, 2], faces[5, 2] = (1.0, -1.0) * 3
    for part in range(len(table)):
        row = table[part]
        rx, ry, rz = max(row[10], 1e-6), max(row[11], 1e-6), max(row[12], 1e-6)
        for face in range(4):  # Walls lean by as much as the top is set in from the base.
            side = face ^ 1
            faces[face, 2] = (row[2 + side] - row[6 + side]) / (row[1] - row[0]) * (-1) ** face
        for axis in range(2):
            bounds[part, 0, axis] = min(row[2 + 2 * axis], row[6 + 2 * axis])
            bounds[part, 1, axis] = max(row[3 + 2 * axis], row[7 + 2 * axis])
        bounds[part, 0, 2], bounds[part, 1, 2] = row[0], row[1]
        counts[part] = len(blends) if row[12] > 0 else 14 if row[10] > 0 else 6
        for plane in range(counts[part]):
            x = y = z = 0.0
            for face in range(6):
                weight = blends[plane, face] / (rx if face < 2 else ry if face < 4 else rz)
                x, y = x + weight * faces[face, 0], y + weight * faces[face, 1]
                z += weight * faces[face, 2]
            length = np.sqrt(x * x + y * y + z * z)
            x, y, z, reach = x / length, y / length, z / length, -np.inf
            for level in range(2):
                at = 2 + 4 * level
                along = max(x * (row[at] + rx), x * (row[at + 1] - rx))
                across = max(y * (row[at + 2] + ry), y * (row[at + 3] - ry))
                reach = max(reach, along + across + z * (row[level] + rz * (1 - 2 * level)))
            reach += np.sqrt((x * rx) ** 2 + (y * ry) ** 2 + (z * rz) ** 2)
            out = planes[part, plane]
            out[0], out[1], out[2], out[3] = x, y, z, reach
    return planes, counts, bounds


@jit
def _cast(
    planes: Floats,
    plane_count: Ints,
    bounds: Floats,
    rotation: Floats,
    translation: Floats,
    surface: Floats,
    directions: Floats,
    azimuth: Floats,
    luck: Floats,
    range_m: float,
) -> tuple[Floats, Ints, Floats]:
    """Rays start at zero. Each solid is tried only against the rays in its patch of the sky."""
    rays = len(directions)
    distance, hit, normal = np.full(rays, np.inf), np.full(rays, NOBODY), np.zeros((rays, 3))
    order, starts, lowest, per_height = _sort_into_bins(directions, azimuth)
    posed = np.empty((planes.shape[1], 4))
    for solid in range(len(planes)):
        r, t = rotation[solid], translation[solid]
        left, right, low, high, nearest = _patch(bounds[solid], r, t)
        first = max(int(np.floor((low - lowest) * per_height)), 0)
        last = min(int(np.floor((high - lowest) * per_height)), _HEIGHT_BINS - 1)
        if nearest > range_m or last < first:
            continue
        count, opacity, depth_m = plane_count[solid], surface[solid, 2], surface[solid, 3]
        for k in range(count):
            p = planes[solid, k]
            posed[k, 3] = p[3]
            for axis in range(3):
                posed[k, axis] = r[axis, 0] * p[0] + r[axis, 1] * p[1] + r[axis, 2] * p[2]
                posed[k, 3] += posed[k, axis] * t[axis]
        for column in range(_column(right), min(_column(left) + 1, _column(right) + _AZIMUTH_BINS)):
            cell = column % _AZIMUTH_BINS * _HEIGHT_BINS
            for slot in range(starts[cell + first], starts[cell + last + 1]):
                ray = order[slot]
                enter, leave, face = 0.0, min(distance[ray], range_m), -1
                if leave < nearest:
                    continue
                x, y, z = directions[ray, 0], directions[ray, 1], directions[ray, 2]
                for k in range(count):
                    slope = posed[k, 0] * x + posed[k, 1] * y + posed[k, 2] * z
                    if slope >= 0:
                        if slope * leave > posed[k, 3]:
                            leave = posed[k, 3] / slope if slope > 0 else -1.0
                    elif slope * enter > posed[k, 3]:
                        enter, face = posed[k, 3] / slope, k
                    if enter > leave:
                        break
                if face < 0 or enter > leave:
                    continue
                if opacity < 1 or depth_m > 0:
                    chance = luck[ray] * (1009 + 2 * solid) % 1.0  # A new draw for each solid.
                    if chance > opacity:
                        continue
                    enter -= depth_m * np.log(1 - chance / opacity)
                if enter <= leave:
                    distance[ray], hit[ray] = enter, solid
                    for axis in range(3):
                        normal[ray, axis] = posed[face, axis]
    return distance, hit, normal


@jit
def _column(azimuth: float) -> int:
    return int(np.floor(azimuth * (_AZIMUTH_BINS / (2 * np.pi))))


@jit
def _sort_into_bins(directions: Floats, azimuth: Floats) -> tuple[Ints, Ints, float, float]:
    """A counting sort by azimuth and then by z: the order, each bin's start, and the z scale."""
    lowest, highest = 1.0, -1.0
    for ray in range(len(directions)):
        lowest, highest = min(lowest, directions[ray, 2]), max(highest, directions[ray, 2])
    per_height = _HEIGHT_BINS / (abs(highest - lowest) + 1e-6)
    cells = np.empty(len(directions), np.int64)
    starts = np.zeros(_AZIMUTH_BINS * _HEIGHT_BINS + 2, np.int64)
    for ray in range(len(directions)):
        row = int((directions[ray, 2] - lowest) * per_height)
        cells[ray] = _column(np.float64(azimuth[ray])) % _AZIMUTH_BINS * _HEIGHT_BINS + row
        starts[cells[ray] + 2] += 1
    for cell in range(2, len(starts)):
        starts[cell] += starts[cell - 1]
    order = np.empty(len(directions), np.int64)
    for ray in range(len(directions)):
        order[starts[cells[ray] + 1]] = ray
        starts[cells[ray] + 1] += 1
    return order, starts, lowest, per_height


@jit
def _patch(bounds: Floats, r: Floats, t: Floats) -> tuple[float, float, float, float, float]:
    """Limits on the azimuth (left, right), unit z (low, high) and distance of a posed box."""
    corners = np.empty((8, 3))
    for corner in range(8):
        x, y, z = bounds[corner & 1, 0], bounds[corner >> 1 & 1, 1], bounds[corner >> 2, 2]
        for axis in range(3):
            corners[corner, axis] = r[axis, 0] * x + r[axis, 1] * y + r[axis, 2] * z + t[axis]
    cx, cy = corners[0, 0] + corners[7, 0], corners[0, 1] + corners[7, 1]
    left, right, bottom, top, farthest = 0.0, 0.0, np.inf, -np.inf, 0.0
    for corner in range(8):
        x, y, z = corners[corner, 0], corners[corner, 1], corners[corner, 2]
        angle = np.arctan2(cx * y - cy * x, cx * x + cy * y)
        left, right = max(left, angle), min(right, angle)
        bottom, top, farthest = min(bottom, z), max(top, z), max(farthest, np.hypot(x, y))
    if left - right > 3.1 or cx == cy == 0:  # It lies over, under or around the origin.
        left, right, nearest = np.pi, -np.pi, 1e-9
    else:
        left, right = left + np.arctan2(cy, cx) + 1e-6, right + np.arctan2(cy, cx) - 1e-6
        cos, sin, nearest = np.cos((left + right) / 2), np.sin((left + right) / 2), np.inf
        for corner in range(8):
            nearest = min(nearest, corners[corner, 0] * cos + corners[corner, 1] * sin)
    low = bottom / np.hypot(bottom, nearest if bottom < 0 else farthest)
    high = top / np.hypot(top, nearest if top > 0 else farthest)
    return left, right, low, high, nearest
