"""`lift`: 3D labels from 2D boxes, from files to files or in memory."""

import bisect
import shutil
from collections import Counter, defaultdict
from collections.abc import Generator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace
from itertools import chain, starmap
from os import PathLike
from pathlib import Path
from typing import get_args

import numpy as np
from numpy.typing import ArrayLike

from lidarloop import formats
from lidarloop.errors import InputError
from lidarloop.formats import LabelledLog, Sources
from lidarloop.geometry import Camera, Floats, Pose
from lidarloop.lifter import FILLED, Lifted, LiftedLog, Lifter, Size, Vocabulary, lift_logs
from lidarloop.lifter.lifter import SHIPPED
from lidarloop.lifter.logs import picture_of, placed
from lidarloop.parallel import cores, runs, spread_with_progress
from lidarloop.progress import Progress, silent
from lidarloop.report.review import LiftedImage, Review
from lidarloop.scene import NS_PER_S, BoxedImage, BoxStyle, ImageBoxes, Log, Observations, Sweep
from lidarloop.scene.clock import nearest
from lidarloop.scene.truth import Recording
from lidarloop.staging import key_of, resumable_folder
from lidarloop.training import one_thread
from lidarloop.workflows.sources import Where, as_opened, outline

REVIEW_PAGE = "review.html"
DOUBTFUL = 0.5
"""A box with a lower score is more likely wrong than right."""
_CARDS = 48
_IMAGES_A_JOB = 64
_MOST_JOBS_AT_ONCE = 16
"""More threads than this only wait for the GIL, each with a batch in memory."""

_Boxed = tuple[Log, list[BoxedImage]]


@dataclass
class Lifting:
    """What `lift` did."""

    labels: dict[str, Observations] = field(default_factory=dict)
    """By log id. Left empty where the labels went to a folder."""
    rejected: list[str] = field(default_factory=list)
    """The file, row and fault of each box that could not be lifted."""
    boxes: int = 0
    """How many 2D boxes were lifted."""
    merged: int = 0
    """How many of those showed an actor that another image of the same sweep showed better."""
    filled: int = 0
    """How many labels were added between key frames."""
    doubtful: int = 0
    """How many labels have a score under `DOUBTFUL`."""
    dropped: Counter[str] = field(default_factory=Counter)
    """What the output format could not hold, by reason."""


def lift(
    data: Where | Sequence[Log | Recording],
    boxes: Where | Sequence[BoxedImage],
    out: Where | None = None,
    *,
    style: BoxStyle = "drawn",
    weights: Where | Lifter | None = None,
    classes: Mapping[str, str | Size] | None = None,
    tracks: bool = True,
    fill: bool = False,
    to: str | None = None,
    overwrite: bool = False,
    ray: str | None = None,
    progress: Progress = silent,
) -> Lifting:
    """Lift the 2D boxes of a data set.

    With `out`, write the labels there, with a review page: as KITTI rows for a KITTI layout and
    otherwise as Parquet, unless `to` names a format. `classes` maps further class names to known
    ones, or to a rough size. `tracks` and `fill` are as in `lift_logs`. `ray` is the address of a
    cluster to run on. From files to files, a run that was killed goes on where it stopped.
    """
    if fill and not tracks:
        raise InputError("--fill works along tracks. Drop it, or drop --no-tracks.")
    if to is not None:
        formats.writer_of(to)  # Refuses a wrong name before the work.
    lifter, result = chosen_lifter(weights, classes, style), Lifting()
    if isinstance(data, Sequence) and not isinstance(data, str):
        logs = [own.log if isinstance(own, Recording) else own for own in as_opened(data, "lift")]
        to = to or "parquet"
    else:
        logs = [recording.log for recording in formats.read(Path(data))]
        to = to or ("kitti" if formats.layout_of(Path(data)).startswith("kitti") else "parquet")
    boxed = boxed_images(logs, boxes, lifter.vocabulary, result.rejected)
    jobs = runs(boxed, lambda entry: len(entry[1]), _IMAGES_A_JOB)

    def work(job: list[_Boxed], told: Progress) -> list[LiftedLog]:
        return list(lift_logs(lifter, job, style, tracks=tracks, fill=fill, progress=told))

    def labelled(doubts: _Doubts | None, kept: Path | None) -> Generator[LabelledLog]:
        sizes = [sum(len(images) for _, images in job) for job in jobs]
        workers = min(cores(), _MOST_JOBS_AT_ONCE)
        done = spread_with_progress(
            work, jobs, sizes, "Lifting", progress, ray=ray, kept=kept, workers=workers
        )
        for lifted, (log, images) in zip(chain.from_iterable(done), boxed, strict=True):
            _count(lifted, result)
            if doubts is not None:
                doubts.add(log, images, lifted)
            yield LabelledLog(log, lifted.observations, _sources(images, lifted))

    with one_thread():
        if out is None:
            result.labels = {item.log.id: item.observations for item in labelled(None, None)}
            return result
        key = _key(data, weights, boxed, (style, classes, tracks, fill))
        with resumable_folder(Path(out), key, overwrite=overwrite) as (staged, kept):
            shutil.rmtree(staged)  # A killed run's labels. Writing them again costs little.
            staged.mkdir()
            with closing(labelled(doubts := _Doubts(), kept if key else None)) as items:
                result.dropped = formats.write_labels(to, items, staged)
            (staged / REVIEW_PAGE).write_text(doubts.page(), encoding="utf-8")
    return result


def _key(
    data: Where | Sequence[Log | Recording],
    weights: Where | Lifter | None,
    boxed: list[_Boxed],
    options: object,
) -> str | None:
    """None for logs or weights in memory, of which no later run can tell that they are the same."""
    if not isinstance(data, str | PathLike) or isinstance(weights, Lifter):
        return None

    def given(log: Log, images: list[BoxedImage]) -> str:
        rows = ImageBoxes.concatenate([image.boxes for image in images])
        shots = [(image.camera, image.timestamp_ns, len(image.boxes)) for image in images]
        columns = (rows.ltrb, rows.category, rows.actor)
        return key_of(outline(log), shots, *(column.tolist() for column in columns))

    return key_of("lift", options, Path(data), Path(weights or SHIPPED), *starmap(given, boxed))


def lift_arrays(
    points: ArrayLike,
    projection: ArrayLike,
    ltrb: ArrayLike,
    categories: str | Sequence[str] = "car",
    *,
    image_size_px: tuple[int, int] | None = None,
    style: BoxStyle = "drawn",
    weights: Where | Lifter | None = None,
    classes: Mapping[str, str | Size] | None = None,
) -> Lifted:
    """Lift one image's boxes, and give 3D boxes in the frame of the points.

    `points` is (P, 3) or wider, with x forward and z up, in metres from the LiDAR. `projection` is
    the (3, 4) matrix from those to undistorted pixels. `ltrb` is (N, 4) left, top, right and
    bottom. The image's width and height say which boxes it cuts off. By default they are twice
    the principal point.
    """
    lifter = chosen_lifter(weights, classes, style)
    cloud, corners = np.asarray(points, np.float32), np.asarray(ltrb, np.float64)
    if cloud.ndim != 2 or cloud.shape[1] < 3:
        raise InputError(f"The points need the shape (P, 3), not {cloud.shape}.")
    if corners.size and (corners.ndim != 2 or corners.shape[1] != 4):
        raise InputError(f"The boxes need the shape (N, 4), not {corners.shape}.")
    corners = corners.reshape(-1, 4)
    names = np.array(
        [categories] * len(corners) if isinstance(categories, str) else categories, str
    )
    if len(names) != len(corners):
        raise InputError(f"There are {len(corners)} boxes but {len(names)} categories.")
    blank = np.full(len(names), "")
    boxes = ImageBoxes(corners, names, blank, blank)
    for row, fault in enumerate(_faults(boxes, lifter.vocabulary)):
        if fault:
            raise InputError(f"Row {row}: {fault}")
    sweep = Sweep(cloud[np.isfinite(cloud[:, :3]).all(axis=1), :3])
    camera = _camera(np.asarray(projection, np.float64), image_size_px)
    with one_thread():
        return lifter.lift(sweep, camera, boxes, style)


def chosen_lifter(
    weights: Where | Lifter | None, classes: Mapping[str, str | Size] | None, style: str
) -> Lifter:
    """The lifter that the options ask for, once they are checked."""
    if style not in get_args(BoxStyle.__value__):
        raise InputError(f"There is no box style {style!r}. Choose drawn or projected.")
    lifter = (
        weights if isinstance(weights, Lifter) else Lifter.load(Path(weights) if weights else None)
    )
    return replace(lifter, vocabulary=Vocabulary(classes)) if classes else lifter


def _camera(projection: Floats, size_px: tuple[int, int] | None) -> Camera:
    """Split a projection matrix into its intrinsics and its pose."""
    if (
        projection.shape != (3, 4)
        or not np.isfinite(projection).all()
        or not np.linalg.det(projection[:, :3])
    ):
        raise InputError(
            "The projection must be a 3 by 4 camera matrix, from the points to pixels."
        )
    scaled = (
        projection * np.sign(np.linalg.det(projection[:, :3])) / np.linalg.norm(projection[2, :3])
    )
    forward = scaled[2, :3]
    centre = scaled[:2, :3] @ forward
    across = scaled[:2, :3] - np.outer(centre, forward)
    focal = np.linalg.norm(across, axis=1)
    axes = np.vstack([across / focal[:, None], forward])
    ego_from_camera = Pose(axes.T, -np.linalg.solve(scaled[:, :3], scaled[:, 3]))
    size_px = size_px or (round(2 * centre[0]), round(2 * centre[1]))
    return Camera(ego_from_camera, (focal[0], focal[1]), (centre[0], centre[1]), size_px)


def boxed_images(
    logs: Sequence[Log],
    boxes: Where | Sequence[BoxedImage],
    vocabulary: Vocabulary,
    rejected: list[str],
) -> list[_Boxed]:
    """Each log that has boxed images, with them. Boxes that cannot be lifted go to `rejected`."""
    if isinstance(boxes, Sequence) and not isinstance(boxes, str):
        images = boxes
    else:
        file = formats.read_image_boxes(Path(boxes), logs)
        images = file.images
        rejected += file.rejected
    by_id, by_log = {log.id: log for log in logs}, defaultdict(list)
    for image in images:
        if image.log not in by_id or image.camera not in by_id[image.log].cameras:
            raise InputError(f"The data has no log {image.log!r} with a camera {image.camera!r}.")
        faults = _faults(image.boxes, vocabulary)
        if (gap_s := _gap_s(by_id[image.log], image.timestamp_ns)) is not None:
            missing = f"the nearest sweep is {gap_s:.2f} s from this image. Add the missing sweep."
            faults = [missing] * len(faults)
        rejected += (
            f"{o}: {fault}" for o, fault in zip(image.boxes.origin, faults, strict=True) if fault
        )
        sound = np.array([fault is None for fault in faults], bool)
        by_log[image.log].append(replace(image, boxes=image.boxes[sound]))
    return [(by_id[id], images) for id, images in by_log.items()]


def _faults(boxes: ImageBoxes, vocabulary: Vocabulary) -> list[str | None]:
    """For each box, why it cannot be lifted."""

    def fault(ltrb: Floats, name: str) -> str | None:
        if not (np.isfinite(ltrb).all() and (ltrb[2:] > ltrb[:2]).all()):
            return "the box is inverted, empty or not finite. Give left, top, right and bottom."
        if name not in vocabulary:
            return (
                f"the class {name!r} is unknown. Pass --class '{name}=L,W,H' with its rough size "
                f"in metres, or --class '{name}=CLASS' with a class that it is like."
            )
        return None

    return list(map(fault, boxes.ltrb, boxes.category.tolist(), strict=True))


def _gap_s(log: Log, image_ns: int) -> float | None:
    """How far the image is from any sweep, if that means that its own is missing."""
    times_ns = log.timestamps_ns
    gap_ns = abs(int(times_ns[nearest(times_ns, np.array([image_ns]))[0]]) - image_ns)
    if len(times_ns) == 1 or gap_ns == 0 or gap_ns <= 0.75 * np.median(np.diff(times_ns[:200])):
        return None
    return gap_ns / NS_PER_S


def _count(lifted: LiftedLog, result: Lifting) -> None:
    filled = int((lifted.source == FILLED).sum())
    result.boxes += len(lifted.answer)
    result.merged += len(lifted.answer) + filled - len(lifted.source)
    result.filled += filled
    result.doubtful += int((lifted.observations.confidence < DOUBTFUL).sum())


def _sources(images: Sequence[BoxedImage], lifted: LiftedLog) -> Sources:
    # The row after the last is what `FILLED`, as an index, picks.
    camera = [image.camera for image in images for _ in range(len(image.boxes))]
    ltrb = np.vstack([*(image.boxes.ltrb for image in images), np.zeros(4)])
    return Sources(np.array([*camera, ""]), ltrb)[lifted.source]


class _Doubts:
    """The images with the least sure boxes. Only their sweeps are read again, to be shown."""

    def __init__(self) -> None:
        self._boxes = 0
        self._images: list[tuple[Log, BoxedImage, Observations]] = []

    def add(self, log: Log, images: Sequence[BoxedImage], lifted: LiftedLog) -> None:
        self._boxes += len(lifted.answer)
        starts = np.cumsum([len(image.boxes) for image in images])[:-1]
        for image, rows in zip(images, np.split(lifted.answer, starts), strict=True):
            if len(rows):
                entry = (log, image, lifted.observations[rows])
                bisect.insort(self._images, entry, key=lambda kept: kept[2].confidence.min())
                del self._images[_CARDS:]

    def page(self) -> str:
        review = Review(_CARDS)
        for log, image, answers in self._images:
            sweep_ns, camera = placed(log, image)
            lone = len(log.timestamps_ns) == 1
            name = log.id if lone else f"{log.id}, {image.camera}, {image.timestamp_ns}"
            seen = (log.sweep(sweep_ns).points, camera, picture_of(log, image))
            review.add(LiftedImage(name, image.boxes, answers.boxes, answers.confidence, *seen))
        return review.render(self._boxes)
