"""Simulated logs, as their readers see them."""

from dataclasses import replace

import numpy as np
import pytest
import shapely
from pydantic import ValidationError

from lidarloop.errors import InputError
from lidarloop.parallel import in_parallel
from lidarloop.scene import Classes
from lidarloop.simulator import Lidar, SimulatorSettings, simulate_log


def boxes_at(recording, timestamp_ns):
    observations = recording.truth().observations
    return observations.boxes[observations.timestamp_ns == timestamp_ns]


@pytest.mark.parametrize("sweep_hz", [2, 4, 6, 10])
def test_ten_scenes_fall_exactly_on_key_frames_and_each_has_a_future(sweep_hz):
    recording = simulate_log(3, 1, SimulatorSettings(sweep_hz=sweep_hz))
    log, truth = recording.log, recording.truth()
    assert log.id == "sim-3-1"
    assert len(log.timestamps_ns) == 9 * sweep_hz // 2 + 1
    assert [scene.timestamp_ns for scene in log.scenes()] == [n * 500_000_000 for n in range(10)]
    assert truth.timestamps_ns[-1] == log.trajectory.timestamps_ns[-1] == 9_500_000_000
    assert truth.observations.labels(log.scenes()[-1], Classes()).future_seen[:, -1].any()


def test_sweeps_do_not_depend_on_the_order_or_the_thread_that_reads_them():
    first, second = simulate_log(0, 0).log, simulate_log(0, 0).log
    times = first.timestamps_ns[:6].tolist()
    backwards = list(in_parallel(second.sweep, times[::-1], workers=3))[::-1]
    for time, sweep in zip(times, backwards, strict=True):
        np.testing.assert_array_equal(first.sweep(time).points, sweep.points)
    assert len({len(simulate_log(*n).log.sweep(0).points) for n in [(0, 0), (0, 1), (1, 0)]}) == 3


def test_other_sensors_see_the_same_traffic():
    dense = SimulatorSettings(lidar=Lidar(beams=64, range_m=80), cameras="ring")
    usual, other = simulate_log(0, 2), simulate_log(0, 2, dense)
    np.testing.assert_array_equal(boxes_at(usual, 0).centre, boxes_at(other, 0).centre)
    assert len(other.log.sweep(0).points) > 1.8 * len(usual.log.sweep(0).points)


def test_points_lie_in_the_true_boxes_and_hidden_actors_are_labelled_too():
    near, hidden = [], 0
    for index in range(12):
        recording = simulate_log(0, index)
        time = int(recording.log.timestamps_ns[-1])
        boxes = boxes_at(recording, time)
        counts = boxes.count_points(recording.log.sweep(time).points)
        near += list(counts[(boxes.range_m < 25) & (boxes.size[:, 0] > 3)])
        hidden += np.count_nonzero(counts == 0)
    assert np.median(near) > 100
    assert hidden > 10


def test_truth_is_complete_in_its_disc_and_ends_there():
    truth = simulate_log(0, 4).truth()
    wider = simulate_log(0, 4, SimulatorSettings(lidar=Lidar(range_m=110))).truth().observations
    assert len(wider) > len(truth.observations) == np.count_nonzero(wider.boxes.range_m <= 80)
    assert truth.coverage(0).area == pytest.approx(np.pi * 80**2, rel=0.001)
    assert truth.coverage(1).is_empty


def test_the_ego_drives_along_the_map_and_no_clutter_stands_on_a_lane():
    for index in range(8):
        recording = simulate_log(1, index)
        log, boxes = recording.log, boxes_at(recording, 0)
        lanes = shapely.MultiLineString([lane[:, :2] for lane in log.lane_map().lanes])
        path = shapely.points(log.trajectory.world_from_ego.translation[:, :2])
        assert shapely.distance(path, lanes).max() < 2.2
        points = log.sweep(0).points
        # At the rim are the near ends of vehicles whose centres lie outside the truth's disc.
        points = points[np.hypot(*points[:, :2].T) < 70]
        points = points[~replace(boxes, size=boxes.size + 0.4).contains(points).any(axis=0)]
        x, y, z = log.trajectory.at(0).apply(points).T
        low = (z > 0.15) & (z < 1.5)
        assert low.any()
        assert not shapely.contains_xy(lanes.buffer(1.2), x[low], y[low]).any()


@pytest.mark.parametrize(("cameras", "count"), [("none", 0), ("front", 1), ("ring", 7)])
def test_each_camera_takes_a_picture_at_each_key_frame(cameras, count):
    log = simulate_log(0, 0, SimulatorSettings(cameras=cameras, image_px=64)).log
    assert len(log.cameras) == count
    assert log.images("no such camera") == {}
    for name in log.cameras:
        assert list(log.images(name)) == [scene.timestamp_ns for scene in log.scenes()]
        picture = log.images(name)[0].read()
        assert (picture.shape, picture.dtype) == ((40, 64, 3), np.uint8)


def test_the_ring_sees_all_round():
    cameras = simulate_log(0, 0, SimulatorSettings(cameras="ring")).log.cameras.values()
    seen = shapely.union_all([camera.view(50) for camera in cameras])
    assert seen.contains(shapely.Point(0, 0).buffer(40).exterior)


@pytest.mark.parametrize(
    "wrong", [{"sweep_hz": 5}, {"duration_s": 60}, {"lidar": {"range_m": 200}}, {"camera": "ring"}]
)
def test_settings_that_the_world_cannot_honour_are_refused(wrong):
    with pytest.raises(ValidationError):
        SimulatorSettings(**wrong)


def test_a_time_with_no_sweep_is_refused():
    with pytest.raises(InputError, match="sim-0-0 has no sweep at 5 ns"):
        simulate_log(0, 0).log.sweep(5)
