"""Output that appears whole or not at all, and that replaces nothing unless told to."""

import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from lidarloop.errors import InputError


@contextmanager
def staged_file(path: Path, *, overwrite: bool = False) -> Iterator[Path]:
    """Yield a path to write to, and move that file to `path` if the block succeeds."""
    if path.is_dir():
        raise InputError(f"{path} is a folder. Give the name of a file.")
    if path.exists() and not overwrite:
        raise InputError(f"{path} exists already. Choose another name, or pass --overwrite.")
    with _scratch_near(path.parent) as scratch:
        yield scratch / path.name
        _move(scratch / path.name, path)


@contextmanager
def staged_folder(path: Path, *, overwrite: bool = False) -> Iterator[Path]:
    """Yield an empty folder to write in, and move its contents to `path` if the block succeeds.

    `overwrite` replaces files of the same names. Other files in `path` are left alone.
    """
    if path.exists() and not path.is_dir():
        raise InputError(f"{path} is a file. Give the name of a folder.")
    if path.exists() and any(path.iterdir()) and not overwrite:
        raise InputError(f"{path} is not empty. Choose another folder, or pass --overwrite.")
    with _scratch_near(path) as scratch:
        staged = scratch / "staged"
        staged.mkdir()
        yield staged
        _move(staged, path)


@contextmanager
def _scratch_near(folder: Path) -> Iterator[Path]:
    """A temporary folder on the file system of `folder`, from which a rename is atomic."""
    folder = folder.absolute()
    home = next(candidate for candidate in (folder, *folder.parents) if candidate.exists())
    if not home.is_dir():
        raise InputError(f"{home} is a file, so nothing can be written inside it.")
    scratch = Path(tempfile.mkdtemp(prefix=".lidarloop-", dir=home))
    try:
        yield scratch
    finally:
        shutil.rmtree(scratch, ignore_errors=True)


def _move(source: Path, target: Path) -> None:
    if source.is_dir() and target.is_dir():
        for entry in source.iterdir():
            _move(entry, target / entry.name)
    else:
        target.parent.mkdir(parents=True, exist_ok=True)
        source.replace(target)
