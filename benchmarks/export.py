"""What an export keeps of partly labelled sweeps, beside keeping all points in the coverage.

Regions are bought at random, and the truth says which points are an unlabelled actor's.
"""

import os
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import shapely

from lidarloop import formats
from lidarloop.geometry import Grid, Ground
from lidarloop.scene import IGNORED, Classes
from lidarloop.scene.coverage import within
from lidarloop.scene.truth import Recording
from lidarloop.simulator import SimulatorSettings, simulate_log
from lidarloop.workflows.cropping import safe_points

PURCHASES = {"20% of 5 m": (20, 0.2), "30% of 25 m": (4, 0.3), "whole scenes": (1, 1.0)}
GROUND_M = 0.2


def counts(recording: Recording, grid: Grid, share: float, rng: np.random.Generator) -> Iterator:
    """For each scene: in the coverage and kept, by unlabelled actors, ground and the rest."""
    truth = recording.truth()
    for scene in recording.log.scenes():
        sweep, seen = scene.sweep(), truth.observations
        now, points = seen[seen.timestamp_ns == scene.timestamp_ns], sweep.points
        bought = grid.polygons(np.flatnonzero(rng.random(grid.count) < share))
        area = shapely.union_all(bought) & truth.coverage(scene.timestamp_ns)
        known, wanted = within(area, now.boxes.xy), Classes().index_of(now.category) != IGNORED
        kept = safe_points(sweep, area, now.boxes[known & wanted], now.boxes[known & ~wanted])
        inside = now.boxes.contains(points)
        other, actor = ~inside[known & wanted].any(axis=0), inside.any(axis=0)
        high = points[:, 2] - Ground.under(points).z_at(points) > GROUND_M
        kinds = other & np.array([actor & high, actor & ~high, ~actor & ~high, ~actor & high])
        yield [(kinds & mask).sum(axis=1) for mask in (within(area, points[:, :2]), kept)]


def main() -> None:
    data, settings = Path(os.environ["LIDARLOOP_TEST_DATA"]), SimulatorSettings(cameras="none")
    sources = {
        "argoverse": formats.read(data / "argoverse"),
        "kitti-tracking": formats.read(data / "kitti-tracking"),
        "kitti-raw": formats.read(data / "kitti-raw"),
        "simulated": [simulate_log(1, index, settings) for index in range(8)],
    }
    print("points in unlabelled actors' boxes, above the ground + on it: in the coverage -> kept")
    for name, recordings in sources.items():
        for purchase, (cells, share) in PURCHASES.items():
            grid, rng = Grid(cells=cells), np.random.default_rng(1)
            scenes = [row for r in recordings for row in counts(r, grid, share, rng)]
            covered, kept = np.sum(scenes, axis=0)
            print(
                f"{name}, {len(scenes)} scenes, {purchase}: {covered[0]} + {covered[1]} -> "
                f"{kept[0]} + {kept[1]}; keeps {kept[2] / covered[2]:.0%} of the ground and "
                f"{kept[3] / covered[3]:.0%} of other background"
            )


if __name__ == "__main__":
    main()
