"""One actor's whole track: one size, smooth motion and a steady facing.

Each sighting is a Gaussian over centre, size and yaw, made from its own points. The track is their
robust least-squares fit, so a close view settles the length for the far ones, and a sighting that
went astray is outvoted. Projected 2D boxes are also fitted directly, as in bundle adjustment.

States are rows of seven: x, y, z, length, width, height and yaw.
"""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage, sparse
from scipy.sparse.linalg import spsolve

from lidarloop.geometry import Boxes, Floats, Ints, Rows, wrap_angle
from lidarloop.lifter.sightings import Sightings

_ROUNDS, _ROUNDS_WITHOUT_EDGES = 7, 2
_REPETITION = 4.0
"""The network makes much the same error from one sweep to the next, so each counts for less."""
_TAILS = 5.0
"""The degrees of freedom of a sighting's Student's t."""
_EDGE_PX = 0.5
# Standard deviations of an error in the ego's pose: a part that is fixed, and a part per metre.
_JOLT = np.array([(0.03, 0.03, 0.02, 0, 0, 0, 0.005), (0.001, 0.001, 0.002, 0, 0, 0, 0)])
# Standard deviations, over a second, of the change in x, y, z and yaw, and in their rates.
_DRIFT_PARKED, _DRIFT_MOVING = (0.05, 0.05, 0.05, 0.01), (30.0, 30.0, 1.0, 0.5)
_SWERVE = (1.5, 1.5, 0.2, 0.15)
_WALKING_MPS = 0.7
_TRUST_FADES_S = 8.0


@dataclass(frozen=True, eq=False)
class Track(Rows):
    """A box for each time."""

    boxes: Boxes
    score: Floats


def smoothed(sightings: Sightings, times_s: Floats, has_poses: bool) -> Track:
    """The actor at the rising `times_s`, among which are the times of all its sightings."""
    found, at = sightings.found, np.searchsorted(times_s, sightings.time_s)
    yaw = _unwrapped_axes(sightings, at, times_s)
    measured = np.column_stack([found.boxes.centre, found.boxes.size, yaw])
    noise = found.covariance / found.score.clip(min=0.02)[:, None, None]
    # An error in the ego's pose moves a sighting off the track, but not off its own points.
    jolt = (_JOLT[0] + sightings.range_m[:, None, None] * _JOLT[1]) ** 2 * np.eye(7)

    trust, posed, course = np.ones(len(at)), measured, None
    for turn in range(_ROUNDS):
        mean, covariance = measured, _REPETITION * noise / trust[:, None, None]
        if turn >= _ROUNDS_WITHOUT_EDGES:
            mean, covariance = _meeting_edges(sightings, mean, covariance, posed)
        precision = np.linalg.inv(covariance + jolt)
        fitted = _fit(mean, precision, at, times_s, course)
        posed = fitted[at] - _times(jolt @ precision, fitted[at] - mean)
        residual = fitted[at] - measured
        misfit = np.vecdot(residual, _times(np.linalg.inv(noise + jolt), residual))
        trust = ((_TAILS + 7) / (_TAILS + misfit)).clip(max=1) ** 2
        course = fitted if has_poses and len(times_s) > 1 else None

    votes = (found.front * trust * np.cos(found.boxes.yaw - fitted[at, 6])).mean()
    if course is not None:  # Few things reverse for more than some metres.
        step, yaw = np.diff(course[:, :2], axis=0), course[1:, 6]
        votes += 10 * np.tanh((step[:, 0] @ np.cos(yaw) + step[:, 1] @ np.sin(yaw)) / 5) ** 3
    ranked = np.argsort(-found.score * trust)
    best = ranked[np.unique(at[ranked], return_index=True)[1]]
    fitted[at[best]] = posed[best]
    yaw = wrap_angle(fitted[:, 6] + np.pi * (votes < 0))
    boxes = Boxes.upright(fitted[:, :3], fitted[:, 3:6].clip(min=0.05), yaw)
    return Track(boxes, _scores(found.score[best], trust[best], at[best], times_s))


def _times(matrices: Floats, vectors: Floats) -> Floats:
    return (matrices @ vectors[..., None])[..., 0]


def _unwrapped_axes(sightings: Sightings, at: Ints, times_s: Floats) -> Floats:
    """(N,) the yaws, each moved by half turns to lie near a smooth course through them all."""
    found, doubled = sightings.found, np.zeros(len(times_s), complex)
    np.add.at(doubled, at, found.score**2 * np.exp(2j * found.boxes.yaw))
    step_s, seen = max(float(np.ptp(times_s)), 1e-3) / len(times_s), np.unique(at)
    blurred = ndimage.gaussian_filter1d(doubled, min(0.5 / step_s, len(times_s)))[seen]
    course = np.unwrap(np.angle(blurred))[np.searchsorted(seen, at)] / 2
    return _axis_near(found.boxes.yaw, course)


def _axis_near(angle: Floats, reference: Floats) -> Floats:
    return reference + wrap_angle(2 * (angle - reference)) / 2


def _meeting_edges(
    sightings: Sightings, mean: Floats, covariance: Floats, near: Floats
) -> tuple[Floats, Floats]:
    """A Kalman update by the 2D boxes' edges, linearised at the states `near`."""
    gap_m, slope = sightings.edges.gaps(near)
    sigma_m = _EDGE_PX * sightings.edges.pixel_rad * sightings.range_m + 0.003
    noise = (sigma_m[:, None] ** 2 + 0.3 * gap_m**2)[:, None] * np.eye(4)  # A wide gap is doubted.
    gain = covariance @ slope.mT @ np.linalg.inv(slope @ covariance @ slope.mT + noise)
    shift = _times(gain, gap_m + _times(slope, mean - near))
    return mean - shift, covariance - gain @ slope @ covariance


def _fit(
    mean: Floats, precision: Floats, at: Ints, times_s: Floats, course: Floats | None
) -> Floats:
    """(T, 7) states. `course` is an earlier fit in the world frame, if there is one."""
    count, gap_s = len(times_s), np.diff(times_s)
    # The unknowns are x, y, z and yaw at each time, and then the one size.
    poses, size = np.arange(4 * count).reshape(4, count).T, 4 * count + np.arange(3)
    unknown = np.column_stack([poses[:, :3], np.tile(size, (count, 1)), poses[:, 3]])
    origin = np.pad(mean[0, :3], (0, 4))  # World coordinates may be in the millions.
    blocks = [(unknown[at], precision)]
    pull: Floats = np.zeros(4 * count + 3)
    np.add.at(pull, unknown[at], _times(precision, mean - origin))

    slope = np.column_stack([-1 / gap_s, 1 / gap_s])
    bend = np.column_stack([-slope[:-1, 0], slope[1:, 0] - slope[:-1, 1], slope[1:, 1]])
    parked = course is not None and _is_parked(course, times_s)
    for stencil, sigmas in (
        (slope * np.sqrt(gap_s)[:, None], _DRIFT_PARKED if parked else _DRIFT_MOVING),
        (bend / np.sqrt((gap_s[:-1] + gap_s[1:]) / 2)[:, None], _SWERVE),
    ):
        window = np.arange(len(stencil))[:, None] + np.arange(stencil.shape[1])
        outer = stencil[:, :, None] * stencil[:, None]
        blocks += [(poses[window, axis], outer / sigma**2) for axis, sigma in enumerate(sigmas)]
    if course is not None and not parked:
        heading, weight = _heading(course, times_s)
        blocks.append((poses[:, 3:], weight[:, None, None]))
        pull[poses[:, 3]] += weight * heading

    rows = np.concatenate([np.repeat(tied, tied.shape[1]) for tied, _ in blocks])
    columns = np.concatenate([np.tile(tied, tied.shape[1]).ravel() for tied, _ in blocks])
    values = np.concatenate([block.ravel() for _, block in blocks])
    return spsolve(sparse.csc_array((values, (rows, columns))), pull)[unknown] + origin


def _is_parked(course: Floats, times_s: Floats) -> bool:
    low, high = np.quantile(course[:, :2], [0.1, 0.9], axis=0)
    return bool(np.hypot(*(high - low)) < min(course[0, 3] / 4, np.ptp(times_s) / 2))


def _heading(course: Floats, times_s: Floats) -> tuple[Floats, Floats]:
    """(T,) the axis along which the actor moves, and the precision of that as a yaw."""
    ahead, behind = (
        np.array([np.interp(times_s + shift_s, times_s, axis) for axis in course[:, :2].T])
        for shift_s in (0.5, -0.5)
    )
    dx, dy = ahead - behind
    speed_mps = np.hypot(dx, dy)
    weight = (speed_mps > _WALKING_MPS) / (0.05 + 0.15 / speed_mps.clip(min=_WALKING_MPS)) ** 2
    return _axis_near(np.arctan2(dy, dx), course[:, 6]), weight


def _scores(score: Floats, trust: Floats, at: Ints, times_s: Floats) -> Floats:
    """(T,): the mean of a box's own score and of the surest sighting near it in time."""
    support = np.full(len(times_s), -np.inf)
    support[at] = np.log(score * np.sqrt(trust) + 1e-9)
    fading = (times_s - times_s[0]) / _TRUST_FADES_S
    before = np.maximum.accumulate(support + fading) - fading
    after = np.maximum.accumulate((support - fading)[::-1])[::-1] + fading
    return (np.interp(times_s, times_s[at], score) + np.exp(np.maximum(before, after))) / 2
