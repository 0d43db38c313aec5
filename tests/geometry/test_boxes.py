import numpy as np
import pytest
from scipy.spatial import Delaunay

from lidarloop.geometry import Boxes, Pose

RNG = np.random.default_rng(0)
TILTED = Boxes(
    RNG.normal(size=(20, 3)), RNG.uniform(1, 4, (20, 3)), RNG.uniform(-1.5, 1.5, (20, 3))
)
POINTS = RNG.normal(size=(500, 3))


def test_points_in_tilted_boxes_are_those_in_the_hull_of_their_corners():
    wanted = [Delaunay(corners).find_simplex(POINTS) >= 0 for corners in TILTED.corners()]
    np.testing.assert_array_equal(TILTED.contains(POINTS), wanted)
    assert TILTED.count_points(POINTS).min() > 0


def test_a_change_of_frame_moves_boxes_and_points_alike():
    pose = Pose.from_angles([0.2, -0.4, 2.0], [10, -5, 3])
    np.testing.assert_allclose(TILTED.transformed(pose).corners(), pose.apply(TILTED.corners()))


def test_yaw_turns_the_front_to_the_left():
    front_left = Boxes.upright([0, 0, 0], [4, 2, 1], np.pi / 2).footprints()[0, 0]
    np.testing.assert_allclose(front_left, [-1, 2])


def test_columns_are_indexed_as_one_and_checked():
    joined = Boxes.concatenate([TILTED[5:], TILTED[[0]]])
    np.testing.assert_array_equal(joined.size[-1], TILTED.size[0])
    with pytest.raises(ValueError, match="different lengths"):
        Boxes(TILTED.centre, TILTED.size[1:], TILTED.angles)
