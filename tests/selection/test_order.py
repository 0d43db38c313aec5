import numpy as np
import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st

from lidarloop.geometry import Boxes, Grid
from lidarloop.scene import Forecasts, Predictions
from lidarloop.scene.candidates import Candidates
from lidarloop.selection import STRATEGIES, SelectionSettings, buying_order, candidates_of


def pool_of(scene, actors, entropy):
    actors, entropy = np.array(actors, float), np.array(entropy, float)
    return Candidates(
        np.array(scene, int), np.arange(len(scene)), actors, actors, entropy, 0 * entropy
    )


def order(pool, name="fine-grained", seed=0, **settings):
    rng = np.random.default_rng(seed)
    return buying_order(pool, STRATEGIES[name], SelectionSettings(**settings), rng).tolist()


def greedy(pool, fewest):
    """The rule, written the slow way."""
    left = sorted(
        range(len(pool)), key=lambda i: -pool.forecast_entropy[i] / max(pool.actors[i], 1)
    )
    taken = []
    while left:
        scene = pool.scene[left[0]]
        taken.append(left.pop(0))
        own = [i for i in left if pool.scene[i] == scene]
        while sum(pool.actors[i] for i in taken if pool.scene[i] == scene) < fewest and any(
            pool.actors[own]
        ):
            taken.append(own.pop(0))
            left.remove(taken[-1])
    return taken


@given(st.integers(0, 1000), st.integers(0, 40), st.integers(0, 6))
def test_fine_grained_is_greedy_by_entropy_over_cost_and_fills_the_scenes_it_opens(
    seed, size, fewest
):
    rng = np.random.default_rng(seed)
    pool = pool_of(rng.integers(0, 5, size), rng.integers(0, 4, size), rng.random(size))
    assert order(pool, actors_per_scene=fewest) == greedy(pool, fewest)


@pytest.mark.parametrize("name", STRATEGIES)
def test_each_region_comes_once_and_the_seed_decides_among_equals(name):
    pool = pool_of(np.arange(60) // 6, np.zeros(60), np.zeros(60))
    assert sorted(order(pool, name)) == list(range(60))
    assert order(pool, name, seed=1) == order(pool, name, seed=1) != order(pool, name, seed=2)


def test_candidates_are_the_cells_for_sale_that_hold_points_with_their_detections_entropy():
    grid = Grid(range_m=10, cells=2)
    points = np.array([[-5.0, -5], [5, -5], [5, 5]])
    boxes = Boxes.upright(
        [[5, 5, 0], [6, 6, 0], [5, -5, 0], [-5, -5, 0]], np.ones((4, 3)), np.zeros(4)
    )
    forecasts = Forecasts(np.full((4, 2), 0.5), np.zeros((4, 2, 10, 2)), np.ones((4, 2, 10)))
    found = Predictions(np.zeros(4, int), np.array([0.5, 1.0, 0.1, 0.9]), boxes, forecasts)
    pool = candidates_of(7, grid, shapely.box(0, -10, 10, 10), points, (points[:0], 1.0), found)
    assert (pool.cell.tolist(), pool.actors.tolist()) == ([2, 3], [0, 2])
    np.testing.assert_allclose(pool.forecast_entropy, [0, 2 * np.log(2)])
    np.testing.assert_allclose(pool.detection_entropy, [0, np.log(2)])
