"""How a plan would have fared among the true actors, who do not react to it."""

from typing import NamedTuple

import numpy as np

from lidarloop.geometry import Boxes, Floats, iou_bev, wrap_angle
from lidarloop.scene import STEP_S, Labels
from lidarloop.scene.plan import TICK_S, Plan, at_ticks


class Drive(NamedTuple):
    """One scene's part in `PlanningScores`."""

    collided: bool
    l2_m: float
    lateral_acceleration_mps2: float
    jerk_mps3: float
    progress_m: float


def judge_plan(plan: Plan, actors: Labels, human_xy: Floats) -> Drive:
    """Score a plan against the true actors and the human's (STEPS, 2) path at `FUTURE_S`."""
    xy = plan.xy[:: round(STEP_S / TICK_S)]
    velocity, acceleration, jerk = (np.diff(xy, n, axis=0) / STEP_S**n for n in (1, 2, 3))
    heading = np.arctan2(*(velocity[1:] + velocity[:-1]).T[::-1])
    sideways = np.cos(heading) * acceleration[:, 1] - np.sin(heading) * acceleration[:, 0]
    return Drive(
        collided=collides(plan.body, actors),
        l2_m=float(np.linalg.norm(xy[1:] - human_xy, axis=1).mean()),
        lateral_acceleration_mps2=float(np.abs(sideways).mean()),
        jerk_mps3=float(np.linalg.norm(jerk, axis=1).mean()),
        progress_m=float(np.linalg.norm(np.diff(plan.xy, axis=0), axis=1).sum()),
    )


def collides(body: Boxes, actors: Labels) -> bool:
    """Whether the ego, at `PLAN_S`, ever overlaps an actor whose place at that time is known."""
    boxes = actors.boxes
    yaw = np.unwrap(np.column_stack([boxes.yaw, actors.future_yaw]), axis=1)[..., None]
    xy, yaw = at_ticks(boxes.xy, actors.future_xy), at_ticks(yaw[:, 0], yaw[:, 1:])[..., 0]
    seen = at_ticks(np.ones((len(actors), 1)), actors.future_seen[..., None] * 1.0)[..., 0] == 1
    seen[:, 0] = False  # No plan can change the present.
    row, tick = np.nonzero(seen)
    centre = np.column_stack([xy[seen], boxes.centre[row, 2]])
    moved = Boxes.upright(centre, boxes.size[row], wrap_angle(yaw[seen]))
    return bool(iou_bev(body[tick], moved, paired=True).any())
