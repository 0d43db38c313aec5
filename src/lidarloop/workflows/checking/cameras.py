"""Faults of cameras and their images."""

from collections import Counter
from dataclasses import dataclass, field

import numpy as np

from lidarloop.formats import pictures
from lidarloop.geometry import Camera, Pose
from lidarloop.scene import NS_PER_S, Image, Log
from lidarloop.scene.clock import nearest
from lidarloop.workflows.checking.results import Problems

_FURTHEST_M = 25.0
_LATE_S = 0.15
_SIZE_SLACK = 0.03
"""KITTI's pictures differ by this much between its days of recording."""


@dataclass(eq=False)
class CameraTally:
    images: Counter[str] = field(default_factory=Counter)
    _seen: set[Camera] = field(default_factory=set)
    """Thousands of lone frames share a few cameras."""

    def add(self, log: Log, problems: Problems) -> list[str]:
        """Returns the log's cameras that have images."""
        pictured = []
        for name, camera in log.cameras.items():
            subject = f"{name} of {log.id}"
            if camera not in self._seen:
                self._seen.add(camera)
                _check_mount(subject, camera.ego_from_camera, problems)
                _check_intrinsics(subject, camera, problems)
            with problems.catching():
                images = log.images(name)
                self.images[name] += len(images)
                _check_image_times(subject, log, list(images), problems)
                _check_images(subject, camera, list(images.values()), problems)
                pictured += [name] if images else []
        return pictured


def _tilt_deg(ego_from_camera: Pose) -> float:
    """The angle between the image's down and the vehicle's."""
    return float(np.degrees(np.arccos(np.clip(-ego_from_camera.rotation[2, 1], -1, 1))))


def _check_mount(subject: str, mount: Pose, problems: Problems) -> None:
    # A camera whose rows are level is never more upright when inverted, wherever it looks.
    tilt_deg, inverse_deg = _tilt_deg(mount), _tilt_deg(mount.inverse())
    tilt = f"{tilt_deg:.0f} degrees from upright"
    if inverse_deg < min(tilt_deg - 5, 0.7 * tilt_deg, 32):
        problems.add(
            "inverted-extrinsics",
            "error" if tilt_deg > 30 else "warning",
            f"{subject} is {tilt}, and would be {inverse_deg:.0f} the other way round. Its "
            "extrinsics look inverted or transposed: give them in the other direction, row by row.",
        )
    elif tilt_deg > 72 or abs(mount.rotation[2, 0]) > 0.5:
        problems.add(
            "tilted-camera",
            "warning",
            f"{subject} is {tilt}. Unless it is mounted so, its extrinsics are inverted or "
            "transposed, need the optical frame (x right, y down, z forward), or have degrees in "
            "place of radians.",
        )
    if (distance_m := np.linalg.norm(mount.translation)) > _FURTHEST_M:
        message = f"{subject} is {distance_m:,.0f} m from the vehicle. Give its position in metres."
        problems.add("distant-camera", "error", message)


def _check_intrinsics(subject: str, camera: Camera, problems: Problems) -> None:
    (cx, cy), (width, height) = camera.centre_px, camera.size_px
    if not (0.25 < cx / width < 0.75 and 0.1 < cy / height < 0.9):
        problems.add(
            "off-centre",
            "warning",
            f"{subject} has its principal point at ({cx:.0f}, {cy:.0f}) in {width} x {height} "
            "pixels. If the images were resized, scale the intrinsics with them.",
        )


def _check_image_times(subject: str, log: Log, times_ns: list[int], problems: Problems) -> None:
    if not times_ns:
        return
    taken, swept = np.sort(times_ns), log.timestamps_ns
    if (apart_s := np.abs(taken[nearest(taken, swept)] - swept).min() / NS_PER_S) > _LATE_S:
        problems.add(
            "image-time",
            "error",
            f"No image of {subject} is within {apart_s:,.2f} s of a sweep. "
            "See that camera and LiDAR share one clock and unit.",
        )


def _check_images(subject: str, camera: Camera, images: list[Image], problems: Problems) -> None:
    """The header of each file. Where pictures have no files, the first of them is decoded."""
    for index, image in enumerate(images):
        with problems.catching():
            size_px = pictures.stored_size(image)
            if size_px is None and index == 0:
                height, width, _ = image.read().shape
                size_px = width, height
            if size_px and np.abs(np.divide(size_px, camera.size_px) - 1).max() > _SIZE_SLACK:
                problems.add(
                    "image-size",
                    "error",
                    f"{subject} is calibrated for {camera.size_px[0]} x {camera.size_px[1]} "
                    f"pixels, and has images of {size_px[0]} x {size_px[1]}. Make the two agree.",
                )
