"""A spinning LiDAR."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from pydantic import Field

from lidarloop.geometry import Floats, Ints
from lidarloop.scene import Sweep
from lidarloop.settings import Settings
from lidarloop.simulator.solids import NOBODY, Solids, cast

_DARK = 0.1
"""The reflectivity for which data sheets state a range."""


class Lidar(Settings):
    """The sensor, and where it is mounted."""

    beams: int = Field(default=32, ge=1, le=256)
    elevation_deg: tuple[float, float] = (-25.0, 10.0)
    """The lowest and the highest beam."""
    crowding: float = Field(default=0.7, ge=0, lt=1)
    """0 spreads the beams evenly. Towards 1 they crowd at the horizon, as a VLP-32C's do."""
    azimuth_step_deg: float = Field(default=360 / 1024, ge=0.02, le=10)
    mount_m: tuple[float, float, float] = (1.3, 0.0, 1.9)
    """In the ego frame."""
    range_m: float = Field(default=100.0, gt=0)
    """Nothing further is seen. Dark and slanted surfaces fade sooner."""
    noise_m: float = Field(default=0.02, ge=0)
    """The standard deviation of a range."""
    dropout: float = Field(default=0.02, ge=0, lt=1)
    """The share of pulses that are lost whatever they hit."""

    @property
    def elevations_rad(self) -> Floats:
        """(beams,), rising."""
        low, high = np.radians(self.elevation_deg)
        reach = max(abs(low), abs(high), 1e-9)
        even = np.linspace(np.cbrt(low / reach), np.cbrt(high / reach), self.beams)
        crowded = reach * even**3
        return self.crowding * crowded + (1 - self.crowding) * np.linspace(low, high, self.beams)


@dataclass(frozen=True, eq=False)
class Scan:
    """A sweep, and what the simulator knows of each of its points."""

    sweep: Sweep
    owner: Ints
    """(P,) the owner of the solid that each point lies on."""
    beam: Ints
    """(P,) counted from the lowest."""


def scan(
    lidar: Lidar,
    solids: Solids,
    rng: np.random.Generator,
    azimuth_deg: tuple[float, float] = (-180.0, 180.0),
) -> Scan:
    """One turn, or a part of one, among solids in the ego frame. The ground is a solid too."""
    directions, origin = _directions(lidar, azimuth_deg), np.array(lidar.mount_m)
    hits = cast(solids, origin, directions, lidar.range_m, rng)
    rays = np.flatnonzero(hits.solid != NOBODY)
    solid, distance_m = hits.solid[rays], hits.distance_m[rays]
    facing = np.abs(np.einsum("ij,ij->i", hits.normal, directions))[rays]
    reflectivity, echo = solids.surface[:, 0][solid], solids.surface[:, 1][solid]
    # The echo weakens with slant and with the square of the range. Gloss loses more on the slant.
    strength = reflectivity / _DARK * (0.08 + facing) * (lidar.range_m / distance_m) ** 2
    chance = np.minimum(strength, 1) * (1 - (1 - echo) * (1.25 - 0.75 * facing))
    kept = np.flatnonzero(rng.random(len(rays)) < chance * (1 - lidar.dropout))
    range_noise, shimmer = rng.standard_normal((2, len(kept)), np.float32)
    points = directions.take(rays[kept], axis=0)
    points *= (distance_m[kept] + lidar.noise_m * range_noise)[:, None]
    intensity = (reflectivity * (0.6 + 0.4 * facing))[kept] * (1 + 0.15 * shimmer)
    sweep = Sweep(
        (points + origin).astype(np.float32), intensity.clip(0, 1).astype(np.float32), origin[None]
    )
    return Scan(sweep, solids.owner[solid[kept]], rays[kept] % lidar.beams)


@lru_cache(maxsize=4)
def _directions(lidar: Lidar, azimuth_deg: tuple[float, float]) -> Floats:
    """(columns * beams, 3). Beams are staggered within a column, as real lasers are."""
    stagger = np.arange(lidar.beams) * 0.382 % 1 * lidar.azimuth_step_deg
    azimuth = np.radians(np.arange(*azimuth_deg, lidar.azimuth_step_deg)[:, None] + stagger)
    azimuth, elevation = azimuth.astype(np.float32), lidar.elevations_rad
    directions = np.empty((*azimuth.shape, 3))
    directions[..., 0] = np.cos(azimuth) * np.cos(elevation)
    directions[..., 1] = np.sin(azimuth) * np.cos(elevation)
    directions[..., 2] = np.sin(elevation)
    return directions.reshape(-1, 3)
