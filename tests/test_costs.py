import pytest

from lidarloop.costs import Budget, Prices, Route
from lidarloop.errors import InputError


@pytest.mark.parametrize(
    ("text", "budget"),
    [
        (500, Budget(500, "labels")),
        (" 8H", Budget(8 * 3600, "s")),
        ("1.5 h", Budget(5400, "s")),
        ("90min", Budget(5400, "s")),
    ],
)
def test_budgets_are_labels_or_time(text, budget):
    assert Budget.parse(text) == budget


@pytest.mark.parametrize("text", ["", "0", "-5", "0h", "1.5", "1,000", "8 days", "nan", "infh"])
def test_anything_else_is_refused(text):
    with pytest.raises(InputError, match="not a budget"):
        Budget.parse(text)


def test_a_future_costs_one_more_box_for_each_two_seconds_and_an_empty_region_is_not_free():
    assert Prices().label_s(Route.DRAW, future_s=5) == 114 * 3.5
    assert Prices().region_s(area_m2=10_000, opens_scene=True) == 80
