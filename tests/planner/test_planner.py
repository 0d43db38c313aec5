from dataclasses import replace

import numpy as np
import pytest

from benchmarks.planner import rows, sit
from lidarloop.geometry import Pose, Trajectory
from lidarloop.metrics.planning import collides, judge_plan
from lidarloop.planner import PlannerSettings, Route, plan
from lidarloop.scene import FUTURE_S, NS_PER_S, Forecasts
from lidarloop.scene.plan import PLAN_S
from tests.metrics.made_up import actors, detections, drive

NOBODY = detections([])
PERSON = {"size": (0.5, 0.5, 1.8)}


def planned(predictions, distance_m=lambda time_s: 10 * time_s, **bend):
    route = Route.ahead(drive(distance_m, **bend), 2 * NS_PER_S)
    return plan(route, predictions, PlannerSettings())


def test_on_a_free_road_it_keeps_its_speed():
    assert planned(NOBODY).xy == pytest.approx(np.outer(PLAN_S, [10, 0]))


def test_it_follows_a_bend():
    x, y = planned(NOBODY, radius_m=60).xy.T
    assert np.hypot(x, y - 60) == pytest.approx(60, abs=0.05)
    assert y[-1] > 10


@pytest.mark.parametrize("then_mps", [0, 3, 20])
def test_the_humans_future_speed_does_not_reach_the_plan(then_mps):
    other = planned(NOBODY, lambda t: 10 * np.minimum(t, 2) + then_mps * np.maximum(t - 2, 0))
    assert other.xy == pytest.approx(planned(NOBODY).xy)


def test_a_standing_car_whose_poses_wander_pulls_away_straight():
    rng = np.random.default_rng(0)
    poses = Pose.from_angles(np.zeros((100, 3)), rng.normal(0, 0.02, (100, 3)))
    route = Route.ahead(Trajectory(np.arange(100) * NS_PER_S // 10, poses), NS_PER_S)
    x, y = plan(route, NOBODY, PlannerSettings()).xy[-1]
    assert (x > 5, y) == (True, 0)


@pytest.mark.parametrize(
    "actor",
    [
        {"xy": (30, 0)},
        {"xy": (12, 0), "velocity": (5, 0)},
        {"xy": (-12, 0), "velocity": (13, 0)},
        {"xy": (30, -24), "velocity": (0, 8), "yaw": np.pi / 2},
        {"xy": (25, -3.5), "velocity": (0, 1.4), **PERSON},
    ],
    ids=["stalled", "slower", "faster behind", "crossing", "pedestrian"],
)
def test_it_avoids_what_is_predicted_and_only_that(actor):
    assert collides(planned(NOBODY).body, actors(**actor))
    assert not collides(planned(detections(**actor)).body, actors(**actor))


def test_it_edges_past_a_car_that_juts_into_the_lane():
    path = planned(detections([30, -1.7]))
    assert path.xy[-1] == pytest.approx([50, 0.7])


def test_it_heeds_a_second_mode_but_not_a_faint_detection():
    leaving = detections([30, 0], velocity=(10, 0))
    paths = np.concatenate([leaving.forecasts.xy, detections([30, 0]).forecasts.xy], axis=1)
    either = Forecasts(np.array([[0.7, 0.3]]), paths, np.ones((1, 2, 10)))
    assert planned(leaving).xy[-1, 0] == pytest.approx(50)
    assert planned(replace(leaving, forecasts=either)).xy[-1, 0] < 26
    assert planned(detections([30, 0], score=0.03)).xy[-1, 0] == pytest.approx(50)


def test_a_collision_counts_between_steps_but_not_after_the_actor_is_lost():
    body = planned(NOBODY, lambda time_s: 20 * time_s).body  # At 20.5 m and then at 30.5 m.
    assert collides(body, actors([25.5, 0], steps_seen=3, **PERSON))
    assert not collides(body, actors([25.5, 0], steps_seen=2, **PERSON))
    assert not collides(body, actors([25.5, 1.2], **PERSON))


def test_comfort_and_progress_on_a_circle_are_those_of_physics():
    angle = 10 * PLAN_S / 50
    circle = 50 * np.column_stack([np.sin(angle), 1 - np.cos(angle)])
    human_xy = circle[np.isin(PLAN_S, FUTURE_S)] + (3, 4)
    result = judge_plan(replace(planned(NOBODY), xy=circle), actors([]), human_xy)
    assert result == pytest.approx((False, 5, 10**2 / 50, 10**3 / 50**2, 50), rel=0.01)


def test_better_forecasts_mean_fewer_collisions_on_real_traffic(real_data):
    rate = {name: row.collision_rate for name, row in rows(*sit(real_data / "traffic")).items()}
    assert rate["true futures"] < rate["constant velocity"] < rate["none"]
