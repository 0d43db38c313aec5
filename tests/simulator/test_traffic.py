"""The roads, and what moves on them."""

from typing import NamedTuple

import numpy as np
import pytest
import shapely

from lidarloop.geometry import Boxes, iou_bev, wrap_angle
from lidarloop.scene.traffic import Tracks
from lidarloop.simulator import SimulatorSettings, simulate_log
from lidarloop.simulator.driving import AGENT, TICK_S, drive
from lidarloop.simulator.network import LANE, NONE, User, lane_map, network_of
from lidarloop.simulator.roads import Control, random_roads
from lidarloop.simulator.traffic import random_traffic
from tests.simulator.behaviour import behaviour

STEP_S = 0.25
VEHICLES = ("car", "van", "truck", "bus")


class Town(NamedTuple):
    roads: object
    network: object
    boxes: list[Boxes]
    """At each time, of those who stay within 100 m of the ego. The ego is the first."""
    category: np.ndarray

    @property
    def xy(self):
        return np.array([boxes.xy for boxes in self.boxes])

    @property
    def yaw(self):
        return np.array([boxes.yaw for boxes in self.boxes])

    @property
    def vehicle(self):
        return np.isin(self.category, VEHICLES)


def town(seed):
    rng = np.random.default_rng(seed)
    roads = random_roads(rng)
    network = network_of(roads, rng)
    times_ns = np.arange(40) * int(STEP_S * 1e9)
    traffic = random_traffic("town", roads, network, times_ns, rng)
    everyone = Tracks.concatenate([traffic.ego, traffic.actors])
    frames = [everyone[everyone.timestamp_ns == time] for time in times_ns]
    near = np.all([np.hypot(*(f.boxes.xy - f.boxes.xy[0]).T) < 100 for f in frames], axis=0)
    return Town(roads, network, [f.boxes[near] for f in frames], frames[0].category[near])


@pytest.fixture(scope="module")
def towns():
    return [town(seed) for seed in range(60)]


def test_vehicles_behave_in_the_proportions_of_real_traffic():
    seen = behaviour(simulate_log(7, index) for index in range(150))
    assert 0.45 < seen.stationary < 0.58
    assert 0.05 < seen.turning < 0.07
    assert 2.5 < seen.straight_ade_m < 3.1
    assert 5 < seen.turning_ade_m < 9


def test_roads_and_road_users_are_varied(towns):
    junctions = [junction for town in towns for junction in town.roads.junctions]
    profiles = [side.profile for town in towns for side in town.roads.sides]
    assert {len(junction.arms) for junction in junctions} == {3, 4}
    assert {junction.control for junction in junctions} == set(Control)
    assert {profile.lanes for profile in profiles} == {1, 2, 3}
    assert {profile.parking for profile in profiles} == {True, False}
    assert {c for town in towns for c in town.category} == {*VEHICLES, "pedestrian", "cyclist"}


def test_each_lane_starts_where_the_one_before_it_ends(towns):
    for town in towns:
        lanes, lines = town.network.lanes, town.network.lines
        for before, after in np.argwhere(town.network.odds):
            if lanes["gated"][before] or lanes["gated"][after]:
                assert np.linalg.norm(lines[before][-1] - lines[after][0]) < 1e-6
            assert lanes["user"][before] == lanes["user"][after]


def test_collisions_are_very_rare(towns):
    vehicle_hits = other_hits = actors = 0
    for town in towns:
        hit = np.triu(np.any([iou_bev(b, b) > 0.01 for b in town.boxes[::2]], axis=0), 1)
        vehicle_hits += hit[np.ix_(town.vehicle, town.vehicle)].sum()
        other_hits += hit.sum()
        actors += len(town.category)
    assert vehicle_hits == 0
    assert other_hits < 0.005 * actors


def test_vehicles_move_smoothly_and_point_the_way_that_they_go(towns):
    for town in towns:
        xy, yaw = town.xy[:, town.vehicle], town.yaw[:, town.vehicle]
        assert np.linalg.norm(np.diff(xy, 2, axis=0), axis=-1).max() / STEP_S**2 < 7.5
        step = (xy[2:] - xy[:-2]) @ [1, 1j]
        slip = wrap_angle(np.angle(step) - yaw[1:-1])[np.abs(step) > 0.5]
        assert np.abs(slip).max(initial=0) < np.radians(3)


def test_vehicles_keep_to_the_mapped_road(towns):
    for town in towns:
        outlines = lane_map(town.roads, town.network).drivable
        road = shapely.union_all([shapely.Polygon(outline).buffer(0.01) for outline in outlines])
        assert shapely.contains_xy(road, *town.xy[:, town.vehicle].reshape(-1, 2).T).all()


def test_speed_at_a_junction_hints_at_a_turn_but_does_not_give_it_away(towns):
    speeds, turns = [], []
    for town in towns:
        lanes, lines = town.network.lanes, town.network.lines
        ways = np.flatnonzero(lanes["gated"] & (lanes["user"] == User.VEHICLE))
        stop_lines = np.array([lines[way][0] for way in ways])
        xy, yaw = town.xy[:, town.vehicle], town.yaw[:, town.vehicle]
        distance_m = np.linalg.norm(xy[:22, :, None] - stop_lines, axis=-1).min(axis=2)
        for actor, tick in enumerate(distance_m.argmin(axis=0)):
            if 0 < tick < 21 and distance_m[tick, actor] < 1.5:
                speeds.append(np.linalg.norm(xy[tick, actor] - xy[tick - 1, actor]) / STEP_S)
                turns.append(abs(wrap_angle(yaw[tick + 18, actor] - yaw[tick, actor])) > 0.5)
    speeds, turns = np.array(speeds), np.array(turns)
    assert turns.sum() > 20
    assert 0.6 < np.mean(speeds[turns][:, None] < speeds[~turns]) < 0.95


def straight_road(count):
    """Lanes of 300 m, each of which leads back to its own start."""
    lanes = np.zeros(count, LANE)
    lanes[["length_m", "limit_mps", "spacing_m", "cycle_s", "green_s"]] = (300, 10, 3.5, 1, 1)
    lanes[["left", "right", "origin"]] = (NONE, NONE, NONE)
    return lanes, np.eye(count), np.zeros((count, count), bool)


def drivers(lanes, along_m):
    agents = np.zeros(len(lanes), AGENT)
    agents[["length_m", "width_m", "top_mps", "haste", "whim_s"]] = (4, 1.8, 30, 1, 10)
    agents[["accel_mps2", "brake_mps2", "headway_s", "standoff_m"]] = (1.5, 2, 1.2, 2)
    agents[["claim", "leaving", "change_at_s", "change_every_s"]] = (NONE, NONE, np.inf, 99)
    agents["lane"], agents["along_m"], agents["speed_mps"] = lanes, along_m, 10
    return agents


def driven(agents, road, seconds):
    states = np.empty((round(seconds / TICK_S), len(agents), 3))
    drive(agents, *road, states)
    return np.moveaxis(states, -1, 0)


def test_a_queue_forms_at_a_red_signal_and_leaves_on_green():
    lanes, _, conflicts = straight_road(2)
    lanes[["gated", "origin", "cycle_s", "phase_s", "green_s"]][1] = (True, 0, 100, 30, 50)
    road = (lanes, np.array([[0.0, 1], [1, 0]]), conflicts)
    lane, along_m, _ = driven(drivers([0, 0], [220, 190]), road, seconds=40)
    assert (lane[299] == 0).all()
    assert along_m[299] == pytest.approx([297, 291], abs=0.7)
    assert (lane[-1] == 1).all()


def test_a_lane_change_opens_with_a_drift_and_waits_for_room():
    road = straight_road(2)
    road[0]["right"][0], road[0]["left"][1] = 1, 0
    alone, hemmed_in = drivers([0], [20]), drivers([0, 1], [20, 22])
    alone["change_at_s"][0] = hemmed_in["change_at_s"][0] = 1.0
    lane, _, left_m = driven(alone, road, seconds=9)
    right_m = (3.5 * lane - left_m)[:, 0]
    assert right_m[[10, 28, 80]] == pytest.approx([0, 0.45, 3.5], abs=0.05)
    assert np.abs(np.diff(right_m)).max() < 0.15
    assert (driven(hemmed_in, road, seconds=9)[0] == [0, 1]).all()


def test_the_ego_never_meets_the_end_of_the_world_in_the_longest_logs():
    for index in range(15):
        trajectory = simulate_log(0, index, SimulatorSettings(duration_s=15)).log.trajectory
        steps_m = np.linalg.norm(np.diff(trajectory.world_from_ego.translation, axis=0), axis=1)
        turns = wrap_angle(np.diff(trajectory.world_from_ego.angles_rad[:, 2]))
        assert np.abs(np.diff(steps_m)).max() < 0.5
        assert np.abs(turns).max() < 0.5
