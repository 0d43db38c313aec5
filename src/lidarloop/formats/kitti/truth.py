"""Observations from label rows, and the area in which KITTI's labels are complete."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
import shapely

from lidarloop.errors import InputError
from lidarloop.formats.cuboids import IN_DEGREES, MAX_ANGLE_RAD
from lidarloop.formats.kitti.calibration import RANGE_M
from lidarloop.formats.kitti.log import KittiLog
from lidarloop.formats.kitti.rows import NONE, KittiRows, read_rows
from lidarloop.formats.tables import repeats
from lidarloop.geometry import Bools, Camera, Floats, Ints, Pose
from lidarloop.scene import Area, Observations
from lidarloop.scene.coverage import NOWHERE
from lidarloop.scene.truth import Truth

_CAMERA_HEIGHT_M = 1.65
_TALLEST_M = 4.0


def read_truth(log: KittiLog, path: Path) -> Truth:
    """From an object or tracking label file."""
    rows = read_rows([path])
    times = times_of(rows, log.times_ns, path)
    ignored = rows.dont_care
    rectified_from_ego = log.calibration.rectified_from_ego
    observations = observations_of(rows[~ignored], times[~ignored], rectified_from_ego, path)
    return truth_of(log, observations, times[ignored], rows.ltrb[ignored])


def times_of(rows: KittiRows, times_ns: Mapping[int, int], path: Path) -> Ints:
    """(N,) the rows' timestamps, from those of a log's frames."""
    if len(times_ns) > 1:
        _refuse(rows, rows.frame == NONE, path, "a row of a sequence needs its frame and track id")
    frames = np.where(rows.frame == NONE, next(iter(times_ns)), rows.frame).tolist()
    unknown = np.array([frame not in times_ns for frame in frames], bool)
    _refuse(rows, unknown, path, "the log has no frame of that number")
    return np.array([times_ns[frame] for frame in frames], np.int64)


def observations_of(
    rows: KittiRows, times_ns: Ints, rectified_from_ego: Pose, path: Path
) -> Observations:
    """A row with no track id is an actor of its own, named by its line."""
    _refuse(rows, rows.hwl.min(axis=1) <= 0, path, "no 3D box, as a size is not positive")
    _refuse(rows, np.abs(rows.rotation_y) > MAX_ANGLE_RAD, path, IN_DEGREES)
    by_line = np.strings.add("line-", rows.line.astype(str))
    actors = np.where(rows.track == NONE, by_line, rows.track.astype(str))
    _refuse(rows, repeats(times_ns, actors), path, "this track has a box in this frame already")
    confidence = np.nan_to_num(rows.score, nan=1.0)
    return Observations(times_ns, actors, rows.category, rows.boxes(rectified_from_ego), confidence)


def truth_of(
    log: KittiLog, observations: Observations, dont_care_ns: Ints, dont_care_ltrb: Floats
) -> Truth:
    """Every frame is labelled within the camera's view, except behind its DontCare boxes."""
    labelled = np.union1d(log.timestamps_ns, observations.timestamp_ns)

    def coverage(timestamp_ns: int) -> Area:
        if timestamp_ns not in labelled:
            return NOWHERE
        ignored = _ground_behind(
            dont_care_ltrb[dont_care_ns == timestamp_ns], log.calibration.camera
        )
        # An actor in front of an ignored area, or half out of view, is known all the same.
        actors = observations.boxes[observations.timestamp_ns == timestamp_ns].footprints()
        known = log.calibration.view.difference(ignored)
        return shapely.union_all([known, *map(shapely.Polygon, actors)])

    return Truth(observations, labelled, coverage)


def _ground_behind(ltrb: Floats, camera: Camera) -> Area:
    """Where something inside one of the (N, 4) boxes could stand."""
    ltrb = ltrb[(ltrb[:, 2:] > ltrb[:, :2]).all(axis=1)]
    rays = camera.rays(ltrb[:, [[0, 3], [2, 3]]])  # (N, 2, 3), through the lower corners.
    to_ground_m = _CAMERA_HEIGHT_M / np.maximum(-rays[..., 2], 1e-6)
    # Uphill, a ray never meets level ground. The box's height still limits its distance.
    furthest_m = camera.focal_px[1] * _TALLEST_M / (ltrb[:, 3:] - ltrb[:, 1:2])
    near = rays[..., :2] * np.minimum(to_ground_m, np.minimum(furthest_m, RANGE_M))[..., None]
    far = rays[:, ::-1, :2] * 4 * RANGE_M
    outlines = np.concatenate([near, far], axis=1) + camera.ego_from_camera.translation[:2]
    return shapely.union_all([NOWHERE, *(shapely.Polygon(o).convex_hull for o in outlines)])


def _refuse(rows: KittiRows, wrong: Bools, path: Path, cause: str) -> None:
    if wrong.any():
        raise InputError(
            f"{path}, line {rows.line[wrong][0]}: {cause}. Correct or remove the line."
        )
