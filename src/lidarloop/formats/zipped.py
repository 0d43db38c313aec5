"""A zip that is given in place of a folder."""

from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from lidarloop.errors import InputError
from lidarloop.formats.archives import unpacked
from lidarloop.formats.naming import place


class Unzipped(NamedTuple):
    path: Path
    as_given: Callable[[str], str]
    """Puts the zip's name in place of the temporary folder's in a message."""


@contextmanager
def unzipped(path: Path, suffixes: Collection[str]) -> Iterator[Unzipped]:
    """A zip's files of those suffixes, in a temporary folder of its name; or else `path`."""
    if not _is_zip(path):
        yield Unzipped(path, str)
        return
    with unpacked(path, suffixes) as archive:
        folder = next(iter(archive.places))
        # Logs are named after their folders, and a zip need not have one that wraps its files.
        named = folder.rename(place(folder.parent, "named", path.stem.strip(".") or "data"))
        archive.places[named] = archive.places.pop(folder)
        yield Unzipped(named, archive.as_given)


def refuse_zip(path: Path) -> None:
    if _is_zip(path):
        raise InputError(f"{path} is a zip, which this command does not open. Unpack it first.")


def _is_zip(path: Path) -> bool:
    return path.suffix.lower() == ".zip" and path.is_file()
