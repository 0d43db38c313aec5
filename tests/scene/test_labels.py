import numpy as np
import pytest

from lidarloop.geometry import Boxes, Pose, Trajectory
from lidarloop.scene import FUTURE_S, IGNORED, Action, Classes, Log, Observations, Scene


def nanoseconds(times_s):
    return np.round(np.asarray(times_s) * 1e9).astype(np.int64)


def log_at(times_s, poses=True):
    """The ego starts at the origin, and drives on while it turns left."""
    t = np.arange(0, 20, 0.05)
    world_from_ego = Pose.from_angles(np.outer(t, [0, 0, 0.2]), np.outer(t, [6, 1, 0]))
    trajectory = Trajectory(nanoseconds(t), world_from_ego) if poses else None
    return Log("log", nanoseconds(times_s), lambda time: None, trajectory)


def track(times_s, velocity=(3, 0), yaw_rate=0.0, category="car"):
    """An actor that starts at (10, 5) in the world, as seen from the ego of each time."""
    t, count = np.asarray(times_s), len(times_s)
    centres = np.array([10, 5, 0]) + np.outer(t, [*velocity, 0])
    boxes = Boxes.upright(centres, np.tile([4, 2, 1.5], (count, 1)), yaw_rate * t)
    boxes = boxes.transformed(log_at([0]).trajectory.at(nanoseconds(t)).inverse())
    names = np.full(count, "a"), np.full(count, category)
    return Observations(nanoseconds(t), *names, boxes, np.ones(count))


def labels_of(observations, poses=True):
    return observations.labels(Scene(log_at([0], poses), 0), Classes())


@pytest.mark.parametrize("period_s", [0.1, 0.1036, 0.2, 0.495, 0.5, 1.0])
def test_a_future_is_where_the_actor_goes_however_the_ego_moves_and_the_clock_ticks(period_s):
    labels = labels_of(track(np.arange(0, 5.01, period_s))[::-1])
    assert labels.future_seen.all()
    np.testing.assert_allclose(labels.future_xy[0], (10, 5) + np.outer(FUTURE_S, (3, 0)), atol=1e-6)
    assert labels.speed_mps.item() == pytest.approx(3)


def test_steps_in_a_gap_or_after_the_end_of_a_track_are_not_seen():
    seen = labels_of(track([0, 0.5, 1.0, 3.0, 3.5])).future_seen[0]
    assert FUTURE_S[seen].tolist() == [0.5, 1.0, 3.0, 3.5]


def test_a_log_with_no_poses_has_no_futures():
    labels = labels_of(track([0, 0.5, 1.0]), poses=False)
    assert (len(labels), labels.future_seen.any(), labels.action.item()) == (
        1,
        False,
        Action.UNKNOWN,
    )


@pytest.mark.parametrize(
    ("velocity", "yaw_rate", "action"),
    [
        ((0.3, 0), 0.0, Action.STATIONARY),
        ((0.5, 0), 0.05, Action.STRAIGHT),
        ((3, 0), 0.1, Action.LEFT),
        ((3, 0), -0.1, Action.RIGHT),
    ],
)
def test_actions(velocity, yaw_rate, action):
    assert labels_of(track(np.arange(11) / 2, velocity, yaw_rate)).action.item() == action


def test_names_map_to_classes_in_any_spelling_and_the_rest_are_ignored():
    names = ["Car", "REGULAR_VEHICLE", " box truck", "Cyclist", "Tram", "Person_sitting"]
    assert Classes().index_of(names).tolist() == [0, 0, 0, 2, IGNORED, IGNORED]
    with pytest.raises(ValueError, match="both"):
        Classes({"small": ["van"], "large": ["Van"]})


def test_key_frames_keep_to_the_clock_and_skip_a_gap():
    log = log_at([*np.arange(0, 1.1, 0.1), *np.arange(100, 100.55, 0.1)])
    assert [scene.timestamp_ns / 1e9 for scene in log.scenes()] == [0, 0.5, 1, 100, 100.5]
