"""Results, pictures and lifted boxes with known figures."""

import numpy as np
import shapely

from lidarloop.geometry import Boxes, Camera, Pose
from lidarloop.metrics import (
    AveragePrecision,
    ClassScores,
    ForecastErrors,
    ForecastScores,
    PlanningScores,
    Scores,
    selection_statistics,
)
from lidarloop.report import Data, Picture, Results, Round, Run
from lidarloop.report.review import LiftedImage
from lidarloop.scene import FUTURE_S, STEPS, Forecasts, Image, ImageBoxes, Labels, Predictions
from lidarloop.scene.plan import PLAN_S, Plan

CAR_M = (4.4, 1.8, 1.5)
CAMERA = Camera(
    Pose(np.array([[0.0, 0, 1], [-1, 0, 0], [0, -1, 0]]), np.array([0, 0, 1.6])),
    focal_px=(700, 700),
    centre_px=(600, 180),
    size_px=(1200, 360),
)


def scores(ap, ade_m=4.0, *, class_name="vehicle", notes=()):
    precision = {
        "actors": 120,
        **dict.fromkeys(AveragePrecision.model_fields.keys() - {"actors"}, ap),
    }
    errors = ForecastErrors(
        actors=40,
        actors_at_5_s=20,
        **dict.fromkeys(["mean_ade_m", "min_ade_m", "likeliest_ade_m", "min_fde_m", "nll"], ade_m),
        miss_rate=None,
    )
    return Scores(
        scenes=60,
        logs=6,
        map=ap,
        map_interval=None if ap is None else (0.9 * ap, min(1.08 * ap, 1)),
        mean_ade_m=None if ade_m is None else ade_m / 2,
        mean_ade_interval_m=None,
        moving_ade_m=ade_m,
        moving_ade_interval_m=None if ade_m is None else (0.85 * ade_m, 1.2 * ade_m),
        classes={class_name: ClassScores(**precision, by_range={"0-20 m": precision})},
        ignored_actors=0,
        forecasting=ForecastScores(
            recall_asked=0.6,
            recall_reached=0.9,
            overall=errors,
            moving=errors,
            by_action={"straight": errors, "left": errors},
        ),
        planning=PlanningScores(
            scenes=30,
            collision_rate=0.033,
            l2_m=2.5,
            lateral_acceleration_mps2=0.3,
            jerk_mps3=0.6,
            progress_m=31.0,
            collision_rate_interval=None,
            l2_interval_m=None,
        ),
        notes=notes,
    )


def run(strategy, *scored, seed=0, route="draw", labels_a_round=100, label_s=144.0):
    """One round for each of `scored`. Drawing a label costs 144 s, so 100 take four hours."""
    rounds = [
        Round(
            regions=80 * count,
            labels=labels_a_round * count,
            spent_s=label_s * labels_a_round * count,
            estimated_labels=0.9 * labels_a_round * count,
            estimated_s=0.9 * label_s * labels_a_round * count,
            drawn_s=144 * labels_a_round * count,
            label_iou=0.81 if route == "lift" else None,
            scores=own,
        )
        for count, own in enumerate(scored, start=1)
    ]
    rng = np.random.default_rng([seed, len(strategy)])
    bought = selection_statistics([labels(rng, 50)], [rng.geometric(0.01, 50)])
    return Run(strategy=strategy, seed=seed, route=route, rounds=rounds, selection=bought)


def seeds(strategy, aps, ades_m=None, **options):
    """A one-round run for each seed."""
    return [
        run(strategy, scores(ap, ade_m), seed=seed, **options)
        for seed, (ap, ade_m) in enumerate(zip(aps, ades_m or [None] * len(aps), strict=True))
    ]


def results(*runs, origin="simulated", name="vehicle", **fields):
    data = Data(
        origin=origin, pool_logs=(name, "b"), pool_scenes=200, test_logs=(name,), test_scenes=60
    )
    return Results(**{"title": "A trial", **fields}, data=data, classes=(name,), runs=runs)


def labels(rng, count):
    """Cars along a road, half of them driving on."""
    centre = rng.uniform((-30, -12, 0.75), (40, 12, 0.75), (count, 3))
    velocity = np.outer(rng.uniform(0, 9, count) * (np.arange(count) % 2), (1, 0))
    return Labels(
        actor=np.arange(count).astype(str),
        class_index=np.zeros(count, np.int64),
        boxes=Boxes.upright(centre, [CAR_M] * count, np.zeros(count)),
        confidence=np.ones(count),
        future_xy=centre[:, None, :2] + FUTURE_S[:, None] * velocity[:, None],
        future_yaw=np.zeros((count, STEPS)),
        future_seen=np.ones((count, STEPS), bool),
    )


def picture(seed=0, name="fine-grained"):
    rng = np.random.default_rng(seed)
    cars = labels(rng, 5)
    corners = np.floor(cars.boxes.xy / 5) * 5
    bodies = cars.boxes.centre[:, None] + rng.uniform(-0.5, 0.5, (5, 200, 3)) * CAR_M
    ground = rng.normal(0, (20, 20, 0.02), (20_000, 3))
    route = np.outer(PLAN_S, (6, 0))
    ego = Boxes.upright(np.outer(PLAN_S, (6, 0, 0)), [CAR_M] * len(PLAN_S), 0 * PLAN_S)
    forecasts = Forecasts.single(cars.future_xy + 0.3 * FUTURE_S[:, None])
    return Picture(
        strategy=name,
        round=1,
        log=name,
        time_s=2.5,
        points=np.vstack([ground, *bodies]),
        bought=shapely.union_all(shapely.box(*corners.T, *(corners + 5).T)),
        labels=cars,
        predictions=Predictions(cars.class_index, np.full(5, 0.9), cars.boxes, forecasts),
        plan=Plan(route, ego),
        lanes=(np.linspace((-60, 0), (60, 0), 30),),
    )


def lifted_image(name, box_scores, *, category="Car", decoded=None):
    """Cars side by side, 15 m ahead, painted white. Each decoding is noted in `decoded`."""
    count = len(box_scores)
    centre = np.linspace((15, 8, 0.75), (15, -8, 0.75), count)
    boxes = Boxes.upright(centre, [CAR_M] * count, np.full(count, 0.4))
    ltrb, _ = CAMERA.project_boxes(boxes)

    def read():
        if decoded is not None:
            decoded.append(name)
        pixels = np.zeros((360, 1200, 3), np.uint8)
        for left, top, right, bottom in ltrb.round().astype(int):
            pixels[top:bottom, left:right] = 255
        return pixels

    origins = np.array([f"{name}.txt, row {row + 1}" for row in range(count)], str)
    given = ImageBoxes(ltrb, np.full(count, category), np.full(count, ""), origins)
    points = boxes.corners().reshape(-1, 3)
    return LiftedImage(name, given, boxes, np.array(box_scores), points, CAMERA, Image(0, read))
