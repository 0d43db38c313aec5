import json
import re
import shutil
import tempfile
import weakref
from dataclasses import replace
from pathlib import Path

import numpy as np
import PIL.Image
import pytest

from lidarloop import formats
from lidarloop.errors import InputError
from lidarloop.formats.naming import safe_name
from lidarloop.geometry import Pose, Trajectory
from lidarloop.workflows.checking import check
from lidarloop.workflows.conversion import convert
from tests.formats import layouts
from tests.formats.layouts import put

CLEAN = [
    *("kitti-object", "kitti-tracking", "kitti-raw", "argoverse"),
    *(f"formats/{name}" for name in ("argoverse2", "cvat-kitti-raw", "mcap", "pcd")),
    *("formats/nuscenes-one-frame", "formats/sustechpoints"),
]
HEIGHT, WIDTH, LENGTH, X, Y, Z, YAW = range(8, 15)


@pytest.fixture(autouse=True)
def own_temporary_folder(tmp_path_factory, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path_factory.mktemp("temporary")))


def found(data):
    return {(problem.code, problem.severity) for problem in check(data).problems}


def errors(data):
    return {code for code, severity in found(data) if severity == "error"}


@pytest.fixture
def kitti(real_data, tmp_path):
    """A copy of twelve real frames."""
    source = real_data / "kitti-object/training"
    for scan in sorted((source / "velodyne").iterdir())[::12]:
        for file in source.glob(f"*/{scan.stem}.*"):
            put(tmp_path / file.relative_to(source), file.read_bytes())
    return tmp_path


def in_rows(change):
    def plant(root):
        for path in (root / "label_2").iterdir():
            rows = [line.split() for line in path.read_text().splitlines()]
            for row in rows:
                for column, value in change([0, *map(float, row[1:])]).items():
                    row[column] = str(value)
            put(path, "\n".join(map(" ".join, rows)))

    return plant


def in_one_scan(change):
    def plant(root):
        path = min((root / "velodyne").iterdir())
        change(np.fromfile(path, "<f4").reshape(-1, 4)).astype("<f4").tofile(path)

    return plant


def in_extrinsics(change):
    def plant(root):
        path = min((root / "calib").iterdir())
        before, key, rest = path.read_text().partition("Tr_velo_to_cam:")
        line, _, after = rest.partition("\n")
        matrix = np.vstack([np.array(line.split(), float).reshape(3, 4), [0, 0, 0, 1]])
        put(path, f"{before}{key} {' '.join(map(str, change(matrix)[:3].ravel()))}\n{after}")

    return plant


def with_nan(scan):
    scan[::50, 1] = np.nan
    return scan


FAULTS = {
    "inverted": (in_extrinsics(np.linalg.inv), "inverted-extrinsics", "error"),
    "transposed": (
        in_extrinsics(lambda m: np.c_[m[:3, :3].T, m[:3, 3]]),
        "inverted-extrinsics",
        "error",
    ),
    "millimetres": (in_extrinsics(lambda m: m * [1, 1, 1, 1000]), "distant-camera", "error"),
    "floating": (in_rows(lambda r: {Y: r[Y] - r[HEIGHT] / 2}), "floating-boxes", "error"),
    "sunken": (in_rows(lambda r: {Y: r[Y] + r[HEIGHT] / 2}), "sunken-boxes", "error"),
    "behind": (in_rows(lambda r: {Y: r[Y] - 6}), "empty-boxes", "error"),
    "world frame": (in_rows(lambda r: {X: r[X] + 900}), "empty-boxes", "error"),
    "swapped": (in_rows(lambda r: {WIDTH: r[LENGTH], LENGTH: r[WIDTH]}), "swapped-size", "error"),
    "wrapped degrees": (
        in_rows(lambda r: {YAW: np.degrees(r[YAW]) % (2 * np.pi)}),
        "wrong-heading",
        "error",
    ),
    "quarter turn": (in_rows(lambda r: {YAW: r[YAW] + np.pi / 2}), "wrong-heading", "error"),
    "nan": (in_one_scan(with_nan), "nan-points", "warning"),
    "0-255": (in_one_scan(lambda s: s * [1, 1, 1, 255]), "odd-intensity", "warning"),
    "16 bits": (in_one_scan(lambda s: s * [1, 1, 1, 65535]), "odd-intensity", "warning"),
    "negative": (in_one_scan(lambda s: s - [0, 0, 0, 1]), "odd-intensity", "warning"),
    "5 columns": (in_one_scan(lambda s: np.c_[s, 0 * s[:, 0]][:20_000]), "column-count", "error"),
    "3 columns": (in_one_scan(lambda s: s[:20_001, :3]), "column-count", "error"),
    "far": (in_one_scan(lambda s: s + np.array([5e5, 5e6, 0, 0])), "far-from-origin", "error"),
}


@pytest.mark.parametrize("name", CLEAN)
def test_clean_real_data_has_no_error_and_its_boxes_no_warning(real_data, name):
    checked = check(real_data / name)
    assert [problem for problem in checked.problems if problem.severity == "error"] == []
    if "cvat" not in name:  # Its boxes are made up.
        assert {problem.code for problem in checked.problems} <= {"no-poses", "odd-intensity"}
    assert checked.points > 0


def test_the_frames_in_which_faults_are_planted_have_none_of_their_own(kitti):
    assert found(kitti) == set()


@pytest.mark.parametrize("fault", FAULTS)
def test_a_fault_planted_in_real_frames_is_named(kitti, fault):
    plant, code, severity = FAULTS[fault]
    plant(kitti)
    assert (code, severity) in found(kitti)


def test_one_spoiled_log_among_good_ones_is_an_error(real_data):
    good, short = formats.read(real_data / "kitti-tracking")
    truth = short.truth()
    boxes = truth.observations.boxes
    raised = replace(
        truth.observations, boxes=replace(boxes, centre=boxes.centre + np.array([0, 0, 0.8]))
    )
    spoiled = replace(short, truth=lambda: replace(truth, observations=raised))
    [problem] = (p for p in check([good, spoiled]).problems if p.severity == "error")
    assert (problem.code, "0012" in problem.message) == ("floating-boxes", True)


def without_sweeps(log):
    return replace(log, timestamps_ns=np.delete(log.timestamps_ns, [4, 5]))


def with_poses(change):
    def plant(log):
        trajectory = log.trajectory
        return replace(
            log, trajectory=Trajectory(*change(trajectory.timestamps_ns, trajectory.world_from_ego))
        )

    return plant


KEPT = np.r_[:3, 20:108]
MOTION_FAULTS = {
    "lost sweeps": (without_sweeps, "time-gap", "warning"),
    "lost poses": (with_poses(lambda t, p: (t[KEPT], p[KEPT])), "pose-gap", "error"),
    "another clock": (with_poses(lambda t, p: (t + 37 * 10**9, p)), "pose-gap", "error"),
    "centimetres": (
        with_poses(lambda t, p: (t, Pose(p.rotation, p.translation * 100))),
        "pose-jump",
        "error",
    ),
    "degrees": (
        with_poses(lambda t, p: (t, Pose.from_angles(np.degrees(p.angles_rad), p.translation))),
        "pose-jump",
        "error",
    ),
    "inverted": (with_poses(lambda t, p: (t, p.inverse())), "pose-direction", "warning"),
    "none": (lambda log: replace(log, trajectory=None), "no-poses", "warning"),
    "late images": (
        lambda log: replace(
            log, images=lambda c: {t + 10**12: i for t, i in log.images(c).items()}
        ),
        "image-time",
        "error",
    ),
}


@pytest.mark.parametrize("fault", MOTION_FAULTS)
def test_a_fault_planted_in_a_real_drive_is_named(real_data, fault):
    plant, code, severity = MOTION_FAULTS[fault]
    [recording] = formats.read(real_data / "kitti-raw")
    start = replace(recording.log, timestamps_ns=recording.log.timestamps_ns[:30])
    assert found([replace(recording, log=plant(start), truth=None)]) == {(code, severity)}


def test_json_has_the_counts_and_the_exit_status_follows_the_errors(tmp_path, cli):
    root = layouts.kitti_object(tmp_path / "données")
    before = sorted(root.rglob("*"))
    outcome = cli("check", root, "--json")
    checked = json.loads(outcome.out)
    assert (outcome.status, checked["problems"]) == (0, [])
    assert (checked["frames"], checked["boxes"]) == (3, 3)
    assert checked["points"] == 3 * len(layouts.points())
    assert [Path(path).exists() for path in checked["pictures"]] == [True, True]
    assert sorted(root.rglob("*")) == before
    put(root / "training/velodyne/000001.bin", b"123")
    outcome = cli("check", root, "--json")
    assert outcome.status == 1
    assert json.loads(outcome.out)["problems"][0].keys() == {"code", "severity", "message"}
    assert cli("check", tmp_path / "nowhere").status == 2


def test_damaged_files_are_each_named_and_the_check_goes_on(tmp_path, cli):
    root = layouts.kitti_object(tmp_path / "object", frames=4) / "training"
    damaged = [
        root / "velodyne/000000.bin",
        root / "label_2/000001.txt",
        root / "image_2/000002.png",
    ]
    damaged += [layouts.kitti_tracking(tmp_path / "tracking") / "training/calib/0000.txt"]
    for path in damaged:
        put(path, "oops!")
    outcome = cli("check", tmp_path)
    assert outcome.status == 1
    assert all(f"error [unreadable]: {path}" in outcome.out for path in damaged)
    assert f"points    {3 * len(layouts.points())}" in outcome.out


def test_one_bad_calibration_or_first_picture_hides_no_other_frame(tmp_path):
    root = layouts.kitti_object(tmp_path, frames=4) / "training"
    put(root / "image_2/000000.png", "oops!")
    put(root / "calib/000001.txt", "P2: 1")
    (root / "calib/000002.txt").unlink()
    checked = check(tmp_path)
    assert (checked.frames, [p.code for p in checked.problems]) == (2, ["unreadable"] * 3)


def test_an_image_with_absurdly_many_pixels_is_named(tmp_path, monkeypatch):
    layouts.kitti_raw(tmp_path, frames=1)
    monkeypatch.setattr(PIL.Image, "MAX_IMAGE_PIXELS", 1000)
    [problem] = check(tmp_path).problems
    assert "0000000000.png has too many pixels" in problem.message


def test_a_flood_of_one_problem_is_counted(tmp_path):
    for path in (layouts.kitti_object(tmp_path, frames=9) / "training/velodyne").iterdir():
        put(path, "")
    assert [problem.message for problem in check(tmp_path).problems][5:] == ["And 4 more like it."]


def test_resized_images_and_logs_of_one_name_are_errors(tmp_path):
    root = layouts.kitti_raw(tmp_path / "a")
    PIL.Image.new("RGB", (600, 180)).save(min(root.rglob("*.png")))
    assert errors(tmp_path) == {"image-size"}
    shutil.copytree(root, tmp_path / "b")
    assert errors(tmp_path) == {"image-size", "same-id"}


def test_the_overlay_draws_the_box_where_the_camera_sees_it(tmp_path):
    root = layouts.kitti_object(tmp_path / "data", frames=1)
    assert tmp_path / "out/camera-image_2.jpg" in check(root, tmp_path / "out").pictures
    red, green, blue = np.asarray(PIL.Image.open(tmp_path / "out/camera-image_2.jpg"), int).T
    u, v = np.nonzero((red - green > 150) & (blue - green > 150))
    [recording] = formats.read(root)
    ltrb, _ = recording.log.cameras["image_2"].project_boxes(recording.truth().observations.boxes)
    assert [u.min(), v.min(), u.max(), v.max()] == pytest.approx(ltrb[0], abs=3)


def test_pictures_go_neither_among_the_data_nor_over_other_files(tmp_path, cli):
    root = layouts.kitti_object(tmp_path / "data", frames=1)
    outcome = cli("check", root, "--out", root / "pictures")
    assert (outcome.status, (root / "pictures").exists()) == (2, False)
    put(tmp_path / "out/above.jpg", "mine")
    assert cli("check", root, "--out", tmp_path / "out").status == 2
    assert (tmp_path / "out/above.jpg").read_text() == "mine"
    assert cli("check", root, "--out", tmp_path / "out", "--overwrite").status == 0


def test_sweeps_are_let_go_as_the_check_moves_on(tmp_path, monkeypatch):
    monkeypatch.setattr("lidarloop.parallel.cores", lambda: 2)
    [recording] = formats.read(layouts.kitti_tracking(tmp_path, frames=12))
    alive, most = weakref.WeakSet(), []

    def sweep(time):
        alive.add(read := recording.log.sweep(time))
        most.append(len(alive))
        return read

    assert check([replace(recording, log=replace(recording.log, sweep=sweep))]).frames == 12
    assert max(most) <= 3


def lifted_at(recording, time, by_m=0.8):
    truth = recording.truth()
    boxes = truth.observations.boxes
    centre = boxes.centre.copy()
    centre[truth.observations.timestamp_ns == time, 2] += by_m
    raised = replace(truth.observations, boxes=replace(boxes, centre=centre))
    return replace(recording, truth=lambda: replace(truth, observations=raised))


def test_one_spoiled_sweep_of_a_drive_is_an_error(real_data):
    [recording] = formats.read(real_data / "argoverse")
    times = recording.log.timestamps_ns[:6]
    start = replace(recording, log=replace(recording.log, timestamps_ns=times))
    [problem] = check([lifted_at(start, times[4])]).problems
    assert (problem.code, problem.severity) == ("floating-boxes", "error")
    assert "sweep 4" in problem.message


def test_a_lone_far_box_in_the_air_is_named(real_data):
    [recording] = formats.read(real_data / "formats/nuscenes-one-frame")
    codes = found([lifted_at(recording, recording.log.timestamps_ns[0], by_m=30)])
    assert codes == {("floating-boxes", "warning"), ("empty-boxes", "warning")}


def test_each_camera_of_a_real_ring_is_named_when_it_is_inverted(real_data):
    [recording] = formats.read(real_data / "formats/argoverse2")
    for name, camera in recording.log.cameras.items():
        cameras = {name: replace(camera, ego_from_camera=camera.camera_from_ego)}
        planted = replace(recording, log=replace(recording.log, cameras=cameras), truth=None)
        assert "inverted-extrinsics" in dict(found([planted])), name


@pytest.mark.parametrize("layout", ["kitti", "openpcdet", "sustech", "raw"])
def test_a_single_yaw_in_degrees_is_named(tmp_path, layout):
    root = layouts.kitti_raw(tmp_path / "raw")
    if layout != "raw":
        convert(root, root := tmp_path / layout, layout)
    pattern, yaw = {
        "kitti": ("label_2/*.txt", r"\S+$"),
        "openpcdet": ("labels/*.txt", r"\S+(?= Car)"),
        "sustech": ("label/*.json", r'[^ ]+(?=\}\}, "obj_type)'),
        "raw": ("tracklet_labels.xml", r"(?<=<rz>)[^<]+"),
    }[layout]
    path = min(root.rglob(pattern))
    put(path, re.sub(yaw, "17.2", path.read_text(), count=1))
    [message] = (p.message for p in check(root).problems if p.severity == "error")
    assert path.name in message
    assert "looks like degrees" in message


def test_points_at_the_sensor_are_counted_by_check_and_convert(tmp_path):
    cloud = np.vstack([layouts.points(), np.zeros((7, 3)), np.full((2, 3), np.nan)])
    np.save(put(tmp_path / "data/0.npy", b""), cloud)
    assert check(tmp_path / "data").dropped_points == 9
    dropped = convert(tmp_path / "data", tmp_path / "out", "sustech").dropped
    assert dropped == {"points at the sensor itself": 7, "points that are not finite": 2}


def test_one_lone_frame_on_another_intensity_scale_is_named(tmp_path):
    for name, scale in {"a": 1, "b": 255}.items():
        levels = np.linspace(0, scale, len(layouts.points()))
        np.save(tmp_path / f"{name}.npy", np.c_[layouts.points(), levels])
    assert found(tmp_path) == {("odd-intensity", "warning")}


@pytest.mark.parametrize("wrapped", [True, False])
def test_a_zip_is_checked_and_converted_as_its_folder_is(tmp_path, wrapped):
    root = layouts.argoverse(tmp_path / "mon trajet")
    inside = (tmp_path, root.name) if wrapped else (root,)
    archive = shutil.make_archive(str(tmp_path / "zips" / root.name), "zip", *inside)
    assert convert(archive, tmp_path / "out", "sustech").boxes == 3
    assert (tmp_path / "out" / safe_name(root.name)).is_dir()
    put(min(root.rglob("lidar/*.feather")), "oops!")
    shutil.make_archive(archive.removesuffix(".zip"), "zip", *inside)
    [problem] = (p for p in check(archive).problems if p.code == "unreadable")
    assert problem.message.startswith(f"{archive}/")
    with pytest.raises(InputError, match="Unpack it first"):
        formats.read(Path(archive))
