"""The report of a project or an experiment."""

import json
from collections.abc import Sequence

from lidarloop.report import charts
from lidarloop.report.gallery import Picture, draw
from lidarloop.report.page import fill
from lidarloop.report.results import Results
from lidarloop.report.series import DETECTION, FORECASTING, series_of
from lidarloop.report.summary import headline, warnings
from lidarloop.report.tables import tables

_MOST_PICTURES = 12


def render(results: Results, gallery: Sequence[Picture] = ()) -> str:
    """The report, as one offline HTML file. Sections with nothing to show are left out."""
    series = series_of(results)
    return fill(
        "report.html",
        results=results,
        headline=headline(results),
        series=series,
        detection=charts.quality(series, DETECTION),
        forecasting=charts.quality(series, FORECASTING),
        selection=charts.selection(series),
        pictures=[draw(picture) for picture in gallery[:_MOST_PICTURES]],
        pictures_left_out=len(gallery[_MOST_PICTURES:]),
        cost=charts.cost(series),
        tables=tables(series),
        warnings=warnings(results),
        settings=json.dumps(results.settings, indent=2, ensure_ascii=False),
    )
