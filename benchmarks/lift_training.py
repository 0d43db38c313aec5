"""What the lifter's parts are worth, what fine-tuning gives, and that the `paper` preset learns.

python benchmarks/lift_training.py ablation|fine-tuning|paper

Each cell is a mean IoU and a share of hits, on the real data in LIDARLOOP_TEST_DATA.
"""

import sys
import time
from dataclasses import replace

import numpy as np
from lift_data import Test, frames, kitti_drawn, kitti_projected, mark, only, print_row, projections

from lidarloop.lifter import Lifter
from lidarloop.lifter.kinds import KINDS
from lidarloop.lifter.learning import FINE_TUNING, RECIPES, Examples, train
from lidarloop.lifter.network import SHAPES, Network, Shape
from lidarloop.progress import silent
from lidarloop.training import one_thread, seeded
from lidarloop.workflows.lifter_lessons import lesson
from lidarloop.workflows.lifter_training import fine_tuned, simulated_examples

SHORT = RECIPES["fast"].model_copy(update={"streets": 1500, "steps": 500, "batch": 256})
ABLATIONS = {
    "as shipped": ({}, 0),
    "as shipped, another seed": ({}, 1),
    "with the image": ({"image": True}, 0),
    "with intensity": ({"intensity": True}, 0),
    "no box encoder": ({"box_tokens": 0}, 0),
    "no Batch-SA": ({"batch_attention": "nowhere"}, 0),
}
UNSEEN_STREETS = range(10**6, 10**6 + 100)


def untrained(shape: Shape, seed: int = 0) -> Lifter:
    with seeded(seed):
        return Lifter(Network(shape))


def changed(changes: dict[str, object]) -> Shape:
    fast = SHAPES["fast"]
    stages = {
        name: getattr(fast, name).model_copy(update=changes) for name in ("proposer", "refiner")
    }
    return fast.model_copy(update=stages)


def ablation() -> None:
    """Short trainings, on the same streets for the same number of steps."""
    seeing = untrained(changed({"image": True}))
    pool = simulated_examples(seeing, 0, range(SHORT.streets), silent)
    unseen = simulated_examples(seeing, 0, UNSEEN_STREETS, silent)
    blind = replace(pool, frustums=replace(pool.frustums, crop=pool.frustums.crop[:, :0, :0]))
    print_row("network", "simulated", "cars, projected", "cars, drawn", "pedestrians", "Argoverse")
    for name, (changes, seed) in ABLATIONS.items():
        lifter = untrained(changed(changes), seed)
        examples = pool if lifter.network.shape.image else blind
        train(lifter.network, [examples], SHORT, np.random.default_rng(seed))
        projected, drawn = mark(lifter, kitti_projected()), mark(lifter, kitti_drawn())
        vehicles = mark(lifter, projections("argoverse/sample-log")).vehicles
        cells = (
            projected.of("car"),
            drawn.of("car"),
            projected.of("pedestrian"),
            vehicles[vehicles.points >= 5],
        )
        print_row(name, f"{unseen.iou(lifter).mean():.3f}", *(marks.brief() for marks in cells))


def examples_of(test: Test, lifter: Lifter) -> Examples:
    lessons = (
        lesson(log, truth, image, test.style)
        for (log, (image,)), truth in zip(test.jobs, test.truth, strict=True)
    )
    return Examples.concatenate([Examples.of(one, n, lifter) for n, one in enumerate(lessons)])


def fine_tuning() -> None:
    """Trained on the `fit` frames, and scored on the `check` frames of three other drives."""
    shipped, tests = Lifter.load(), (kitti_projected(), kitti_drawn())
    projected, drawn = (examples_of(only(test, frames("fit")), shipped) for test in tests)
    people = np.flatnonzero(projected.frustums.kind == KINDS.index("pedestrian"))
    quarter = np.sort(np.random.default_rng(0).choice(people, len(people) // 4, replace=False))
    pools = {
        "projected": projected,
        "drawn": drawn,
        "a quarter of the pedestrians": projected[quarter],
    }
    print_row("fine-tuned on", "boxes", "cars, projected", "cars, drawn", "pedestrians", "cyclists")
    for name, pool in {"nothing": projected[:0], **pools}.items():
        lifter = fine_tuned(shipped, pool, None, FINE_TUNING, 0).lifter if len(pool) else shipped
        a, b = (mark(lifter, only(test, frames("check"))) for test in tests)
        cells = (a.of("car"), b.of("car"), a.of("pedestrian"), a.of("cyclist"))
        print_row(name, len(pool), *(f"{marks.brief()} ({len(marks)})" for marks in cells))


def paper() -> None:
    """The stated network and optimiser, with a batch and a length that a CPU can manage.

    It starts from the shipped locator, so that only MMCAT's own learning is measured.
    """
    lifter = untrained(SHAPES["paper"])
    lifter.network.locator.load_state_dict(Lifter.load().network.locator.state_dict())
    recipe = RECIPES["paper"].model_copy(update={"streets": 60, "steps": 160, "batch": 4})
    pool = simulated_examples(lifter, 0, range(recipe.streets), silent)
    test = only(kitti_projected(), frames("check")[::6])
    before, start = mark(lifter, test).of("car"), time.process_time()
    losses = train(lifter.network, [pool], recipe, np.random.default_rng(0))
    print(f"{recipe.steps} steps of {recipe.batch} boxes took {time.process_time() - start:.0f} s.")
    print("Loss, by quarters:", np.reshape(losses, (4, -1)).mean(axis=1).round(2))
    after = mark(lifter, test).of("car")
    print(f"{len(before)} real cars: {before.brief()} before, and {after.brief()} after.")


if __name__ == "__main__":
    parts = {"ablation": ablation, "fine-tuning": fine_tuning, "paper": paper}
    with one_thread():
        for part in sys.argv[1:] or parts:
            parts[part]()
