import numpy as np
import pytest

from lidarloop.geometry import Boxes
from lidarloop.simulator import shapes
from lidarloop.simulator.lidar import Lidar, scan
from lidarloop.simulator.solids import NOBODY, Material, Part, Solids


def test_each_beam_draws_its_ring_on_the_ground():
    lidar = Lidar(beams=5, elevation_deg=(-25, -5), crowding=0, noise_m=0, dropout=0)
    seen = scan(lidar, shapes.ground(), np.random.default_rng(0))
    radius_m = np.linalg.norm(seen.sweep.points[:, :2] - lidar.mount_m[:2], axis=1)
    assert len(radius_m) == 5 * 1024
    assert radius_m == pytest.approx(1.9 / np.tan(np.radians(25 - 5 * seen.beam)), abs=1e-3)


def test_crowded_beams_keep_their_limits_and_gather_at_the_horizon():
    even, crowded = (np.degrees(Lidar(crowding=c).elevations_rad) for c in (0, 0.9))
    assert crowded[[0, -1]] == pytest.approx([-25, 10])
    assert (np.abs(crowded) < 3).sum() > 2 * (np.abs(even) < 3).sum()


def test_points_know_their_owner():
    rng, box = np.random.default_rng(0), Boxes.upright([12, 3, 0.75], [4.2, 1.8, 1.5], 0.5)
    car = shapes.body("car", box.size[0], rng).transformed(box.frame_from_box[0]).owned_by(7)
    seen = scan(Lidar(), Solids.concatenate([shapes.ground(), car]), rng)
    padded = Boxes(box.centre, box.size + 0.3, box.angles)
    assert (seen.owner == 7).sum() > 100
    assert padded.contains(seen.sweep.points[seen.owner == 7]).all()
    assert np.abs(seen.sweep.points[seen.owner == NOBODY, 2]).max() < 0.05


def test_dark_surfaces_fade_with_range_before_bright_ones():
    def points(reflectivity, x):
        wall = Solids.of([Part(Material(reflectivity, (0, 0, 0)), (0, 9), (x, x + 1, -9, 9))])
        return len(scan(Lidar(), wall, np.random.default_rng(0), (-30, 30)).owner)

    assert points(0.02, 20) == points(0.8, 20)
    assert 0 < points(0.02, 90) < 0.5 * points(0.8, 90)
