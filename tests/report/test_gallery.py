from dataclasses import replace

import numpy as np
import shapely

from lidarloop.report.drawing import SIDE, Overhead
from lidarloop.report.gallery import draw
from lidarloop.scene import IGNORED
from tests.report.made_up import picture
from tests.report.pictures import decoded, lines


def test_forward_is_up_and_left_is_left_for_both_points_and_lines():
    view, ahead_and_left = Overhead(np.array([10.0, 0.0]), side_m=20), np.array([[18.9, 4.9]])
    raster = decoded(view.points(ahead_and_left, np.array([1.0]), side_px=20))
    assert np.argwhere(raster > raster.min()).tolist() == [[1, 5]]
    assert (lines(view.lines([ahead_and_left]))[0] // (SIDE / 20)).tolist() == [[5, 1]]


def test_a_pixel_shows_its_highest_point_and_nothing_from_out_of_view():
    view, xy = Overhead(np.zeros(2), side_m=2), np.array([(0.5, 0.5)] * 2 + [(0.5, -0.5), (-9, 9)])
    (high, ground), (empty, also_empty) = decoded(view.points(xy, np.array([2, 0, 0, 2.0]), 2))
    assert high > ground > empty == also_empty


def test_the_view_holds_every_bought_region_with_its_holes():
    ring = shapely.box(30, 30, 45, 45) - shapely.box(35, 35, 40, 40)
    drawn = draw(replace(picture(), bought=ring | shapely.box(-50, -50, -45, -45)))
    outlines = lines(drawn.layers["bought"])
    assert len(outlines) == 3
    assert 0 < np.vstack(outlines).min() < np.vstack(outlines).max() < SIDE


def test_a_future_is_drawn_only_as_far_as_it_was_seen():
    own = picture()
    seen = own.labels.future_seen & (np.arange(10) < 4)
    drawn = draw(replace(own, labels=replace(own.labels, future_seen=seen)))
    assert {len(line) for line in lines(drawn.layers["future"])} == {5}


def test_labels_of_no_class_and_unsure_detections_do_not_pass_for_the_real_thing():
    own = picture()
    labels = replace(own.labels, class_index=np.full(5, IGNORED))
    predictions = replace(own.predictions, score=np.full(5, 0.05))
    drawn = draw(replace(own, labels=labels, predictions=predictions))
    assert set(drawn.layers) == {"lane", "bought", "plan", "ego", "ignored"}


def test_an_empty_region_of_an_empty_sweep_can_be_drawn():
    own = picture()
    bare = replace(own, points=own.points[:0], labels=own.labels[:0], predictions=None, plan=None)
    assert set(draw(bare).layers) == {"lane", "bought"}
