"""What `check` finds."""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from pydantic import BaseModel

from lidarloop.errors import InputError
from lidarloop.formats.faults import Fault, Severity

_LISTED = 5
"""How many problems of one code are spelled out."""


class Problem(BaseModel, frozen=True):
    code: str
    severity: Severity
    """An error would spoil labels or a model. A warning is worth a look."""
    message: str
    """Where it is, what is wrong, and the cure."""


class Checked(BaseModel, frozen=True):
    layout: str
    logs: int
    logs_with_poses: int
    frames: int
    """Sweeps, whether or not they could be read."""
    points: int
    """Those that are used."""
    dropped_points: int
    """Those that are not finite, or that stand for a ray with no echo."""
    boxes: int
    categories: dict[str, int]
    """Boxes, by the source's own class names."""
    images: dict[str, int]
    """By camera."""
    pictures: list[Path]
    """The overlays that were written."""
    problems: list[Problem]
    """Errors first."""

    @property
    def has_errors(self) -> bool:
        return any(problem.severity == "error" for problem in self.problems)


class Problems:
    """Gathers problems, and only counts those that would drown the rest."""

    def __init__(self) -> None:
        self._listed: list[Problem] = []
        self._counts = Counter[tuple[str, Severity]]()

    def add(self, code: str, severity: Severity, message: str) -> None:
        problem = Problem(code=code, severity=severity, message=message)
        if problem not in self._listed:
            self._counts[code, severity] += 1
            if self._counts[code, severity] <= _LISTED:
                self._listed.append(problem)

    def add_failure(self, error: InputError) -> None:
        self.add(error.code if isinstance(error, Fault) else "unreadable", "error", str(error))

    @contextmanager
    def catching(self) -> Iterator[None]:
        """Make unusable input a problem, and carry on after the block."""
        try:
            yield
        except InputError as error:
            self.add_failure(error)

    def listed(self) -> list[Problem]:
        rest = [
            Problem(code=code, severity=severity, message=f"And {count - _LISTED:,} more like it.")
            for (code, severity), count in self._counts.items()
            if count > _LISTED
        ]
        return sorted(self._listed + rest, key=lambda problem: (problem.severity, problem.code))
