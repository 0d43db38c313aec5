import re
import subprocess
import sys
import weakref
from dataclasses import replace

import numpy as np
import pytest

from lidarloop.errors import InputError
from lidarloop.report.review import Review
from lidarloop.scene import Image
from tests.report.made_up import lifted_image
from tests.report.pictures import decoded, lines


def page(images, **options):
    review = Review(**options)
    for image in images:
        review.add(image)
    return review.render()


def origins(html):
    return re.findall(r'class="origin">(.*?)<', html)


def test_the_least_sure_come_first_and_the_rest_are_counted():
    html = page([lifted_image("a", [0.9, 0.2, 0.5]), lifted_image("b", [0.1, 0.8])], cards=3)
    assert origins(html) == ["b.txt, row 1", "a.txt, row 2", "a.txt, row 3"]
    assert "3 of 5 lifted boxes" in html
    assert "Left out: 2 surer boxes" in html


def test_the_order_of_images_changes_nothing_even_with_tied_scores():
    images = [lifted_image(name, [0.5, 0.5]) for name in "abc"]
    assert page(images, cards=3) == page(images[::-1], cards=3)


def test_only_images_on_the_page_are_decoded_and_each_once():
    names = []
    shown = {"a": [0.1, 0.3], "b": [0.9], "c": [0.2]}
    page([lifted_image(name, own, decoded=names) for name, own in shown.items()], cards=3)
    assert sorted(names) == ["a", "c"]


def test_sweeps_are_not_kept():
    review, image = Review(), lifted_image("a", [0.1])
    image = replace(image, points=image.points.copy())
    sweep = weakref.ref(image.points)
    review.add(image)
    del image
    assert sweep() is None


@pytest.mark.parametrize("row", [0, 1, 2], ids=["left edge", "middle", "right edge"])
def test_both_boxes_lie_on_the_object_in_the_crop(row):
    image = lifted_image("a", [1.0, 1.0, 1.0])
    image.score[row] = 0
    html = page([image], cards=1)
    crop = re.search(r'src="(data:image/jpeg.*?)"(.*?)</svg>', html, re.DOTALL)
    white = np.argwhere(decoded(crop[1]) > 127)[:, ::-1]
    for style in ("given", "lifted"):
        drawn = np.vstack(lines(re.search(f'class="{style}" d="(.*?)"', crop[2])[1]))
        np.testing.assert_allclose(drawn.min(axis=0), white.min(axis=0), atol=2)
        np.testing.assert_allclose(drawn.max(axis=0), white.max(axis=0), atol=2)


def test_a_box_with_no_image_and_no_points_still_has_a_card():
    html = page([replace(lifted_image("a", [0.1]), image=None, points=np.empty((0, 3)))])
    assert origins(html) == ["a.txt, row 1"]
    assert "no image" in html


def test_a_box_that_reaches_far_outside_its_image_still_has_a_card():
    one = lifted_image("a", [0.1])
    wide = replace(one.given, ltrb=one.given.ltrb + np.array([-1e5, -1e5, 0, 0]))
    assert origins(page([replace(one, given=wide)])) == origins(page([one]))


def test_a_damaged_image_is_named_and_its_card_stays():
    def read():
        raise InputError("a.png is cut short.")

    html = page([replace(lifted_image("a", [0.1]), image=Image(0, read))])
    assert origins(html) == ["a.txt, row 1"]
    assert "a.png is cut short." in html


def test_importing_it_loads_no_heavy_library():
    code = "import sys, lidarloop.report.review; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"matplotlib", "torch", "scipy.stats"} & set(loaded)
