"""Clouds as files and messages store them, and the sweep that several of them make."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from lidarloop.formats.clouds import finite_sweep
from lidarloop.geometry import Floats, Pose
from lidarloop.scene import Sweep

MAX_POINTS = 50_000_000
"""In one cloud. A sweep of the densest LiDARs has about one million."""

_INTENSITY_NAMES = ("intensity", "i", "reflectivity", "reflectance", "remission", "intensities")


@dataclass(frozen=True, eq=False)
class Cloud:
    """Points in their own frame and precision. Some may be NaN."""

    points: Floats
    """(N, 3) metres."""
    intensity: Floats | None
    """(N,) on the sensor's own scale."""

    @classmethod
    def of_columns(cls, columns: NDArray[Any]) -> Self:
        """From (N, 3 or more) x, y, z and intensity."""
        intensity = columns[:, 3] if columns.shape[1] > 3 else None
        # Copying column by column is several times as fast as copying rows of three.
        return cls(np.column_stack([columns[:, 0], columns[:, 1], columns[:, 2]]), intensity)

    @classmethod
    def of_records(cls, records: NDArray[Any]) -> Self:
        """From (N,) records with named fields. For use inside `reading`."""
        fields = {name.casefold(): records[name] for name in records.dtype.names or ()}
        if missing := [axis for axis in "xyz" if axis not in fields]:
            raise ValueError(f"it has no field {', '.join(missing)}")
        intensity = next((fields[name] for name in _INTENSITY_NAMES if name in fields), None)
        return cls(np.column_stack([fields[axis] for axis in "xyz"]), intensity)

    def sweep(self) -> Sweep:
        """For a cloud that is in the ego frame already."""
        return finite_sweep(self.points, self.intensity, np.zeros((1, 3)))


def merged(parts: Sequence[tuple[Cloud, Pose]]) -> Sweep:
    """One sweep from the clouds of one or more LiDARs, each with its `ego_from_lidar`."""
    sweeps = [_mounted(cloud, ego_from_lidar) for cloud, ego_from_lidar in parts]
    if len(sweeps) == 1:
        return sweeps[0]
    levels = [np.zeros(len(s.points), "f4") if s.intensity is None else s.intensity for s in sweeps]
    return Sweep(
        np.concatenate([sweep.points for sweep in sweeps]),
        np.concatenate(levels) if any(s.intensity is not None for s in sweeps) else None,
        np.concatenate([sweep.origins for sweep in sweeps]),
    )


def _mounted(cloud: Cloud, ego_from_lidar: Pose) -> Sweep:
    points, intensity = cloud.points, cloud.intensity
    # Many drivers write a ray that met nothing as a point at the sensor itself.
    if not (echoed := (points[:, 0] != 0) | (points[:, 1] != 0) | (points[:, 2] != 0)).all():
        points, intensity = points[echoed], None if intensity is None else intensity[echoed]
    with np.errstate(invalid="ignore", over="ignore"):
        moved = ego_from_lidar.apply(points)
    return finite_sweep(moved, intensity, ego_from_lidar.translation[None])
