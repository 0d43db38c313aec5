"""Small hand-made labels, predictions and drives, for the tests of metrics and planning."""

import numpy as np
import shapely

from lidarloop.geometry import Boxes, Pose, Trajectory
from lidarloop.metrics import Answers, MetricSettings, mark, score_models
from lidarloop.scene import FUTURE_S, NS_PER_S, STEPS, Classes, Forecasts, Labels, Predictions

CAR = (4.0, 2.0, 1.5)
SQUARE = shapely.box(-50, -50, 50, 50)


def cars(xy, yaw=0.0, size=CAR):
    xy = np.reshape(xy, (-1, 2))
    centre = np.column_stack([xy, np.full(len(xy), 0.75)])
    return Boxes.upright(centre, np.broadcast_to(size, centre.shape), np.broadcast_to(yaw, len(xy)))


def steady(boxes, velocity):
    velocity = np.broadcast_to(velocity, (len(boxes), 2))
    return boxes.xy[:, None] + velocity[:, None] * FUTURE_S[:, None]


def actors(xy, velocity=(0, 0), class_index=0, steps_seen=STEPS, **shape):
    boxes = cars(xy, **shape)
    count = len(boxes)
    seen = np.arange(STEPS) < np.broadcast_to(steps_seen, count)[:, None]
    return Labels(
        np.arange(count).astype(str),
        np.broadcast_to(class_index, count).astype(np.int64),
        boxes,
        np.ones(count),
        steady(boxes, velocity) * seen[..., None],
        boxes.yaw[:, None] * seen,
        seen,
    )


def detections(xy, score=0.9, velocity=(0, 0), class_index=0, **shape):
    boxes = cars(xy, **shape)
    return Predictions(
        np.broadcast_to(class_index, len(boxes)).astype(np.int64),
        np.broadcast_to(score, len(boxes)).astype(float),
        boxes,
        Forecasts.single(steady(boxes, velocity)),
    )


def answers(labels, log="log", points=10, coverage=SQUARE):
    return Answers.of(log, labels, np.broadcast_to(points, len(labels)), coverage)


def compare(scenes, models, **settings):
    """The scores of several models, each a list of predictions for the scenes' answers."""
    marks = [[mark(*pair) for pair in zip(scenes, model, strict=True)] for model in models]
    rng = np.random.default_rng(0)
    return score_models(scenes, marks, Classes(), MetricSettings(**settings), rng)


def scored(scene, predictions, **settings):
    return compare([scene], [[predictions]], **settings)[0]


def drive(distance_m, seconds=10.0, radius_m=np.inf):
    """A 10 Hz trajectory that has gone `distance_m(time_s)` along a line, or a left-hand bend."""
    time_s = np.arange(round(10 * seconds) + 1) / 10
    along_m, zero = distance_m(time_s), np.zeros_like(time_s)
    yaw = along_m / radius_m
    x, y = along_m * np.sinc(yaw / np.pi), along_m * np.sin(yaw / 2) * np.sinc(yaw / 2 / np.pi)
    poses = Pose.from_angles(np.column_stack([zero, zero, yaw]), np.column_stack([x, y, zero]))
    return Trajectory(np.round(time_s * NS_PER_S).astype(np.int64), poses)
