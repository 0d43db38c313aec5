"""KITTI's calibration files, in their three spellings."""

import re
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from lidarloop.errors import InputError
from lidarloop.formats import pictures
from lidarloop.formats.files import child, read_text
from lidarloop.formats.kitti.rows import fields_of, is_number
from lidarloop.formats.optics import is_rotation, nearest_rotation
from lidarloop.geometry import Camera, Floats, Pose
from lidarloop.scene import Area

KIND = "calibration file"
RANGE_M = 120.0
"""How far the LiDAR, and so the labels, reach."""

_SIZE_BY_FOCAL_PX = {
    721.54: (1242, 375),
    707.05: (1224, 370),
    718.34: (1238, 374),
    707.09: (1226, 370),
    718.86: (1241, 376),
}
"""The image size on each of KITTI's five days of recording."""


@dataclass(frozen=True, eq=False)
class Calibration:
    """The left colour camera, and the frame in which label rows are given."""

    camera: Camera
    rectified_from_ego: Pose
    size_is_known: bool = True
    """Otherwise the image is taken to be centred on the principal point."""

    @cached_property
    def view(self) -> Area:
        return self.camera.view(RANGE_M)


class Entries:
    """The `key: numbers` lines of one file. The colon and the letter case do not matter."""

    def __init__(self, path: Path, text: str | None = None) -> None:
        self._path = path
        lines = fields_of(re.sub("[:=]", " ", read_text(path, KIND) if text is None else text))
        self._words = {fields[0].casefold(): fields[1:] for fields in lines if fields}

    def matrix(self, shape: tuple[int, int], *keys: str) -> Floats:
        """The numbers under the first of the keys that the file has."""
        key = next((key for key in keys if key.casefold() in self._words), None)
        if key is None:
            raise InputError(f"{self._path} has no {' or '.join(keys)}. Add that line.")
        words, wanted = self._words[key.casefold()], shape[0] * shape[1]
        if len(words) != wanted:
            raise self._error(key, f"has {len(words)} numbers, not {wanted}")
        if not all(is_number(word) and np.isfinite(float(word)) for word in words):
            raise self._error(key, "holds something that is not a finite number")
        return np.array(words, np.float64).reshape(shape)

    def rotation(self, *keys: str) -> Pose:
        return Pose(self._orthonormal(self.matrix((3, 3), *keys), keys[0]), np.zeros(3))

    def pose(self, *keys: str) -> Pose:
        matrix = self.matrix((3, 4), *keys)
        return Pose(self._orthonormal(matrix[:, :3], keys[0]), matrix[:, 3])

    def r_and_t(self) -> Pose:
        return Pose(self.rotation("R").rotation, self.matrix((1, 3), "T")[0])

    def camera(self, key: str, rectified_from_ego: Pose, size_px: tuple[int, int] | None) -> Camera:
        """The camera of a projection matrix, which also holds its offset from the rectified one."""
        projection = self.matrix((3, 4), key)
        (fx, _, cx), (_, fy, cy) = projection[:2, :3].tolist()
        intrinsics = np.array([[fx, 0, cx], [0, fy, cy], [0, 0, 1]])
        if min(fx, fy, cx, cy) <= 0 or not np.allclose(projection[:, :3], intrinsics, atol=1e-4):
            raise self._error(key, "is not the projection of a rectified camera, row by row")
        camera_from_rectified = Pose(np.eye(3), np.linalg.solve(intrinsics, projection[:, 3]))
        size_px = size_px or (round(2 * cx), round(2 * cy))
        camera_from_ego = camera_from_rectified @ rectified_from_ego
        return Camera(camera_from_ego.inverse(), (fx, fy), (cx, cy), size_px)

    def _orthonormal(self, matrix: Floats, key: str) -> Floats:
        if not is_rotation(matrix):
            raise self._error(key, "does not hold a rotation, row by row: it may be transposed")
        return nearest_rotation(matrix)

    def _error(self, key: str, cause: str) -> InputError:
        return InputError(f"{self._path}: {key} {cause}. Correct that line.")


def benchmark_calibration(entries: Entries, picture: Path | None) -> Calibration:
    """From an object or tracking file. Those do not state the image size: a picture gives it."""
    camera_from_ego = entries.pose("Tr_velo_to_cam", "Tr_velo_cam")
    rectified_from_ego = entries.rotation("R0_rect", "R_rect") @ camera_from_ego
    focal_px = round(float(entries.matrix((3, 4), "P2")[0, 0]), 2)
    size_px = pictures.size_of(picture) if picture else _SIZE_BY_FOCAL_PX.get(focal_px)
    camera = entries.camera("P2", rectified_from_ego, size_px)
    return Calibration(camera, rectified_from_ego, size_is_known=size_px is not None)


def raw_calibration(folder: Path) -> Calibration:
    """From the files of one day of recording."""
    cameras = Entries(child(folder, "calib_cam_to_cam.txt"))
    camera_from_ego = Entries(child(folder, "calib_velo_to_cam.txt")).r_and_t()
    rectified_from_ego = cameras.rotation("R_rect_00") @ camera_from_ego
    width, height = map(round, cameras.matrix((1, 2), "S_rect_02")[0].tolist())
    camera = cameras.camera("P_rect_02", rectified_from_ego, (width, height))
    return Calibration(camera, rectified_from_ego)
