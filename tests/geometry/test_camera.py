import numpy as np
import pytest
import shapely

from lidarloop.geometry import Boxes, BrownConrady, Camera, Fisheye, Pinhole, Pose

FORWARD = Pose(np.array([[0.0, 0, 1], [-1, 0, 0], [0, -1, 0]]), np.array([1.0, 0, 1.5]))
BARREL = BrownConrady(k1=-0.3, k2=0.1, p1=0.002, p2=-0.001, k3=0.01)
FISH = Fisheye(0.02, -0.01, 0.003, -0.0002)


def camera(lens, focal_px=500.0):
    return Camera(FORWARD, (focal_px, focal_px), (320.0, 240.0), (640, 480), lens)


@pytest.mark.parametrize("lens", [Pinhole(), BARREL, FISH])
def test_a_ray_projects_to_its_pixel(lens):
    pixels = np.random.default_rng(0).uniform(1, (639, 479), (200, 2))
    found, visible = camera(lens).project(FORWARD.translation + 7 * camera(lens).rays(pixels))
    np.testing.assert_allclose(found, pixels, atol=1e-3)
    assert visible.all()


def test_the_lenses_follow_opencvs_equations():
    x, y = 0.4, -0.2
    point, r2 = FORWARD.apply(5 * np.array([x, y, 1])), x * x + y * y
    radial = 1 - 0.3 * r2 + 0.1 * r2**2 + 0.01 * r2**3
    barrel = [
        x * radial + 2 * 0.002 * x * y - 0.001 * (r2 + 2 * x * x),
        y * radial + 0.002 * (r2 + 2 * y * y) - 2 * 0.001 * x * y,
    ]
    t = np.arctan(r2**0.5)
    fish = np.array([x, y]) / r2**0.5 * (t + 0.02 * t**3 - 0.01 * t**5 + 0.003 * t**7 - 2e-4 * t**9)
    for lens, plane in ((Pinhole(), [x, y]), (BARREL, barrel), (FISH, fish)):
        np.testing.assert_allclose(
            camera(lens).project(point)[0], 500 * np.array(plane) + (320, 240)
        )


def test_distortion_does_not_fold_points_from_the_side_into_the_image():
    aside = FORWARD.apply(np.array([[1.8, 0, 1]]))  # Here r (1 - 0.3 r^2) is back near zero.
    assert not camera(BrownConrady(k1=-0.3)).project(aside)[1].any()


def test_only_a_fisheye_sees_behind_itself():
    behind = FORWARD.apply(np.array([[1.0, 0, -0.1], [0, 0, -1]]))
    assert camera(Fisheye(), 150.0).project(behind)[1].tolist() == [True, False]
    assert not camera(Pinhole(), 150.0).project(behind)[1].any()


def test_boxes_project_to_their_bounds_cut_to_what_is_ahead():
    centres = [[12, 0, 1.5], [1, 2, 1.5], [-9, 0, 1.5], [4, 40, 1.5]]
    boxes = Boxes.upright(centres, [[2, 2, 2], [20, 2, 2], [2, 2, 2], [2, 2, 2]], np.zeros(4))
    ltrb, shown = camera(Pinhole()).project_boxes(boxes)
    assert shown.tolist() == [True, True, False, False]
    np.testing.assert_allclose(ltrb[:2], [[270, 190, 370, 290], [0, 0, 270, 480]])


def test_the_view_holds_the_ground_that_the_image_spans():
    points = np.random.default_rng(0).uniform((-30, -30, 1.5), (30, 30, 1.5), (500, 3))
    in_view = shapely.contains_xy(camera(Pinhole()).view(80), *points[:, :2].T)
    np.testing.assert_array_equal(in_view, camera(Pinhole()).project(points)[1])
