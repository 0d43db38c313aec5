import json
from dataclasses import replace

import numpy as np
import pytest
import shapely
from pyarrow import feather

from lidarloop import formats
from lidarloop.errors import InputError
from lidarloop.formats.tables import write_feather
from lidarloop.geometry import Fisheye
from lidarloop.scene import Observations, Sweep
from tests.formats import layouts


@pytest.fixture
def recording(tmp_path):
    return formats.read(layouts.argoverse(tmp_path / "source"))[0]


def rewritten(recording, folder):
    formats.write_argoverse(recording, folder)
    return formats.read(folder)[0]


def test_our_counts_equal_num_interior_pts(real_data):
    [recording] = formats.read(real_data / "formats/argoverse2")
    table = feather.read_table(next(real_data.glob("formats/argoverse2/*/annotations.feather")))
    truth = recording.truth()
    assert len(truth.timestamps_ns) > len(recording.log.timestamps_ns) == 2
    for time in recording.log.timestamps_ns.tolist():
        now = truth.observations.timestamp_ns == time
        counts = truth.observations.boxes[now].count_points(recording.log.sweep(time).points)
        assert counts.sum() > 1000
        assert counts.tolist() == table["num_interior_pts"].to_numpy()[now].tolist()


def test_the_real_ego_drives_along_a_lane_of_its_map(real_data):
    log = formats.read(real_data / "formats/argoverse2")[0].log
    ego = log.trajectory.world_from_ego[0]
    here, lane_map = shapely.Point(ego.translation), log.lane_map()
    lane = min(lane_map.lanes, key=lambda line: shapely.LineString(line).distance(here))
    assert shapely.LineString(lane).distance(here) < 1
    assert (lane[-1] - lane[0]) @ ego.rotation[:, 0] > 0
    assert any(shapely.Polygon(outline).contains(here) for outline in lane_map.drivable)
    assert all(shapely.Polygon(outline).is_valid for outline in lane_map.crossings)


def test_a_map_may_lack_crossings_and_a_lane_may_turn_about_one_point(tmp_path):
    folder = layouts.argoverse(tmp_path / "log")
    [path] = folder.glob("map/*.json")
    stored = json.loads(path.read_text())
    del stored["pedestrian_crossings"]
    stored["lane_segments"]["1"] = {
        "left_lane_boundary": [{"x": 0, "y": 0, "z": 0}],
        "right_lane_boundary": [{"x": x, "y": y, "z": 0} for x, y in ((0, -4), (4, 0), (0, 4))],
    }
    path.write_text(json.dumps(stored))
    lane_map = formats.read(folder)[0].log.lane_map()
    assert lane_map.crossings == ()
    assert lane_map.lanes[0] == pytest.approx(np.array([[0, -2, 0], [2, 0, 0], [0, 2, 0]]))


def test_a_written_log_reads_back_the_same(recording, tmp_path):
    copy = rewritten(recording, tmp_path / "copy")
    log, time = copy.log, layouts.START_NS + 100_000_000
    assert (log.id, log.view) == ("copy", None)
    assert log.timestamps_ns.tolist() == recording.log.timestamps_ns.tolist()
    assert log.sweep(time).points == pytest.approx(layouts.points(1), abs=0.01)
    assert log.sweep(time).intensity == pytest.approx(0.2)
    assert log.sweep(time).origins.tolist() == [[0.5, 0, 0.25]]
    assert log.trajectory.at(time).translation == pytest.approx((501, 300, 0))
    assert log.cameras["front"].project(np.array([11.0, 1, 0]))[0] == pytest.approx((530, 180))
    pixel = log.images("rear")[time + 20_000_000].read()[0, 0]
    assert pixel.tolist() == pytest.approx((200, 100, 50), abs=3)
    assert log.lane_map().lanes[0].tolist() == [[500, 300, 0], [520, 300, 0], [540, 300, 0]]
    assert shapely.Polygon(log.lane_map().crossings[0]).area == 30
    corners = recording.truth().observations.boxes.corners()
    assert copy.truth().observations.boxes.corners() == pytest.approx(corners)
    table = feather.read_table(tmp_path / "copy/annotations.feather")
    assert table["num_interior_pts"].to_pylist() == 3 * [layouts.CAR_POINTS]
    assert not (tmp_path / "copy/lidarloop.json").exists()


def test_written_tables_have_the_columns_and_types_of_real_ones(real_data, recording, tmp_path):
    formats.write_argoverse(recording, tmp_path / "copy")
    [real] = (real_data / "formats/argoverse2").iterdir()
    for pattern in ("an*.feather", "city*", "calibration/e*", "calibration/i*", "sensors/lidar/*"):
        ours, theirs = (
            feather.read_table(next(f.glob(pattern))) for f in (tmp_path / "copy", real)
        )
        assert ours.schema.equals(theirs.schema), pattern


def test_a_cameras_view_survives_as_view_and_coverage(tmp_path):
    [source] = formats.read(layouts.kitti_tracking(tmp_path / "kitti"))
    copy = rewritten(source, tmp_path / "copy")
    assert copy.log.view.equals_exact(source.log.view, 1e-9)
    assert copy.truth().coverage(0).equals_exact(source.log.view, 1e-9)


def test_coverage_does_not_grow_by_being_written(recording, tmp_path):
    near = replace(recording.truth(), coverage=lambda _: shapely.box(-40, -30, 40, 30))
    copy = rewritten(replace(recording, truth=lambda: near), tmp_path / "copy")
    assert copy.log.view is None
    assert copy.truth().coverage(layouts.START_NS).bounds == (-40, -30, 40, 30)


def test_empty_and_unlabelled_times_stay_apart(recording, tmp_path):
    truth = recording.truth()
    partial = replace(
        truth, observations=truth.observations[:1], timestamps_ns=truth.timestamps_ns[:2]
    )
    copy = rewritten(replace(recording, truth=lambda: partial), tmp_path / "copy").truth()
    assert [copy.coverage(time).is_empty for time in truth.timestamps_ns] == [False, False, True]


def test_a_bare_log_stays_bare(recording, tmp_path):
    log = replace(recording.log, sweep=lambda _: Sweep(np.ones((2, 3), np.float32)), cameras={})
    nobody = replace(recording.truth(), observations=Observations.empty())
    copy = rewritten(replace(recording, log=log, truth=lambda: nobody), tmp_path / "copy")
    assert copy.log.sweep(layouts.START_NS).intensity is None
    assert copy.log.cameras == {}
    assert len(copy.truth().timestamps_ns) == 3


def test_what_the_layout_cannot_hold_is_refused_and_nothing_is_written(recording, tmp_path):
    fisheye = {"front": replace(recording.log.cameras["front"], lens=Fisheye())}
    for change, cause in [({"cameras": fisheye}, "distorted"), ({"trajectory": None}, "no poses")]:
        changed = replace(recording, log=replace(recording.log, **change))
        with pytest.raises(InputError, match=cause):
            formats.write_argoverse(changed, tmp_path / "copy")
    assert [path.name for path in tmp_path.iterdir()] == ["source"]


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda t: t.drop_columns("qz"), "lacks the column qz"),
        (lambda t: t.drop_columns("qw").append_column("qw", [[1.0, 0, 1]]), "row 1: .* unit"),
        (lambda t: t.drop_columns("tx_m").append_column("tx_m", [[1, np.nan, 1]]), "row 2: tx_m"),
        (
            lambda t: t.drop_columns("category").append_column("category", [["a", "b", None]]),
            "row 3",
        ),
        (lambda t: t.take([0, 1, 0]), "two rows for a-car"),
    ],
)
def test_a_bad_table_is_named_with_its_row(recording, tmp_path, change, cause):
    path = tmp_path / "source/annotations.feather"
    feather.write_feather(change(feather.read_table(path, memory_map=False)), path)
    with pytest.raises(InputError, match=f"annotations.feather.*{cause}"):
        recording.truth()


def test_intensity_that_is_stored_from_0_to_1_is_not_scaled_again(tmp_path):
    path = min(layouts.argoverse(tmp_path).rglob("lidar/*.feather"))
    write_feather(dict.fromkeys(("x", "y", "z", "intensity"), np.array([0.5])), path)
    [recording] = formats.read(tmp_path)
    assert recording.log.sweep(int(path.stem)).intensity.tolist() == [0.5]
