import numpy as np
import pytest

from lidarloop.simulator import teacher


@pytest.fixture(scope="module")
def streets():
    return [teacher.lessons(7, index) for index in range(40)]


def test_a_street_depends_only_on_its_seed_and_index(streets):
    again, other = teacher.lessons(7, 3)[1], teacher.lessons(8, 3)[1]
    assert np.array_equal(again.sweep.points, streets[3][1].sweep.points)
    assert np.array_equal(again.boxes.ltrb, streets[3][1].boxes.ltrb)
    assert not np.array_equal(again.sweep.points, other.sweep.points)


def test_projected_boxes_bound_their_answers_and_drawn_ones_are_tighter(streets):
    def area_shares(lesson):
        whole = lesson.camera.project_boxes(lesson.answers)[0]
        given, true = ((b[:, 2:] - b[:, :2]).prod(axis=1) for b in (lesson.boxes.ltrb, whole))
        return (given / true.clip(min=1))[lesson.boxes.category == "car"]

    projected, drawn = (
        np.concatenate([area_shares(s[style]) for s in streets]) for style in (0, 1)
    )
    assert np.quantile(projected, [0.2, 0.8]) == pytest.approx(1, abs=0.04)
    assert np.median(drawn) < 0.95
    assert (drawn < 0.6).mean() > 0.1  # Partly hidden.


def test_most_answers_hold_points_and_some_hold_none(streets):
    counts = np.concatenate([one.answers.count_points(one.sweep.points) for one, _ in streets])
    assert np.median(counts) > 15
    assert 0.01 < (counts == 0).mean() < 0.2


def test_sensors_and_class_names_vary(streets):
    lessons = [one for one, _ in streets]
    names = {name for lesson in lessons for name in lesson.boxes.category}
    assert {"car", "van", "truck", "vehicle", "pedestrian", "cyclist"} <= names
    assert any(name in lesson.sizes for lesson in lessons for name in lesson.boxes.category)
    assert {lesson.sweep.intensity is None for lesson in lessons} == {True, False}
    assert np.ptp([lesson.sweep.origins[0, 2] for lesson in lessons]) > 1
    assert np.ptp([lesson.camera.focal_px[0] for lesson in lessons]) > 500


def test_the_picture_has_the_shape_of_the_cameras_image(streets):
    lesson = streets[0][0]
    picture, (width, height) = lesson.image.read(), lesson.camera.size_px
    assert picture.shape[0] / picture.shape[1] == pytest.approx(height / width, abs=0.01)
    assert picture.std() > 10
