"""Recorded tracks, put through the simulated sensors."""

from dataclasses import replace

import numpy as np
import pytest

from lidarloop.formats import read_traffic
from lidarloop.geometry import wrap_angle
from lidarloop.scene import FUTURE_S, Classes
from lidarloop.scene.coverage import within
from lidarloop.simulator import SimulatorSettings, replay
from tests.simulator.made_up import START_NS, track, traffic

AHEAD = track("a", "car", (20, 3), (5, 0))
BEHIND = track("b", "car", (-20, 3))


def test_tracks_keep_their_paths_and_stand_on_the_ground():
    recording = replay(traffic(AHEAD, BEHIND), seed=0)
    scenes = recording.log.scenes()
    assert [scene.timestamp_ns - START_NS for scene in scenes] == [n * 5 * 10**8 for n in range(5)]
    labels = recording.truth().observations.labels(scenes[-1], Classes())
    assert labels.future_seen.all()
    assert labels.future_xy[0, :, 0] == pytest.approx(26 + 5 * FUTURE_S, abs=0.01)
    assert labels.boxes.centre[:, 2] == pytest.approx(0.75, abs=0.1)
    assert (labels.boxes.count_points(scenes[-1].sweep().points) > 30).all()


def test_a_gap_in_a_track_is_not_filled():
    lost = track("a", "car", (20, 3), frames=[*range(11), *range(40, 71)])
    times_s = (replay(traffic(lost), 0).truth().observations.timestamp_ns - START_NS) / 1e9
    assert times_s.tolist() == [*np.arange(0, 1.1, 0.25), *np.arange(4, 7.1, 0.25)]


def test_yaw_is_interpolated_the_short_way_round():
    oncoming = track("a", "car", (40, 3), yaw=3.1 * (-1) ** np.arange(71))
    yaw = replay(traffic(oncoming), 0).truth().observations.boxes.yaw
    assert np.abs(wrap_angle(yaw - np.pi)).max() < 0.05


def test_tracks_that_all_lie_ahead_are_covered_only_ahead():
    places = np.array([(30, 0), (30, 20), (10, 20), (-30, 0)])
    front, all_round = replay(traffic(AHEAD), 0), replay(traffic(AHEAD, BEHIND), 0)
    assert within(front.log.view, places).tolist() == [True, True, False, False]
    assert front.truth().coverage(START_NS) == front.log.view
    assert all_round.log.view is None
    assert within(all_round.truth().coverage(START_NS), places).all()


@pytest.mark.parametrize("frames", [[0], range(20)])
def test_a_short_log_with_nobody_in_it_still_has_a_scene(frames):
    recording = replay(traffic(frames=frames), 0)
    (scene,) = recording.log.scenes()
    assert len(scene.sweep().points) > 1000
    assert len(recording.truth().observations) == 0


def test_a_duration_cuts_a_replay_short():
    assert len(replay(traffic(AHEAD), 0, SimulatorSettings(duration_s=1)).log.scenes()) == 3


@pytest.mark.parametrize("category", ["REGULAR_VEHICLE", "Person", "tram", "other"])
def test_any_category_gets_a_body_and_keeps_its_name(category):
    recording = replay(traffic(track("a", category, (10, 3), size=(2, 1, 1.7))), 0)
    first = recording.truth().observations[:1]
    assert first.category.tolist() == [category]
    assert first.boxes.count_points(recording.log.sweep(START_NS).points)[0] > 20


def test_no_clutter_stands_where_anyone_will_go():
    walkers = [
        track(f"{x}", "pedestrian", (x, -30), (0, 9), size=(0.6, 0.6, 1.7))
        for x in range(-40, 40, 9)
    ]
    for seed in range(5):
        recording = replay(traffic(*walkers), seed)
        observations, trajectory = recording.truth().observations, recording.log.trajectory
        later = observations[observations.timestamp_ns > START_NS]
        boxes = later.boxes.transformed(trajectory.between(START_NS, later.timestamp_ns))
        above_ground = replace(boxes, size=boxes.size - [0, 0, 0.3])
        assert not above_ground.contains(recording.log.sweep(START_NS).points).any()


def test_an_actor_is_pictured_where_its_box_projects():
    def picture(*actors):
        log = replay(traffic(*actors, frames=[0]), 0).log
        return log.cameras["ring_front_center"], log.images("ring_front_center")[START_NS].read()

    block = track("a", "other", (12, 1), size=(1, 1, 1), frames=[0])
    (camera, with_block), (_, without) = picture(block), picture()
    rows, columns = np.nonzero((with_block != without).any(axis=2)[105:, 100:220])
    (ltrb,), _ = camera.project_boxes(replay(traffic(block), 0).truth().observations.boxes)
    seen = np.array([columns.min(), rows.min(), columns.max() + 1, rows.max() + 1])
    assert seen + np.tile([100, 105], 2) == pytest.approx(ltrb, abs=1)


def test_real_tracks_replay_with_the_view_that_their_data_set_labels(real_data):
    for real in read_traffic(real_data / "traffic"):
        recording = replay(replace(real, id="nameless"), 0)
        assert (recording.log.view is not None) == real.id.startswith("kitti")
        observations, log = recording.truth().observations, recording.log
        cars = observations[
            (observations.category == "car")
            & (observations.boxes.range_m < 50)
            & np.isin(observations.timestamp_ns, log.timestamps_ns)
        ]
        if len(cars):
            nearest = cars[[cars.boxes.range_m.argmin()]]
            assert nearest.boxes.count_points(log.sweep(int(nearest.timestamp_ns[0])).points) > 0
