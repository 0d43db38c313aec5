"""Lessons for the lifter: random streets, seen by random sensors and boxed in both styles.

Nothing here comes from a real scan or a real layout. The ranges are those of data sheets, and of
what public data sets say of their sensors and their labels.
"""

from dataclasses import replace
from functools import cache, partial

import numpy as np
from numpy.typing import NDArray

from lidarloop.geometry import Bools, Boxes, Camera, Floats, Pose, rotate_xy
from lidarloop.scene import BoxStyle, Image, ImageBoxes, Sweep
from lidarloop.scene.lesson import Lesson
from lidarloop.simulator.lidar import Lidar, Scan, scan
from lidarloop.simulator.solids import NOBODY, Solids, cast
from lidarloop.simulator.streets import Street, random_street

# Its share, then beams, lowest and highest elevation, crowding, azimuth step and range.
_LIDARS = np.array(
    [
        (0.34, 64, -24.8, 2.0, 0.10, 0.18, 90),
        (0.12, 64, -17.6, 2.4, 0.25, 0.16, 80),
        (0.18, 64, -25.0, 15.0, 0.85, 0.22, 190),
        (0.10, 32, -25.0, 15.0, 0.85, 0.20, 170),
        (0.13, 32, -30.7, 10.7, 0.00, 0.33, 85),
        (0.05, 16, -15.0, 15.0, 0.00, 0.20, 90),
        (0.08, 128, -22.5, 22.5, 0.30, 0.35, 110),
    ]
)
_OPTICAL = Pose(np.array([(0.0, 0, 1), (-1, 0, 0), (0, -1, 0)]), np.zeros(3))
_PICTURE_WIDTH_PX = 384
# A Fibonacci lattice: no two rays share a row or a column, so few of them find an outline.
_LATTICE = (np.arange(377)[:, None] * (1, 233) % 377 + 0.5) / 377


def lessons(seed: int, index: int) -> list[Lesson]:
    """One street of an endless series, once with projected boxes and once with drawn ones."""
    rng = np.random.default_rng([seed, index])
    lidar = _lidar(rng)
    camera, bearing_rad, half_view_rad = _camera(lidar, rng)
    street = random_street(rng, bearing_rad, half_view_rad)
    # Some data sets cut their scans to the camera's view; the others show the rest of a cut object.
    half_scan_rad = half_view_rad + (0.35 if rng.random() < 0.7 else rng.uniform(0, 0.15))
    low, high = np.degrees([bearing_rad - half_scan_rad, bearing_rad + half_scan_rad]).tolist()
    scanned = scan(lidar, street.solids, rng, (low, high))
    sweep = _with_flaws(scanned, street, lidar, rng)
    points = np.bincount(scanned.owner + 1, minlength=len(street.kinds) + 1)[1:]

    true_camera = _miscalibrated(camera, rng)
    outlines, visible = _visible_outlines(street, true_camera)
    image = Image(0, cache(partial(_picture, street.solids, true_camera)))
    categories, sizes = _categories(street, rng)
    # Labellers seldom box what they can neither see nor find points on.
    noticed = (points >= 3) | (rng.random(len(points)) < 0.3)
    if rng.random() < 0.15:  # Only some of the actors were asked for.
        noticed &= rng.random(len(points)) < rng.uniform(0.3, 1)

    def lesson(style: BoxStyle, labels: Boxes, ltrb: Floats, wanted: Bools) -> Lesson:
        ltrb = ltrb.clip(0, np.tile(camera.size_px, 2))
        rows = np.flatnonzero(wanted & noticed & (ltrb[:, 2:] - ltrb[:, :2] > 4).all(axis=1))
        blank = np.full(len(rows), "")
        boxes = ImageBoxes(ltrb[rows], categories[rows], blank, blank)
        return Lesson(sweep, camera, boxes, style, labels[rows], image, sizes)

    any_labels = _labels(street, rng, loose=rng.random() < 0.3)
    projected = _projected(street, any_labels, camera, outlines, visible, rng)
    drawn = _drawn(outlines, true_camera.project_boxes(street.bodies)[0], rng)
    at_border = (outlines <= 0) | (outlines >= np.tile(camera.size_px, 2))
    drawn = np.where(at_border & (rng.random(drawn.shape) < 0.93), outlines, drawn)
    luck = rng.random(len(points))
    return [
        lesson("projected", any_labels, projected, (visible > 0.03) | (luck < 0.5)),
        lesson("drawn", _labels(street, rng, loose=False), drawn, visible > 0.04 + 0.2 * luck),
    ]


def _lidar(rng: np.random.Generator) -> Lidar:
    _, beams, low, high, crowding, step, range_m = rng.choice(_LIDARS, p=_LIDARS[:, 0]).tolist()
    height_m = rng.uniform(1.6, 2.15) if rng.random() < 0.85 else rng.uniform(0.6, 3.3)
    shift = rng.normal(0, 0.5)
    return Lidar(
        beams=int(beams),
        elevation_deg=(low + shift, high + shift),
        crowding=crowding,
        azimuth_step_deg=step * rng.uniform(0.9, 1.2),
        mount_m=(0.0, 0.0, height_m),
        range_m=range_m * rng.uniform(0.85, 1.35),
        noise_m=rng.uniform(0.008, 0.03),
        dropout=0.25 * rng.random() ** 3,
    )


def _camera(lidar: Lidar, rng: np.random.Generator) -> tuple[Camera, float, float]:
    """A camera near the LiDAR; its bearing, and half its horizontal field of view."""
    bearing = rng.normal(0, 0.02) if rng.random() < 0.75 else rng.uniform(-np.pi, np.pi)
    half_view = np.radians(np.clip(rng.normal(36, 10), 14, 60))
    width = int(rng.uniform(600, 2000))
    height, focal = int(width * rng.uniform(0.28, 0.8)), width / 2 / np.tan(half_view)
    ahead_m, below_m = 1.3 * rng.random() ** 2, 0.7 * rng.random() ** 2
    x, y = rotate_xy(np.array([ahead_m, rng.normal(0, 0.15)]), bearing)
    angles = (rng.normal(0, 0.01), rng.normal(0, 0.025), bearing)
    mount = Pose.from_angles(angles, (x, y, max(lidar.mount_m[2] - below_m, 1.1)))
    centre = (width * rng.normal(0.5, 0.01), height * rng.normal(0.49, 0.03))
    return Camera(mount @ _OPTICAL, (focal, focal), centre, (width, height)), bearing, half_view


def _miscalibrated(camera: Camera, rng: np.random.Generator) -> Camera:
    """Where the camera really was: a little off its calibration, and a little early or late."""
    error = Pose.from_angles(
        rng.standard_t(5, 3) * (0.002, 0.0015, 0.002), rng.standard_t(5, 3) * (0.1, 0.02, 0.015)
    )
    return replace(camera, ego_from_camera=error @ camera.ego_from_camera)


def _with_flaws(scanned: Scan, street: Street, lidar: Lidar, rng: np.random.Generator) -> Sweep:
    """Lasers that disagree, movers that are smeared, stray echoes, and any scale of intensity."""
    sweep, origin = scanned.sweep, scanned.sweep.origins.astype(np.float32)
    rays = sweep.points - origin
    range_m = np.sqrt(np.einsum("ij,ij->i", rays, rays))
    error_m = rng.normal(0, 0.025 * rng.random(), lidar.beams).astype(np.float32)[scanned.beam]
    on_actors = np.flatnonzero(scanned.owner != NOBODY)
    strays = on_actors[rng.random(len(on_actors)) < 0.02 * rng.random()]
    error_m[strays] += rng.normal(0.2, 0.5, len(strays))
    points = origin + rays * (1 + error_m / range_m)[:, None]
    if rng.random() < 0.2:  # Two LiDARs, which pass over a mover at different times.
        late = on_actors[scanned.beam[on_actors] % 2 == 0]
        travel_m = street.moving * rng.normal(0, 0.25, len(street.moving))
        travel = street.bodies.frame_from_box.rotation[:, :, 0] * travel_m[:, None]
        points[late] += travel[scanned.owner[late]]
    if sweep.intensity is None or rng.random() < 0.25:
        return Sweep(points, None, sweep.origins)
    return Sweep(points, sweep.intensity ** np.float32(rng.uniform(0.6, 1.8)), sweep.origins)


def _visible_outlines(street: Street, camera: Camera) -> tuple[Floats, Floats]:
    """(N, 4) bounds of each actor's visible pixels, and their share of its projection."""
    whole, in_view = camera.project_boxes(street.bodies)
    pixels = whole[:, None, :2] + _LATTICE * (whole[:, None, 2:] - whole[:, None, :2])
    hits = cast(
        street.solids, camera.ego_from_camera.translation, camera.rays(pixels).reshape(-1, 3)
    )
    owner = np.where(hits.solid == NOBODY, NOBODY, street.solids.owner[hits.solid])
    own = owner.reshape(-1, len(_LATTICE), 1) == np.arange(len(whole))[:, None, None]
    low = np.where(own, pixels, whole[:, None, 2:]).min(axis=1)
    high = np.where(own, pixels, whole[:, None, :2]).max(axis=1)
    # The outermost ray falls a little short of the outline.
    outlines = np.hstack([low, high]) + 0.012 * np.tile(whole[:, 2:] - whole[:, :2], 2) * (
        -1,
        -1,
        1,
        1,
    )
    return outlines, own.mean(axis=(1, 2)) * in_view


def _labels(street: Street, rng: np.random.Generator, *, loose: bool) -> Boxes:
    """The upright boxes that a person would draw in the cloud.

    They hug the faces that the LiDAR sees, so an error in size mostly lands on the hidden faces.
    Data sets differ in how much room they leave.
    """
    bodies, count = street.bodies, len(street.bodies)
    small = np.isin(street.kinds, ("pedestrian", "cyclist", "obstacle"))[:, None]
    habit = rng.uniform((-0.35, 0.0, 0.0), (0.25, 0.3, 0.2)) if loose else (-0.1, -0.07, 0.02)
    spread = np.where(small, (0.08, 0.07, 0.04), (0.13, 0.05, 0.04))
    spread = spread * np.where(loose & ~small, (2, 2.8, 2.2), 1)
    spread = spread * np.sqrt(np.maximum(bodies.size[:, :1] / 4.5, 1))
    room = np.where(small, np.maximum(habit, (0.04, 0.04, 0.05)), habit)
    size = np.maximum(
        bodies.size + room + spread * rng.standard_t(6, (count, 3)), 0.7 * bodies.size
    )
    hugged = rng.random((count, 2)) < (rng.choice([0.2, 0.85]) if loose else 0.8)
    away = np.sign(rotate_xy(bodies.xy, -bodies.yaw)) * hugged * ~small
    shift = np.column_stack([away, np.ones(count)]) * (size - bodies.size) / 2
    shift[:, :2] -= 0.04 * away  # Room for the noise of the near faces' points.
    slip = (
        np.where(small, (0.05, 0.05, 0.035), (0.045, 0.025, 0.035))
        * (1 + bodies.range_m / 70)[:, None]
    )
    shift += slip * rng.standard_t(4, (count, 3)) * 0.75 + (0, 0, 0 if loose else 0.015)
    twist = rng.standard_t(4, count) * np.where(small[:, 0], 0.08, 0.012)
    return Boxes.upright(bodies.frame_from_box.apply(shift), size, bodies.yaw + twist)


def _projected(
    street: Street,
    labels: Boxes,
    camera: Camera,
    outlines: Floats,
    visible: Floats,
    rng: np.random.Generator,
) -> Floats:
    """Bounds of the labels' corners. As in KITTI, pedestrians' may be tight at the sides."""
    if rng.random() < 0.12:
        camera = _miscalibrated(camera, rng)
    ltrb, in_view = camera.project_boxes(labels)
    if rng.random() < 0.6:
        width = (ltrb[:, 2] - ltrb[:, 0])[:, None]
        guessed = ltrb[:, ::2] + width * (0.17, -0.17)
        tight = np.where(visible[:, None] > 0.2, outlines[:, ::2], guessed)
        tight += width * rng.normal((-0.02, 0.02), 0.05, tight.shape)
        walking = np.array(street.kinds, str) == "pedestrian"
        ltrb[walking, ::2] = tight[walking]
    uncut = (ltrb > 0) & (ltrb < np.tile(camera.size_px, 2))
    return (ltrb + uncut * rng.standard_t(4, ltrb.shape) * 0.4 * rng.random()) * in_view[:, None]


def _drawn(outlines: Floats, whole: Floats, rng: np.random.Generator) -> Floats:
    """Boxes by a hand or a detector, which sometimes guesses at the hidden part."""
    guessing = rng.random((len(whole), 1)) * (rng.random((len(whole), 1)) < 0.25) * 0.8
    ltrb = outlines + guessing * (whole - outlines)
    extent = np.tile(np.abs(ltrb[:, 2:] - ltrb[:, :2]), 2)
    error_px = rng.uniform(0.3, 1.6) + rng.uniform(0.004, 0.03) * extent
    ltrb = ltrb + rng.uniform(-0.005, 0.025) * extent * (-1, -1, 1, 1)
    return ltrb + error_px * rng.standard_t(4, ltrb.shape)


def _categories(
    street: Street, rng: np.random.Generator
) -> tuple[NDArray[np.str_], dict[str, tuple[float, float, float]]]:
    """Names as users give them: exact, coarse, confused, or unknown but with a rough size."""
    coarse, names, sizes = rng.random() < 0.1, [], {}
    for row, (kind, luck) in enumerate(
        zip(street.kinds, rng.random(len(street.kinds)), strict=True)
    ):
        name = kind
        if luck > 0.98 or kind == "obstacle":
            name = f"thing {row}"
            length, width, height = street.bodies.size[row] * rng.lognormal(0, 0.13, 3)
            sizes[name] = (length, width, height)
        elif coarse and kind not in ("pedestrian", "cyclist"):
            name = "vehicle"
        elif kind == "van" and luck < 0.3:
            name = "car" if luck < 0.22 else "truck"
        elif kind == "car" and street.bodies.size[row, 2] > 1.7 and luck < 0.15:
            name = "van"
        names.append(name)
    return np.array(names, str), sizes


def _picture(solids: Solids, camera: Camera) -> NDArray[np.uint8]:
    """A small flat-shaded picture of the camera's whole view."""
    step = camera.size_px[0] / _PICTURE_WIDTH_PX
    columns, rows = (np.arange(step / 2, side, step) for side in camera.size_px)
    rays = camera.rays(np.stack(np.meshgrid(columns, rows), axis=-1))
    hits = cast(solids, camera.ego_from_camera.translation, rays.reshape(-1, 3))
    lit = solids.colour[hits.solid] * (0.7 + hits.normal @ (-0.1, 0.1, 0.25))[:, None]
    colours = np.where((hits.solid == NOBODY)[:, None], (0.7, 0.8, 0.95), lit)
    return (255 * colours.clip(0, 1)).astype(np.uint8).reshape(rays.shape)
