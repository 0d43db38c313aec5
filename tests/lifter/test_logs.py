from dataclasses import replace

import numpy as np
import pytest

from lidarloop.geometry import Boxes, iou_3d
from lidarloop.lifter import FILLED, lift_logs
from lidarloop.scene import BoxedImage, Sweep
from tests.lifter import made_up
from tests.lifter.made_up import STEP_NS, image

LOG = made_up.drive()


def lift(images, log=LOG, **options):
    (lifted,) = lift_logs(made_up.shipped(), [(log, images)], "projected", **options)
    return lifted


def iou(observations, actor):
    own = observations[observations.actor == actor]
    true = [made_up.truth(time)[["abcd".index(actor)]] for time in own.timestamp_ns]
    return iou_3d(own.boxes, Boxes.concatenate(true), paired=True)


@pytest.fixture(scope="module")
def images():
    return [image(LOG, time) for time in LOG.timestamps_ns]


def test_a_track_has_one_size_and_one_facing_and_beats_its_frames(images):
    tracked, alone = (lift(images, tracks=tracks).observations for tracks in (True, False))
    for row, actor in enumerate("abc"):
        boxes = tracked.boxes[tracked.actor == actor]
        assert np.ptp(boxes.size, axis=0).max() < 1e-9
        assert (np.cos(boxes.yaw - made_up.truth(0).yaw[row]) > 0.99).all()
    gains = [iou(tracked, actor).mean() - iou(alone, actor).mean() for actor in "abcd"]
    assert np.mean(gains) > 0


def test_a_sighting_that_latches_on_to_something_else_is_outvoted(images):
    def sweep(time_ns):
        points = made_up.sweep(time_ns).points.copy()
        if time_ns == 6 * STEP_NS:  # The first car's points slide 4 m along their rays.
            own = made_up.truth(time_ns)[[0]].contains(points)[0]
            points[own] += 0.17 * (points[own] - (1.5, 0, 1.6))
        return Sweep(points)

    log = replace(LOG, sweep=sweep)
    assert iou(lift(images, log, tracks=False).observations, "a")[6] < 0.4
    assert iou(lift(images, log).observations, "a")[6] > 0.75


@pytest.mark.parametrize(("later_ids", "every"), [("bacd", 1), ("dbca", 1), ("dbca", 6)])
def test_an_id_that_passes_to_another_actor_spoils_neither(later_ids, every):
    times_ns = LOG.timestamps_ns[::every]
    slipped = [image(LOG, t, ids="abcd" if t < 6 * STEP_NS else later_ids) for t in times_ns]
    lifted = lift(slipped)
    labels = lifted.observations[lifted.answer]
    assert "".join(labels.actor) == "".join("".join(one.boxes.actor) for one in slipped)
    true = Boxes.concatenate([made_up.truth(time) for time in times_ns])
    assert iou_3d(labels.boxes, true, paired=True).min() > 0.5


@pytest.mark.parametrize("poses", [True, False])
@pytest.mark.parametrize("every", [1, 3])
def test_boxes_with_no_ids_are_linked_over_time(poses, every):
    log = LOG if poses else replace(LOG, trajectory=None)
    lifted = lift([image(log, time, ids="") for time in log.timestamps_ns[::every]], log)
    names = lifted.observations.actor[lifted.answer].reshape(-1, 4)
    assert (names == names[0]).all()
    assert len(set(names[0])) == 4


def test_new_ids_do_not_depend_on_the_order_of_rows():
    one = image(LOG, 0, ids="")
    forwards, backwards = (lift([replace(one, boxes=one.boxes[::step])]) for step in (1, -1))
    assert forwards.observations.actor.tolist() == backwards.observations.actor.tolist()[::-1]


def test_filling_labels_the_sweeps_between_key_frames_and_no_others(images):
    lifted = lift(images[1::5], fill=True)
    filled = lifted.observations[lifted.source == FILLED]
    assert set(filled.timestamp_ns // STEP_NS) == {2, 3, 4, 5, 7, 8, 9, 10}
    assert len(filled) == 8 * 4
    assert min(iou(filled, actor).min() for actor in "abc") > 0.7
    assert (lift(images[1::5]).source != FILLED).all()


def test_a_long_gap_is_not_filled():
    log = made_up.drive(sweeps=18)
    images = [replace(one := image(log, time), boxes=one.boxes[[1]]) for time in (0, 17 * STEP_NS)]
    assert len(lift(images, log, fill=True).observations) == 2


@pytest.mark.parametrize("tracks", [True, False])
@pytest.mark.parametrize(
    "ids", [("", ""), ("abcd", "abcd"), ("abcd", ""), ("abcd", "dabc")], ids=str
)
def test_an_actor_that_two_cameras_see_becomes_one_box(ids, tracks):
    time_ns = 8 * STEP_NS
    both = [image(LOG, time_ns, name, own) for name, own in zip(LOG.cameras, ids, strict=True)]
    lifted = lift(both, tracks=tracks)
    assert len(set(lifted.observations.actor)) == len(lifted.observations) == 4
    assert lifted.answer[:4].tolist() == lifted.answer[4:].tolist()
    boxes = lifted.observations.boxes[lifted.answer[:3]]
    assert iou_3d(boxes, made_up.truth(time_ns)[:3], paired=True).min() > 0.75


def test_two_boxes_of_one_image_stay_two():
    one = image(LOG, 0, ids="")
    assert len(lift([replace(one, boxes=one.boxes[[0, 0]])]).observations) == 2


def test_an_image_is_lifted_from_where_the_ego_was_at_its_own_time():
    sweep_ns = 10 * STEP_NS
    image_ns = sweep_ns + 90_000_000
    boxes = made_up.boxes(LOG.cameras["front"], made_up.truth(sweep_ns, ego_ns=image_ns))
    late, misdated = (
        lift([BoxedImage(LOG.id, "front", time_ns, boxes)]).observations
        for time_ns in (image_ns, sweep_ns)
    )
    assert (late.timestamp_ns == sweep_ns).all()
    assert iou(late, "a") > max(0.8, iou(misdated, "a") + 0.03)


def test_each_log_gets_its_own_answer_even_with_no_boxes(images):
    empty = replace(images[0], boxes=images[0].boxes[:0])
    jobs = [(LOG, []), (LOG, [images[3], empty]), (LOG, [empty]), (LOG, images[:2])]
    lifted = list(lift_logs(made_up.shipped(), jobs, "projected"))
    assert [len(one.observations) for one in lifted] == [0, 4, 0, 8]
    assert lifted[1].observations.boxes.centre == pytest.approx(
        lift([images[3]]).observations.boxes.centre, abs=1e-5
    )
