from dataclasses import replace

import numpy as np
import pytest
from pydantic import ValidationError

from lidarloop.metrics import MetricSettings, selection_statistics
from lidarloop.metrics.precision import average_precision, resampled_precision
from lidarloop.scene import IGNORED, Forecasts
from tests.metrics.made_up import actors, answers, compare, detections, scored

ROW = np.array([(x, 0.0) for x in (0, 10, 20, 30)])


def test_ap_is_the_area_under_the_envelope():
    # Hit, false, hit, hit: precisions of 1, 2/3 and 3/4, of which the second is raised.
    found = detections([(0, 0), (0, 30), (10, 0), (20, 0)], [0.9, 0.8, 0.7, 0.6])
    assert scored(answers(actors(ROW)), found).map == pytest.approx((1 + 0.75 + 0.75) / 4)


@pytest.mark.parametrize("order", [[0, 1], [1, 0]])
def test_the_order_of_equal_scores_does_not_change_ap(order):
    assert scored(answers(actors([0, 0])), detections([(0, 0), (0, 30)])[order]).map == 0.5


def test_each_rule_has_its_own_tolerance():
    found = detections([0.9, 0])  # Bird's-eye IoU 0.63.
    found.boxes.centre[:, 2] += 0.4
    ap = scored(answers(actors([0, 0])), found).classes["vehicle"]
    assert (ap.bev_50, ap.bev_70, ap.iou_3d_50, ap.centre) == pytest.approx((1, 0, 0, 0.75))


def test_a_second_detection_or_one_of_the_wrong_class_is_no_hit():
    twice = detections([(0, 0), (0, 0), (10, 0)], [0.9, 0.8, 0.7])
    assert scored(answers(actors(ROW[:2])), twice).map == pytest.approx((1 + 2 / 3) / 2)
    assert scored(answers(actors([0, 0])), detections([0, 0], class_index=1)).map == 0


@pytest.mark.parametrize("ignored", [{"class_index": [0, IGNORED]}, {"points": [9, 0]}])
@pytest.mark.parametrize("on_it", [[], [(10, 0)], [(11.5, 0.5), (10, 0)]])
def test_an_ignored_actor_is_neither_missed_nor_makes_a_false_positive(ignored, on_it):
    labels = actors(ROW[:2], class_index=ignored.get("class_index", 0))
    found = detections([(0, 0), *on_it], [0.5, *[0.9] * len(on_it)])
    scores = scored(answers(labels, points=ignored.get("points", 9)), found)
    assert (scores.map, scores.ignored_actors) == (1, 1)


def test_nothing_outside_the_coverage_counts_and_its_edge_costs_nothing():
    labels = actors([(49.9, 0), (50.1, 20), (70, 0)])
    found = detections([(50.1, 0), (49.9, 20), (60, 30)], [0.5, 0.9, 0.9])
    ap = scored(answers(labels), found).classes["vehicle"]
    assert (ap.actors, ap.bev_70, ap.centre) == pytest.approx((1, 1, 1))


def test_a_hit_counts_in_its_actors_band_of_range():
    scores = scored(answers(actors([(19.9, 0), (30, 0)])), detections([20.1, 0]))
    bands = {name: ap.bev_50 for name, ap in scores.classes["vehicle"].by_range.items()}
    assert bands == {"0-20 m": 1, "20-40 m": 0, "40+ m": None}


def test_with_no_actors_every_figure_is_undefined():
    (scores,) = compare([answers(actors([]), log) for log in "abc"], [[detections([0, 0])] * 3])
    assert (scores.map, scores.map_interval, scores.forecasting.recall_reached) == (None,) * 3
    assert scores.notes == ("The test scenes hold no actor that can be scored.",)


def drifting(rows, score, error_mps):
    """Detections of ROW's cars. Each m/s of error makes an ADE of 2.75 m."""
    return detections(ROW[rows], score, np.outer(error_mps, [0, 1]))


def test_forecasts_are_scored_on_the_surest_detections_that_reach_the_recall():
    found = drifting([0, 1, 2], [0.9, 0.1, 0.8], [1, 50, 3])
    scores = scored(answers(actors(ROW)), found)
    assert (scores.mean_ade_m, scores.forecasting.recall_reached) == (2 * 2.75, 0.75)


def test_models_are_compared_on_shared_actors_and_a_weak_one_spoils_nothing():
    models = [drifting([0, 1], 0.9, [0, 1]), drifting([1, 2], 0.9, [2, 0]), drifting([3], 0.9, [0])]
    first, second, weak = compare([answers(actors(ROW))], [[model] for model in models])
    assert (first.mean_ade_m, second.mean_ade_m, weak.mean_ade_m) == (2.75, 5.5, None)
    assert "finds 25% of the actors, short of the 50%" in " ".join(weak.notes)


def test_models_that_share_no_actor_say_so():
    models = [[drifting([0, 1], 0.9, [0, 0])], [drifting([2, 3], 0.9, [0, 0])]]
    for scores in compare([answers(actors(ROW))], models):
        assert scores.mean_ade_m is None
        assert "found by every model" in " ".join(scores.notes)


def test_a_missed_rare_class_does_not_blank_the_forecasts():
    scores = scored(answers(actors(ROW, class_index=[0, 0, 0, 2])), detections(ROW[:3]))
    assert (scores.map, scores.mean_ade_m) == (0.5, 0)


def test_forecasts_are_split_by_action_and_obey_the_mask():
    labels = actors(ROW, [(0, 0), (2, 0), (4, 0), (9, 0)], steps_seen=[10, 10, 1, 0])
    labels.future_yaw[1] = 1.0
    scores = scored(answers(labels), detections(ROW), recall=1)
    by_action = {name: e.mean_ade_m for name, e in scores.forecasting.by_action.items()}
    assert by_action == {"stationary": 0, "straight": 2, "left": 5.5, "right": None}
    assert (scores.mean_ade_m, scores.moving_ade_m) == (2.5, 3.75)


def test_modes_of_no_weight_or_spread_give_a_finite_nll():
    mixture = Forecasts(np.array([[1.0, 0]]), np.ones((1, 2, 10, 2)), np.zeros((1, 2, 10)))
    scores = scored(answers(actors([0, 0])), replace(detections([0, 0]), forecasts=mixture))
    assert scores.forecasting.overall.nll > 1000


def test_resampled_ap_equals_that_of_the_logs_repeated():
    rng = np.random.default_rng(0)
    hit, score, log = rng.random(99) < 0.6, np.sort(rng.random(99))[::-1], rng.integers(0, 3, 99)
    true, draws = np.array([40, 30, 35]), np.array([[2, 0, 1], [0, 3, 0]])
    repeated = [
        average_precision(hit.repeat(draw[log]), score.repeat(draw[log]), draw @ true)
        for draw in draws
    ]
    assert resampled_precision(hit, score, log, true, draws * 1.0) == pytest.approx(repeated)


def intervals(error_mps, scenes_a_log):
    logs = np.arange(len(error_mps)).repeat(scenes_a_log)
    found = [drifting([0], 0.9, [error_mps[log]]) for log in logs]
    (scores,) = compare([answers(actors([0, 0]), str(log)) for log in logs], [found], recall=1)
    return scores.mean_ade_interval_m


def test_an_interval_is_as_wide_as_the_spread_between_logs_makes_it():
    error_mps = np.random.default_rng(0).uniform(1, 2, 40)
    low, high = intervals(error_mps, 1)
    assert high - low == pytest.approx(2 * 1.96 * 2.75 * error_mps.std() / 40**0.5, rel=0.1)
    assert intervals(error_mps, 3) == pytest.approx((low, high))
    assert intervals(error_mps[:2], 20) is None


def test_bands_must_rise():
    with pytest.raises(ValidationError, match="must rise"):
        MetricSettings(bands_m=(40, 20))


def test_every_label_is_in_one_bin_of_each_selection_histogram():
    first = actors([(5, 0), (0, 80)], [(0, 0), (20, 0)])
    statistics = selection_statistics([first, actors([10, 0], steps_seen=0)], [[0, 5000], [5]])
    filled = {
        name: [bin for bin, count in zip(value.bins, value.counts, strict=True) if count == 1]
        for name, value in statistics
        if name != "labels"
    }
    assert filled == {
        "action": ["stationary", "straight", "unknown"],
        "speed_mps": ["0-0.5", "15+", "unknown"],
        "range_m": ["0-10", "10-20", "50+"],
        "points": ["0-5", "5-20", "1000+"],
    }
