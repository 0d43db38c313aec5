import numpy as np
import pytest
from scipy.spatial.transform import Rotation, Slerp

from lidarloop.geometry import Pose, Trajectory

ROTATIONS = Rotation.random(50, rng=np.random.default_rng(0))
SHIFTS = np.random.default_rng(1).normal(size=(50, 3))
POSES = Pose(ROTATIONS.as_matrix(), SHIFTS)


def test_angles_and_quaternions_agree_with_scipy():
    angles, wxyz = ROTATIONS.as_euler("xyz"), ROTATIONS.as_quat(scalar_first=True)
    np.testing.assert_allclose(POSES.angles_rad, angles, atol=1e-9)
    np.testing.assert_allclose(np.abs((POSES.quaternion * wxyz).sum(axis=1)), 1)
    for made in (Pose.from_angles(angles, SHIFTS), Pose.from_quaternion(3 * wxyz, SHIFTS)):
        np.testing.assert_allclose(made.rotation, POSES.rotation, atol=1e-12)


def test_a_camera_that_looks_straight_down_keeps_its_rotation():
    down = Pose(Rotation.from_euler("xyz", [0.4, np.pi / 2, -1.1]).as_matrix(), np.zeros(3))
    again = Pose.from_quaternion(down.quaternion, down.translation)
    np.testing.assert_allclose(again.rotation, down.rotation, atol=1e-12)


def test_a_chain_applies_its_right_hand_side_first_and_an_inverse_undoes_it():
    a, b = POSES[0], POSES[1]
    np.testing.assert_allclose((a @ b).apply(SHIFTS), a.apply(b.apply(SHIFTS)))
    np.testing.assert_allclose(POSES.inverse().apply(POSES.apply(SHIFTS)), SHIFTS)


def test_a_trajectory_interpolates_like_scipy_at_real_timestamps():
    start_ns = 1_700_000_000_000_000_001
    trajectory = Trajectory(start_ns + 100 * np.arange(50), POSES)
    offsets = np.array([0, 1, 250, 3333, 4900])
    found = trajectory.at(start_ns + offsets)
    wanted = Slerp(100 * np.arange(50), ROTATIONS)(offsets).as_matrix()
    np.testing.assert_allclose(found.rotation, wanted, atol=1e-9)
    np.testing.assert_allclose(found.translation[2], SHIFTS[2:4].mean(axis=0))


def test_a_trajectory_holds_its_ends():
    found = Trajectory(np.arange(50), POSES).at(np.array([-9, 99]))
    np.testing.assert_allclose(found.translation, SHIFTS[[0, -1]])


def test_timestamps_must_rise():
    with pytest.raises(ValueError, match="rise"):
        Trajectory(np.array([1, 1]), POSES[:2])
