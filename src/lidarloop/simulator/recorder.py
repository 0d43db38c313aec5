"""One set of sensors for any traffic, simulated or replayed. Nothing is cast until it is read."""

import zlib
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np
import shapely
from numpy.typing import NDArray

from lidarloop.errors import InputError
from lidarloop.geometry import Boxes, Camera, Floats, Ints, Pose, Trajectory
from lidarloop.scene import STEP_S, Area, Image, LaneMap, Log, Observations, Sweep
from lidarloop.scene.coverage import NOWHERE
from lidarloop.scene.traffic import Tracks, Traffic
from lidarloop.scene.truth import Recording, Truth
from lidarloop.simulator.bodies import bodies_for
from lidarloop.simulator.cameras import photograph, rig
from lidarloop.simulator.clutter import Standing
from lidarloop.simulator.lidar import scan
from lidarloop.simulator.settings import SimulatorSettings
from lidarloop.simulator.shapes import ground
from lidarloop.simulator.solids import NOBODY, Solids

_OVERHANG_M = 12.0
"""A body whose centre is this far out of range may still reach into it."""
_SWAY_RAD = 0.003
"""The ego rocks on its springs by about this much, so the ground is never quite level."""


@dataclass(frozen=True, eq=False)
class World:
    """What the sensors are pointed at. Everything in it stands on the plane z = 0."""

    traffic: Traffic
    """Sampled on the sweep clock. Each track keeps one size."""
    sweeps: int
    """How many of the ego's timestamps, from the first, have a sweep."""
    clutter: Callable[[np.random.Generator], Standing]
    lane_map: Callable[[], LaneMap | None] = lambda: None
    ground_colours: Callable[[Floats, Floats], Floats] | None = None
    """Gives the (P, 3) RGB of (P, 2) points, after a (2,) point that they lie around."""
    view: Area | None = None
    """In the ego frame, within the range of truth: where traffic is complete, if not all round."""


def record(world: World, seed: int, settings: SimulatorSettings) -> Recording:
    recorder = _Recorder(world, seed, settings)
    log = Log(
        world.traffic.id,
        recorder.sweep_times_ns,
        recorder.sweep,
        recorder.trajectory,
        recorder.cameras,
        recorder.images,
        world.lane_map,
        world.view,
    )
    return Recording(log, recorder.truth)


class _Recorder:
    def __init__(self, world: World, seed: int, settings: SimulatorSettings) -> None:
        self._settings = settings
        self._seed = (seed, zlib.crc32(world.traffic.id.encode()))
        ego, actors = world.traffic.ego, world.traffic.actors
        self.sweep_times_ns = ego.timestamp_ns[: world.sweeps]
        self.cameras = rig(settings)
        self.trajectory = _swaying(ego, self._rng(0))
        tick = np.searchsorted(ego.timestamp_ns, actors.timestamp_ns)
        range_m = np.linalg.norm(actors.boxes.xy - ego.boxes.xy[tick], axis=1)
        near = range_m < settings.truth_range_m + _OVERHANG_M
        self._actors, self._tick = actors[near], tick[near]
        # Most tracks never come near, and a pool of logs should not hold them all in memory.
        self._world = replace(world, traffic=replace(world.traffic, actors=self._actors))

    def sweep(self, timestamp_ns: int) -> Sweep:
        tick = self._sweep_tick(timestamp_ns)
        return scan(self._settings.lidar, self._solids(tick), self._rng(3, tick)).sweep

    def images(self, camera: str) -> dict[int, Image]:
        if camera not in self.cameras:
            return {}
        key_frames = self.sweep_times_ns[:: round(self._settings.sweep_hz * STEP_S)].tolist()
        return {t: Image(t, partial(self._picture, self.cameras[camera], t)) for t in key_frames}

    def truth(self) -> Truth:
        actors, times_ns = self._actors, self.trajectory.timestamps_ns
        boxes = actors.boxes.transformed(self.trajectory.world_from_ego.inverse()[self._tick])
        everyone = Observations(
            actors.timestamp_ns, actors.track, actors.category, boxes, np.ones(len(actors))
        )
        range_m, view = self._settings.truth_range_m, self._world.view
        covered = shapely.Point(0, 0).buffer(range_m, quad_segs=32) if view is None else view
        return Truth(
            everyone[boxes.range_m <= range_m],
            times_ns,
            lambda timestamp_ns: covered if timestamp_ns in times_ns else NOWHERE,
        )

    def _picture(self, camera: Camera, timestamp_ns: int) -> NDArray[np.uint8]:
        tick, paint = self._sweep_tick(timestamp_ns), self._world.ground_colours
        world_from_ego = self.trajectory.world_from_ego[tick]
        if paint is None:
            return photograph(camera, self._solids(tick), None)
        here = world_from_ego.translation[:2]
        return photograph(
            camera, self._solids(tick), lambda on: paint(here, world_from_ego.apply(on)[:, :2])
        )

    def _solids(self, tick: int) -> Solids:
        """All that is around at one time, in the ego frame, with the ground first."""
        world_from_ego = self.trajectory.world_from_ego[tick]
        ego_from_world = world_from_ego.inverse()
        bodies, body_of_row = self._bodies
        rows = np.flatnonzero(self._tick == tick)
        solid, actor = np.nonzero(bodies.owner[:, None] == body_of_row[rows])
        ego_from_actor = ego_from_world @ _feet(self._actors.boxes[rows])
        range_m = np.linalg.norm(self._scenery.translation - world_from_ego.translation, axis=1)
        scenery = self._scenery[range_m < self._settings.truth_range_m + _OVERHANG_M]
        return Solids.concatenate(
            [
                ground().transformed(Pose(ego_from_world.rotation, np.zeros(3))),
                scenery.transformed(ego_from_world),
                bodies[solid].transformed(ego_from_actor[actor]),
            ]
        )

    @cached_property
    def _bodies(self) -> tuple[Solids, Ints]:
        """One body for each track, and which of them belongs to each row of the actors."""
        _, first, body = np.unique(self._actors.track, return_index=True, return_inverse=True)
        each = self._actors[first]
        return bodies_for(each.category, each.boxes.size, self._rng(1)), body

    @cached_property
    def _scenery(self) -> Solids:
        rng = self._rng(2)
        clutter = self._world.clutter(rng)
        solids = bodies_for(clutter.category, clutter.boxes.size, rng)
        return solids.transformed(_feet(clutter.boxes)[solids.owner]).owned_by(NOBODY)

    def _sweep_tick(self, timestamp_ns: int) -> int:
        if timestamp_ns not in self.sweep_times_ns:
            raise InputError(
                f"{self._world.traffic.id} has no sweep at {timestamp_ns} ns. "
                "Use one of the log's timestamps."
            )
        return int(np.searchsorted(self.sweep_times_ns, timestamp_ns))

    def _rng(self, stream: int, tick: int = 0) -> np.random.Generator:
        """A generator for each purpose and time, so the order of reading changes nothing."""
        return np.random.default_rng([*self._seed, stream, tick])


def _swaying(ego: Tracks, rng: np.random.Generator) -> Trajectory:
    """The ego frame has its origin on the ground, under the middle of the car."""
    travelled_m = np.cumsum(np.hypot(*np.diff(ego.boxes.xy, axis=0, prepend=ego.boxes.xy[:1]).T))
    waves = travelled_m[:, None] / rng.uniform(8, 30, 2) + rng.random(2)
    angles = np.column_stack([_SWAY_RAD * np.sin(2 * np.pi * waves), ego.boxes.yaw])
    return Trajectory(ego.timestamp_ns, Pose.from_angles(angles, _feet(ego.boxes).translation))


def _feet(boxes: Boxes) -> Pose:
    """The frames under the boxes' centres, on the ground."""
    return Pose.from_angles(boxes.angles, boxes.centre * [1, 1, 0])
