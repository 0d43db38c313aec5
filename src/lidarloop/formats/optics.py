"""Cameras and mounts from the numbers that calibration tools give. For use inside `reading`."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from lidarloop.geometry import Bools, BrownConrady, Camera, Fisheye, Floats, Lens, Pinhole, Pose

_WORST_FIT_PX = 2.0


def is_rotation(matrices: Floats) -> Bools:
    """(...): which (..., 3, 3) matrices are rotations, to the two decimals that people type."""
    stretch = np.linalg.svd(matrices, compute_uv=False)
    return (np.abs(stretch - 1).max(axis=-1) <= 0.02) & (np.linalg.slogdet(matrices).sign > 0)


def nearest_rotation(matrices: Floats) -> Floats:
    """With a file's few digits a rotation is not exact, and boxes would creep."""
    left, _, right = np.linalg.svd(matrices)
    return left @ right


def pose_of(matrix: Any) -> Pose:
    """From 12 or 16 numbers, row by row. Rounding is taken out of the rotation."""
    values = np.array(matrix, np.float64).ravel()
    if len(values) not in (12, 16) or not np.isfinite(values).all():
        raise ValueError("a transform does not have 12 or 16 finite numbers")
    rows = values.reshape(-1, 4)
    if not np.allclose(rows[3:], [0, 0, 0, 1], atol=1e-6):
        raise ValueError("a transform looks transposed: row by row, it must end in 0, 0, 0, 1")
    if not is_rotation(rows[:3, :3]):
        raise ValueError("a transform does not hold a rotation, row by row: it may be transposed")
    return Pose(nearest_rotation(rows[:3, :3]), rows[:3, 3])


def pinhole_of(matrix: Floats, ego_from_camera: Pose, size_px: tuple[int, int]) -> Camera:
    """From a (3, 3) camera matrix."""
    (fx, _, cx), (_, fy, cy), last_row = matrix.tolist()
    if not (np.isfinite(matrix).all() and min(fx, fy) > 0 and last_row == [0, 0, 1]):
        raise ValueError("the camera matrix is not fx 0 cx, 0 fy cy, 0 0 1, row by row")
    if min(size_px) <= 0:
        raise ValueError("the image size is not positive")
    return Camera(ego_from_camera, (fx, fy), (cx, cy), size_px)


def lens_of(coefficients: Sequence[float], camera: Camera, *, fisheye: bool) -> Lens:
    """From distortion coefficients in OpenCV's order."""
    if not np.isfinite(coefficients).all():
        raise ValueError("the distortion is not finite")
    if fisheye:
        if any(coefficients[4:]):
            raise ValueError("a fisheye lens has four coefficients of distortion")
        return Fisheye(*coefficients[:4])
    if any(coefficients[8:]):
        raise ValueError("thin-prism and tilt distortion are not supported")
    if any(coefficients[5:]):
        return _fitted([*coefficients, 0, 0][:8], camera)
    return BrownConrady(*coefficients[:5]) if any(coefficients) else Pinhole()


def _fitted(coefficients: Sequence[float], camera: Camera) -> Lens:
    """OpenCV's rational model, as whichever of our two lenses follows it within the image."""
    k1, k2, p1, p2, k3, k4, k5, k6 = coefficients
    centre = np.array(camera.centre_px)
    corner = np.linalg.norm(np.maximum(centre, camera.size_px - centre) / camera.focal_px)
    radius = np.tan(np.linspace(0.01, 1.45, 400))
    with np.errstate(all="ignore"):
        bent = radius * np.polyval([k3, k2, k1, 1], radius**2)
        bent /= np.polyval([k6, k5, k4, 1], radius**2)
    seen = np.logical_and.accumulate((bent <= corner) & (np.diff(bent, prepend=0) > 0))
    if seen.sum() > 8:
        (a, b, c), error = _odd_polynomial(radius[seen], bent[seen], 3)
        if error * max(camera.focal_px) <= _WORST_FIT_PX:
            return BrownConrady(a, b, p1, p2, c)
        terms, error = _odd_polynomial(np.arctan(radius[seen]), bent[seen], 4)
        tangential = 3 * np.hypot(p1, p2) * radius[seen][-1] ** 2  # A fisheye lens has none.
        if (error + tangential) * max(camera.focal_px) <= _WORST_FIT_PX:
            return Fisheye(*terms)
    raise ValueError("its rational distortion is too strong, so its images must be rectified")


def _odd_polynomial(x: Floats, y: Floats, terms: int) -> tuple[list[float], float]:
    """The k of y = x (1 + k1 x^2 + k2 x^4 + ...), and the largest error."""
    design = x[:, None] ** (3 + 2 * np.arange(terms))
    k = np.linalg.lstsq(design, y - x)[0]
    return k.tolist(), float(np.abs(x + design @ k - y).max())
