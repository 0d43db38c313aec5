"""Zip files: packing a folder, and unpacking what other people send."""

import io
import re
import shutil
import tempfile
import zipfile
import zlib
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from lidarloop.errors import InputError
from lidarloop.formats.files import files_under, must_exist

MOST_ENTRIES = 200_000
MOST_ZIPS = 1000
MOST_BYTES = 2 * 2**30
"""Of the files that are unpacked, over all archives together."""
MOST_FILE_BYTES = 256 * 2**20
"""Of one such file, unless it is a zip itself."""
MOST_FOLDERS = 16
"""One inside the other."""
MOST_NESTED_ZIPS = 3
"""One inside the other."""

_MOST_LISTING_BYTES = 200 * MOST_ENTRIES
_METHODS = (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED)
"""For the others, zipfile does not bound what one block may expand to."""
_LITTER = (".", "__MACOSX")
_DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, ValueError, OSError)


@dataclass(frozen=True)
class Unpacked:
    places: dict[Path, str]
    """Files and folders to read, each with the name by which the user knows it."""

    def as_given(self, message: str) -> str:
        """The message with the archives' names in place of the temporary folders."""
        for place, name in self.places.items():
            message = message.replace(str(place), name)
        return message


def pack(folder: Path, names: Iterable[str], path: Path) -> None:
    """Zip those subfolders. Clouds and images hardly shrink, so only text is compressed."""
    files = (file for name in names for file in (folder / name).rglob("*") if file.is_file())
    with zipfile.ZipFile(path, "w") as archive:
        for file in sorted(files):
            method = zipfile.ZIP_DEFLATED if file.suffix == ".json" else zipfile.ZIP_STORED
            archive.write(file, file.relative_to(folder), method)


@contextmanager
def unpacked(path: Path, suffixes: Collection[str]) -> Iterator[Unpacked]:
    """A file or folder, with the files of those suffixes taken out of any zip that it is or holds.

    An `InputError` from the block names the archive, and not the temporary folder.
    """
    must_exist(path)
    with tempfile.TemporaryDirectory(prefix="lidarloop-") as scratch:
        unpacker = _Unpacker(Path(scratch), {*suffixes, ".zip"})
        if path.is_file() and (path.suffix.lower() == ".zip" or zipfile.is_zipfile(path)):
            unpacker.unpack(path, str(path), 1)
        else:
            unpacker.places[path] = str(path)
            unpacker.unpack_under(path, str(path), 1)
        result = Unpacked(unpacker.places)
        try:
            yield result
        except InputError as error:
            raise InputError(result.as_given(str(error))) from error


class _Sips(io.FileIO):
    """zipfile takes the whole list of entries in one read, so a huge one is refused unparsed."""

    def read(self, size: int | None = -1, /) -> bytes:
        if size and size > _MOST_LISTING_BYTES:
            raise ValueError(f"it lists far more than {MOST_ENTRIES:,} files")
        return super().read(size)


class _Unpacker:
    """Keeps the count over all archives, so that nesting them does not get round a limit."""

    def __init__(self, scratch: Path, suffixes: Collection[str]) -> None:
        self.places: dict[Path, str] = {}
        self._scratch, self._suffixes = scratch, suffixes
        self._entries = self._bytes = 0

    def unpack_under(self, folder: Path, name: str, depth: int) -> None:
        for path in files_under(folder, (".zip",), MOST_FOLDERS):
            if path.is_file():
                self.unpack(path, f"{name}/{path.relative_to(folder).as_posix()}", depth)

    def unpack(self, path: Path, name: str, depth: int) -> None:
        if depth > MOST_NESTED_ZIPS:
            raise InputError(f"{name} lies over {MOST_NESTED_ZIPS} zips deep. Unpack it yourself.")
        if len(self.places) > MOST_ZIPS:
            raise InputError(f"{name} is one of over {MOST_ZIPS:,} zips. Give them in parts.")
        folder = self._scratch / f"{len(self.places)}.unpacked"
        folder.mkdir()
        self.places[folder] = name
        try:
            with _Sips(path) as file, zipfile.ZipFile(file) as archive:
                for entry, parts in self._wanted(archive.infolist(), name):
                    target = folder.joinpath(*parts)
                    target.parent.mkdir(parents=True, exist_ok=True)
                    # zipfile reads no more than the stated size, and a link is written as a file.
                    with archive.open(entry) as source, target.open("xb") as copy:
                        shutil.copyfileobj(source, copy)
        except FileExistsError as error:
            raise InputError(f"{name} holds two files of one name. Zip it again.") from error
        except (*_DAMAGE, NotImplementedError) as error:
            raise InputError(f"{name} cannot be unzipped: {error}. Zip it again.") from error
        self.unpack_under(folder, name, depth + 1)

    def _wanted(
        self, entries: list[zipfile.ZipInfo], name: str
    ) -> list[tuple[zipfile.ZipInfo, list[str]]]:
        """The entries to unpack, with their paths. Every check comes before the first byte."""
        self._entries += len(entries)
        if self._entries > MOST_ENTRIES:
            raise InputError(f"{name} holds over {MOST_ENTRIES:,} files. Give it in parts.")
        wanted = []
        for entry in entries:
            parts = _parts(entry.filename, name)
            if entry.is_dir() or not parts or any(part.startswith(_LITTER) for part in parts):
                continue
            if (suffix := Path(parts[-1]).suffix.lower()) in self._suffixes:
                if entry.flag_bits & 1 or entry.compress_type not in _METHODS:
                    raise InputError(
                        f"{name} has a password or an unusual compression. Unpack it, and give "
                        "the folder."
                    )
                self._bytes += entry.file_size
                too_big = suffix != ".zip" and entry.file_size > MOST_FILE_BYTES
                if too_big or self._bytes > MOST_BYTES:
                    raise InputError(
                        f"{name} unpacks to over {MOST_BYTES >> 30} GiB, or to a file of over "
                        f"{MOST_FILE_BYTES >> 20} MiB. Give only the labels, or give it in parts."
                    )
                wanted.append((entry, parts))
        return wanted


def _parts(entry: str, name: str) -> list[str]:
    """The folders and file of an entry, which some Windows tools join with backslashes."""
    parts = [part for part in re.split(r"[/\\]", entry) if part not in ("", ".")]
    if (entry.startswith(("/", "\\")) and parts) or any(re.match(r"\.\.$|.:", p) for p in parts):
        raise InputError(f"{name} holds {entry[:80]!r}, which points outside it. Zip it again.")
    if len(parts) > MOST_FOLDERS + 1:
        raise InputError(f"{name} has folders over {MOST_FOLDERS} deep. Zip only the labels.")
    return parts
