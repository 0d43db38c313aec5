"""The first step: how far along its frustum an object is.

A frustum holds occluders and background too, and may hold no point of the object. So the locator
reads a profile by range, of what is there and of what the 2D box would mean there.
"""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from lidarloop.geometry import Boxes, Floats, Ints, jit, rotate_xy
from lidarloop.lifter.frustums import CLAIMED, GROUND_M, HEIGHT, RANGES_M, Frustums
from lidarloop.lifter.kinds import KINDS
from lidarloop.lifter.mmcat import pool

_LOG_STEP = float(np.log(RANGES_M[1] / RANGES_M[0]))
_SEEN, _IMPLIED = 18, 6
_ABOUT = len(KINDS) + 9


class Locator(nn.Module):
    """Gives (N, 64, 2): for each range, a logit and an offset in steps."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.profile, self.about = (
            nn.Linear(_SEEN + _IMPLIED, width, bias=False),
            nn.Linear(_ABOUT, width),
        )
        self.nearby = nn.Linear(3 * width, width, bias=False)
        self.rivals, self.mix = nn.Linear(width, width), nn.Linear(3 * width, width, bias=False)
        self.head = nn.Linear(width, 2)

    def forward(self, frustums: Frustums) -> Tensor:
        profile, about = (torch.from_numpy(x).to(self.head.weight) for x in _describe(frustums))
        x = (self.profile(profile) + self.about(about)[:, None]).relu()
        x = x + self.nearby(_with_neighbours(x)).relu()
        x = x + (self.mix(_with_neighbours(x)) + self.rivals(pool(x, 1))).relu()
        return self.head(x).to(profile.dtype)


def near_range(boxes: Boxes) -> Floats:
    """(N,) from the origin to the nearest point of each box, seen from above: what is located."""
    outside = np.abs(rotate_xy(boxes.xy, -boxes.yaw)) - boxes.size[:, :2] / 2
    return np.linalg.norm(outside.clip(min=0), axis=1).clip(RANGES_M[0], RANGES_M[-1])


def loss(output: Tensor, range_m: Floats) -> Tensor:
    at = output.new_tensor(np.log(range_m / RANGES_M[0]) / _LOG_STEP)
    offsets = at[:, None] - torch.arange(len(RANGES_M), device=output.device)
    wanted = (1 - offsets.abs()).clamp(min=0)
    misplaced = (output[..., 1] - offsets).abs() * (1.5 - offsets.abs()).clamp(0, 1)
    return functional.cross_entropy(output[..., 0], wanted) + misplaced.sum(dim=1).mean() / 2


def ranges(output: Tensor, count: int) -> tuple[Floats, Floats]:
    """(N, count) distinct ranges, likeliest first, and the chance of each."""
    chance = output[..., 0].detach().softmax(dim=1).cpu().numpy()
    steps = np.arange(len(RANGES_M))
    at = steps + output[..., 1].detach().cpu().numpy().clip(-1.5, 1.5)
    found, chances = [], []
    for _ in range(count):
        padded = np.pad(chance, ((0, 0), (1, 1)))
        peak = (padded[:, :-2] + 1.2 * chance + padded[:, 2:]).argmax(axis=1)
        mode = np.abs(steps - peak[:, None]) <= 1
        weight = (chance + 1e-9) * mode
        chances.append(weight.sum(axis=1))
        found.append((weight * at).sum(axis=1) / chances[-1])
        chance = chance * ~mode
    return RANGES_M[0] * np.exp(_LOG_STEP * np.column_stack(found)), np.column_stack(chances)


def first_guess(frustums: Frustums, range_m: Floats) -> Boxes:
    """Boxes of the rough size, just behind the ranges and pointing away from the camera."""
    size, axis = frustums.rough_size, frustums.axis
    middle_m = range_m + size[:, :2].sum(axis=1) / 4
    centre = axis * (middle_m / np.hypot(axis[:, 0], axis[:, 1]).clip(min=0.1))[:, None]
    standing_z = frustums.ground_at(middle_m) + size[:, 2] / 2
    centre[:, 2] = np.where(frustums.cut[:, 1::2].any(axis=1), standing_z, centre[:, 2])
    return Boxes.upright(centre, size, frustums.bearing_rad)


def _with_neighbours(x: Tensor) -> Tensor:
    return torch.cat([x.roll(1, dims=1), x, x.roll(-1, dims=1)], dim=2)


def _describe(frustums: Frustums) -> tuple[Floats, Floats]:
    """(N, 64, 24) by range, and (N, 17) about each box."""
    spread, size, axis = frustums.spread_rad.astype(np.float32), frustums.rough_size, frustums.axis
    elevation = np.arcsin(axis[:, 2].clip(-1, 1))[:, None]
    top, bottom = np.tan((elevation + spread[:, 1:] * (0.5, -0.5)).clip(-1.4, 1.4)).T[..., None]
    log_range = np.log(RANGES_M)
    log_shares = np.log(spread[:, [0, 0, 1]].clip(min=1e-5) / size)
    profile = np.zeros((len(frustums), len(RANGES_M), _SEEN + _IMPLIED), np.float32)
    _fill_in_points(frustums.cloud, frustums.count, frustums.planes, profile)
    for column, gain in enumerate((1, 1, 3)):
        profile[..., _SEEN + column] = (gain * (log_shares[:, [column]] + log_range)).clip(-2, 2)
    profile[..., -3] = (bottom * RANGES_M - frustums.ground_z).clip(-2, 2)
    profile[..., -2] = (top * RANGES_M - frustums.ground_z - size[:, 2:]).clip(-2, 2)
    profile[..., -1] = log_range - 3
    about = [np.eye(len(KINDS))[frustums.kind], frustums.drawn, frustums.cut, frustums.hidden]
    return profile, np.column_stack(about).astype(np.float32)


@jit
def _fill_in_points(cloud: Ints, count: Ints, planes: Floats, profile: Floats) -> None:
    """For each range: where in the box its points lie, what lies around it, and what before it."""
    for row in range(len(cloud)):
        n, out = planes[row], profile[row]
        for point in range(count[row]):
            p = cloud[row, point]
            x, y, z = p[0] / 100, p[1] / 100, p[2] / 100
            at = np.log((x * x + y * y + 1e-6) / RANGES_M[0] ** 2) / (2 * _LOG_STEP) + 0.5
            step = min(max(int(at), 0), len(RANGES_M) - 1)
            left, top = (
                n[0, 0] * x + n[0, 1] * y + n[0, 2] * z,
                n[1, 0] * x + n[1, 1] * y + n[1, 2] * z,
            )
            right, bottom = (
                n[2, 0] * x + n[2, 1] * y + n[2, 2] * z,
                n[3, 0] * x + n[3, 1] * y + n[3, 2] * z,
            )
            if p[HEIGHT] < 100 * GROUND_M:
                out[step, 9] += 1
            elif min(left, right) < -0.15:
                out[step, 10] += 1
            elif min(top, bottom) < -0.1:
                out[step, 11 if top < 0 else 12] += 1
            else:
                u, v = left / (abs(left + right) + 1e-6), top / (abs(top + bottom) + 1e-6)
                out[step, 3 * min(max(int(3 * v), 0), 2) + min(max(int(3 * u), 0), 2)] += 1
                out[step, 13] += p[CLAIMED] == 0
                out[step, 14] = max(out[step, 14], min(p[HEIGHT] / 200, 2.0))
                out[step, 15] = max(out[step, 15], min(max(step + 1 - at, 0.0), 1.0))
        for step in range(len(RANGES_M)):
            for column in range(14):
                out[step, column] = np.sqrt(np.sqrt(out[step, column])) / 2
        for cell in range(9):  # The share of the box's nine cells that are taken before and behind.
            before = behind = 0.0
            for step in range(1, len(RANGES_M)):
                before, behind = max(before, out[step - 1, cell]), max(behind, out[-step, cell])
                out[step, 16] += before / 6
                out[-step - 1, 17] += behind / 6
