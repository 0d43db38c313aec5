import numpy as np
import pytest
import shapely

from lidarloop import formats
from lidarloop.geometry import Grid, Ground


@pytest.mark.parametrize("cells", [1, 7, 20])
def test_each_point_is_in_the_outline_of_its_cell_and_cells_tile_the_square(cells):
    grid, xy = Grid(range_m=35, cells=cells), np.random.default_rng(0).uniform(-35, 35, (300, 2))
    assert shapely.intersects_xy(grid.polygons(grid.cell_of(xy)), *xy.T).all()
    assert shapely.union_all(grid.polygons(np.arange(grid.count))).equals(grid.outline)
    assert grid.total(xy).sum() == 300


def test_points_outside_the_grid_are_in_no_cell():
    xy = np.array([[50.0, 0], [0, -50.01], [np.nan, 0], [-50, -50]])
    assert Grid().cell_of(xy).tolist() == [-1, -1, -1, 0]


def test_the_ground_is_found_on_a_slope_under_roofs_and_over_stray_reflections():
    rng = np.random.default_rng(0)
    xy = rng.uniform(-45, 45, (30_000, 2))
    true_z = -1.7 + 0.04 * xy[:, 0] + 0.3 * np.sin(xy[:, 1] / 15)
    on_roof = (xy % 15 < (5, 3)).all(axis=1)
    z = true_z + 1.5 * on_roof - 3.0 * (rng.random(len(xy)) < 0.001)
    error = np.abs(Ground.under(np.column_stack([xy, z])).z_at(xy) - true_z)
    assert np.quantile(error, 0.95) < 0.1


def test_an_empty_cloud_has_level_ground():
    assert Ground.under(np.empty((0, 3))).z_at(np.zeros((1, 2))).tolist() == [0]


@pytest.mark.parametrize("folder", ["kitti-raw", "argoverse"])
def test_real_actors_stand_on_the_ground(real_data, folder):
    (recording,) = formats.read(real_data / folder)
    truth, gaps = recording.truth().observations, []
    for scene in recording.log.scenes(0.5):
        boxes = truth.boxes[(truth.timestamp_ns == scene.timestamp_ns) & (truth.boxes.range_m < 50)]
        ground_z = Ground.under(scene.sweep().points).z_at(boxes.xy)
        gaps += list(boxes.centre[:, 2] - boxes.size[:, 2] / 2 - ground_z)
    assert np.median(np.abs(gaps)) < 0.15
