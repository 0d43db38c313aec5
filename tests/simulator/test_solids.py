import numpy as np
import pytest

from lidarloop.geometry import Pose
from lidarloop.simulator.solids import NOBODY, Material, Part, Solids, cast

GREY = Material(0.3, (0.5, 0.5, 0.5))
AHEAD = np.tile([1.0, 0, 0], (4000, 1))


def wall(x, material=GREY, thickness=0.1):
    return Part(material, (-1, 1), (x, x + thickness, -1, 1))


def unit(vectors):
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)


@pytest.mark.parametrize("seed", range(5))
def test_culling_loses_no_hit_that_trying_every_box_finds(seed):
    rng = np.random.default_rng(seed)
    half = np.exp(rng.uniform(-2, 2.5, (40, 3)))
    poses = Pose.from_angles(rng.uniform(-3, 3, (40, 3)), rng.normal(0, 15, (40, 3)))
    solids = Solids.of([Part(GREY, (-z, z), (-x, x, -y, y)) for x, y, z in half])
    origin, rays = rng.normal(0, 2, 3), unit(rng.normal(size=(3000, 3)))

    start = poses.inverse().apply(origin)[:, None]
    local = rays @ poses.rotation
    ends = np.array([(side * half[:, None] - start) / local for side in (-1, 1)])
    enter, leave = ends.min(axis=0).max(axis=2), ends.max(axis=0).min(axis=2)
    expected = np.where((enter > 0) & (enter <= leave), enter, np.inf)

    hits = cast(solids.transformed(poses), origin, rays)
    met = np.isfinite(expected.min(axis=0))
    assert 300 < met.sum() < 3000
    np.testing.assert_allclose(hits.distance_m, expected.min(axis=0), rtol=1e-3)
    assert (hits.solid == np.where(met, expected.argmin(axis=0), NOBODY)).all()
    assert ((hits.normal * rays).sum(axis=1)[met] < 0).all()


def test_a_fully_rounded_part_is_nearly_its_ellipsoid():
    radii = np.array([2.0, 0.5, 1.0])
    solid = Solids.of([Part(GREY, (-1, 1), (-2, 2, -0.5, 0.5), None, tuple(radii))])
    origin = np.array([-9.0, 4, 3])
    rays = unit(np.random.default_rng(0).normal(0, 0.7, (2000, 3)) - origin)
    hits = cast(solid, origin, rays)
    met = hits.solid == 0
    reach = np.linalg.norm((origin + rays[met] * hits.distance_m[met, None]) / radii, axis=1)
    assert 0.999 < reach.min() < reach.max() < 1.15


def test_pulses_pass_each_pane_by_its_own_chance_and_light_does_not():
    glass = GREY._replace(opacity=0.3)
    solids = Solids.of([wall(5, glass), wall(6, glass), wall(7)])
    pulses = cast(solids, np.zeros(3), AHEAD, rng=np.random.default_rng(0))
    assert np.bincount(pulses.solid) / len(AHEAD) == pytest.approx([0.3, 0.21, 0.49], abs=0.025)
    assert (cast(solids, np.zeros(3), AHEAD).solid == 0).all()


def test_pulses_go_into_foliage_by_its_depth():
    hedge = Solids.of([wall(5, GREY._replace(depth_m=0.4), thickness=9)])
    hits = cast(hedge, np.zeros(3), AHEAD, rng=np.random.default_rng(0))
    assert hits.distance_m.mean() == pytest.approx(5.4, abs=0.03)


def test_nothing_is_met_beyond_the_range_or_in_an_empty_world():
    assert cast(Solids.of([wall(5)]), np.zeros(3), AHEAD[:1], range_m=4.9).solid == NOBODY
    assert cast(Solids.of([]), np.zeros(3), AHEAD[:1]).solid == NOBODY
    assert len(cast(Solids.of([wall(5)]), np.zeros(3), AHEAD[:0])) == 0
