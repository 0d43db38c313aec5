"""A short drive past a few actors, whose boxes are known exactly."""

from dataclasses import replace
from functools import cache

import numpy as np

from lidarloop.geometry import Boxes, Camera, Pose, Trajectory
from lidarloop.lifter import Lifter
from lidarloop.scene import BoxedImage, ImageBoxes, Log
from lidarloop.simulator import shapes
from lidarloop.simulator.lidar import Lidar, scan
from lidarloop.simulator.solids import Solids

STEP_NS = 200_000_000
EGO_MPS = 8.0
CATEGORIES = np.array(["car", "car", "car", "pedestrian"])
_START = Boxes.upright(
    [(34, -4, 0.75), (44, -4.2, 0.72), (52, 3.5, 0.8), (30, 7, 0.88)],
    [(3.6, 1.65, 1.5), (4.8, 1.8, 1.44), (4.3, 1.8, 1.6), (0.8, 0.6, 1.76)],
    [0.03, 0, np.pi, 0],
)
_SPEED_MPS = np.array([0, 0, -6, 1.3])
_OPTICAL = Pose(np.array([(0.0, 0, 1), (-1, 0, 0), (0, -1, 0)]), np.zeros(3))
# Far from the origin and turned, as real poses are.
_WORLD_FROM_START = Pose.from_angles([0, 0, 2.0], [500_000, 4_000_000, 100])

shipped = cache(Lifter.load)


def camera(yaw=0.0, **changes):
    mount = Pose.from_angles([0, 0, yaw], [1.5, 0, 1.6]) @ _OPTICAL
    return replace(Camera(mount, (700, 700), (600, 200), (1200, 400)), **changes)


def truth(time_ns, ego_ns=None):
    """The actors at one time, in the ego frame of that time or of another."""
    travel = _SPEED_MPS * time_ns / 1e9 - EGO_MPS * (time_ns if ego_ns is None else ego_ns) / 1e9
    return replace(_START, centre=_START.centre + np.outer(travel, [1, 0, 0]))


@cache
def sweep(time_ns):
    rng, poses = np.random.default_rng(0), truth(time_ns).frame_from_box
    bodies = [
        shapes.body(kind, size, rng).transformed(poses[row])
        for row, (kind, size) in enumerate(zip(CATEGORIES, _START.size, strict=True))
    ]
    world, lidar = (
        Solids.concatenate([shapes.ground(), *bodies]),
        Lidar(beams=64, azimuth_step_deg=0.2),
    )
    return scan(lidar, world, np.random.default_rng(time_ns), (-60, 60)).sweep


def drive(sweeps=12):
    times_ns = STEP_NS * np.arange(sweeps)
    moved = Pose.from_angles(np.zeros((sweeps, 3)), np.outer(EGO_MPS * times_ns / 1e9, [1, 0, 0]))
    cameras = {"front": camera(), "left": camera(0.4)}
    return Log("drive", times_ns, sweep, Trajectory(times_ns, _WORLD_FROM_START @ moved), cameras)


def boxes(seen_by, actors, ids="abcd"):
    """The projections of all four actors. `ids` may be empty."""
    ltrb, _ = seen_by.project_boxes(actors)
    origins = np.array([f"boxes, row {row}" for row in range(4)])
    return ImageBoxes(ltrb, CATEGORIES, np.array(list(ids) or [""] * 4), origins)


def image(log, time_ns, name="front", ids="abcd"):
    return BoxedImage(log.id, name, int(time_ns), boxes(log.cameras[name], truth(time_ns), ids))
