import numpy as np
import pyarrow as pa
import pytest
from pyarrow import parquet

from lidarloop import formats
from lidarloop.errors import InputError

BOX = {"x_m": 1, "y_m": 2, "z_m": 3, "length_m": 4, "width_m": 2, "height_m": 1.5, "yaw_rad": 0.5}


def row(time, track, category, **changes):
    return {"log": "a", "timestamp_ns": time, "track": track, "category": category} | BOX | changes


def table(path, *rows):
    parquet.write_table(pa.Table.from_pylist(list(rows)), path)
    return path


def test_each_log_has_its_ego_apart_and_in_order(tmp_path):
    rows = row(9, "e", "ego"), row(5, "1", "Van"), row(5, "e", "ego"), row(5, "e", "ego", log="b")
    table(tmp_path / "t.PARQUET", *rows)
    first, second = formats.read_traffic(tmp_path)
    assert (first.id, second.id, len(second.actors)) == ("a", "b", 0)
    assert first.ego.timestamp_ns.tolist() == [5, 9]
    assert first.actors.category.tolist() == ["Van"]
    box = first.actors.boxes
    assert [*box.centre[0], *box.size[0], *box.yaw] == list(BOX.values())


@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        ([row(1, "1", "Car")], "no recording car"),
        ([row(1, "e", "ego"), row(1, "f", "ego")], "two rows for the ego"),
        ([row(1, "e", "ego", x_m=np.nan)], "row 1: x_m"),
        ([row(1, "e", "ego", width_m=0)], "row 1: a size"),
        ([row("noon", "e", "ego")], "column timestamp_ns"),
    ],
)
def test_a_bad_table_is_named_with_the_cause(tmp_path, rows, cause):
    with pytest.raises(InputError, match=f"t.parquet.*{cause}"):
        formats.read_traffic(table(tmp_path / "t.parquet", *rows))


def test_a_real_tracks_table_agrees_with_its_kitti_sequence(real_data):
    logs = {traffic.id: traffic for traffic in formats.read_traffic(real_data / "traffic")}
    assert len(logs) == 21
    trajectory = formats.read(real_data / "kitti-tracking")[0].log.trajectory
    paths = logs["kitti-0000"].ego.boxes.xy, trajectory.world_from_ego.translation[:, :2]
    theirs_m, ours_m = (np.linalg.norm(xy - xy[0], axis=1) for xy in paths)
    assert theirs_m[-1] > 30
    assert ours_m == pytest.approx(theirs_m, abs=1)
