"""A whole data set in the object layout, which is the one that detectors train on."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import count
from pathlib import Path

import numpy as np

from lidarloop.formats import pictures
from lidarloop.formats.frames import Frame, count_scores, count_tilted, counting_unused, flat_frames
from lidarloop.formats.index import write_each
from lidarloop.formats.kitti.labels import Form, form_of, kitti_columns
from lidarloop.formats.kitti.log import KittiLog
from lidarloop.formats.kitti.rows import UPRIGHT_FROM_RECTIFIED
from lidarloop.formats.labelled import LabelledLog
from lidarloop.formats.naming import one_word, place
from lidarloop.formats.training_sets import ImageSets, xyzi
from lidarloop.geometry import Camera, Floats, Pinhole, Pose
from lidarloop.scene import Observations, Sweep


def write_data_set(labelled: Iterable[LabelledLog], folder: Path) -> Counter[str]:
    """Labelled frames go in `training/` and the others in `testing/`, where trainers look."""
    dropped, sets, forms = Counter[str](), ImageSets(), dict[str, Form]()

    def frames() -> Iterator[Frame]:
        taken: set[str] = set()
        free = (name for number in count() if (name := f"{number:06}") not in taken)
        for item in counting_unused(labelled, dropped):
            form = forms[item.log.id] = form_of(item.log)
            lens = item.log.cameras[form.camera].lens
            dropped["cameras' lens distortion"] += not isinstance(lens, Pinhole)
            for frame in flat_frames([item], dropped):
                # Trainers read a frame's name as a number. KITTI's own frames keep theirs.
                keeps = isinstance(item.log, KittiLog) and frame.name.isdecimal()
                taken.add(name := frame.name if keeps and frame.name not in taken else next(free))
                yield replace(frame, name=name)

    def write(frame: Frame, sweep: Sweep) -> Counter[str]:
        split = "testing" if frame.labels is None else "training"
        return _write_frame(frame, sweep, forms[frame.log], folder / split)

    dropped.update(write_each(write, sets.listing(frames()), folder))
    sets.write(folder)
    return dropped


def _write_frame(frame: Frame, sweep: Sweep, form: Form, folder: Path) -> Counter[str]:
    camera, image = frame.cameras[form.camera], frame.images.get(form.camera)
    dropped = Counter({"images of other cameras": len(frame.images) - (image is not None)})
    xyzi(sweep).tofile(place(folder, "velodyne", f"{frame.name}.bin"))
    texts = {"calib": _calibration(camera, form.rectified_from_ego)}
    if frame.labels is not None:
        texts["label_2"] = _rows(frame.labels, camera, form.rectified_from_ego, dropped)
    for kind, text in texts.items():
        place(folder, kind, f"{frame.name}.txt").write_text(text, "utf-8", newline="\n")
    if image:
        path = place(folder, "image_2", frame.name + pictures.suffix_of(image))
        pictures.write_image(image, path)
    return dropped


def _calibration(camera: Camera, rectified_from_ego: Pose) -> str:
    """Trainers find a matrix by its line, so all seven are there. Unknown ones are all zero."""
    (fx, fy), (cx, cy) = camera.focal_px, camera.centre_px
    intrinsics, unknown = np.array([[fx, 0, cx], [0, fy, cy], [0, 0, 1]]), np.zeros(12)
    offset = (camera.camera_from_ego @ rectified_from_ego.inverse()).translation
    matrices: dict[str, Floats] = {
        "P0": unknown,
        "P1": unknown,
        "P2": np.column_stack([intrinsics, intrinsics @ offset]),
        "P3": unknown,
        "R0_rect": np.eye(3),
        "Tr_velo_to_cam": np.column_stack(
            [rectified_from_ego.rotation, rectified_from_ego.translation]
        ),
        "Tr_imu_to_velo": unknown,
    }
    return "".join(
        f"{key}: {' '.join(f'{value:.12e}' for value in matrix.ravel().tolist())}\n"
        for key, matrix in matrices.items()
    )


def _rows(
    labels: Observations, camera: Camera, rectified_from_ego: Pose, dropped: Counter[str]
) -> str:
    """A box that the camera does not see gets an empty 2D box: its points are in the scan."""
    upright = labels.boxes.transformed(UPRIGHT_FROM_RECTIFIED @ rectified_from_ego)
    alpha, placement = kitti_columns(upright)
    ltrb, seen = camera.project_boxes(labels.boxes)
    count_tilted(upright, dropped)
    count_scores(labels, dropped)
    lines = []
    for row, category in enumerate(labels.category.tolist()):
        pixels = (f"{value:.2f}" for value in (ltrb[row].tolist() if seen[row] else [0] * 4))
        metres = (f"{value:.6f}" for value in placement[row].tolist())
        lines.append(" ".join([one_word(category), f"-1 -1 {alpha[row]:.6f}", *pixels, *metres]))
    return "".join(f"{line}\n" for line in lines)
