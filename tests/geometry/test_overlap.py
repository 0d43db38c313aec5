import numpy as np
import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st

from lidarloop.geometry import Boxes, Pose, iou_3d, iou_bev, suppress


def box(x=0.0, y=0.0, z=0.0, size=(4, 2, 1.5), yaw=0.0):
    return Boxes.upright([x, y, z], size, yaw)


def random_boxes(seed, count):
    rng = np.random.default_rng(seed)
    sizes = rng.uniform(0.2, 5, (count, 3))
    return Boxes.upright(rng.normal(size=(count, 3)), sizes, rng.uniform(-7, 7, count))


def shapely_iou(a, b):
    first, second = shapely.polygons(a.footprints())[:, None], shapely.polygons(b.footprints())
    shared = shapely.area(shapely.intersection(first, second, grid_size=1e-9))
    return shared / (shapely.area(first) + shapely.area(second) - shared)


def test_birds_eye_iou_agrees_with_shapely():
    a, b = random_boxes(0, 40), random_boxes(1, 50)
    np.testing.assert_allclose(iou_bev(a, b), shapely_iou(a, b), atol=1e-7)


halves = st.integers(-6, 6).map(lambda n: n / 2)
sides = st.integers(1, 4)
eighths = st.integers(-8, 8).map(lambda n: n * np.pi / 4)


@given(halves, halves, sides, sides, eighths, eighths)
def test_shared_edges_and_corners_agree_with_shapely(x, y, length, width, yaw, other_yaw):
    a, b = box(yaw=other_yaw), box(x, y, size=(length, width, 1), yaw=yaw)
    np.testing.assert_allclose(iou_bev(a, b), shapely_iou(a, b), atol=1e-7)


@pytest.mark.parametrize("turn", [0, np.pi, -2 * np.pi])
def test_a_box_overlaps_itself_wholly_even_far_from_the_origin(turn):
    a = random_boxes(2, 200).transformed(Pose.from_angles([0, 0, 1], [5e5, -4e6, 30]))
    b = Boxes.upright(a.centre, a.size, a.yaw + turn)
    np.testing.assert_allclose(iou_3d(a, b, paired=True), 1, atol=1e-9)
    assert iou_bev(a, b, paired=True).max() <= 1


@pytest.mark.parametrize("yaw", [0, 0.3, np.pi / 2, 2.5])
@pytest.mark.parametrize("shift", [(4, 0, 0), (0, 2, 0), (4, 2, 0), (0, 0, 1.5)])
def test_touching_boxes_do_not_overlap(shift, yaw):
    turn = Pose.from_angles([0, 0, yaw], [0, 0, 0])
    assert iou_3d(box().transformed(turn), box(*shift).transformed(turn)).item() == 0


@pytest.mark.parametrize("size", [(0, 2, 1), (4, 0, 1), (0, 0, 0), (-4, 2, 1), (np.nan, 2, 1)])
def test_a_degenerate_box_overlaps_nothing(size):
    flat = box(size=size)
    for iou in (iou_bev, iou_3d):
        assert [iou(flat, box()).item(), iou(box(), flat).item(), iou(flat, flat).item()] == [0] * 3


def test_volume_counts_the_shared_height():
    assert iou_3d(box(), box(x=2, z=0.75)).item() == pytest.approx(1 / 7)
    assert iou_3d(box(), box(size=(2, 1, 0.75))).item() == pytest.approx(1 / 8)


def test_no_boxes_give_an_empty_table():
    assert iou_3d(Boxes.empty(), box()).shape == (0, 1)


def test_a_suppressed_box_suppresses_no_other():
    chain = Boxes.concatenate([box(x=4.5), box(x=0), box(x=2.5)])
    assert suppress(chain, np.array([0.5, 0.9, 0.7]), 0.1).tolist() == [1, 0]
