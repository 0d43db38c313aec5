"""`score labels`. KITTI's AP is tested in tests/metrics/test_kitti.py."""

import json

import numpy as np
import pytest

from lidarloop.errors import InputError
from lidarloop.scene import Log, Observations
from lidarloop.scene.truth import Recording, Truth
from lidarloop.simulator import SimulatorSettings, simulate_log
from lidarloop.workflows.scoring import score_labels
from tests.metrics.made_up import SQUARE, cars

LOG = Log("drive", np.arange(2), sweep=None)


def observed(*rows):
    """From rows of time, category, x and yaw."""
    time, category, x, yaw = map(np.array, zip(*rows, strict=True))
    boxes = cars(np.outer(x, [1, 0]), yaw)
    return Observations(time, np.arange(len(x)).astype(str), category, boxes, np.ones(len(x)))


def scored(truth, labels):
    recording = Recording(LOG, lambda: Truth(truth, LOG.timestamps_ns, lambda _: SQUARE))
    return score_labels([recording], {"drive": labels})


def test_every_object_counts_whether_or_not_it_has_a_label():
    truth = observed((0, "Car", 0, 0), (0, "Car", 10, 0), (0, "Van", 20, 0), (1, "Car", 0, 0))
    labels = observed((0, "car", 20, 0), (0, "vehicle", 11, np.pi), (0, "car", 0, 0))
    scores = scored(truth, labels)
    assert dict(scores.categories["Car"]) == pytest.approx(
        {
            "objects": 3,
            "labelled": 2,
            "mean_iou": 1.6 / 3,
            "hits": 1 / 3,
            "centre_error_m": 0.5,
            "facing": 0.5,
        }
    )
    assert (scores.overall.hits, scores.spare_labels) == (0.5, 0)
    assert scores.notes == ("1 of the 4 objects are in frames with no label, and score 0.",)


def test_a_hit_is_easier_for_a_cyclist_than_for_a_vehicle():
    truth = observed((0, "Car", 0, 0), (0, "Cyclist", 20, 0))
    scores = scored(truth, observed((0, "Car", 1, 0), (0, "Cyclist", 21, 0)))
    assert {name: group.hits for name, group in scores.categories.items()} == {
        "Car": 0,
        "Cyclist": 1,
    }


def test_a_label_serves_one_object_of_its_own_class_and_the_rest_are_spare():
    truth = observed((0, "Car", 0, 0), (0, "Car", 3, 0), (0, "Tram", 30, 0))
    scores = scored(truth, observed((0, "Car", 1, 0), (0, "Car", 30, 0), (1, "Car", 3, 0)))
    assert (scores.overall.labelled, scores.spare_labels) == (1, 2)
    assert scores.categories["Tram"].centre_error_m is None


def test_truth_at_times_with_no_sweep_is_not_missed():
    recording = simulate_log(0, 0, SimulatorSettings(duration_s=1, cameras="none"))
    log, true = recording.log, recording.truth().observations
    swept = true[np.isin(true.timestamp_ns, log.timestamps_ns)]
    assert len(swept) < len(true)
    for labels in (swept, true):
        scores = score_labels([recording], {log.id: labels})
        assert (scores.overall.objects, scores.spare_labels) == (len(swept), 0)
        assert scores.overall.mean_iou == pytest.approx(1)


def test_a_label_is_spare_only_where_the_truth_is_complete():
    truth = Truth(observed((0, "Car", 0, 0)), LOG.timestamps_ns, lambda _: SQUARE)
    labels = observed((0, "Car", 0, 0), (0, "Car", 20, 0), (0, "Car", 500, 0))
    unlabelled = Recording(Log("other", np.arange(2), sweep=None))
    scores = score_labels(
        [Recording(LOG, lambda: truth), unlabelled], {"drive": labels, "other": labels}
    )
    assert scores.spare_labels == 1
    assert scores.notes[-1].endswith("left out: 4.")


def test_data_without_labels_is_refused():
    with pytest.raises(InputError, match="no 3D labels"):
        score_labels([Recording(LOG)], {})


def test_paths_may_be_given_as_text(real_data):
    folder = real_data / "kitti-tracking"
    assert score_labels(str(folder), f"{folder}/training/label_02").overall.hits == 1


def test_a_peers_labels_score_as_an_independent_scorer_has_them(real_data, cli):
    folder = real_data / "kitti-object"
    outcome = cli("score", "labels", folder, folder / "peer-mtrans", "--json")
    car = json.loads(outcome.out)["categories"]["Car"]
    figures = [car[name] for name in ("objects", "mean_iou", "hits", "facing")]
    assert figures == pytest.approx([531, 0.404, 0.4444, 0.9654], abs=0.001)


def test_a_sequences_own_labels_score_perfectly(real_data, cli):
    folder = real_data / "kitti-tracking"
    outcome = cli("score", "labels", folder, folder / "training" / "label_02")
    assert " ".join(outcome.out.splitlines()[-2].split()) == "all 960 960 1.000 1.000 0.000 1.000"
