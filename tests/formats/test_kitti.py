import shutil

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from lidarloop import formats
from lidarloop.errors import InputError
from lidarloop.formats.kitti import label_files, read_rows
from lidarloop.scene.coverage import within
from tests.formats import layouts
from tests.formats.layouts import kitti_row, put

ROW = "Van 0.1 2 -1.5 10 20 30 40 1.6 1.7 4.2 -3 1.8 25 0.7"


def test_rows_keep_each_column_with_or_without_track_and_score(tmp_path):
    first = put(tmp_path / "a.txt", f"{ROW}\n\n{ROW} 0.9")
    last = put(tmp_path / "c.txt", f"4 11 {ROW}\n5 -1 {ROW.replace('Van', 'dontcare')} 0\n")
    rows = read_rows([first, put(tmp_path / "b.txt", ""), last])
    assert rows.file.tolist() == [0, 0, 2, 2]
    assert rows.line.tolist() == [1, 3, 1, 2]
    assert rows.frame.tolist() == [-1, -1, 4, 5]
    assert rows.track.tolist() == [-1, -1, 11, -1]
    assert rows.dont_care.tolist() == [False, False, False, True]
    np.testing.assert_equal(rows.score, [np.nan, 0.9, np.nan, 0])
    columns = (rows.truncated, rows.occluded, rows.alpha, rows.ltrb, rows.hwl, rows.location)
    table = np.column_stack([*columns, rows.rotation_y])
    assert table.tolist() == 4 * [list(map(float, ROW.split()[1:]))]


@pytest.mark.parametrize("separator", ["\t", ",", ", ", ";", "   "])
def test_rows_may_be_parted_as_spreadsheets_do(tmp_path, separator):
    path = put(tmp_path / "a.txt", "\ufeff" + ROW.replace(" ", separator) + "\r\n" + 14 * separator)
    rows = read_rows([path])
    assert (rows.category.tolist(), rows.ltrb.tolist()) == (["Van"], [[10, 20, 30, 40]])


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        (ROW.replace("25", "far"), "'far' is not a finite number"),
        (ROW.replace("25", "inf"), "'inf' is not a finite number"),
        (ROW.replace("30", "1,030"), "'1,030' is not a finite number"),
        (f"1.5 3 {ROW}", "'1.5' is not a frame or track number"),
        ("Labels of Monday", "3 columns"),
    ],
)
def test_a_bad_row_is_named_by_file_and_line(tmp_path, row, cause):
    paths = [put(tmp_path / "a.txt", ROW), put(tmp_path / "b.txt", f"{ROW}\n\n{row}\n")]
    with pytest.raises(InputError, match=f"b.txt, line 3: {cause}"):
        read_rows(paths)


@given(st.integers(0, 17), st.sampled_from(["", "nan", "1e999", "-", "1 2", "1e30"]) | st.text())
def test_any_word_in_a_row_gives_finite_numbers_or_an_input_error(tmp_path_factory, column, word):
    words = f"4 11 {ROW} 0.5".split()
    words[column] = word
    path = put(tmp_path_factory.getbasetemp() / "row.txt", " ".join(words))
    try:
        rows = read_rows([path])
    except InputError:
        return
    assert np.isfinite(np.column_stack([rows.ltrb, rows.hwl, rows.location])).all()


def test_a_missing_label_file_is_unlabelled_and_an_empty_one_is_labelled(tmp_path):
    labels = layouts.kitti_object(tmp_path, frames=2) / "training/label_2"
    (labels / "000000.txt").unlink()
    put(labels / "000001.txt", "")
    unlabelled, empty = formats.read(tmp_path)
    assert unlabelled.truth is None
    assert len(empty.truth().observations) == 0
    assert empty.truth().coverage(0).equals(unlabelled.log.view)
    assert empty.truth().coverage(1).is_empty


def test_coverage_is_the_view_less_the_ground_behind_dont_care_but_keeps_actors(tmp_path):
    # Its lower edge meets the ground 15 m from the camera, and the labelled car stands behind that.
    ignored = kitti_row(category="DontCare", ltrb=(460, 170, 600, 180 + 700 * 1.65 / 15))
    uphill = kitti_row(category="DontCare", ltrb=(900, 130, 940, 170))
    layouts.kitti_object(tmp_path, frames=1)
    put(tmp_path / "training/label_2/000000.txt", f"{ignored}\n{uphill}\n{kitti_row()}")
    [recording] = formats.read(tmp_path)
    truth = recording.truth()
    assert truth.observations.category.tolist() == ["Car"]
    covered = np.array([(14, 1.4), (20, 2), (40, -4), (40, -18.3)])
    hidden = np.array([(16.5, 1.6), (40, 4), (110, 11), (80, -36.5)])
    assert within(truth.coverage(0), covered).all()
    assert within(recording.log.view, hidden).all()
    assert not within(truth.coverage(0), np.array([*hidden, (-5, 0), (10, 12)])).any()


def test_a_frame_with_no_image_has_its_camera(tmp_path):
    [recording] = formats.read(layouts.kitti_object(tmp_path, frames=1, images=False))
    camera = recording.log.cameras["image_2"]
    assert recording.log.images("image_2") == {}
    assert camera.size_px == layouts.SIZE_PX
    pixels, _ = camera.project(np.array([[10.3, 1, -0.1]]))
    assert pixels[0] == pytest.approx((600 + (-700 + 42) / 10, 180))


def test_real_frames_have_their_image_size_without_their_images(real_data, tmp_path):
    for kind in ("velodyne", "calib"):
        (tmp_path / kind).symlink_to(real_data / "kitti-object/training" / kind)
    for bare, whole in zip(*map(formats.read, (tmp_path, real_data / "kitti-object")), strict=True):
        assert bare.log.cameras["image_2"].size_px == whole.log.cameras["image_2"].size_px


def test_reduced_scans_and_the_tracking_devkits_keys_are_read(tmp_path):
    folder = layouts.kitti_tracking(tmp_path, devkit_keys=True) / "training"
    (folder / "velodyne").rename(folder / "velodyne_reduced")
    (folder / "velodyne_reduced/0000/000001.bin").unlink()
    [recording] = formats.read(tmp_path)
    assert recording.log.timestamps_ns.tolist() == [0, 200_000_000]
    assert recording.truth().timestamps_ns.tolist() == [0, 100_000_000, 200_000_000]
    moved = recording.log.trajectory.between(0, 200_000_000).translation
    assert moved == pytest.approx((2, 0, 0), abs=1e-3)
    shutil.rmtree(folder / "oxts")
    assert formats.read(tmp_path)[0].log.trajectory is None


def test_a_lost_raw_scan_does_not_shift_the_later_frames(tmp_path):
    scans = layouts.kitti_raw(tmp_path) / "2011_09_26" / layouts.DRIVE / "velodyne_points"
    first, _, last = (scans / "timestamps.txt").read_text().splitlines()
    put(scans / "timestamps.txt", f"{first}\n\n{last}\n")
    (scans / "data/0000000001.bin").unlink()
    [recording] = formats.read(tmp_path)
    times = [1317042120_000000001, 1317042120_200000001]
    seen = recording.truth().observations
    assert recording.log.timestamps_ns.tolist() == seen.timestamp_ns.tolist() == times
    assert seen.boxes.centre[:, 0] == pytest.approx([20, 18])


def test_points_that_are_not_finite_are_dropped_and_intensity_is_scaled(tmp_path):
    scan = np.array([[1, 2, 3, 255], [np.nan, 0, 0, 9], [4, np.inf, 0, 9], [5, 6, 7, 51]], "<f4")
    layouts.kitti_object(tmp_path, frames=1)
    put(tmp_path / "training/velodyne/000000.bin", scan.tobytes())
    sweep = formats.read(tmp_path)[0].log.sweep(0)
    assert sweep.points.tolist() == [[1, 2, 3], [5, 6, 7]]
    assert sweep.intensity == pytest.approx([1, 0.2])


@pytest.mark.parametrize(
    "labels", ["kitti-object/training/label_2", "kitti-tracking/training/label_02"]
)
def test_real_cars_project_onto_kittis_own_2d_boxes(real_data, labels):
    files, errors_px = label_files(real_data / labels), []
    for recording in formats.read((real_data / labels).parent):
        rows = read_rows([files[recording.log.id]])
        rows = rows[~rows.dont_care]
        [camera] = recording.log.cameras.values()
        projected, _ = camera.project_boxes(recording.truth().observations.boxes)
        whole_cars = (rows.category == "Car") & (rows.truncated == 0)
        errors_px += np.abs(projected - rows.ltrb)[whole_cars].max(axis=1).tolist()
    assert len(errors_px) > 200
    assert np.median(errors_px) < 1
    assert np.quantile(errors_px, 0.95) < 3


@pytest.mark.parametrize("name", ["kitti-object", "kitti-tracking", "kitti-raw"])
def test_real_coverage_is_valid_and_holds_every_actor(real_data, name):
    for recording in formats.read(real_data / name):
        truth = recording.truth()
        for time in truth.timestamps_ns.tolist():
            area, seen = truth.coverage(time), truth.observations
            assert area.is_valid
            assert within(area, seen.boxes.xy[seen.timestamp_ns == time]).all()
