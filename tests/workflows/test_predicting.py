"""Saved predictions, in each of their forms, as `select` gets them."""

import json
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pytest
from pyarrow import parquet

import lidarloop
from lidarloop import InputError, formats
from lidarloop.formats import predictions_table
from lidarloop.formats.detections import DetectedLog
from lidarloop.geometry import rotate_xy
from lidarloop.scene import FUTURE_S, STEPS
from lidarloop.workflows.predicting import pool_scenes, saved_predictions
from lidarloop.workflows.prediction_arrays import predictions_from_arrays
from lidarloop.workflows.projects import open_project
from tests.formats import layouts
from tests.formats.layouts import CAR, put
from tests.formats.test_nuscenes import KEYS, nuscenes, placed

FRAME_NS = 100_000_000
BOX = [10.0, 2.0, 0.8, 4.5, 1.8, 1.5, 0.3]
BOX_COLUMNS = ("x_m", "y_m", "z_m", "length_m", "width_m", "height_m", "yaw_rad")


def told_apart(data):
    """Made-up logs are copies of each other, which a project would keep on one side."""
    for number, scan in enumerate(sorted(data.rglob("*.bin"))):
        scan.write_bytes(scan.read_bytes() + np.array([number + 5, 0, 0, 0], "<f4").tobytes())
    return data


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    """Three KITTI sequences at 10 Hz, with scenes at frames 0, 5, 10 and 15. 0002 is held out."""
    root = tmp_path_factory.mktemp("predicting")
    for sequence in ("0000", "0001", "0002"):
        layouts.kitti_tracking(root / "data", sequence, frames=16)
    lidarloop.init(root / "project", told_apart(root / "data"), test_logs=["0002"])
    return root / "project"


@pytest.fixture
def campaign(project):
    with open_project(project) as opened:
        yield opened.campaign


def row(frame=0, log="0000", **changes):
    plain = {"log": log, "timestamp_ns": frame * FRAME_NS, "category": "Car", "score": 0.7}
    return plain | dict(zip(BOX_COLUMNS, BOX, strict=True)) | changes


@pytest.fixture
def table(tmp_path):
    def write(rows, name="mine.parquet", **options):
        parquet.write_table(pa.Table.from_pylist(rows), tmp_path / name, **options)
        return tmp_path / name

    return write


def counts(saved, log="0000"):
    return {time // FRAME_NS: len(found) for time, found in saved.of(log).items()}


def assert_same(a, b):
    for one, other in ((a, b), (a.boxes, b.boxes), (a.forecasts, b.forecasts)):
        for name, column in vars(one).items():
            if isinstance(column, np.ndarray):
                np.testing.assert_array_equal(column, getattr(other, name))


def test_boxes_alone_at_10_hz_and_with_held_out_logs_give_the_pool_and_stand_still(campaign, table):
    rows = [row(frame, log, x_m=float(frame)) for frame in range(16) for log in campaign.logs]
    saved = saved_predictions(table(rows, row_group_size=7), campaign)
    assert (saved.of("0002"), counts(saved)) == ({}, {0: 1, 5: 1, 10: 1, 15: 1})
    found = saved.of("0001")[5 * FRAME_NS]
    assert (found.boxes.centre.tolist(), found.boxes.yaw.tolist()) == ([[5, 2, 0.8]], [0.3])
    np.testing.assert_array_equal(found.forecasts.most_likely, [[[5, 2]] * STEPS])
    assert [warning[:18] for warning in saved.warnings] == ["All the scores are"]


@pytest.mark.parametrize(
    ("frames", "expected"),
    [
        ([0, 1, 2, 11], {0: 1, 5: 0, 10: 0}),
        ([0, 5, 15], {0: 1, 5: 1, 10: 0, 15: 1}),
        ([0, 2, 4, 6, 8, 12, 14], {0: 1, 10: 0}),
        ([5], {5: 1}),
    ],
)
def test_a_frame_with_no_row_is_empty_only_where_the_detector_evidently_ran(
    campaign, table, frames, expected
):
    saved = saved_predictions(table([row(frame) for frame in frames]), campaign)
    assert (counts(saved), counts(saved, "0001")) == (expected, {})
    assert f"did not run on {8 - len(expected)} of the pool's 8 scenes" in saved.warnings[0]


def test_what_is_unknown_is_left_out_and_counted(campaign, table):
    rows = [row(), row(category="Cone"), row(log="elsewhere"), row(timestamp_ns=50_000_000)]
    rows.append(row(timestamp_ns=5 * FRAME_NS + 200, category="PEDESTRIAN", score=0.2))
    saved = saved_predictions(table(rows), campaign)
    assert [found.class_index.tolist() for found in saved.of("0000").values()] == [[0], [1]]
    said = " ".join(saved.warnings)
    for part in ("1, such as elsewhere", "1, such as 50000000 in log 0000", "1. To use 'Cone'"):
        assert part in said


PATH = [float(step) for step in range(STEPS)]


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ([row(log="0001"), row(), row(x_m=np.nan)], "row 3: x_m is empty or not finite"),
        ([row(), row(score=None)], "row 2: score is empty"),
        ([row(score=-2.5), row(score=3.0)], "from -2.5 to 3.*apply a sigmoid"),
        ([row(score=12.0), row(score=97.0)], "divide them by 100"),
        ([row(yaw_rad=90.0)], "degrees"),
        ([row(width_m=0.0)], "size is not above zero"),
        ([row(category=0)], "no detection has a class.*'0'"),
        ([row(log="0")], "It names 0, and the project's logs are such as 0000"),
        ([row(log="0002")], "only held-out logs"),
        ([row(1), row(6), row(11)], "only other sweeps.*log 0000 at 0 ns"),
        ([row(timestamp_ns=10**15)], "in nanoseconds"),
        ([{"log": "0000"}], "lacks the column timestamp_ns"),
        ([row(score=[0.1, 0.9])], r"not a valid table \(column score"),
        ([row(vx_mps=1.0)], "lacks the column vy_mps"),
        ([row(future_x_m=PATH)], "lacks the column future_y_m"),
        ([row(future_x_m=PATH[:6], future_y_m=PATH[:6])], "future_x_m does not have 10 steps"),
        ([row(future_x_m=PATH, future_y_m=[np.inf] * STEPS)], "row 1: future_y_m holds NaN"),
        ([row(future_x_m=PATH, future_y_m=PATH, future_weight=[-0.7])], "not logits"),
    ],
)
def test_a_bad_table_is_refused_with_its_cause(campaign, table, rows, message):
    with pytest.raises(InputError, match=rf"mine\.parquet.*{message}"):
        saved_predictions(table(rows, row_group_size=2), campaign)


def test_the_types_that_data_frames_save_are_read(campaign, tmp_path):
    plain = pa.Table.from_pylist([row(5, future_x_m=PATH, future_y_m=PATH)])
    types = {
        "log": pa.dictionary(pa.int32(), pa.string()),
        "category": pa.large_string(),
        "timestamp_ns": pa.timestamp("ns"),
        "score": pa.float32(),
        "future_x_m": pa.large_list(pa.float32()),
        "future_y_m": pa.list_(pa.float64(), STEPS),
    }
    schema = pa.schema([(f.name, types.get(f.name, f.type)) for f in plain.schema])
    parquet.write_table(plain.cast(schema), tmp_path / "frame.parquet")
    (found,) = saved_predictions(tmp_path / "frame.parquet", campaign).of("0000").values()
    assert found.forecasts.most_likely[0].T.tolist() == [PATH, PATH]


def test_a_detector_that_found_nothing_is_pointed_out(campaign, tmp_path):
    put(tmp_path / "0000.txt", "")
    assert "found nothing in any" in saved_predictions(tmp_path / "0000.txt", campaign).warnings[-1]


def test_boxes_in_the_world_and_paths_as_offsets_are_pointed_out(campaign, table):
    rows = [row(x_m=4000.0, future_x_m=PATH, future_y_m=PATH)]
    said = " ".join(saved_predictions(table(rows), campaign).warnings)
    assert "ego frame" in said
    assert "not offsets" in said


def test_rows_may_have_different_numbers_of_paths_or_only_a_velocity(campaign, table, tmp_path):
    moving = {"vx_mps": 2.0, "vy_mps": -1.0}
    two = {"future_x_m": [PATH, PATH[::-1]], "future_y_m": [PATH] * 2, "future_weight": [0.1, 0.3]}
    table([row(**two, **moving), row(**moving)], "part-0.parquet")
    table([row(5, **moving)], "part-1.PARQUET")
    now, later = saved_predictions(tmp_path, campaign).of("0000").values()
    np.testing.assert_allclose(now.forecasts.weight, [[0.25, 0.75], [1, 0]])
    assert now.forecasts.most_likely[0, :, 0].tolist() == PATH[::-1]
    for path in (now.forecasts.most_likely[1], later.forecasts.most_likely[0]):
        np.testing.assert_allclose(path, BOX[:2] + FUTURE_S[:, None] * [2, -1])


@pytest.mark.parametrize("modes", [1, 3, 10])
def test_our_table_gives_back_every_digit_and_the_empty_scenes(campaign, tmp_path, modes):
    rng = np.random.default_rng(modes)

    def some(count):
        found = predictions_from_arrays(
            rng.random((count, 7)),
            rng.random(count),
            rng.integers(3, size=count),
            paths_xy=rng.random((count, modes, STEPS, 2)),
            path_weights=rng.dirichlet(np.ones(modes), count).astype(np.float32),
        )
        sigma_m = rng.random(found.forecasts.sigma_m.shape)
        return replace(found, forecasts=replace(found.forecasts, sigma_m=sigma_m))

    given = {"0000": {0: some(0), 5 * FRAME_NS: some(4), 15 * FRAME_NS: some(2)}}
    given["0001"] = {10 * FRAME_NS: some(0)}
    logs = (DetectedLog.of(log, own, tuple(campaign.config.classes)) for log, own in given.items())
    predictions_table.write(logs, tmp_path / "ours.parquet")
    saved = saved_predictions(tmp_path / "ours.parquet", campaign)
    assert (counts(saved), counts(saved, "0001")) == ({0: 0, 5: 4, 15: 2}, {10: 0})
    for time in (5 * FRAME_NS, 15 * FRAME_NS):
        assert_same(saved.of("0000")[time], given["0000"][time])
    labels = formats.read_labels(tmp_path / "ours.parquet", list(campaign.logs.values()))
    assert {log: len(seen) for log, seen in labels.items()} == {"0000": 6, "0001": 0}


def test_kitti_tracking_rows_are_read_and_an_empty_file_found_nothing(campaign, tmp_path):
    rows = (f"{n} -1 {layouts.kitti_row(n).strip()} 0.{n + 10}\n" for n in range(16))
    put(tmp_path / "data" / "0000.txt", "".join(rows))
    put(tmp_path / "data" / "0001.txt", "")
    put(tmp_path / "data" / "0007.txt", "")
    saved = saved_predictions(tmp_path, campaign)
    found = saved.of("0000")[10 * FRAME_NS]
    np.testing.assert_allclose(found.boxes.centre[0], layouts.car_centre(10), atol=0.01)
    assert (found.score.tolist(), counts(saved, "0001")) == ([0.2], {0: 0, 5: 0, 10: 0, 15: 0})
    assert "such as 0007.txt" in saved.warnings[-1]


@pytest.mark.parametrize("kind", ["kitti", "openpcdet"])
def test_a_file_for_each_frame_says_exactly_which_were_seen(campaign, tmp_path, kind):
    numbers = " ".join(map(str, [*layouts.car_centre(5), *CAR["size"], CAR["yaw"]]))
    text = f"{layouts.kitti_row(5).strip() if kind == 'kitti' else f'{numbers} Car'} 0.6\n"
    for name, content in {"0001/000005": text, "0001/000015": "", "0009/000000": text}.items():
        put(tmp_path / f"{name}.txt", content)
    saved = saved_predictions(tmp_path, campaign)
    assert (counts(saved), counts(saved, "0001")) == ({}, {5: 1, 15: 0})
    centre = saved.of("0001")[5 * FRAME_NS].boxes.centre
    np.testing.assert_allclose(centre[0], layouts.car_centre(5), atol=0.01)


def test_kitti_object_results_go_to_lone_frames(tmp_path):
    layouts.kitti_object(tmp_path / "data", images=False)
    lidarloop.init(tmp_path / "project", told_apart(tmp_path / "data"), test_logs=["000001"])
    put(tmp_path / "results" / "000002.txt", f"{layouts.kitti_row().strip()} 0.4\r\n")
    with open_project(tmp_path / "project") as opened:
        saved = saved_predictions(tmp_path / "results", opened.campaign)
    assert (saved.of("000000"), saved.of("000002")[0].score.tolist()) == ({}, [0.4])


def test_nuscenes_results_come_into_the_ego_frame_with_their_velocity(tmp_path):
    nuscenes(tmp_path / "data")
    config = lidarloop.Config(held_out_share=0)
    lidarloop.init(tmp_path / "project", tmp_path / "data", config=config)
    car = {"size": [1.8, 4.5, 1.5], "detection_name": "car", "detection_score": 0.9}
    car |= placed([30, 5, 1], 1.0) | {"velocity": [4, 0]}
    results = {"k0": [], "k20": [car, car | {"velocity": [np.nan] * 2}], "other": [car]}
    path = tmp_path / "results.json"
    put(path, json.dumps({"meta": {}, "results": results}))
    with open_project(tmp_path / "project") as opened:
        empty, found = saved_predictions(path, opened.campaign).of("scene-0001").values()
        results["k20"][1]["translation"] = [1, None, 3]
        put(path, json.dumps({"meta": {}, "results": results}))
        with pytest.raises(InputError, match=r"sample k20.*box 2 has a translation that is NaN"):
            saved_predictions(path, opened.campaign)
    in_world = [30, 5] + np.array([[[4, 0]], [[0, 0]]]) * FUTURE_S[:, None]
    expected = rotate_xy(in_world - [KEYS[-1] / 2, 0], -KEYS[-1] / 50)
    np.testing.assert_allclose(found.forecasts.most_likely, expected, atol=1e-9)
    assert (len(empty), found.boxes.size[0].tolist()) == (0, [4.5, 1.8, 1.5])
    assert found.boxes.yaw == pytest.approx(1 - KEYS[-1] / 50)


def test_a_notebook_needs_only_arrays(project, campaign):
    first, second, *_ = pool_scenes(project)
    given = {
        first.key: predictions_from_arrays([BOX] * 2, [0.9, 0.4], ["Cone", "Cyclist"]),
        tuple(second.key): predictions_from_arrays([], [], []),
    }
    found, empty = saved_predictions(given, campaign).of("0000").values()
    assert (found.class_index.tolist(), found.score.tolist(), len(empty)) == ([2], [0.4], 0)
    for arrays, message in {
        (np.nan, 0): "log 0000 at 0 ns hold NaN",
        (0.5, 3): r"not from 0 to 2 \(vehicle",
        (4.0, 0): "sigmoid",
    }.items():
        wrong = predictions_from_arrays([BOX], *([value] for value in arrays))
        with pytest.raises(InputError, match=message):
            saved_predictions({first.key: wrong}, campaign)
    with pytest.raises(InputError, match=r"boxes needs the shape \(any, 7\), not \(1, 9\)"):
        predictions_from_arrays([[*BOX, 0, 0]], [1], [0])


@pytest.mark.parametrize("name", ["folder/.keep", "notes.csv", "metrics.json"])
def test_a_path_with_no_predictions_says_what_is_wanted(campaign, tmp_path, name):
    put(tmp_path / name, "{}")
    with pytest.raises(InputError, match="holds no predictions"):
        saved_predictions(tmp_path / name.split("/")[0], campaign)


def test_what_is_neither_a_path_nor_a_mapping_is_refused(campaign):
    with pytest.raises(InputError, match=r"predict\(\.\.\.\)\.scenes"):
        saved_predictions([], campaign)
