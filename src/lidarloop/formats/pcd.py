"""The Point Cloud Library's PCD files: ascii, binary and binary_compressed."""

import io
import struct
from dataclasses import dataclass
from itertools import accumulate
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray

from lidarloop.formats.clouds import MAX_POINTS, Cloud
from lidarloop.formats.files import reading
from lidarloop.geometry import Floats, jit

MAX_HEADER_LINES = 1000
MAX_POINT_BYTES = 4096

_KIND = "PCD file"
_LONGEST_LINE = 65_536
_TYPES = {f"{kind}{size}" for kind in "iu" for size in (1, 2, 4, 8)} | {"f2", "f4", "f8"}
_BEST_LZF_RATIO = 88
"""Three bytes of LZF stand for at most 264."""


@dataclass(frozen=True)
class _Field:
    name: str
    type: np.dtype[Any]
    count: int

    @property
    def bytes(self) -> int:
        return self.type.itemsize * self.count


@dataclass(frozen=True)
class _Header:
    fields: list[_Field]
    points: int
    encoding: str

    @property
    def point_bytes(self) -> int:
        return sum(field.bytes for field in self.fields)


def read_pcd(path: Path) -> Cloud:
    """Every point, NaN or not. Of a field with several values a point, the first is taken."""
    with reading(path, _KIND), path.open("rb") as file:
        header = _read_header(file)
        if header.points == 0:
            return Cloud(np.zeros((0, 3), np.float32), None)
        return Cloud.of_records(_DECODERS[header.encoding](header, file.read()))


def write_pcd(
    path: Path,
    points: Floats,
    intensity: Floats | None = None,
    rgb: NDArray[np.uint8] | None = None,
) -> None:
    """Binary float32, from (N, 3) points, perhaps with (N,) intensity and (N, 3) colours."""
    columns = dict(zip("xyz", points.T, strict=True))
    if intensity is not None:
        columns["intensity"] = intensity
    if rgb is not None:  # PCL keeps 0x00RRGGBB in the bits of a float.
        columns["rgb"] = (rgb @ np.array([1 << 16, 1 << 8, 1])).astype("<u4").view("<f4")
    each = len(columns)
    header = (
        f"# .PCD v0.7 - Point Cloud Data file format\nVERSION 0.7\nFIELDS {' '.join(columns)}\n"
        f"SIZE{' 4' * each}\nTYPE{' F' * each}\nCOUNT{' 1' * each}\nWIDTH {len(points)}\nHEIGHT 1\n"
        f"VIEWPOINT 0 0 0 1 0 0 0\nPOINTS {len(points)}\nDATA binary\n"
    )
    with path.open("wb") as file:
        file.write(header.encode())
        file.write(np.stack(list(columns.values()), axis=1, dtype="<f4").tobytes())


def _read_header(file: BinaryIO) -> _Header:
    entries: dict[str, list[str]] = {}
    for _ in range(MAX_HEADER_LINES):
        if words := file.readline(_LONGEST_LINE).decode("utf-8-sig", "replace").split():
            entries[words[0].upper()] = words[1:]
        if "DATA" in entries:
            break
    else:
        raise ValueError("it has no header that ends in a DATA line")
    encoding = "".join(entries["DATA"]).lower()
    if encoding not in _DECODERS:
        raise ValueError(f"its DATA is none of {', '.join(_DECODERS)}")
    if "POINTS" in entries:
        points = int("".join(entries["POINTS"]))
    else:
        points = int("".join(entries["WIDTH"])) * int("".join(entries.get("HEIGHT", "1")))
    header = _Header(_fields(entries), points, encoding)
    if not 0 <= points <= MAX_POINTS:
        raise ValueError(f"it claims {points:,} points, and the limit is {MAX_POINTS:,}")
    if not 0 < header.point_bytes <= MAX_POINT_BYTES:
        raise ValueError(f"a point must take from 1 to {MAX_POINT_BYTES} bytes")
    return header


def _fields(entries: dict[str, list[str]]) -> list[_Field]:
    """Early versions say COLUMNS, and leave out the types when all are float32."""
    names = entries.get("COLUMNS") or entries["FIELDS"]
    sizes, kinds = entries.get("SIZE", ["4"] * len(names)), entries.get("TYPE", ["F"] * len(names))
    counts = entries.get("COUNT", ["1"] * len(names))
    if not len(names) == len(sizes) == len(kinds) == len(counts):
        raise ValueError("its FIELDS, SIZE, TYPE and COUNT differ in length")
    fields = []
    for name, size, kind, count in zip(names, sizes, kinds, counts, strict=True):
        if (code := kind.lower() + size) not in _TYPES or int(count) < 0:
            raise ValueError(f"the field {name} has TYPE {kind}, SIZE {size} and COUNT {count}")
        if int(count):
            fields.append(_Field(name, np.dtype(f"<{code}"), int(count)))
    return fields


def _ascii(header: _Header, data: bytes) -> NDArray[Any]:
    if not data.strip():
        raise ValueError("it is truncated after its header")
    table = np.loadtxt(io.BytesIO(data), ndmin=2, comments=None)
    fields = _unpadded(header.fields, table.shape[1] != sum(f.count for f in header.fields))
    *starts, width = accumulate((field.count for field in fields), initial=0)
    if table.shape != (header.points, width):
        raise ValueError(
            f"it has {len(table)} rows of {table.shape[1]}, and claims {header.points} of {width}"
        )
    return _records({f.name: table[:, start] for f, start in zip(fields, starts, strict=True)})


def _binary(header: _Header, data: bytes) -> NDArray[Any]:
    if len(data) < header.points * header.point_bytes:
        raise ValueError(f"it is truncated, and holds fewer than its {header.points} points")
    starts = accumulate((field.bytes for field in header.fields), initial=0)
    # Fields named `_` are padding, and may be many: only one of each name is kept.
    places = {f.name: (f.type, start) for f, start in zip(header.fields, starts, strict=False)}
    formats, offsets = zip(*places.values(), strict=True)
    layout = {"names": list(places), "formats": formats, "offsets": offsets}
    record = np.dtype(layout | {"itemsize": header.point_bytes})  # type: ignore[call-overload]
    return np.frombuffer(data, record, header.points)


def _compressed(header: _Header, data: bytes) -> NDArray[Any]:
    """One LZF block, which holds the fields one after another."""
    packed_bytes, plain_bytes = struct.unpack("<II", data[:8].ljust(8, b"\xff"))
    if len(data) < 8 + packed_bytes:
        raise ValueError("it is truncated")
    fields = _unpadded(header.fields, plain_bytes != header.points * header.point_bytes)
    *starts, end = accumulate((header.points * field.bytes for field in fields), initial=0)
    if plain_bytes != end or plain_bytes > packed_bytes * _BEST_LZF_RATIO:
        raise ValueError(f"its compressed block cannot hold its {header.points} points")
    plain = np.empty(plain_bytes, np.uint8)
    if not _inflate(np.frombuffer(data, np.uint8, packed_bytes, 8), plain):
        raise ValueError("its compressed block is damaged")
    columns = {
        f.name: np.frombuffer(plain.data, f.type, header.points * f.count, start)[:: f.count]
        for f, start in zip(fields, starts, strict=True)
    }
    return _records(columns)


_DECODERS = {"ascii": _ascii, "binary": _binary, "binary_compressed": _compressed}


def _unpadded(fields: list[_Field], strip: bool) -> list[_Field]:
    """Some writers leave the padding out of ascii and compressed data, but list it all the same."""
    return [field for field in fields if not (strip and field.name == "_")]


def _records(columns: dict[str, NDArray[Any]]) -> NDArray[Any]:
    return np.rec.fromarrays(list(columns.values()), [(n, c.dtype) for n, c in columns.items()])


@jit
def _inflate(packed: NDArray[np.uint8], plain: NDArray[np.uint8]) -> bool:
    """Decode LZF. Whether it filled `plain` exactly, and reached outside neither array."""
    read = written = 0
    while read < len(packed):
        control = int(packed[read])
        read += 1
        if control < 32:  # That many bytes, and one more, stand as they are.
            length = control + 1
            if read + length > len(packed) or written + length > len(plain):
                return False
            for step in range(length):
                plain[written + step] = packed[read + step]
            read += length
        else:  # A run that was seen before.
            length = (control >> 5) + 2
            if read + (length == 9) >= len(packed):
                return False
            if length == 9:
                length += int(packed[read])
                read += 1
            back = ((control & 31) << 8) + int(packed[read]) + 1
            read += 1
            if back > written or written + length > len(plain):
                return False
            for step in range(length):
                plain[written + step] = plain[written + step - back]
        written += length
    return written == len(plain)
