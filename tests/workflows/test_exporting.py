import json
import shutil
from dataclasses import replace

import numpy as np
import pytest
import shapely

import lidarloop
from lidarloop import formats
from lidarloop.geometry import Boxes
from lidarloop.scene import Classes, Sweep
from lidarloop.scene.coverage import within
from lidarloop.simulator import Lidar, SimulatorSettings, lidar, shapes
from lidarloop.simulator.solids import Solids
from lidarloop.workflows import adding
from lidarloop.workflows.cropping import safe_points
from lidarloop.workflows.exporting import export
from lidarloop.workflows.from_truth import ingest_from_truth
from lidarloop.workflows.projects import SETTINGS_FILE, open_project
from lidarloop.workflows.simulation import simulate

REGION = shapely.box(10, -15, 40, 15)
WHEEL_M = 0.1
"""A box's lowest points are the road's as much as its actor's."""


def buy(project, data):
    adding.init(project, data)
    lidarloop.select(project, "150", strategy="random-regions")
    ingest_from_truth(project)
    return project, data


@pytest.fixture(scope="module")
def simulated(tmp_path_factory):
    folder = tmp_path_factory.mktemp("simulated")
    simulate(folder / "data", logs=4, test_logs=0, settings=SimulatorSettings(duration_s=1.5))
    return buy(folder / "project", folder / "data")


@pytest.fixture(scope="module")
def real(tmp_path_factory, real_data):
    return buy(tmp_path_factory.mktemp("real") / "project", real_data / "argoverse")


def index_of(folder):
    return [
        json.loads(line) for line in (folder / "lidarloop-frames.jsonl").read_text().splitlines()
    ]


def exported_scenes(out, data):
    """Each scene's exported points and boxes, with its coverage, whole sweep and true actors."""
    sources = {recording.log.id: recording for recording in formats.read(data)}
    for recording in formats.read(out):
        source, ours = sources[recording.log.id], recording.truth()
        true = source.truth().observations
        for time in recording.log.timestamps_ns.tolist():
            boxes = ours.observations.boxes[ours.observations.timestamp_ns == time]
            sweeps = (recording.log.sweep(time).points, source.log.sweep(time).points)
            yield *sweeps, boxes, true[true.timestamp_ns == time], ours.coverage(time)


@pytest.mark.parametrize("source", ["simulated", "real"])
def test_an_export_holds_no_point_of_an_unlabelled_actor(request, tmp_path, source):
    project, data = request.getfixturevalue(source)
    export(project, tmp_path / "out", "sustech")
    reaching_in = background = 0
    for kept, whole, boxes, true, area in exported_scenes(tmp_path / "out", data):
        gap_m = np.linalg.norm(true.boxes.centre[:, None] - boxes.centre, axis=-1)
        others = true.boxes[gap_m.min(axis=1, initial=9) > 1e-6]
        others = replace(others, centre=others.centre + np.array([0, 0, WHEEL_M]))
        assert boxes.count_points(kept).tolist() == boxes.count_points(whole).tolist()
        rest, all_rest = (p[~boxes.contains(p).any(axis=0)] for p in (kept, whole))
        assert others.count_points(rest).sum() == 0
        assert within(area, rest[:, :2]).all()
        background += len(rest)
        beyond = others[~within(area, others.xy)]
        reaching_in += beyond.count_points(all_rest[within(area, all_rest[:, :2])]).sum()
    assert reaching_in > 100, "cutting at the coverage's edge would have passed this test"
    assert background > 5000


def scanned(*bodies):
    """A sweep of (kind, size, x, y, yaw) bodies on level ground, with each point's owner."""
    rng, parts = np.random.default_rng(0), [shapes.ground()]
    for number, (kind, size, x, y, yaw) in enumerate(bodies):
        pose = Boxes.upright([x, y, size[2] / 2], size, yaw).frame_from_box[0]
        parts.append(shapes.body(kind, np.array(size), rng).transformed(pose).owned_by(number))
    scan = lidar.scan(Lidar(beams=64), Solids.concatenate(parts), rng)
    return scan.sweep, scan.owner


@pytest.mark.parametrize(
    "body",
    [
        ("bus", (18.0, 2.5, 3.2), 40.1, 0, 0),  # Only its end shows, 9 m inside the region.
        ("truck", (12.0, 2.5, 3.8), 25, 15.1, 1.5),
        ("car", (4.8, 1.9, 1.5), 9.9, 5, 0.3),
        ("cyclist", (1.9, 0.6, 1.7), 20, -15.1, 1.5),
        ("pedestrian", (0.7, 0.7, 1.8), 9.9, -3, 0),
    ],
    ids=lambda body: body[0],
)
def test_an_actor_that_reaches_in_from_outside_is_removed_and_a_bush_is_not(body):
    sweep, owner = scanned(body, ("bush", (1.0, 1.0, 1.2), 16, -8, 0))
    kept = safe_points(sweep, REGION, Boxes.empty(), Boxes.empty())
    assert within(REGION, sweep.points[owner == 0, :2]).any()
    assert not kept[owner == 0].any()
    assert set(kept[owner == 1]) == {True}
    assert kept[within(REGION, sweep.points[:, :2]) & (owner < 0)].mean() > 0.8


def test_an_ignored_actor_inside_the_coverage_is_removed():
    sweep, owner = scanned(("car", (4.5, 1.8, 1.5), 22, 0, 0))
    box = Boxes.upright([22, 0, 0.75], (4.5, 1.8, 1.5), 0)
    assert safe_points(sweep, REGION, Boxes.empty(), Boxes.empty())[owner == 0].any()
    assert not safe_points(sweep, REGION, Boxes.empty(), box)[owner == 0].any()


def test_an_empty_sweep_stays_empty():
    assert (
        len(safe_points(Sweep(np.empty((0, 3), "f4")), REGION, Boxes.empty(), Boxes.empty())) == 0
    )


def test_an_export_holds_nothing_from_the_held_out_end_of_a_log(tmp_path):
    simulate(tmp_path / "data", logs=1, test_logs=0, settings=SimulatorSettings(duration_s=2.5))
    project, _ = buy(tmp_path / "project", tmp_path / "data")
    export(project, tmp_path / "out", "parquet")
    with open_project(project) as opened:
        (log,) = opened.store.logs()
        (seen,) = formats.read_labels(tmp_path / "out", [opened.campaign.logs[log.id]]).values()
        last_ns = opened.store.observations(log.id).timestamp_ns.max()
    assert seen.timestamp_ns.max() < log.held_out_from_ns <= last_ns


def test_openpcdet_gets_the_project_s_class_names_and_no_empty_file(cli, tmp_path, simulated):
    assert cli("export", simulated[0], tmp_path / "out", "--to", "openpcdet").status == 0
    files = [path.read_text().splitlines() for path in tmp_path.glob("out/labels/*")]
    assert min(map(len, files)) > 0
    assert {row.split(" ")[7] for rows in files for row in rows} <= set(Classes().names)


def test_a_renamed_class_is_exported_under_its_new_name(tmp_path, simulated):
    settings = shutil.copytree(simulated[0], tmp_path / "project") / SETTINGS_FILE
    settings.write_text(settings.read_text().replace("\nvehicle = [", '\nauto = ["vehicle",'))
    export(settings.parent, tmp_path / "out", "openpcdet")
    assert any(" auto\n" in path.read_text() for path in tmp_path.glob("out/labels/*"))


def test_whole_sweeps_come_with_their_coverage_and_a_warning(cli, tmp_path, simulated):
    outcome = cli("export", simulated[0], tmp_path / "out", "--to", "cvat", "--whole-sweeps")
    assert "will learn that the actors outside are background" in outcome.err
    scenes = list(exported_scenes(tmp_path / "out", simulated[1]))
    assert all(np.array_equal(kept, whole) for kept, whole, *_ in scenes)
    with open_project(simulated[0]) as opened:
        bought_m2 = sum(coverage.anywhere.area for coverage in opened.store.coverage().values())
    assert sum(area.area for *_, area in scenes) == pytest.approx(bought_m2)


def test_the_table_holds_every_paid_box_with_its_future(tmp_path, simulated):
    export(simulated[0], tmp_path / "out", "parquet")
    with open_project(simulated[0]) as opened:
        labels = formats.read_labels(tmp_path / "out", list(opened.campaign.logs.values()))
        paid = {log: len(opened.store.observations(log)) for log in opened.store.logs_in_use()}
        assert {log: len(seen) for log, seen in labels.items()} == paid
        assert len(index_of(tmp_path / "out")) == len(opened.store.coverage())


@pytest.mark.parametrize("to", ["argoverse2", "openlabel", "nuscenes"])
def test_the_other_formats_hold_the_labelled_scenes_alone(tmp_path, simulated, to):
    written = export(simulated[0], tmp_path / "out", to)
    listed = sum(len(index_of(path.parent)) for path in tmp_path.glob("out/**/*.jsonl"))
    clouds = [*tmp_path.glob("out/*/sensors/lidar/*"), *tmp_path.glob("out/*/pointcloud/*")]
    assert listed == written.frames > 0
    assert len(clouds) == (0 if to == "nuscenes" else listed)


def test_there_is_no_export_of_classes_that_nobody_labelled(cli, tmp_path, simulated):
    adding.init(project := tmp_path / "project", simulated[1])
    assert "lidarloop select" in cli("export", project, tmp_path / "out", "--to", "kitti").err
    lidarloop.select(project, "10", strategy="random-regions")
    ingest_from_truth(project)
    settings = project / SETTINGS_FILE
    settings.write_text(settings.read_text().replace("[classes]", "[classes]\ncone = []"))
    outcome = cli("export", project, tmp_path / "out", "--to", "kitti")
    assert (outcome.status, "classes that were added since" in outcome.err) == (2, True)
    assert not (tmp_path / "out").exists()
