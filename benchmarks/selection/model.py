"""Whether the model is worth selecting for, and how fast selection is.

python -m benchmarks.selection.model WORK [forecasts] [crops] [scoring] [million]
"""

import argparse
import tempfile
import time
import tracemalloc
from dataclasses import fields, replace
from functools import partial
from itertools import groupby
from pathlib import Path

import numpy as np
import torch

import lidarloop
from benchmarks.selection.ways import CEILING, RANDOM, arena, logs
from lidarloop.costs import Budget
from lidarloop.geometry import rotate_xy
from lidarloop.perception.crops import Crops, cut
from lidarloop.perception.examples import Example
from lidarloop.perception.loss import detection_loss
from lidarloop.perception.model import Model
from lidarloop.perception.network import Network, Shape
from lidarloop.perception.raster import Window
from lidarloop.scene import FUTURE_S, NS_PER_S, Forecasts
from lidarloop.scene.tracking import link
from lidarloop.selection import STRATEGIES, Candidates, Known, SelectionSettings, shortlist
from lidarloop.training import fast_precision, fit, one_thread, seeded
from lidarloop.workflows.learning import sit

CPU = torch.device("cpu")


def coasting(scenes, found, window_s):
    """The same detections, each going on as its track has moved over the last `window_s`.

    One that has no track yet keeps the velocity that was measured from its points.
    """
    velocities = [own.cues.ground_velocity for own in found]
    track = link(scenes, [own.cues.boxes for own in found], velocities)
    tracks, past = np.split(track, np.cumsum(list(map(len, found)))), {}
    for scene, own, velocity, numbers in zip(scenes, found, velocities, tracks, strict=False):
        boxes, now_s = own.cues.boxes, scene.timestamp_ns / NS_PER_S
        placed = boxes.transformed(scene.log.trajectory.at(scene.timestamp_ns))
        velocity = np.nan_to_num(velocity)
        for row, number in enumerate(numbers):
            if earlier := past.setdefault(number, []):
                then_s, xy = min(earlier, key=lambda seen: abs(now_s - seen[0] - window_s))
                moved = (placed.xy[row] - xy) / (now_s - then_s)
                velocity[row] = (
                    rotate_xy(moved, boxes.yaw[row] - placed.yaw[row])
                    if window_s
                    else velocity[row]
                )
            earlier.append((now_s, placed.xy[row]))
        yield Forecasts.single(boxes.xy[:, None] + velocity[:, None] * FUTURE_S[:, None])


def forecasts(work):
    """With every label: vehicle AP, and the likeliest path against constant velocity."""
    place, trial = arena(work, "ring"), CEILING.trial(work, 0)
    place.play(trial)
    exam, model = place.exam, Model.load(trial.weights(1), CPU)
    clouds = [place.look(scene, 50.0) for scene in exam.scenes]
    ours = list(map(model.predict, clouds))
    vehicle = exam.score(trial.marks())[0].classes["vehicle"]
    print(f"Vehicle AP at bird's-eye IoU 0.7: {vehicle.bev_70:.3f}")

    def report(name, predictions):
        errors_m = []
        for index, (own, answers) in enumerate(zip(predictions, exam.answers, strict=True)):
            finds, labels = exam.mark(index, own).finds, answers.labels
            wanted = (labels.moving & (labels.class_index == 0))[finds.actor] & (finds.score >= 0.5)
            errors_m += finds.errors.likeliest_ade_m[wanted].tolist()
        print(f"{name}: {np.mean(errors_m):.2f} m, on {len(errors_m)} moving vehicles")

    report("The likeliest forecast", ours)
    for window_s in (0, 0.5, 1.0):
        steady = []
        for _, own in groupby(zip(exam.scenes, clouds, strict=True), lambda pair: pair[0].log):
            scenes, views = zip(*own, strict=True)
            steady += coasting(scenes, [model.detect(view).sightings for view in views], window_s)
        name = f"tracked over {window_s} s" if window_s else "measured from the points"
        pairs = zip(ours, steady, strict=True)
        report(f"Constant velocity, {name}", [replace(a, forecasts=b) for a, b in pairs])


def crops(work):
    """Detectors from scratch on the same 200 labels, with the same refiner: mAP by seconds."""
    place, trial = arena(work, "ring"), RANDOM.trial(work, 0)
    place.play(trial)
    rng, names = np.random.default_rng(0), tuple(trial.config.classes)
    with place.campaign(trial) as campaign:
        examples = [
            replace(Example.of(cloud, labels, coverage, names, rng), cloud=cloud)
            for scene, labels, coverage in campaign.labelled()
            for cloud in [campaign.cloud(scene)]
        ]
    with_actors = [example for example in examples if example.taught.any()]

    def scenes():
        """Two whole scenes, turned and scaled as crops are. One holds a label for sure."""
        chosen = [own[rng.integers(len(own))] for own in (with_actors, examples)]
        return cut([(own, Window.random(200, np.zeros(2), rng)) for own in chosen], [0, 0])

    def score(next_batch, steps):
        network = Model.load(trial.weights(trial.rounds), CPU).network
        with seeded(0):
            network.detector = detector = Network(Shape(classes=names)).detector

        def loss():
            batch = next_batch()
            with fast_precision(CPU):
                answers = detector(torch.from_numpy(batch.rasters))
            return detection_loss(*answers, batch) / len(batch.rasters)

        kernels, started = [w for w in detector.parameters() if w.ndim == 4], time.process_time()
        fit(detector, loss, steps=steps, learning_rate=0.006, weight_decay=0.05, orthogonal=kernels)
        seconds = time.process_time() - started
        marks = sit(place.exam, [Model(network, CPU)], trial.config.grid, place.look)
        return f"{steps} steps, {seconds:.0f} s: mAP {place.exam.score(marks)[0].map:.3f}"

    for steps in (100, 200, 400):
        print("Crops,", score(partial(Crops(examples).batch, 16, rng), steps), flush=True)
    for steps in (200, 500):
        print("Masked scenes,", score(scenes, steps), flush=True)


def scoring(work):
    """`select` on the benchmark's pool, from its files. The first run also loads the code."""
    data, reported = logs(work, "ring") / "train", []

    def progress(task, *_):
        if task == "Scoring the pool":
            reported.append(time.perf_counter())

    for _ in range(6):
        reported.clear()
        with tempfile.TemporaryDirectory() as folder:
            lidarloop.init(folder, data)
            scenes = len(lidarloop.pool_scenes(folder))
            started = time.perf_counter()
            lidarloop.select(folder, 50, progress=progress)
            whole_s = time.perf_counter() - started
        rate = scenes / (reported[-1] - reported[0])
        print(f"{scenes} scenes. A second: {rate:.1f} scored, {scenes / whole_s:.1f} in all")


def million(_work):
    """The best of a million made-up regions, which come by scene as those of a pool do."""
    rng, count = np.random.default_rng(0), 250

    def part(scene):
        columns = {
            own.name: rng.random(count, np.float32) ** 4 + 1e-3 for own in fields(Candidates)
        }
        columns |= {"scene": np.full(count, scene), "kind": rng.integers(-1, 3, count)}
        return Candidates(**columns | {"repeat": rng.random(count) < 0.1})

    parts = list(map(part, range(10**6 // count)))
    known = Known(SelectionSettings(), 20.0, *np.array([[50.0, 20, 5], [0, 0, 0]]))
    for name in ("auto", "fine-grained", "random-regions"):
        choose = partial(shortlist, parts, partial(STRATEGIES[name].order, known=known))
        started = time.perf_counter()
        choose(Budget.parse(2000))
        seconds = time.perf_counter() - started
        tracemalloc.start()
        choose(Budget.parse(2000))
        print(f"{name}: {seconds:.2f} s, {tracemalloc.get_traced_memory()[1] / 2**20:.0f} MB")
        tracemalloc.stop()


def main():
    parts = {part.__name__: part for part in (forecasts, crops, scoring, million)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", type=Path)
    parser.add_argument("parts", nargs="*", default=list(parts))
    options = parser.parse_args()
    with one_thread():
        for name in options.parts:
            parts[name](options.work)


if __name__ == "__main__":
    main()
