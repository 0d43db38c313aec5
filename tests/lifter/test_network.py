from dataclasses import replace

import numpy as np
import pytest
import torch

from lidarloop.geometry import Boxes
from lidarloop.lifter import Lifter
from lidarloop.lifter.learning import RECIPES, Examples, train
from lidarloop.lifter.network import SHAPES, Network
from lidarloop.lifter.sightings import Edges
from lidarloop.lifter.views import Stance, view
from lidarloop.simulator import teacher
from lidarloop.training import one_thread, seeded
from lidarloop.training.muon import Muon
from tests.lifter import made_up

_NARROW = {"points": 24, "point_tokens": 24, "point_width": 32, "width": 32, "decoder_width": 32}
NARROW_PAPER = SHAPES["paper"].model_copy(
    update={"proposer": SHAPES["paper"].proposer.model_copy(update=_NARROW)}
)


def untrained(shape):
    with seeded(0):
        return Lifter(Network(shape))


def examples_for(lifter):
    lessons = [teacher.lessons(0, index)[0] for index in range(3)]
    return Examples.concatenate([Examples.of(one, n, lifter) for n, one in enumerate(lessons)])


def test_the_paper_preset_has_ten_blocks_of_the_stated_size():
    with torch.device("meta"):
        mmcat = Network(SHAPES["paper"]).proposer.mmcat
    encoders = [part for name, part in mmcat.named_children() if name.endswith("encoder")]
    assert [len(encoder.blocks) for encoder in encoders] == [2] * 5
    for block in (block for encoder in encoders for block in encoder.blocks):
        for attention in (block.within, block.across):
            assert (attention.query.in_features, attention.heads) == (512, 8)


@pytest.mark.parametrize("shape", [SHAPES["fast"], NARROW_PAPER], ids=["fast", "paper"])
def test_training_improves_the_boxes(shape):
    lifter = untrained(shape)
    examples = examples_for(lifter)
    recipe = RECIPES["fast"].model_copy(update={"steps": 40, "batch": 16})
    with one_thread():
        before = examples.iou(lifter).mean()
        train(lifter.network, [examples], recipe, np.random.default_rng(0))
        assert examples.iou(lifter).mean() > before + 0.15


def test_batch_attention_joins_a_group_and_nothing_else_and_the_picture_is_read():
    lifter = untrained(NARROW_PAPER)
    with seeded(0):
        torch.nn.init.normal_(lifter.network.proposer.mmcat.head.weight, std=0.1)
    frustums = examples_for(lifter).frustums[:4]
    crop = frustums.crop.copy()
    crop[1] = 255 - crop[1]
    old, new = (
        lifter.estimate(given, np.array([0, 0, 1, 1])).boxes.size
        for given in (frustums, replace(frustums, crop=crop))
    )
    assert (np.abs(new - old).max(axis=1) > 1e-6).tolist() == [True, True, False, False]


def test_a_stance_puts_the_camera_on_one_side_and_can_be_undone():
    rng = np.random.default_rng(0)
    guess, boxes = (
        Boxes.upright(
            rng.normal(0, 20, (50, 3)), rng.uniform(1, 5, (50, 3)), rng.uniform(-3, 3, 50)
        )
        for _ in range(2)
    )
    stance = Stance.turned_away(guess)
    assert (stance.enter(replace(boxes, centre=np.zeros((50, 3))))[:, :2] < 0).all()
    assert stance.leave(stance.enter(boxes)).corners() == pytest.approx(boxes.corners())


def test_a_true_box_touches_its_edges_and_their_slopes_predict_a_small_move():
    truth, camera = made_up.truth(0)[:3], made_up.camera(0.1)
    truth = Boxes.upright(truth.centre, truth.size, [0.5, -0.9, 2.0])
    given = made_up.boxes(camera, Boxes.concatenate([truth, truth[:1]]))[:3]
    frustums = made_up.shipped().frustums(made_up.sweep(0), camera, given, "projected", None)
    state, edges = np.column_stack([truth.centre, truth.size, truth.yaw]), Edges.of(frustums)
    gap_m, slope = edges.gaps(state)
    move = np.random.default_rng(0).normal(0, 0.01, 7)
    assert gap_m == pytest.approx(0, abs=1e-6)
    assert edges.gaps(state + move)[0] == pytest.approx(slope @ move, abs=5e-4)

    # The refiner's own rows, in its frames: from a wrong guess they lead back to the truth.
    wrong = state + move
    stance = Stance.turned_away(
        Boxes.upright(wrong[:, :3] - frustums.camera, wrong[:, 3:6], wrong[:, 6])
    )
    seen = view(frustums, stance, 8, np.ones(3), np.zeros(3))
    local = stance.enter(replace(truth, centre=truth.centre - frustums.camera))
    growth = (truth.size - stance.guess.size) / 2
    faces = np.stack([local[:, :3] - growth, local[:, :3] + growth], axis=2).reshape(3, 6)
    moves = np.column_stack([faces, np.arctan(np.tan(local[:, 6]))])
    assert np.abs(seen.edge_gap_m).max() > 0.005
    assert (seen.edge_rows @ moves[..., None])[..., 0] == pytest.approx(-seen.edge_gap_m, abs=1e-3)


def test_muon_steps_as_torchs_own_does():
    with seeded(0):
        starts, gradients = torch.randn(2, 12, 20), torch.randn(3, 2, 12, 20)
    results = []
    for make in (Muon, lambda *a: torch.optim.Muon(*a, adjust_lr_fn="match_rms_adamw")):
        wide, tall = torch.nn.Parameter(starts[0].clone()), torch.nn.Parameter(starts[1].T.clone())
        optimiser = make([wide, tall], 0.1, 0.2)
        for gradient in gradients:
            wide.grad, tall.grad = gradient[0].clone(), gradient[1].T.clone()
            optimiser.step()
        results.append(torch.stack([wide, tall.T]).detach() - starts)
    assert (results[0] - results[1]).norm() < 0.05 * results[1].norm()
