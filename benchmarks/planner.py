"""The planner on replayed real traffic, given true futures, constant velocity, and nothing.

LIDARLOOP_TEST_DATA=FOLDER python benchmarks/planner.py
"""

import os
import time
from pathlib import Path

import numpy as np

from lidarloop.formats import read_traffic
from lidarloop.geometry import Grid
from lidarloop.metrics import PlanningScores
from lidarloop.planner import plan
from lidarloop.scene import (
    FUTURE_S,
    NS_PER_S,
    STEP_S,
    STEPS,
    Classes,
    Forecasts,
    Labels,
    Predictions,
    Scene,
)
from lidarloop.scene.truth import Truth
from lidarloop.simulator import SimulatorSettings, replay
from lidarloop.workflows.evaluation import Exam


def velocity_mps(actors: Labels, scene: Scene, truth: Truth) -> np.ndarray:
    """(N, 2) over the last step, as a perfect tracker would give it. Zero for a newcomer."""
    then_ns = scene.timestamp_ns - round(STEP_S * NS_PER_S)
    then = truth.observations[truth.observations.timestamp_ns == then_ns]
    moved = then.boxes.transformed(scene.log.trajectory.between(scene.timestamp_ns, then_ns))
    was = dict(zip(then.actor, moved.xy, strict=True))
    pairs = zip(actors.actor, actors.boxes.xy, strict=True)
    return np.reshape([xy - was.get(actor, xy) for actor, xy in pairs], (-1, 2)) / STEP_S


def forecasts(actors: Labels, scene: Scene, truth: Truth) -> dict[str, Predictions]:
    """Perfect detections with each kind of forecast. A true future that ends is carried on."""
    now, velocity = actors.boxes.xy, velocity_mps(actors, scene, truth)
    steady = now[:, None] + velocity[:, None] * FUTURE_S[:, None]
    path = [now - velocity * STEP_S, now]
    for step in range(STEPS):
        seen = actors.future_seen[:, step, None]
        path.append(np.where(seen, actors.future_xy[:, step], 2 * path[-1] - path[-2]))

    def predicted(xy: np.ndarray) -> Predictions:
        return Predictions(actors.class_index, np.ones(len(xy)), actors.boxes, Forecasts.single(xy))

    return {
        "true futures": predicted(np.stack(path[2:], axis=1)),
        "constant velocity": predicted(steady),
        "none": predicted(steady)[:0],
    }


def sit(traffic: Path) -> tuple[Exam, list[dict[str, Predictions]]]:
    """The exam on every replayed scene that has a past, and each scene's forecasts."""
    recordings = [
        replay(log, 0, SimulatorSettings(cameras="none")) for log in read_traffic(traffic)
    ]
    truths = {recording.log.id: recording.truth() for recording in recordings}
    scenes = [scene for recording in recordings for scene in recording.log.scenes()[1:]]
    exam = Exam.of(scenes, truths, Classes(), Grid())
    return exam, [
        forecasts(answers.labels[answers.counted], scene, truths[scene.log.id])
        for scene, answers in zip(exam.scenes, exam.answers, strict=True)
    ]


def rows(exam: Exam, given: list[dict[str, Predictions]]) -> dict[str, PlanningScores]:
    marks = [[exam.mark(i, scene[name]) for i, scene in enumerate(given)] for name in given[0]]
    return {name: scores.planning for name, scores in zip(given[0], exam.score(marks), strict=True)}


def main() -> None:
    exam, given = sit(Path(os.environ["LIDARLOOP_TEST_DATA"]) / "traffic")
    print("| forecasts | collision rate | L2, m | lateral, m/s² | jerk, m/s³ | progress, m |")
    for name, row in rows(exam, given).items():
        low, high = row.collision_rate_interval
        print(
            f"| {name} | {row.collision_rate:.1%} ({low:.1%} to {high:.1%}) | {row.l2_m:.2f} "
            f"| {row.lateral_acceleration_mps2:.2f} | {row.jerk_mps3:.2f} | {row.progress_m:.1f} |"
        )
    start_s = time.process_time()
    for route, scene in zip(exam.routes, given, strict=True):
        plan(route, scene["true futures"], exam.planner)
    each_ms = 1000 * (time.process_time() - start_s) / len(given)
    logs = len({scene.log.id for scene in exam.scenes})
    print(f"{row.scenes} scenes of {logs} logs; {each_ms:.2f} ms of CPU a plan")


if __name__ == "__main__":
    main()
