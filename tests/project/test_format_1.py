"""Every later version must open a project of the first format, and carry on with it.

Never write `format_1/` again: change the code, or add a migration. Its data is made up. In round
1, one scene was delivered and then corrected, and another was cancelled. Round 2 is sent and waits.
"""

import shutil
from pathlib import Path

import numpy as np
import pytest
import shapely

import lidarloop
from lidarloop.scene import SceneKey
from lidarloop.workflows.projects import open_project

START_NS, STEP_NS = 1_700_000_000_000_000_000, 500_000_000


@pytest.fixture
def folder(tmp_path):
    return shutil.copytree(Path(__file__).parent / "format_1", tmp_path / "copy")


def test_its_rounds_and_costs_are_as_they_were(folder):
    status = lidarloop.status(folder / "project")
    counts = [(r.regions, r.waiting, r.cancelled, r.labels) for r in status.by_round]
    assert counts == [(2, 0, 1, 2), (1, 1, 0, 0)]
    assert status.spent_s == pytest.approx(334.7)


def test_its_labels_futures_and_coverage_are_as_they_were(folder):
    with open_project(folder / "project") as opened:
        ((scene, labels, coverage),) = opened.campaign.labelled()
        assert scene.key == SceneKey("drive", START_NS)
        assert len(scene.sweep().points) == 48
    labels = labels[np.argsort(labels.class_index)]
    assert labels.class_index.tolist() == [-1, 0, 1]
    assert labels.boxes.centre.tolist() == [[6, -4, 0.5], [10, 2, 0.75], [12, -3, 0.9]]
    assert labels.boxes.size.tolist() == [[1, 1, 1], [4.5, 1.8, 1.5], [0.8, 0.6, 1.8]]
    np.testing.assert_allclose(labels.boxes.yaw, [0, 0.1, 1.5])
    assert labels.future_seen.sum(axis=1).tolist() == [0, 3, 0]
    np.testing.assert_allclose(labels.future_xy[1, :3], [[10, 2]] * 3)
    for name in ("vehicle", "pedestrian", "cyclist"):
        assert coverage[name].equals(shapely.box(5, -5, 25, 5))


def test_its_settings_and_weights_load(folder):
    with open_project(folder / "project") as opened:
        assert (opened.config.held_out_share, opened.config.prices.draw_s) == (0, 114)
        model = opened.newest_model()
        model.predict(opened.campaign.cloud(opened.campaign.split.pool[0]))
    assert model.class_names == ("vehicle", "pedestrian", "cyclist")
    assert model.network.detector.head.bias[:3].tolist() == [-2, -2, -2]


@pytest.mark.parametrize("name", ["first", "corrected"])
def test_its_old_deliveries_change_nothing(folder, name):
    done = lidarloop.ingest(folder / "project", folder / "deliveries" / f"{name}.json")
    assert (done.unchanged_regions, done.corrected_regions, done.spent_s) == (2, 0, 0)


def test_the_task_that_it_sent_can_be_delivered_and_pays_only_for_the_new_actor(folder):
    done = lidarloop.ingest(folder / "project", folder / "deliveries" / "next.json")
    assert (done.new_regions, done.waiting_regions, done.labels, done.errors) == (1, 0, 2, [])
    assert done.spent_s == pytest.approx(134.6)
    with open_project(folder / "project") as opened:
        assert list(opened.store.coverage())[-1] == SceneKey("drive", START_NS + 2 * STEP_NS)
