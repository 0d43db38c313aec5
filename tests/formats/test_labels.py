from dataclasses import replace

import numpy as np
import pytest
from pyarrow import parquet

from lidarloop import formats
from lidarloop.errors import InputError
from lidarloop.formats import LabelledLog, Sources
from lidarloop.formats.kitti import label_files, read_rows
from lidarloop.geometry import Boxes, wrap_angle
from lidarloop.scene import Observations
from tests.formats import layouts
from tests.formats.layouts import kitti_row, put


@pytest.fixture
def out(tmp_path):
    (tmp_path / "out").mkdir()
    return tmp_path / "out"


def labelled(path):
    recordings = formats.read(path)
    return [
        LabelledLog(r.log, r.truth().observations if r.truth else Observations.empty())
        for r in recordings
    ]


@pytest.mark.parametrize("name", ["kitti", "parquet", *formats.TOOLS])
@pytest.mark.parametrize(
    "build", [layouts.kitti_object, layouts.kitti_tracking, layouts.kitti_raw, layouts.argoverse]
)
def test_labels_read_back_as_written(tmp_path, out, name, build):
    items = labelled(build(tmp_path / "data"))
    assert formats.write_labels(name, iter(items), out) == {}
    labels = formats.read_labels(out, [item.log for item in items])
    for item in items:
        given, back = item.observations, labels[item.log.id]
        assert back.timestamp_ns.tolist() == given.timestamp_ns.tolist()
        assert back.category.tolist() == given.category.tolist()
        assert len(set(back.actor)) == 1
        assert back.boxes.corners() == pytest.approx(given.boxes.corners(), abs=1e-5)


@pytest.mark.parametrize("name", ["kitti", "parquet", "nuscenes", *formats.TOOLS])
def test_an_empty_log_is_labelled_and_an_absent_one_is_not(tmp_path, out, name):
    logs = [item.log for item in labelled(layouts.kitti_object(tmp_path / "data"))]
    formats.write_labels(name, [LabelledLog(logs[1], Observations.empty())], out)
    assert {log: len(seen) for log, seen in formats.read_labels(out, logs).items()} == {"000001": 0}
    with pytest.raises(InputError, match="000001"):
        formats.read_labels(out, logs[:1])


def test_a_kitti_row_keeps_its_frame_track_class_and_2d_box_and_ends_in_the_score(tmp_path, out):
    [item] = labelled(layouts.kitti_tracking(tmp_path / "data"))
    seen = replace(
        item.observations,
        actor=np.array(["7", "linked", ""]),
        category=np.array(["Car", "pickup truck", "Car"]),
        confidence=np.array([0.25, 0.5, 0.75]),
    )
    ltrb = np.tile([296.744956, -3, 0.1 + 0.2, 40.5], (3, 1))
    sources = Sources(np.array(["image_02", "image_02", ""]), ltrb)
    formats.write_labels("kitti", [LabelledLog(item.log, seen, sources)], out)
    rows = [line.split() for line in (out / "0000.txt").read_text().splitlines()]
    assert [" ".join(row[:3]) for row in rows] == ["0 7 Car", "1 8 pickup_truck", "2 -1 Car"]
    assert rows[0][6:10] == ["296.744956", "-3.00", "0.30", "40.50"]
    assert rows[0][10:] == [*kitti_row().split()[8:], "0.250000"]
    assert 450 < float(rows[2][6]) < float(rows[2][8]) < 600


def test_test_frames_get_a_folder_only_beside_their_training_namesakes(tmp_path, out):
    for split in ("training", "testing"):
        layouts.kitti_object(tmp_path / "data", frames=1, split=split)
    testing, training = items = labelled(tmp_path / "data")
    formats.write_labels("kitti", items, out)
    labels = formats.read_labels(out, [testing.log, training.log])
    assert {log: len(seen) for log, seen in labels.items()} == {"000000": 1, "testing-000000": 0}
    formats.write_labels("kitti", [testing], tmp_path / "alone")
    assert [path.name for path in (tmp_path / "alone").iterdir()] == ["000000.txt"]
    assert list(formats.read_labels(tmp_path / "alone", [testing.log])) == ["testing-000000"]


def test_other_sources_go_through_the_front_camera_and_losses_are_counted(tmp_path, out):
    [item] = labelled(layouts.argoverse(tmp_path / "drive"))
    centres = np.array([(20.0, 0, 0), (-20, 0, 0), (30, 0, 0)])
    boxes = Boxes(centres, np.ones((3, 3)), np.array([(0, 0, 0), (0, 0, 0), (0, 0.2, 0)]))
    at_images = item.observations.timestamp_ns + 20_000_000
    seen = replace(item.observations, boxes=boxes, timestamp_ns=at_images)
    dropped = formats.write_labels("kitti", [LabelledLog(item.log, seen)], out)
    assert dropped == {"boxes outside the view of front": 1, "roll and pitch of tilted boxes": 1}
    rows = read_rows([out / "drive.txt"])
    assert rows.frame.tolist() == [0, 2]
    assert rows.location[0] == pytest.approx((0, 0.5, 20.2 - 1))  # The ego moves 0.2 m in 20 ms.


def test_a_long_table_is_written_in_groups_and_carries_its_version(tmp_path, out):
    [item] = labelled(layouts.argoverse(tmp_path / "data", frames=1))
    many = replace(item.observations[[0] * 9000], timestamp_ns=np.arange(9000))
    logs = [replace(item.log, id=name) for name in "abc"]
    formats.write_labels("parquet", (LabelledLog(log, many) for log in logs), out)
    assert parquet.read_metadata(out / "labels.parquet").num_row_groups == 2
    assert [len(seen) for seen in formats.read_labels(out, logs).values()] == 3 * [9000]
    table = parquet.read_table(out / "labels.parquet")
    newer = table.replace_schema_metadata({"lidarloop": '{"version": 2}'})
    parquet.write_table(newer, tmp_path / "newer.parquet")
    with pytest.raises(InputError, match=r"newer\.parquet has version 2"):
        formats.read_labels(tmp_path / "newer.parquet", logs)


def test_wrong_calls_are_named(out):
    with pytest.raises(InputError, match="Choose from: kitti, parquet"):
        formats.write_labels("csv", [], out)
    with pytest.raises(InputError, match="holds no labels"):
        formats.read_labels(out, [])
    with pytest.raises(InputError, match=r"labels\.parquet is not a valid table"):
        formats.read_labels(put(out / "labels.parquet", "PAR1"), [])


@pytest.mark.parametrize(
    "labels", ["kitti-object/training/label_2", "kitti-tracking/training/label_02"]
)
def test_real_kitti_rows_come_back_digit_for_digit(real_data, out, labels):
    assert formats.write_labels("kitti", labelled((real_data / labels).parent), out) == {}
    theirs, ours = (read_rows(list(label_files(f).values())) for f in (real_data / labels, out))
    theirs = theirs[~theirs.dont_care]
    for column in ("file", "frame", "track", "category", "hwl", "location"):
        assert np.array_equal(getattr(ours, column), getattr(theirs, column)), column
    assert np.abs(wrap_angle(ours.rotation_y - theirs.rotation_y)).max() < 1e-6
    assert np.median(np.abs(wrap_angle(ours.alpha - theirs.alpha))) < 0.01
