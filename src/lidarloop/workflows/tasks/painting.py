"""Making a scene's regions plain to see, in its cloud and in its images."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import shapely
from numpy.typing import NDArray

from lidarloop.geometry import Bools, Boxes, Camera, Floats, Ground, Ints, Pose, Rows
from lidarloop.geometry.boxes import EDGES
from lidarloop.scene import Area, Image, Scene, Sweep
from lidarloop.scene.coverage import within

_INSIDE_RGB = (255, 220, 0)
_OUTLINE_RGB = (255, 0, 255)
_BOX_RGB = (0, 255, 255)
_OUTLINE_STEP_M = 0.04
_STANDING_M = 0.3
_WINDOW_HEIGHT_M = 3.0
_DOTS_PER_EDGE = 200
_PATCHES = 150
"""Along a picture's longer side."""


@dataclass(frozen=True, eq=False)
class Highlight:
    """The ground to be labelled in one scene, in its ego frame."""

    scene: Scene
    areas: list[Area]
    sweep: Sweep
    inside: Bools
    """(P,): the sweep's points over that ground."""
    ground: Ground
    outline: Floats
    """(K, 3) points along its edge. They lie on the ground, where they cannot pass for an actor."""

    @classmethod
    def of(cls, scene: Scene, areas: list[Area]) -> Self:
        sweep, area = scene.sweep(), shapely.union_all(areas)
        ground = Ground.under(sweep.points)
        edge = shapely.boundary(shapely.get_parts(area))
        xy = shapely.get_coordinates(shapely.segmentize(edge, _OUTLINE_STEP_M))
        outline = np.column_stack([xy, ground.z_at(xy)]).astype(np.float32)
        return cls(scene, areas, sweep, within(area, sweep.points[:, :2]), ground, outline)

    def outlined(self) -> Sweep:
        """The sweep with the outline added, which shows even in a tool that has no colours."""
        sweep, intensity = self.sweep, self.sweep.intensity
        if intensity is not None:
            intensity = np.concatenate([intensity, np.ones(len(self.outline), np.float32)])
        return Sweep(np.concatenate([sweep.points, self.outline]), intensity, sweep.origins)

    def colours(self, outlined: Sweep) -> NDArray[np.uint8]:
        """(P + K, 3) RGB."""
        rgb = greys(outlined)
        rgb[np.flatnonzero(self.inside)] = _INSIDE_RGB
        rgb[len(self.inside) :] = _OUTLINE_RGB
        return rgb

    def windows(self, camera: Camera, image_ns: int) -> tuple[Floats, Bools]:
        """(N, 4) left, top, right and bottom of the space over each area; and which are in view."""
        low, high = np.split(shapely.bounds(self.areas), 2, axis=1)
        xy, heights = (low + high) / 2, np.full(len(low), _WINDOW_HEIGHT_M)
        centres = np.column_stack([xy, self.ground.z_at(xy) + heights / 2])
        spaces = Boxes.upright(centres, np.column_stack([high - low, heights]), 0 * heights)
        return camera.project_boxes(spaces.transformed(_then_from_now(self.scene, image_ns)))

    def picture(self, camera: Camera, image: Image) -> NDArray[np.uint8]:
        """Dimmed outside the areas' windows, with their outline, and dots on what stands in them.

        A window also shows what is behind its area. The dots tell the two apart.
        """
        pixels = image.read()
        painted = pixels // 2
        ltrb, in_view = self.windows(camera, image.timestamp_ns)
        corners = ltrb[in_view] * np.tile(_scale(pixels, camera), 2)
        for left, top, right, bottom in corners.round().astype(int):
            painted[top:bottom, left:right] = pixels[top:bottom, left:right]
        then_from_now, points = _then_from_now(self.scene, image.timestamp_ns), self.sweep.points
        standing = points[:, 2] > self.ground.z_at(points) + _STANDING_M
        solid = _Seen.of(then_from_now.apply(points[standing]), camera, painted)
        outline = _Seen.of(then_from_now.apply(self.outline), camera, painted)
        _dot(painted, outline.in_front_of(solid).uv, _OUTLINE_RGB)
        # One dot to a patch, for its nearest point, so that the actor under them stays visible.
        front = solid.nearest_of_each_patch()
        _dot(painted, front.uv[self.inside[standing][front.index]], _INSIDE_RGB)
        return painted


@dataclass(frozen=True, eq=False)
class _Seen(Rows):
    """Those of some points that fall in a picture."""

    index: Ints
    uv: Ints
    distance_m: Floats
    patch: Ints
    """(N,) numbers a coarse grid over the picture, which serves as a depth buffer."""

    @classmethod
    def of(cls, points: Floats, camera: Camera, picture: NDArray[np.uint8]) -> Self:
        uv, seen = camera.project(points)
        pixels = (uv[seen] * _scale(picture, camera)).astype(np.int64)
        column, row = pixels.T * _PATCHES // max(picture.shape)
        distance_m = np.linalg.norm(points[seen] - camera.ego_from_camera.translation, axis=1)
        return cls(np.flatnonzero(seen), pixels, distance_m, row * (_PATCHES + 1) + column)

    def nearest_of_each_patch(self) -> Self:
        order = np.argsort(self.distance_m, kind="stable")
        return self[order[np.unique(self.patch[order], return_index=True)[1]]]

    def in_front_of(self, others: Self) -> Self:
        depth_m = np.full((_PATCHES + 1) ** 2, np.inf)
        np.minimum.at(depth_m, others.patch, others.distance_m)
        return self[self.distance_m < depth_m[self.patch] + 1]


def with_boxes(scene: Scene, boxes: Boxes, camera: Camera, image: Image) -> NDArray[np.uint8]:
    """The picture with the edges of the scene's boxes, for a tool that does not draw them."""
    painted = image.read().copy()
    ends = boxes.corners()[:, EDGES]
    points = np.linspace(ends[:, :, 0], ends[:, :, 1], _DOTS_PER_EDGE).reshape(-1, 3)
    points = _then_from_now(scene, image.timestamp_ns).apply(points)
    _dot(painted, _Seen.of(points, camera, painted).uv, _BOX_RGB)
    return painted


def greys(sweep: Sweep) -> NDArray[np.uint8]:
    """(P, 3) RGB by intensity. The darkest still shows on a tool's black background."""
    level = np.full(len(sweep.points), 0.5) if sweep.intensity is None else sweep.intensity
    return np.repeat((110 + 145 * np.sqrt(level)).astype(np.uint8)[:, None], 3, axis=1)


def _then_from_now(scene: Scene, image_ns: int) -> Pose:
    trajectory = scene.log.trajectory
    return trajectory.between(image_ns, scene.timestamp_ns) if trajectory else Pose.identity()


def _scale(picture: NDArray[np.uint8], camera: Camera) -> Floats:
    """Pictures may be stored at another size than they were calibrated at."""
    return np.divide(picture.shape[1::-1], camera.size_px)


def _dot(picture: NDArray[np.uint8], uv: Ints, rgb: tuple[int, ...]) -> None:
    """Dots that grow with the picture, so that they survive JPEG and a small view."""
    height, width = picture.shape[:2]
    side = 1 + max(height, width) // 1000
    u, v = uv.T
    for down, across in np.ndindex(side, side):
        picture[np.minimum(v + down, height - 1), np.minimum(u + across, width - 1)] = rgb
