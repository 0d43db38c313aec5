import weakref
from dataclasses import replace

import numpy as np
import pytest

import lidarloop
from lidarloop import InputError, formats
from lidarloop.parallel import cores
from lidarloop.workflows.conversion import convert
from tests.formats import layouts
from tests.formats.layouts import put


@pytest.fixture
def kitti(tmp_path):
    return layouts.kitti_object(tmp_path / "my data")


def test_convert_says_what_it_wrote_what_it_dropped_and_what_a_trainer_will_learn(cli, kitti):
    outcome = cli("convert", kitti, kitti.parent / "out", "--to", "OpenPCDet")
    assert outcome.status == 0
    assert outcome.out.endswith("frames 3, boxes 3, logs 3.\nDropped images: 3.\n")
    assert "3 frames are labelled in only a part of their sweep" in outcome.err


def test_data_labelled_all_round_gets_no_warning(tmp_path):
    assert convert(layouts.argoverse(tmp_path / "data"), tmp_path / "out", "cvat").warnings == []


def test_covered_only_leaves_the_car_and_nothing_that_the_camera_does_not_see(tmp_path, kitti):
    written = convert(kitti, tmp_path / "out", "openpcdet", covered_only=True)
    points = np.load(tmp_path / "out/points/000000.npy")
    assert (np.abs(points[:, 1]) < points[:, 0]).all()
    assert np.count_nonzero(points[:, 2] > -1.7) == layouts.CAR_POINTS
    removed = written.dropped["points that may be an unlabelled actor's"]
    assert removed == 3 * (len(layouts.points()) - len(points)) > 0


def test_help_lists_every_format(cli):
    assert all(name in cli("convert", "--help").out for name in formats.WRITERS)


def test_a_failure_leaves_nothing_and_nothing_is_replaced_unasked(cli, tmp_path, kitti):
    out = tmp_path / "out"
    assert "Choose from: kitti" in cli("convert", kitti, out, "--to", "csv").err
    assert cli("convert", kitti, out, "--to", "kitti").status == 0
    assert "--overwrite" in cli("convert", kitti, out, "--to", "kitti").err
    assert cli("convert", kitti, out, "--to", "kitti", "--overwrite").status == 0
    put(kitti / "training/velodyne/000002.bin", b"\0" * 7)
    outcome = cli("convert", kitti, tmp_path / "second", "--to", "sustech")
    assert (outcome.status, "000002.bin" in outcome.err) == (2, True)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["my data", "out"]


def test_unlabelled_data_converts_only_to_formats_that_hold_sweeps(cli, tmp_path):
    data = layouts.kitti_object(tmp_path / "data", split="testing")
    assert "has no 3D labels" in cli("convert", data, tmp_path / "out", "--to", "parquet").err
    convert(data, tmp_path / "out", "sustech")
    assert [recording.truth for recording in formats.read(tmp_path / "out")] == [None] * 3


@pytest.mark.parametrize("to", [name for name, w in formats.WRITERS.items() if w.has_sweeps])
def test_each_sweep_is_read_once_and_let_go(tmp_path, to):
    [recording] = formats.read(layouts.kitti_tracking(tmp_path / "data", frames=1))
    alive, held, frames = weakref.WeakSet(), [], 4 * cores() + 8

    def sweep(time):
        alive.add(found := recording.log.sweep(0))
        held.append(len(alive))
        return found

    log = replace(recording.log, timestamps_ns=np.arange(frames) * 10**8, sweep=sweep)
    convert([replace(recording, log=log)], tmp_path / "out", to)
    assert len(held) == frames
    assert max(held) <= cores() + 1


def test_real_kitti_scans_and_rows_come_through_unchanged(tmp_path, real_data):
    source = real_data / "kitti-object/training"
    recordings = formats.read(source)[::20]
    convert(recordings, tmp_path / "out", "kitti")
    for name in (recording.log.id for recording in recordings):
        theirs, ours = (
            [row.split() for row in (folder / f"label_2/{name}.txt").read_text().splitlines()]
            for folder in (source, tmp_path / "out/training")
        )
        theirs = [row for row in theirs if row[0] != "DontCare"]
        assert [(r[0], *map(float, r[8:])) for r in ours] == [
            (r[0], *map(float, r[8:])) for r in theirs
        ]
        scan = f"velodyne/{name}.bin"
        assert (tmp_path / "out/training" / scan).read_bytes() == (source / scan).read_bytes()


def test_nothing_is_written_among_the_data(cli, kitti):
    outcome = cli("convert", kitti, kitti / "training/out", "--to", "kitti")
    assert (outcome.status, (kitti / "training/out").exists()) == (2, False)


def test_cropping_still_counts_the_points_that_were_not_finite(kitti):
    with (kitti / "training/velodyne/000000.bin").open("ab") as file:
        file.write(np.full(4, np.nan, "<f4").tobytes())
    written = convert(kitti, kitti.parent / "out", "openpcdet", covered_only=True)
    assert written.dropped["points that are not finite"] == 1


def test_what_was_dropped_is_not_counted_as_written(kitti, real_data):
    put(kitti / "training/label_2/000001.txt", "")
    assert convert(kitti, kitti.parent / "a", "openpcdet").frames == 2
    boxes = convert(real_data / "formats/argoverse2", kitti.parent / "b", "openpcdet").boxes
    assert boxes == sum(p.read_text().count("\n") for p in kitti.parent.glob("b/labels/*"))


def test_a_name_that_is_not_text_is_refused_where_it_must_be_stored(cli, tmp_path):
    data = layouts.argoverse(tmp_path / "data")
    log = next(data.rglob("sensors")).parent
    log = log.rename(log.with_name("caf\udce9"))
    outcome = cli("convert", log, tmp_path / "out", "--to", "parquet")
    assert (outcome.status, r"'caf\udce9' cannot be written" in outcome.err) == (2, True)
    assert not (tmp_path / "out").exists()


def test_a_list_of_folders_is_refused_where_one_is_taken(tmp_path, kitti):
    for function, more in (("check", []), ("convert", [tmp_path, "kitti"]), ("lift", [kitti])):
        with pytest.raises(InputError, match=f"`{function}` takes one folder"):
            getattr(lidarloop, function)([kitti], *more)


def test_a_name_that_is_not_text_comes_back_from_a_layout_that_can_hold_it(tmp_path):
    log = next(layouts.argoverse(tmp_path / "data").rglob("sensors")).parent
    convert(log.rename(log.with_name("caf\udce9")), tmp_path / "out", "sustech")
    assert len(formats.read(tmp_path / "out")) == 1
