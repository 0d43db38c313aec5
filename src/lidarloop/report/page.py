"""Filling the HTML templates. Every value is escaped, so users' text stays text."""

from jinja2 import Environment, PackageLoader, StrictUndefined

from lidarloop.report import words

_TEMPLATES = Environment(
    loader=PackageLoader("lidarloop.report"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_TEMPLATES.globals["words"] = words


def fill(template: str, **values: object) -> str:
    """One HTML file that needs no other file, runs no script and may not use the network."""
    return _TEMPLATES.get_template(template).render(values)
