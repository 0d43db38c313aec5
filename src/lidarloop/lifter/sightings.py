"""The boxes of a whole log, lifted image by image and put in one steady frame."""

from dataclasses import dataclass, replace

import numpy as np

from lidarloop.geometry import Boxes, Floats, Ints, Pose, Rows, Texts
from lidarloop.lifter.network import Estimates


@dataclass(frozen=True, eq=False)
class Sightings(Rows):
    """One row for each 2D box."""

    image: Ints
    """(N,) numbers the images. Two boxes of one image are never the same actor."""
    camera: Texts
    time_s: Floats
    """(N,) of the sweep, from the log's start."""
    track: Texts
    """(N,) the user's own ids; empty text where there is none."""
    kind: Ints
    found: Estimates
    """In the world frame or, for a log with no poses, in the ego frame."""
    range_m: Floats
    """(N,) from the ego."""


def moved(boxes: Boxes, new_from_old: Pose, old_is_ego: bool) -> Boxes:
    """Between the ego frame and the world, upright in both. The two ways undo each other exactly."""
    world_from_ego = new_from_old if old_is_ego else new_from_old.inverse()
    turn = world_from_ego.angles_rad[..., 2] * (1 if old_is_ego else -1)
    return Boxes.upright(new_from_old.apply(boxes.centre), boxes.size, boxes.yaw + turn)


def in_world(found: Estimates, world_from_ego: Pose) -> Estimates:
    """By one pose a row."""
    linear = np.tile(np.eye(7), (len(found), 1, 1))
    linear[:, :3, :3] = world_from_ego.rotation
    return replace(
        found,
        boxes=moved(found.boxes, world_from_ego, old_is_ego=True),
        covariance=linear @ found.covariance @ linear.transpose(0, 2, 1),
    )


def groups(labels: Ints | Floats | Texts) -> list[Ints]:
    """The rows that share each label, in the labels' order."""
    order = np.argsort(labels, kind="stable")
    return np.split(order, np.unique(labels[order], return_index=True)[1])[1:]
