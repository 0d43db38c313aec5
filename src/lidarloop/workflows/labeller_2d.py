"""The simulated labeller's 2D boxes: what the cameras show, and what the lifter makes of them."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np
import shapely

from lidarloop.costs import Route
from lidarloop.errors import InputError
from lidarloop.geometry import Bools, Boxes, Floats, Ints
from lidarloop.perception.cloud import BODY_CM, M_PER_CM, Cloud
from lidarloop.project import Delivered, Region
from lidarloop.scene import IGNORED, Area, BoxedImage, Classes, ImageBoxes, Log, Observations

_EDGE_ERROR = 0.02
"""The spread of each edge of a 2D box, as a share of the box's size."""
_BEARINGS = 180
_DEPTH_M = 3.0
"""An actor's centre may lie this far behind the surface that shows."""


def in_sight(cloud: Cloud) -> Area:
    """The ground that nothing hides: on each bearing, as far as the furthest low point."""
    xy = cloud.now_cm[cloud.now_cm[:, 2] < BODY_CM[1], :2] * M_PER_CM
    bearing = (np.arctan2(xy[:, 1], xy[:, 0]) / (2 * np.pi) * _BEARINGS) % _BEARINGS
    reach_m = np.zeros(_BEARINGS)
    np.maximum.at(reach_m, bearing.astype(int) % _BEARINGS, np.hypot(*xy.T))
    edges = np.add.outer(np.arange(_BEARINGS), [0.01, 0.99]) * 2 * np.pi / _BEARINGS
    corners = (
        np.stack([np.cos(edges), np.sin(edges)], axis=-1) * (reach_m + _DEPTH_M)[:, None, None]
    )
    return shapely.Polygon(corners.reshape(-1, 2))


def can_be_boxed(log: Log, observations: Observations) -> Bools:
    """(N,): whether a camera faces the actor at a time that has a sweep to lift it with."""
    camera, _ = _largest_views(log, observations.boxes)
    return (camera >= 0) & np.isin(observations.timestamp_ns, log.timestamps_ns)


def lifted(
    logs: Mapping[str, Log],
    classes: Classes,
    quoted: Sequence[tuple[Region, Delivered]],
    rng: np.random.Generator,
) -> list[Delivered]:
    """The deliveries, with each box of the `lift` route drawn in an image and lifted from there."""
    by_log = defaultdict(list)
    for region, delivered in quoted:
        if region.route is Route.LIFT:
            true = delivered.observations
            by_log[region.scene.log].append(true[classes.index_of(true.category) != IGNORED])
    made = _lifted_boxes({logs[id]: parts for id, parts in by_log.items()}, rng) if by_log else {}

    def finished(region: Region, delivered: Delivered) -> Delivered:
        true = delivered.observations
        if region.route is not Route.LIFT or not len(true):
            return delivered
        keys, ignored = enumerate(_keys(true)), classes.index_of(true.category) == IGNORED
        rows = [true[[row]] if ignored[row] else made[region.scene.log, *key] for row, key in keys]
        return replace(delivered, observations=Observations.concatenate(rows))

    return [finished(*pair) for pair in quoted]


def _lifted_boxes(
    wanted: Mapping[Log, Sequence[Observations]], rng: np.random.Generator
) -> dict[tuple[str, int, str], Observations]:
    """By log id, time and actor, one lifted row for each of the true ones."""
    from lidarloop.lifter import Lifter, lift_logs  # Only this route needs torch.
    from lidarloop.training import one_thread

    jobs = []
    for log, parts in wanted.items():
        true = Observations.concatenate(parts)
        once = list({key: row for row, key in enumerate(_keys(true))}.values())
        jobs.append((log, list(_drawn(log, true[once], rng))))
    lifter, categories = (
        Lifter.load(),
        {c for parts in wanted.values() for p in parts for c in p.category},
    )
    if unknown := sorted(str(name) for name in categories if name not in lifter.vocabulary):
        raise InputError(f"The lifter does not know the class {unknown[0]!r}. Use the draw route.")
    with one_thread():
        found = list(lift_logs(lifter, jobs))
    return {
        (log.id, *key): result.observations[[row]]
        for log, result in zip(wanted, found, strict=True)
        for row, key in enumerate(_keys(result.observations))
    }


def _keys(observations: Observations) -> list[tuple[int, str]]:
    return list(zip(observations.timestamp_ns.tolist(), observations.actor.tolist(), strict=True))


def _drawn(log: Log, true: Observations, rng: np.random.Generator) -> Iterator[BoxedImage]:
    """Each true box as seen by the camera that shows most of it, with a hand's error."""
    cameras, ltrb = _largest_views(log, true.boxes)
    ltrb += rng.normal(0, _EDGE_ERROR, ltrb.shape) * np.tile(ltrb[:, 2:] - ltrb[:, :2], 2)
    boxes, names = ImageBoxes(ltrb, true.category, true.actor, true.actor), list(log.cameras)
    for time_ns, camera in np.unique(
        np.column_stack([true.timestamp_ns, cameras]), axis=0
    ).tolist():
        rows = (true.timestamp_ns == time_ns) & (cameras == camera)
        yield BoxedImage(log.id, names[camera], time_ns, boxes[rows])


def _largest_views(log: Log, boxes: Boxes) -> tuple[Ints, Floats]:
    """For each box, the index of the camera in which it is largest, or -1, and its 2D box there."""
    best, best_ltrb, best_area = np.full(len(boxes), -1), np.zeros((len(boxes), 4)), 0.0
    for index, camera in enumerate(log.cameras.values()):
        ltrb, shown = camera.project_boxes(boxes)
        area = shown * np.prod((ltrb[:, 2:] - ltrb[:, :2]) / camera.focal_px, axis=1)
        larger = area > best_area
        best[larger], best_ltrb[larger] = index, ltrb[larger]
        best_area = np.maximum(area, best_area)
    return best, best_ltrb
