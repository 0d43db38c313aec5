"""Listing and opening users' files, with errors that name them."""

import os
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import PIL.Image
from pydantic_core import from_json

from lidarloop.errors import InputError

_MALFORMED = (
    *(OSError, ValueError, LookupError, TypeError, ArithmeticError, SyntaxError),
    NotImplementedError,  # Arrow's, for a column of an unexpected type.
)


@contextmanager
def reading(path: Path, kind: str) -> Iterator[None]:
    """Turn a failure to open `path`, or to understand it as a `kind`, into an `InputError`."""
    try:
        yield
    except FileNotFoundError as error:
        raise InputError(f"{path} is missing. This {kind} is needed: put it there.") from error
    except PermissionError as error:
        raise InputError(f"{path} may not be read. Change its permissions.") from error
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8 text. Save it as UTF-8.") from error
    except PIL.Image.DecompressionBombError as error:
        raise InputError(f"{path} has too many pixels in one image. Make it smaller.") from error
    except _MALFORMED as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else str(error).split("\n")[0]
        raise InputError(
            f"{path} is not a valid {kind}: {cause[:160].rstrip('.')}. Copy or export it again."
        ) from error


def read_text(path: Path, kind: str) -> str:
    with reading(path, kind):
        return path.read_bytes().decode("utf-8-sig")


def read_json(path: Path, kind: str) -> Any:
    text = read_text(path, kind)
    with reading(path, kind):
        return from_json(text)


def read_xml(path: Path, kind: str) -> ElementTree.Element:
    with reading(path, kind):
        return ElementTree.parse(path).getroot()


def text_of(element: ElementTree.Element, tag: str) -> str:
    """The text of a child that must be there. For use inside `reading`."""
    text = element.findtext(tag)
    if text is None:
        raise KeyError(tag)
    return text.strip()


def must_exist(path: Path) -> None:
    if not path.exists():
        raise InputError(f"{path} does not exist. Check the path.")


def refuse_other_version(found: object, known: int, path: Path) -> None:
    """For the files that lidarloop writes itself."""
    if found != known:
        raise InputError(f"{path} has version {found}. Upgrade lidarloop.")


def subfolders(folder: Path) -> list[Path]:
    """The folders directly inside, in order of name."""
    return [folder / entry.name for entry in _entries(folder) if entry.is_dir()]


def child(folder: Path, *names: str) -> Path:
    """`folder / names`, found in any letter case. It need not exist."""
    for name in names:
        if not (folder / name).exists():
            alike = (e.name for e in _entries(folder) if e.name.casefold() == name.casefold())
            name = next(alike, name)
        folder = folder / name
    return folder


def files_in(folder: Path, suffixes: Collection[str]) -> dict[str, Path]:
    """The files with one of the lower-case suffixes, by stem and in order. Empty for no folder."""
    parts = (entry.name.rpartition(".") for entry in _entries(folder))
    return {
        stem: folder / f"{stem}.{end}" for stem, _, end in parts if f".{end.lower()}" in suffixes
    }


def numbered_files(folder: Path, suffixes: Collection[str]) -> dict[int, Path]:
    """Files that are named by a frame number or a timestamp, in rising order of it."""
    numbered: dict[int, Path] = {}
    for stem, path in files_in(folder, suffixes).items():
        if not stem.isdecimal() or int(stem) >= 2**63:
            raise InputError(f"{path} is not named by a number. Rename it, or move it away.")
        if numbered.setdefault(int(stem), path) != path:
            raise InputError(f"{path} has the number of {numbered[int(stem)].name}. Remove one.")
    return dict(sorted(numbered.items()))


def has_files(folder: Path, suffix: str) -> bool:
    return any(entry.name.lower().endswith(suffix) for entry in _entries(folder))


def files_under(folder: Path, suffixes: Collection[str], depth: int) -> list[Path]:
    """The same in `folder` and the folders down to `depth` below it."""
    found = [folder / e.name for e in _entries(folder) if Path(e.name).suffix.lower() in suffixes]
    for inner in subfolders(folder) if depth else ():
        found += files_under(inner, suffixes, depth - 1)
    return found


def _entries(folder: Path) -> list[os.DirEntry[str]]:
    """What is in a folder, in order of name, less what operating systems leave there."""
    if not folder.is_dir():
        return []
    with reading(folder, "folder"), os.scandir(folder) as entries:
        visible = [e for e in entries if not e.name.startswith((".", "__MACOSX", "lost+found"))]
    return sorted(visible, key=lambda entry: entry.name)
