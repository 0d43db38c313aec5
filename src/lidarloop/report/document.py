"""The report of a project or an experiment."""

from collections.abc import Sequence

from lidarloop.report.gallery import Picture
from lidarloop.report.summary import headline
from lidarloop.report.page import fill
from lidarloop.report.results import Results


def render(results: Results, gallery: Sequence[Picture] = ()) -> str:
    """The report, as one offline HTML file."""
    return fill("report.html", results=results, headline=headline(results))
