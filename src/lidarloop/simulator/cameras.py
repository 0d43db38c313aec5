"""The ego's cameras, and their ray-cast pictures."""

from collections.abc import Callable, Mapping
from functools import cache, lru_cache

import numpy as np
from numpy.typing import NDArray

from lidarloop.geometry import Camera, Floats, Pose
from lidarloop.simulator.settings import SimulatorSettings
from lidarloop.simulator.solids import NOBODY, Solids, cast

_YAWS_DEG = {
    "ring_front_center": 0,
    "ring_front_left": 45,
    "ring_front_right": -45,
    "ring_side_left": 99,
    "ring_side_right": -99,
    "ring_rear_left": 153,
    "ring_rear_right": -153,
}
_FIELD_DEG = 80.0
_MOUNT_M = (1.3, 0.0, 1.65)

_SUN = np.array([0.48, 0.36, 0.8])
_HORIZON, _ZENITH = np.array([0.82, 0.87, 0.92]), np.array([0.25, 0.5, 0.9])
_HAZE_M = 500.0


@cache
def rig(settings: SimulatorSettings) -> Mapping[str, Camera]:
    """Level pinhole cameras, named as Argoverse 2's are."""
    width, height = settings.image_px, settings.image_px * 5 // 8
    focal_px = float(width / 2 / np.tan(np.radians(_FIELD_DEG / 2)))
    count = {"none": 0, "front": 1, "ring": len(_YAWS_DEG)}[settings.cameras]
    return {
        name: Camera(
            Pose.from_angles(np.radians([-90, 0, yaw_deg - 90]), _MOUNT_M),
            (focal_px, focal_px),
            (width / 2, height / 2),
            (width, height),
        )
        for name, yaw_deg in list(_YAWS_DEG.items())[:count]
    }


def photograph(
    camera: Camera, solids: Solids, ground_colours: Callable[[Floats], Floats] | None
) -> NDArray[np.uint8]:
    """(height, width, 3) RGB of solids in the ego frame, of which the first is the ground.

    `ground_colours` gives the (P, 3) RGB of (P, 3) points on the ground, if it is not plain.
    """
    width, height = camera.size_px
    origin, directions = camera.ego_from_camera.translation, _rays(camera)
    hits = cast(solids, origin, directions)
    colour = solids.colour.take(hits.solid, axis=0)
    if ground_colours:
        rays = np.flatnonzero(hits.solid == 0)
        points = origin + directions.take(rays, axis=0) * hits.distance_m[rays, None]
        colour[rays] = ground_colours(points)
    clear = np.exp(-hits.distance_m / _HAZE_M)
    light = 0.68 + 0.32 * (hits.normal @ _SUN)
    blue = np.where(hits.solid == NOBODY, directions[:, 2].clip(0, 1), 0)
    colour *= (255 * light * clear)[:, None]
    colour += np.column_stack([1 - clear - blue, blue]) @ (255 * np.array([_HORIZON, _ZENITH]))
    return colour.astype(np.uint8).reshape(height, width, 3)


@lru_cache(maxsize=len(_YAWS_DEG))
def _rays(camera: Camera) -> Floats:
    """(height * width, 3), through the middle of each pixel."""
    pixels = np.stack(np.meshgrid(*map(np.arange, camera.size_px)), axis=-1)
    return camera.rays(pixels.reshape(-1, 2) + 0.5)
