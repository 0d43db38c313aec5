"""The boxes of a whole log, lifted image by image and put in one steady frame."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from lidarloop.geometry import Boxes, Floats, Ints, Pose, Rows, Texts, rotate_xy
from lidarloop.lifter.frustums import Frustums
from lidarloop.lifter.network import Estimates


@dataclass(frozen=True, eq=False)
class Edges(Rows):
    """The planes that projected 2D boxes say their 3D boxes touch."""

    normals: Floats
    """(N, 4, 3) pointing inwards; zero for an edge that says no such thing."""
    level_normals: Floats
    """The same, as a box that is upright in the ego frame meets them."""
    camera: Floats
    """(N, 3) a point on all four."""
    pixel_rad: Floats

    @classmethod
    def of(cls, frustums: Frustums) -> Self:
        normals = frustums.planes * (frustums.projected & ~frustums.cut)[..., None]
        return cls(normals, normals, frustums.camera, frustums.pixel_rad)

    def in_world(self, world_from_ego: Pose) -> Self:
        turned = rotate_xy(self.normals, world_from_ego.angles_rad[:, 2:])
        return replace(
            self,
            normals=self.normals @ world_from_ego.rotation.mT,
            level_normals=np.dstack([turned, self.normals[..., 2]]),
            camera=world_from_ego.apply(self.camera),
        )

    def gaps(self, boxes: Floats) -> tuple[Floats, Floats]:
        """(N, 4) how far inside each plane (N, 7) boxes end, and the (N, 4, 7) derivatives."""
        centre, half = boxes[:, None, :3] - self.camera[:, None], boxes[:, None, 3:6] / 2
        n = np.dstack([rotate_xy(self.level_normals, -boxes[:, 6:]), self.level_normals[..., 2]])
        corner = -np.sign(n) * half
        by_yaw = n[..., 1] * corner[..., 0] - n[..., 0] * corner[..., 1]
        gap_m = (self.normals * centre + n * corner).sum(axis=2)
        return gap_m, np.dstack([self.normals, -np.abs(n) / 2, by_yaw])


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
    edges: Edges
    range_m: Floats
    """(N,) from the ego."""


def moved(boxes: Boxes, new_from_old: Pose, old_is_ego: bool) -> Boxes:
    """Between the ego frame and the world, upright in both. The two ways undo each other."""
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
    return [*np.split(order, np.unique(labels[order], return_index=True)[1])[1:]]
