"""What every reader of point clouds shares."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from lidarloop.geometry import Floats, Pose
from lidarloop.scene import Sweep

MAX_POINTS = 50_000_000
"""In one cloud. A sweep of the densest LiDARs has about one million."""

_INTENSITY_NAMES = ("intensity", "i", "reflectivity", "reflectance", "remission", "intensities")


@dataclass(frozen=True, eq=False, kw_only=True)
class CleanedSweep(Sweep):
    """A sweep that remembers what was done to its file's values."""

    dropped_points: int
    """Those that were NaN or infinite."""
    blank_points: int = 0
    """Those at the sensor itself, which is how many drivers write a ray that met nothing."""
    full_scale: int
    """The stored intensity that became 1: either 1 or 255."""
    cut_intensities: int
    """Those that were NaN, negative or above the full scale."""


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

    def sweep(self) -> CleanedSweep:
        """For a cloud that is in the ego frame already."""
        return finite_sweep(self.points, self.intensity, np.zeros((1, 3)))

    def mounted(self, ego_from_lidar: Pose) -> CleanedSweep:
        """For a cloud in the frame of its LiDAR."""
        points, intensity = self.points, self.intensity
        echoed = (points[:, 0] != 0) | (points[:, 1] != 0) | (points[:, 2] != 0)
        if np.count_nonzero(~echoed) > 1:
            points, intensity = points[echoed], None if intensity is None else intensity[echoed]
        with np.errstate(invalid="ignore", over="ignore"):
            moved = ego_from_lidar.apply(points)
        sweep = finite_sweep(moved, intensity, ego_from_lidar.translation[None])
        return replace(sweep, blank_points=len(self.points) - len(points))


def finite_sweep(points: Floats, intensity: Floats | None, origins: Floats) -> CleanedSweep:
    """A sweep of those (N, 3) points that are finite, from intensities of 0 to 1 or 0 to 255."""
    stored, full_scale, cut = len(points), 1, 0
    with np.errstate(invalid="ignore", over="ignore"):
        points = np.ascontiguousarray(points, np.float32)
        if not np.isfinite(points).all():
            finite = np.isfinite(points).all(axis=1)
            points, intensity = points[finite], None if intensity is None else intensity[finite]
        if intensity is not None:
            levels = intensity.astype(np.float32)
            if 2 * np.count_nonzero(levels > 1) > np.count_nonzero(levels):
                levels /= (full_scale := 255)
            intensity = np.fmin(np.fmax(levels, 0), 1)  # `fmax` makes NaN zero.
            cut = int(np.count_nonzero(intensity != levels))
    return CleanedSweep(
        points,
        intensity,
        origins,
        dropped_points=stored - len(points),
        full_scale=full_scale,
        cut_intensities=cut,
    )


def merged(sweeps: Sequence[CleanedSweep]) -> CleanedSweep:
    """The sweeps of one or more LiDARs, all in one ego frame, as one."""
    if len(sweeps) == 1:
        return sweeps[0]
    levels = [np.zeros(len(s.points), "f4") if s.intensity is None else s.intensity for s in sweeps]
    return CleanedSweep(
        np.concatenate([sweep.points for sweep in sweeps]),
        np.concatenate(levels) if any(s.intensity is not None for s in sweeps) else None,
        np.concatenate([sweep.origins for sweep in sweeps]),
        dropped_points=sum(sweep.dropped_points for sweep in sweeps),
        blank_points=sum(sweep.blank_points for sweep in sweeps),
        full_scale=sweeps[0].full_scale,
        cut_intensities=sum(sweep.cut_intensities for sweep in sweeps),
    )
