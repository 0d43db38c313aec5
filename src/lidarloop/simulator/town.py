"""A simulated log: seeded roads and traffic, in front of the sensors."""

from functools import partial

import numpy as np
import shapely

from lidarloop.geometry import Floats
from lidarloop.scene import FUTURE_S
from lidarloop.scene.truth import Recording
from lidarloop.simulator.clutter import Standing, clear_of, frontage, street_furniture
from lidarloop.simulator.network import lane_map, network_of
from lidarloop.simulator.paint import ground_colours
from lidarloop.simulator.recorder import World, record
from lidarloop.simulator.roads import PAVEMENT_M, Roads, random_roads
from lidarloop.simulator.settings import DEFAULTS, LONGEST_RANGE_M, SimulatorSettings
from lidarloop.simulator.traffic import random_traffic

_USUAL_DURATION_S = 4.5


def simulate_log(seed: int, index: int, settings: SimulatorSettings = DEFAULTS) -> Recording:
    """The log `sim-<seed>-<index>`, in memory. The LiDAR and cameras do not alter its world.

    Its truth and trajectory run on for 5 s after the last sweep, so every scene has a future.
    """
    rng = np.random.default_rng([seed, index])
    duration_s = _USUAL_DURATION_S if settings.duration_s is None else settings.duration_s
    roads = random_roads(rng)
    network = network_of(roads, rng)
    timestamps_ns = settings.ticks_ns(duration_s + FUTURE_S[-1])
    traffic = random_traffic(f"sim-{seed}-{index}", roads, network, timestamps_ns, rng)
    road_map = lane_map(roads, network)
    world = World(
        traffic,
        sweeps=len(settings.ticks_ns(duration_s)),
        clutter=partial(_clutter, roads, traffic.ego.boxes.xy),
        lane_map=lambda: road_map,
        ground_colours=partial(ground_colours, roads),
    )
    return record(world, seed, settings)


def _clutter(roads: Roads, ego_xy: Floats, rng: np.random.Generator) -> Standing:
    """Along the streets that the ego comes near, and off the other streets' pavements."""
    kerbs = [side.line(side.profile.kerb_m) for side in roads.sides]
    path = shapely.MultiPoint(ego_xy[[0, len(ego_xy) // 2, -1]])
    kerbs = [kerb for kerb in kerbs if path.distance(shapely.LineString(kerb)) < LONGEST_RANGE_M]
    paved = [shapely.Polygon(outline) for outline in roads.surfaces(PAVEMENT_M)]
    return Standing.concatenate(
        [street_furniture(kerbs, rng), clear_of(frontage(kerbs, rng), paved, margin_m=0.8)]
    )
