"""Whole rounds, labelled from the truth by a vendor with every usual fault."""

import shutil

import numpy as np
import pytest
import shapely

from lidarloop.geometry import Grid
from lidarloop.workflows.from_truth import ingest_from_truth
from lidarloop.workflows.tasks import ingest
from tests.workflows.tasks.vendor import assert_true_labels

CELLS = list(Grid(range_m=40, cells=4).polygons(np.arange(16)))


def play(office, tool, logs=1):
    """Two rounds over the same streets, each delivered in halves and then once more."""
    turned = 0
    for scenes, cells in (((3, 4, 8), CELLS[::2]), ((1, 4, 6), CELLS[1::2])):
        vendor = office.order(*scenes, areas=cells, logs=logs).send(tool)
        first, rest = vendor.scenes[1::2], vendor.scenes[::2]
        vendor.finish(first).label(rest[0])
        cars = (b for s in first for b in s.boxes if b.track.startswith("drawn") and b.size[0] > 3)
        for number, car in enumerate(cars):
            if number % 3 == 0:
                car.turn(1 if number % 2 else -1)
                turned += 1

        half = office.ingest(vendor)
        assert half.new_regions == len(first) * len(cells)
        assert half.waiting_regions == len(rest) * len(cells)
        assert assert_true_labels(office.project, office.truths) == office.status().labels

        whole = office.ingest(vendor.finish(rest))
        assert (whole.waiting_regions, whole.corrected_regions, whole.errors) == (0, 0, [])
        assert assert_true_labels(office.project, office.truths) == office.status().labels

        before = office.dump()
        assert office.ingest(vendor).unchanged_regions == len(vendor.scenes) * len(cells)
        assert office.dump() == before
    assert turned
    assert office.status().labels > 5
    paid = """SELECT count(*) FROM observations AS o JOIN outcomes ON outcomes.id = outcome
              JOIN regions ON regions.id = region WHERE o.cost_s > 0
              GROUP BY log, o.timestamp_ns, round(x_m, 1), round(y_m, 1)"""
    assert set(office.query(paid)) == {(1,)}


@pytest.mark.parametrize("tool", ["cvat", "sustech", "openlabel"])
def test_stored_labels_match_the_truth_of_simulated_logs(office, tool):
    play(office, tool, logs=2)


@pytest.mark.parametrize("data", ["kitti-raw", "kitti-tracking", "argoverse/sample-log"])
def test_stored_labels_match_the_truth_of_a_real_drive(office_of, real_data, data):
    play(office_of(real_data / data), "cvat")


def test_lone_frames_share_a_task_and_no_actor(office_of, real_data):
    office = office_of(real_data / "kitti-object")
    vendor = office.order(0, areas=[shapely.box(0, -20, 40, 20)], logs=8).send()
    assert len(office.sent.manifest.tasks) == 1
    office.ingest(vendor.finish())
    assert assert_true_labels(office.project, office.truths) == office.status().labels > 5


def test_people_are_charged_as_the_simulated_labeller_is(office):
    vendor = office.order(2, 3, areas=CELLS[4:12]).send()
    expected = ingest_from_truth(office.project, dry_run=True)
    # The simulated labeller leaves out what no beam hit.
    truth = office.truths[office.log.id]
    for scene in vendor.scenes:
        now = truth[truth.timestamp_ns == scene.time]
        hit = now.actor[now.boxes.count_points(office.log.sweep(scene.time).points) > 0]
        vendor.label(scene, only=hit)
        vendor.flip(scene)
    done = office.ingest(vendor)
    assert done.spent_s == pytest.approx(expected.spent_s)
    assert done.labels >= expected.labels > 0


def test_a_task_is_finished_in_datumaro_itself(office, model, oracle):
    office.order(2, 3).send()
    loaded, saved = office.new_path(), office.new_path()
    shutil.unpack_archive(next(office.out.glob("*-boxes.zip")), loaded)
    extractor = oracle("datumaro.plugins.datumaro_format.extractor").DatumaroExtractor
    task = extractor(str(loaded / "annotations/default.json"))
    (classes,) = task.categories().values()
    (marker,) = (a for a in next(iter(task)).annotations if classes[a.label].name == "todo")
    marker.label = classes.find("done")[0]
    oracle("datumaro.plugins.datumaro_format.converter").DatumaroConverter.convert(task, str(saved))
    done = ingest(office.project, saved)
    assert (done.labels, done.accepted_pre_labels, done.waiting_regions) == (2, 2, 1)
