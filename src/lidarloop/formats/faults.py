"""Faults in users' data that have a name of their own, for `check` to report."""

from dataclasses import dataclass
from typing import Literal, NamedTuple, TypeAlias

from lidarloop.errors import InputError
from lidarloop.scene.truth import Recording

Severity: TypeAlias = Literal["error", "warning"]


class Fault(InputError):
    """Unusable input of a known kind."""

    def __init__(self, code: str, message: str) -> None:
        super().__init__(message)
        self.code = code


class Note(NamedTuple):
    """Something that a reader left out or worked around, with the cure."""

    code: str
    message: str
    severity: Severity = "warning"


@dataclass(frozen=True, eq=False)
class NotedRecording(Recording):
    """A recording whose reader has something to say about it."""

    notes: tuple[Note, ...] = ()
