"""Which sightings are of the same actor: by track id, across cameras, and over time."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from lidarloop.geometry import Floats, Ints, Rows, Texts, iou_bev
from lidarloop.lifter.kinds import FAMILY, KINDS
from lidarloop.lifter.sightings import Sightings, groups

_TOP_SPEED_MPS = np.array([{"pedestrian": 2.5, "cyclist": 7.0}.get(kind, 12.0) for kind in KINDS])
_SAME_PLACE_IOU = 0.1
_FAR_APART_M = 5.0
_ACCELERATION = 1.5
"""The standard deviation of a second's change in velocity, m/s."""
_GATE = 14.0
_LONGEST_ABSENCE_S = (1.0, 3.0)
"""A track waits for one and a half key frames, within these limits."""


def actors(sightings: Sightings, *, over_time: bool, has_poses: bool) -> Texts:
    """(N,) names: the user's track ids where there are any, and otherwise new ones."""
    pairs = list(_seen_together(sightings))
    ids = _log_wide_ids(sightings, pairs)
    joined = _Partition(sightings.image)
    for rows in groups(ids):
        for one, other in pairwise(rows.tolist() if ids[rows[0]] else ()):
            joined.join(one, other)
    for iou, one, other in sorted(pairs, reverse=True):
        if iou > _SAME_PLACE_IOU:
            joined.join(one, other)
    if over_time:
        part = joined.parts()
        nameless = np.flatnonzero(~np.isin(part, part[ids != ""]))
        ranked = nameless[np.argsort(-sightings.found.score[nameless], kind="stable")]
        surest = ranked[np.unique(part[ranked], return_index=True)[1]]
        for one, other in _followed(sightings[surest], has_poses):
            joined.join(surest[one], surest[other])

    names, taken = np.empty(len(ids), object), set(ids.tolist())
    fresh = (name for n in range(len(ids) + len(taken)) if (name := f"lifted-{n}") not in taken)
    # Numbered by when and how far away they first appear, so that the order of rows is no matter.
    turn = np.argsort(np.lexsort([sightings.range_m, sightings.time_s]))
    for rows in sorted(groups(joined.parts()), key=lambda rows: turn[rows].min()):
        given = Counter(name for name in sorted(ids[rows].tolist()) if name)
        names[rows] = given.most_common(1)[0][0] if given else next(fresh)
    return names.astype(str)


class _Partition:
    """Union-find that never joins two boxes of one image."""

    def __init__(self, image: Ints) -> None:
        self._parent = list(range(len(image)))
        self._images = [{number} for number in image.tolist()]

    def join(self, one: int, other: int) -> None:
        small, large = sorted(map(self._root, (one, other)), key=lambda r: len(self._images[r]))
        if self._images[small].isdisjoint(self._images[large]):
            self._parent[small] = large
            self._images[large] |= self._images[small]

    def parts(self) -> Ints:
        return np.array([self._root(row) for row in range(len(self._parent))], np.int64)

    def _root(self, row: int) -> int:
        while self._parent[row] != row:
            row = self._parent[row]
        return row


def _seen_together(sightings: Sightings) -> Iterator[tuple[float, int, int]]:
    """The IoU and rows of boxes from two images of one sweep that overlap or share an id."""
    for rows in groups(sightings.time_s):
        image, track, family = (
            sightings.image[rows],
            sightings.track[rows],
            FAMILY[sightings.kind[rows]],
        )
        if image.min() < image.max():
            boxes = sightings.found.boxes[rows]
            iou = iou_bev(boxes, boxes) * (family[:, None] == family)
            alike = (iou > 0) | ((track[:, None] == track) & (track != ""))
            for i, j in np.argwhere(alike & (image[:, None] < image)):
                yield iou[i, j], rows[i], rows[j]


def _log_wide_ids(sightings: Sightings, pairs: list[tuple[float, int, int]]) -> Texts:
    """Tools that label one camera at a time reuse their ids. Those are told apart."""
    track, xy = sightings.track, sightings.found.boxes.xy
    apart = [
        np.hypot(*(xy[i] - xy[j])) > _FAR_APART_M for _, i, j in pairs if track[i] == track[j] != ""
    ]
    if 2 * sum(apart) <= len(apart):
        return track
    return np.where(track == "", "", np.strings.add(np.strings.add(sightings.camera, "/"), track))


@dataclass(frozen=True, eq=False)
class _Filters(Rows):
    """A constant-velocity Kalman filter for each open track."""

    row: Ints
    """(T,) its last sighting."""
    state: Floats
    """(T, 4, 1) position and velocity at that time."""
    covariance: Floats


def _followed(sightings: Sightings, has_poses: bool) -> Iterator[tuple[int, int]]:
    """Pairs of rows that follow each other in a track."""
    frames = groups(sightings.time_s)
    if len(frames) < 2:
        return
    from scipy.optimize import linear_sum_assignment  # Slow to import; lone frames never need it.

    patience_s = np.clip(1.5 * np.median(np.diff(np.unique(sightings.time_s))), *_LONGEST_ABSENCE_S)
    fresh, family = _fresh_filters(sightings, has_poses), FAMILY[sightings.kind]
    log_size, tracks = np.log(sightings.found.boxes.size), fresh[:0]
    for rows in frames:
        now_s = sightings.time_s[rows[0]]
        tracks = tracks[now_s - sightings.time_s[tracks.row] <= patience_s]
        state, covariance = _predicted(tracks, now_s - sightings.time_s[tracks.row])
        surprise = fresh.state[rows, :2] - state[:, None, :2]
        spread = fresh.covariance[rows, :2, :2] + covariance[:, None, :2, :2]
        precision = np.linalg.inv(spread)
        misfit = (surprise.mT @ precision @ surprise)[..., 0, 0]
        misfit += (
            (((log_size[tracks.row, None] - log_size[rows]) / 0.2) ** 2).sum(axis=2).clip(max=6)
        )
        allowed = (misfit < _GATE) & (family[tracks.row, None] == family[rows])
        # A link must beat no link, or a chain of poor ones could displace a good one.
        gain = np.where(allowed, misfit + np.linalg.slogdet(spread)[1] - _GATE - 4, 0).clip(max=0)
        old, new = linear_sum_assignment(gain)
        old, new = old[gain[old, new] < 0], new[gain[old, new] < 0]
        yield from zip(tracks.row[old].tolist(), rows[new].tolist(), strict=True)

        kalman = covariance[old, :, :2] @ precision[old, new]
        updated = _Filters(
            rows[new],
            state[old] + kalman @ surprise[old, new],
            covariance[old] - kalman @ covariance[old, :2],
        )
        waiting = tracks[np.delete(np.arange(len(tracks)), old)]
        tracks = _Filters.concatenate([updated, waiting, fresh[np.delete(rows, new)]])


def _fresh_filters(sightings: Sightings, has_poses: bool) -> _Filters:
    """What one sighting says: where the actor is, and that it moves mostly along its length."""
    found, count = sightings.found, len(sightings)
    heading = np.column_stack([np.cos(found.boxes.yaw), np.sin(found.boxes.yaw)])[..., None]
    covariance = np.zeros((count, 4, 4))
    doubt = found.score.clip(min=0.1)[:, None, None]
    covariance[:, :2, :2] = (2 * found.covariance[:, :2, :2] + 0.04 * np.eye(2)) / doubt
    along = heading @ heading.mT * (_TOP_SPEED_MPS[sightings.kind, None, None] / 2) ** 2
    covariance[:, 2:, 2:] = along + np.diag([1.0, 1.0] if has_poses else [80.0, 10.0])
    state = np.column_stack([found.boxes.xy, np.zeros((count, 2))])[..., None]
    return _Filters(np.arange(count), state, covariance)


def _predicted(tracks: _Filters, gap_s: Floats) -> tuple[Floats, Floats]:
    dt = gap_s[:, None, None]
    step = np.eye(4) + dt * np.eye(4, k=2)
    noise = np.diag([1, 1, 0, 0]) * dt**3 / 3 + np.diag([0, 0, 1, 1]) * dt
    noise += (np.eye(4, k=2) + np.eye(4, k=-2)) * dt**2 / 2
    return step @ tracks.state, step @ tracks.covariance @ step.mT + _ACCELERATION**2 * noise
