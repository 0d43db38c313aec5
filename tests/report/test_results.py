import json

import pytest
from pydantic import ValidationError

from lidarloop.report import Results
from tests.report.made_up import results, run, scores

RESULTS = results(run("auto", scores(0.6, 4.0), scores(0.7, None), None, seed=3))


def test_the_json_has_the_promised_fields_and_null_where_undefined():
    (own,) = json.loads(RESULTS.model_dump_json())["runs"]
    names = ["labels", "spent_s", "map", "mean_ade_m", "moving_ade_m"]
    assert (own["strategy"], own["seed"]) == ("auto", 3)
    assert [[figures[name] for name in names] for figures in own["rounds"]] == [
        [100, 14_400, 0.6, 2.0, 4.0],
        [200, 28_800, 0.7, None, None],
        [300, 43_200, None, None, None],
    ]


def test_the_json_reads_back():
    assert Results.model_validate_json(RESULTS.model_dump_json()) == RESULTS


def test_another_version_is_refused():
    with pytest.raises(ValidationError, match="version"):
        Results.model_validate(RESULTS.model_dump() | {"version": 2})
