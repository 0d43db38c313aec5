"""The same input through nuscenes-devkit and av2.

Both are installed without their dependencies. Their metrics run unchanged; only the modules that
they import for browsing and drawing data sets are stood in for.
"""

import numpy as np
import pytest
from scipy import stats

from lidarloop.scene import STEPS, Classes, Forecasts, Predictions
from tests.metrics.made_up import CAR, actors, answers, compare, detections, scored

NUSCENES_NAMES = ("car", "pedestrian", "bicycle")


def noisy_scene(rng, decimals):
    xy, kinds = rng.uniform(-15, 15, (20, 2)), rng.integers(0, 3, 20)
    seen = rng.integers(0, 20, 30)  # Some actors twice, and some not at all.
    off_m = rng.normal(0, rng.choice([0.2, 0.7, 3], (30, 1)), (30, 2))
    score = np.round(rng.random(30) / (1 + np.hypot(*off_m.T)), decimals)
    return actors(xy, class_index=kinds), detections(
        xy[seen] + off_m, score, class_index=kinds[seen]
    )


@pytest.mark.parametrize("decimals", [12, 1], ids=["distinct scores", "tied scores"])
def test_centre_distance_ap_is_that_of_nuscenes(oracle, decimals):
    algo = oracle("nuscenes.eval.detection.algo")
    box = oracle("nuscenes.eval.detection.data_classes").DetectionBox
    rng = np.random.default_rng(decimals)
    truths, predictions = zip(*(noisy_scene(rng, decimals) for _ in range(8)), strict=True)

    def as_theirs(scenes):
        boxes = algo.EvalBoxes()
        for token, rows in enumerate(scenes):
            score = rows.score if isinstance(rows, Predictions) else rows.confidence
            columns = zip(rows.boxes.centre, rows.class_index, score.tolist(), strict=True)
            boxes.add_boxes(
                str(token),
                [
                    box(
                        str(token),
                        xyz,
                        CAR,
                        (1, 0, 0, 0),
                        detection_name=NUSCENES_NAMES[kind],
                        detection_score=sure,
                    )
                    for xyz, kind, sure in columns
                ],
            )
        return boxes

    (ours,) = compare([answers(labels) for labels in truths], [predictions])
    theirs = as_theirs(truths), as_theirs(predictions)
    for name, their_name in zip(Classes().names, NUSCENES_NAMES, strict=True):
        curves = [
            algo.accumulate(*theirs, their_name, algo.center_distance, m) for m in (0.5, 1, 2, 4)
        ]
        expected = np.mean([algo.calc_ap(curve, 0.1, 0.1) for curve in curves])
        assert 0.2 < expected < 0.8
        assert ours.classes[name].centre == pytest.approx(expected, abs=1e-12)


def forecast_scene(steps_seen):
    rng = np.random.default_rng(0)
    xy, velocity = np.indices((6, 6)).reshape(2, -1).T * 8.0, rng.normal(0, 4, (36, 2))
    truth, found = actors(xy, velocity, steps_seen=steps_seen), detections(xy, velocity=velocity)
    forecasts = Forecasts(
        rng.dirichlet(np.ones(4), 36),
        found.forecasts.xy + rng.normal(0, 0.9, (36, 4, STEPS, 2)).cumsum(axis=2),
        rng.uniform(0.5, 3, (36, 4, STEPS)),
    )
    predictions = Predictions(found.class_index, found.score, found.boxes, forecasts)
    return truth, forecasts, scored(answers(truth), predictions, recall=1).forecasting.overall


def test_forecast_errors_are_those_of_av2_on_the_steps_that_were_seen(oracle):
    av2 = oracle("av2.datasets.motion_forecasting.eval.metrics")
    steps = np.tile([STEPS, 3, STEPS, 7], 9)
    truth, forecasts, ours = forecast_scene(steps)
    cut = [(forecasts.xy[row, :, :n], truth.future_xy[row, :n]) for row, n in enumerate(steps)]
    ade = np.array([av2.compute_ade(*paths) for paths in cut])
    whole = [paths for paths in cut if len(paths[1]) == STEPS]
    missed = np.mean([av2.compute_is_missed_prediction(*paths).all() for paths in whole])
    assert (ours.actors, ours.actors_at_5_s) == (36, 18)
    assert ours.min_ade_m == pytest.approx(ade.min(axis=1).mean())
    assert ours.mean_ade_m == pytest.approx(np.average(ade, weights=forecasts.weight))
    assert ours.min_fde_m == pytest.approx(np.mean([av2.compute_fde(*p).min() for p in whole]))
    assert 0 < ours.miss_rate == pytest.approx(missed)


def test_forecast_errors_are_those_of_nuscenes(oracle):
    nuscenes = oracle("nuscenes.eval.prediction.metrics")
    truth, forecasts, ours = forecast_scene(STEPS)
    rows = [
        (xy, nuscenes.stack_ground_truth(future, 4), weight)
        for xy, future, weight in zip(forecasts.xy, truth.future_xy, forecasts.weight, strict=True)
    ]
    top_k_ade = np.mean([nuscenes.min_ade_k(*row)[0] for row in rows], axis=0)
    top_k_fde = np.mean([nuscenes.min_fde_k(*row)[0] for row in rows], axis=0)
    assert (ours.likeliest_ade_m, ours.min_ade_m, ours.min_fde_m) == pytest.approx(
        (top_k_ade[0], top_k_ade[-1], top_k_fde[-1])
    )


def test_nll_is_that_of_scipys_gaussians_for_each_step_that_was_seen():
    truth, forecasts, ours = forecast_scene(6)
    gaussians = stats.norm(forecasts.xy[:, :, :6], forecasts.sigma_m[:, :, :6, None])
    density = gaussians.pdf(truth.future_xy[:, None, :6]).prod(axis=(2, 3))
    assert ours.nll == pytest.approx(-np.log((forecasts.weight * density).sum(axis=1)).mean() / 6)
