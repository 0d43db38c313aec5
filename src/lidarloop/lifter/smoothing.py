"""One actor's whole track: one size, smooth motion and a steady facing.

Each sighting is a Gaussian over centre, size and yaw. The track is their robust least-squares fit,
so a close view settles the length for the far ones, and a sighting that went astray is outvoted.
"""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage, sparse
from scipy.sparse.linalg import spsolve

from lidarloop.geometry import Boxes, Floats, Ints, Rows, wrap_angle
from lidarloop.lifter.sightings import Sightings

P = dict(
    rounds=5,
    nu=5.0,
    acc=1.5,
    still=0.05,
    pxy=0.03,
    pz=0.002,
    power=1.0,
    yawacc=0.15,
    tau=2.0,
    slow=0.25,
    head=0.3,
)


@dataclass(frozen=True, eq=False)
class Track(Rows):
    """A box for each time."""

    boxes: Boxes
    score: Floats


def smoothed(sightings: Sightings, times_s: Floats, has_poses: bool) -> Track:
    """The actor at the rising `times_s`, among which are the times of all its sightings."""
    found, at = sightings.found, np.searchsorted(times_s, sightings.time_s)
    yaw = _unwrapped_axes(sightings, at, times_s)
    origin = found.boxes.centre[0]
    measured = np.column_stack([found.boxes.centre - origin, found.boxes.size, yaw])
    own = found.covariance / found.score.clip(min=0.02)[:, None, None] ** P["power"]
    # An error in the ego's pose moves a sighting off the track, but not off its own points.
    range_m = sightings.range_m[:, None]
    jolt = (P["pxy"], P["pxy"], 0.02, 0, 0, 0, 0.005) + range_m * (
        0.001,
        0.001,
        P["pz"],
        0,
        0,
        0,
        0,
    )
    jolt = jolt[:, None] ** 2 * np.eye(7)

    trust, velocity, parked = np.ones(len(at)), None, False
    for _ in range(P["rounds"]):
        precision = np.linalg.inv(own / trust[:, None, None] + jolt)
        fitted = _fit(measured, precision, at, times_s, parked)
        residual = fitted[at] - measured
        misfit = (residual[:, None] @ np.linalg.solve(own + jolt, residual[..., None]))[:, 0, 0]
        trust = ((P["nu"] + 7) / (P["nu"] + misfit)).clip(max=1) ** 2
        if has_poses and len(times_s) > 1:
            velocity = np.gradient(fitted[:, :2], times_s, axis=0)
            spread = np.hypot(*np.diff(np.quantile(fitted[:, :2], [0.1, 0.9], axis=0), axis=0)[0])
            parked = spread < P["slow"] * fitted[0, 3] and spread < 0.5 * np.ptp(times_s)

    ranked = np.argsort(-found.score * trust)
    best = ranked[np.unique(at[ranked], return_index=True)[1]]
    fitted[at[best]] -= (jolt @ precision @ residual[..., None])[best, :, 0]
    votes = (found.front * trust * np.cos(found.boxes.yaw - fitted[at, 6])).mean()
    if velocity is not None:
        forward_mps = velocity[:, 0] * np.cos(fitted[:, 6]) + velocity[:, 1] * np.sin(fitted[:, 6])
        votes += 10 * np.tanh(np.trapezoid(forward_mps, times_s) / 5) ** 3
    boxes = Boxes.upright(
        fitted[:, :3] + origin,
        fitted[:, 3:6].clip(min=0.05),
        wrap_angle(fitted[:, 6] + np.pi * (votes < 0)),
    )
    return Track(boxes, _scores(found.score[best], trust[best], at[best], times_s))


def _unwrapped_axes(sightings: Sightings, at: Ints, times_s: Floats) -> Floats:
    """(N,) the yaws, each moved by half turns to lie near a smooth course through them all."""
    found, doubled = sightings.found, np.zeros(len(times_s), complex)
    np.add.at(doubled, at, found.score**2 * np.exp(2j * found.boxes.yaw))
    step_s = max(np.ptp(times_s), 1e-3) / len(times_s)
    seen = np.unique(at)
    blurred = ndimage.gaussian_filter1d(doubled, min(0.5 / step_s, len(times_s)))[seen]
    course = np.unwrap(np.angle(blurred))[np.searchsorted(seen, at)] / 2
    return course + wrap_angle(2 * (found.boxes.yaw - course)) / 2


def _fit(measured: Floats, precision: Floats, at: Ints, times_s: Floats, parked: bool) -> Floats:
    """(T, 7). The unknowns are x, y, z and yaw at each time, and then the one size."""
    count = len(times_s)
    poses, size = np.arange(4 * count).reshape(4, count).T, 4 * count + np.arange(3)
    unknown = np.column_stack([poses[:, :3], np.tile(size, (count, 1)), poses[:, 3]])
    own = unknown[at]
    entries = [(own[:, :, None], own[:, None], precision)]
    pull = np.bincount(own.ravel(), (precision @ measured[..., None]).ravel(), 4 * count + 3)

    gap_s = np.diff(times_s)
    wander = (P["still"], P["still"], 0.05, 0.01) if parked else (30, 30, 1, 0.5)
    swerve = (P["acc"], P["acc"], 0.2, P["yawacc"])
    slope = np.column_stack([-1 / gap_s, 1 / gap_s])
    bend = np.column_stack([-slope[:-1, 0], slope[1:, 0] - slope[:-1, 1], slope[1:, 1]])
    for stencil, sigmas in (
        (slope * np.sqrt(gap_s)[:, None], wander),
        (bend / np.sqrt((gap_s[:-1] + gap_s[1:]) / 2)[:, None], swerve),
    ):
        window = np.arange(len(stencil))[:, None] + np.arange(stencil.shape[1])
        for axis, sigma in enumerate(sigmas):
            tied = poses[window, axis]
            entries.append(
                (tied[:, :, None], tied[:, None], stencil[:, :, None] * stencil[:, None] / sigma**2)
            )

    rows, columns, values = (
        np.concatenate([part.ravel() for part in parts])
        for parts in zip(*(np.broadcast_arrays(*entry) for entry in entries), strict=True)
    )
    return spsolve(sparse.csc_array((values, (rows, columns))), pull)[unknown]


def _scores(score: Floats, trust: Floats, at: Ints, times_s: Floats) -> Floats:
    """(T,): a box is as sure as its own sighting makes it, or its neighbours in time."""
    own = np.zeros(len(times_s))
    own[at] = score * np.sqrt(trust)
    fading, support = (times_s - times_s[0]) / (4 * P["tau"]), np.log(own + 1e-9)
    before = np.maximum.accumulate(support + fading) - fading
    after = np.maximum.accumulate((support - fading)[::-1])[::-1] + fading
    near = np.exp(np.maximum(before, after))
    return (np.interp(times_s, times_s[at], score) + near) / 2
