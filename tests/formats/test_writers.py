"""Whole data sets, out and in again."""

import json
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from lidarloop import formats
from lidarloop.errors import InputError
from lidarloop.formats import LabelledLog
from lidarloop.formats.naming import safe_name
from lidarloop.geometry import Boxes, BrownConrady
from lidarloop.scene import Observations
from lidarloop.workflows.conversion import with_truth
from tests.formats import layouts
from tests.formats.layouts import CAR_POINTS, put

WITH_READER = ("kitti", "openpcdet", "cvat", "sustech", "argoverse2")
KEEP_LOGS = WITH_READER[1:]


def items_of(path):
    return [with_truth(recording) for recording in formats.read(path)]


def written(name, items, folder):
    folder.mkdir()
    return formats.write_data_set(name, iter(items), folder)


def tilted(item):
    boxes = replace(item.observations.boxes, angles=item.observations.boxes.angles + 0.2)
    return replace(item, observations=replace(item.observations, boxes=boxes))


@pytest.fixture
def drive(tmp_path):
    return items_of(layouts.argoverse(tmp_path / "drive"))[0]


@pytest.mark.parametrize("name", WITH_READER)
@pytest.mark.parametrize("build", [layouts.kitti_object, layouts.kitti_raw, layouts.argoverse])
def test_the_car_keeps_its_points_and_its_place_in_the_image(tmp_path, name, build):
    source = items_of(build(tmp_path / "data"))
    written(name, source, tmp_path / "out")
    frames = [(i, t) for i in items_of(tmp_path / "out") for t in i.log.timestamps_ns.tolist()]
    assert len(frames) == 3
    for item, time in frames:
        car = item.observations.boxes[item.observations.timestamp_ns == time]
        assert car.count_points(item.log.sweep(time).points).tolist() == [CAR_POINTS]
        assert item.log.sweep(time).intensity == pytest.approx(0.2, abs=0.003)

    def pixels(item):
        boxes = [c.project_boxes(item.observations.boxes[:1]) for c in item.log.cameras.values()]
        return next(ltrb for ltrb, seen in boxes if seen.all())

    if name not in ("openpcdet", "cvat"):
        assert pixels(frames[0][0]) == pytest.approx(pixels(source[0]), abs=1e-3)


@pytest.mark.parametrize("name", KEEP_LOGS)
def test_a_log_comes_back_with_its_id_times_poses_lidar_and_coverage(tmp_path, drive, name):
    written(name, [drive], tmp_path / "out")
    [back] = items_of(tmp_path / "out")
    times = drive.log.timestamps_ns
    assert (back.log.id, back.log.timestamps_ns.tolist()) == ("drive", times.tolist())
    assert back.log.trajectory.at(times).translation[:, 0] == pytest.approx([500, 501, 502])
    assert back.log.sweep(int(times[0])).origins.tolist() == [[0.5, 0, 0.25]]
    assert back.coverage == drive.coverage


@pytest.mark.parametrize("name", ["cvat", "sustech"])
def test_unlabelled_empty_and_partly_labelled_frames_stay_what_they_are(tmp_path, name):
    data = layouts.kitti_object(tmp_path / "data")
    put(data / "training/label_2/000001.txt", "")
    (data / "training/label_2/000002.txt").unlink()
    source = items_of(data)
    written(name, source, tmp_path / "out")
    back = items_of(tmp_path / "out")
    assert [len(item.observations) for item in back] == [1, 0, 0]
    assert [item.coverage for item in back] == [item.coverage for item in source]
    assert back[2].coverage == {}


@pytest.mark.parametrize("name", WITH_READER)
def test_ten_round_trips_move_no_box_further_than_one(tmp_path, drive, name):
    items, corners = [tilted(drive)], []
    for trip in range(10):
        written(name, items, tmp_path / str(trip))
        items = items_of(tmp_path / str(trip))
        corners.append(np.concatenate([item.observations.boxes.corners() for item in items]))
    assert np.abs(corners[-1] - corners[0]).max() < 1e-9
    if name not in ("kitti", "openpcdet"):
        assert np.abs(corners[0] - tilted(drive).observations.boxes.corners()).max() < 1e-9


@pytest.mark.parametrize("name", ["parquet", "openlabel", "nuscenes"])
def test_ten_round_trips_of_labels_alone_move_no_box(tmp_path, drive, name):
    start = seen = tilted(drive).observations
    for trip in range(10):
        (tmp_path / str(trip)).mkdir()
        formats.write_labels(name, [LabelledLog(drive.log, seen)], tmp_path / str(trip))
        seen = formats.read_labels(tmp_path / str(trip), [drive.log])["drive"]
    assert np.abs(seen.boxes.corners() - start.boxes.corners()).max() < 1e-9


@pytest.mark.parametrize("name", ["kitti", *formats.TOOLS])
def test_images_are_copied_and_not_encoded_again(tmp_path, name):
    data = layouts.kitti_object(tmp_path / "data")
    picture = data / "training/image_2/000001.png"
    put(picture, picture.read_bytes() + b"bytes that an encoder would not keep")
    written(name, items_of(data), tmp_path / "out")
    assert picture.read_bytes() in [path.read_bytes() for path in tmp_path.glob("out/**/*.png")]


def test_each_writer_counts_what_it_drops(tmp_path, drive):
    seen = tilted(drive).observations
    seen = replace(seen, confidence=np.array([1, 1, 0.5]), category=np.array(["car", "dog", "car"]))
    cameras = {n: replace(c, lens=BrownConrady(0.1)) for n, c in drive.log.cameras.items()}
    item = replace(drive, log=replace(drive.log, cameras=cameras), observations=seen)
    flat = {"roll and pitch of tilted boxes": 3, "track ids": 1}
    lens, score, road = "cameras' lens distortion", "scores of model-labelled boxes", "lane maps"
    expected = {
        "kitti": flat | {"images of other cameras": 3, lens: 1, score: 1, road: 1},
        "openpcdet": flat | {"images": 6, score: 1, road: 1},
        "cvat": {"camera calibrations": 2, road: 1},
        "sustech": {lens: 2, score: 1, road: 1},
        "openlabel": {road: 1},
        "nuscenes": {"boxes of classes that nuScenes does not score": 1},
        "parquet": {},
    }
    assert {name: written(name, [item], tmp_path / name) for name in expected} == expected


def test_kitti_is_refused_without_a_calibration_and_keeps_boxes_behind_the_camera(tmp_path, drive):
    with pytest.raises(InputError, match="drive has no camera calibration"):
        written("kitti", [replace(drive, log=replace(drive.log, cameras={}))], tmp_path / "none")
    boxes = Boxes.upright([(-20, 0, 0)] * 3, np.ones((3, 3)), np.zeros(3))
    behind = replace(drive, observations=replace(drive.observations, boxes=boxes))
    written("kitti", [behind], tmp_path / "out")
    row = (tmp_path / "out/training/label_2/000002.txt").read_text().split()
    assert (len(row), row[4:8], row[13]) == (15, ["0.00"] * 4, "-21.000000")
    lines = (tmp_path / "out/training/calib/000002.txt").read_text().splitlines()
    assert [line.split(":")[0] for line in lines[2:6]] == ["P2", "P3", "R0_rect", "Tr_velo_to_cam"]


def test_lone_frames_share_a_task_and_keep_their_own_calibrations(tmp_path):
    data = layouts.kitti_object(tmp_path / "data")
    calibration = data / "training/calib/000001.txt"
    put(calibration, calibration.read_text().replace("700", "720"))
    written("sustech", items_of(data), tmp_path / "out")
    assert [path.name for path in (tmp_path / "out").iterdir()] == ["frames"]
    cameras = [item.log.cameras["image_2"] for item in items_of(tmp_path / "out")]
    assert [camera.focal_px[0] for camera in cameras] == [700, 720, 700]


def test_openpcdet_gets_no_empty_label_file_and_lists_each_frame_once(tmp_path):
    data = layouts.kitti_object(tmp_path / "data", frames=4)
    put(data / "training/label_2/000001.txt", "")
    (data / "training/label_2/000002.txt").unlink()
    dropped = written("openpcdet", items_of(data), tmp_path / "out")
    assert dropped["frames with no box, on which OpenPCDet fails"] == 1
    lists = {path.stem: path.read_text() for path in tmp_path.glob("out/ImageSets/*")}
    assert lists == {"train": "000000\n000003\n", "test": "000002\n", "val": ""}
    assert sorted(path.stem for path in tmp_path.glob("out/labels/*")) == ["000000", "000003"]
    *values, name = (tmp_path / "out/labels/000000.txt").read_text().split(" ")
    assert (list(map(float, values)), name) == ([20, 2, -0.9, 4, 1.8, 1.5, 0.3], "Car\n")
    points = np.load(tmp_path / "out/points/000000.npy")
    assert (points.dtype, points.shape[1]) == (np.float32, 4)


@pytest.mark.parametrize(
    "text",
    [
        "20 2 -0.9 4 1.8 1.5 0.3 Car 0.75\n",
        "20 2 -0.9 4 1.8 1.5 0.3 0.75 Car",
        "\ufeff\r\n20\t2\t-0.9\t4\t1.8\t1.5\t0.3\tCar\t0.75\r\n\r\n",
        "20,2,-0.9,4,1.8,1.5,0.3,Car,0.75\n",
    ],
)
def test_a_detector_s_rows_are_read_with_their_scores(tmp_path, drive, text):
    put(tmp_path / "results" / f"drive_{layouts.START_NS:018}.TXT", text)
    seen = formats.read_labels(tmp_path / "results", [drive.log])["drive"]
    assert (seen.timestamp_ns.tolist(), seen.confidence.tolist()) == ([layouts.START_NS], [0.75])
    assert seen.boxes.corners() == pytest.approx(drive.observations.boxes[:1].corners())


def test_a_box_seen_between_sweeps_goes_to_the_nearer_unless_it_is_the_truth(tmp_path, drive):
    times = layouts.START_NS + np.array([20_000_000, 30_000_000, 200_000_000])
    seen = replace(drive.observations, timestamp_ns=times)
    lost = formats.write_labels("sustech", [LabelledLog(drive.log, seen)], tmp_path / "lifted")
    assert lost == {"boxes of a track that has one in the same frame": 1}
    back = formats.read_labels(tmp_path / "lifted", [drive.log])["drive"]
    assert back.boxes.centre[:, 0] == pytest.approx([20.2, 18])  # The ego moves 0.2 m in 20 ms.
    lost = formats.write_labels("sustech", [replace(drive, observations=seen)], tmp_path / "true")
    assert lost == {"boxes at times that have no labelled sweep": 2}


@pytest.mark.parametrize("name", formats.WRITERS)
def test_boxes_with_no_track_are_all_kept(tmp_path, drive, name):
    seen = Observations.concatenate([drive.observations] * 2)
    (tmp_path / "out").mkdir()
    item = LabelledLog(drive.log, replace(seen, actor=np.full(6, "")))
    formats.write_labels(name, [item], tmp_path / "out")
    if name == "argoverse2":
        assert len(items_of(tmp_path / "out")[0].observations) == 6
    else:
        assert len(formats.read_labels(tmp_path / "out", [drive.log])["drive"]) == 6


def test_frames_of_one_name_are_told_apart_by_their_folder(tmp_path):
    for sequence in ("0000", "0001"):
        layouts.kitti_tracking(tmp_path / "data", sequence)
    first, second = items_of(tmp_path / "data")
    formats.write_labels("sustech", [second], tmp_path / "out")
    assert list(formats.read_labels(tmp_path / "out", [first.log, second.log])) == ["0001"]
    (tmp_path / "out/0001").rename(tmp_path / "out/scene")
    with pytest.raises(InputError, match="both 0000 and 0001 have a frame 000000"):
        formats.read_labels(tmp_path / "out", [first.log, second.log])


@pytest.mark.parametrize("name", formats.WRITERS)
def test_users_names_neither_leave_the_folder_nor_break_a_row(tmp_path, drive, name):
    log = replace(
        drive.log,
        id="../../Köln ring/1",
        cameras={"/cam/front left": drive.log.cameras["front"]},
        images=lambda camera: drive.log.images("front"),
    )
    seen = replace(drive.observations, category=np.full(3, "box\ntruck"), actor=np.full(3, "a b"))
    home = tmp_path / "a" / "b" / "c"
    home.mkdir(parents=True)
    written(name, [replace(drive, log=log, observations=seen)], home / "all")
    (home / "labels").mkdir()
    formats.write_labels(name, [LabelledLog(log, seen)], home / "labels")
    files = [path for path in (tmp_path / "a").rglob("*") if path.is_file()]
    assert {path.relative_to(home).parts[0] for path in files} == {"all", "labels"}
    assert not any(" " in str(path.relative_to(home)) for path in files)
    if name in WITH_READER:
        assert sum(len(item.observations) for item in items_of(home / "all")) == 3
    if name != "argoverse2":
        assert len(formats.read_labels(home / "labels", [log])[log.id]) == 3


@given(st.text(max_size=300), st.text(max_size=300))
def test_a_safe_name_is_one_visible_word_that_no_other_name_shares(text, other):
    name = safe_name(text)
    assert name.split() == [name]
    assert not name.startswith(".")
    assert not set(name) & set('/\\:*?"<>|\0')
    assert len(name.encode()) <= 120
    assert (name == safe_name(other)) == (text == other)


def test_a_damaged_or_newer_side_file_is_named(tmp_path, drive):
    written("openpcdet", [drive], tmp_path / "out")
    path = tmp_path / "out/lidarloop-frames.jsonl"
    line = json.loads(path.read_text().splitlines()[0])
    for change in ({"version": 2}, {"coverage": "POLYGON"}, {"world_from_ego": [1, 2]}):
        put(path, json.dumps(line | change))
        with pytest.raises(InputError, match=r"lidarloop-frames\.jsonl"):
            formats.read(tmp_path / "out")
