"""Walking the three kinds of file that hold ROS messages.

Each message comes with its place, so that it can be read again at once and from any thread. The
files' own indexes are not needed, so a recording that was never closed is read as far as it goes.
"""

import bz2
import io
import sqlite3
import struct
from collections.abc import Iterator
from compression import zstd
from contextlib import closing, contextmanager
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import BinaryIO, NamedTuple

import lz4.frame  # type: ignore[import-untyped]

from lidarloop.errors import InputError
from lidarloop.formats.files import reading
from lidarloop.scene import NS_PER_S

MAX_BYTES = 1 << 30
"""Of one message, or of one chunk when it is unpacked."""

_HEAD_BYTES = 4096
_ROS1_MAGIC = b"#ROSBAG V2.0\n"
_MCAP_MAGIC = b"\x89MCAP0\r\n"
_SQLITE_MAGIC = b"SQLite format 3\0"
_ZSTD_MAGIC = b"\x28\xb5\x2f\xfd"
_ROS1_MESSAGE, _ROS1_CHUNK, _ROS1_CONNECTION = b"\2", b"\5", b"\7"
_MCAP_SCHEMA, _MCAP_CHANNEL, _MCAP_MESSAGE, _MCAP_CHUNK, _MCAP_END = 3, 4, 5, 6, 15


class CutShort(Exception):
    """The file ends within a record."""


class Channel(NamedTuple):
    topic: str
    kind: str
    """Such as `sensor_msgs/PointCloud2`, in ROS 2 too."""
    encoding: str
    """`ros1`, `cdr`, or one that we cannot decode."""


@dataclass(frozen=True, eq=False)
class _Chunk:
    path: Path
    offset: int
    size: int
    compression: str


class _Span(NamedTuple):
    """Bytes of a file, or of one of its compressed chunks."""

    home: Path | _Chunk
    offset: int
    size: int

    def read(self) -> bytes:
        if isinstance(self.home, _Chunk):
            return _unpacked(self.home)[self.offset : self.offset + self.size]
        with self.home.open("rb") as file:
            file.seek(self.offset)
            return file.read(self.size)


class _Row(NamedTuple):
    """A message in SQLite."""

    path: Path
    id: int

    def read(self) -> bytes:
        with _database(self.path) as database, _blob(database, self.id) as blob:
            return _plain(blob.read())


class _Packed(NamedTuple):
    """A message in an MCAP file that ROS 2 compressed on its own."""

    span: _Span

    def read(self) -> bytes:
        return _plain(self.span.read())


Place = _Span | _Row | _Packed


class Message(NamedTuple):
    channel: Channel
    received_ns: int
    size: int
    head: bytes
    """All of a small message, and the beginning of a large one."""
    place: Place

    def whole(self) -> bytes:
        return self.head if len(self.head) == self.size else self.place.read()


@contextmanager
def reading_bag(path: Path) -> Iterator[None]:
    """`reading`, for the errors of the decompressors and SQLite too."""
    with reading(path, "bag"):
        try:
            yield
        except (struct.error, sqlite3.Error, zstd.ZstdError, RuntimeError, EOFError) as error:
            raise ValueError(f"it is damaged ({error})") from error


def messages(path: Path) -> Iterator[Message]:
    """In the file's order. For use inside `reading_bag`."""
    with path.open("rb") as file:
        magic, end = file.read(16), file.seek(0, io.SEEK_END)
        if magic.startswith(_ROS1_MAGIC):
            yield from _ros1(_Cursor(file, path, len(_ROS1_MAGIC), end), {})
        elif magic.startswith(_MCAP_MAGIC):
            yield from _mcap(_Cursor(file, path, len(_MCAP_MAGIC), end), {}, {})
        elif magic == _SQLITE_MAGIC:
            yield from _sqlite(path)
        elif magic.startswith(_ZSTD_MAGIC):
            raise InputError(f"{path} is compressed as a whole. Unpack it with `zstd -d`.")
        else:
            raise ValueError(
                "it is not a ROS 1 bag of version 2.0, an MCAP file or a ROS 2 database"
            )


class _Cursor:
    """Reads on through a stream, and never past `end`."""

    def __init__(self, stream: BinaryIO, home: Path | _Chunk, start: int, end: int) -> None:
        self.stream, self.home, self.at, self.end = stream, home, start, end

    def skip(self, size: int) -> int:
        """Returns where the bytes begin."""
        if self.at + size > self.end:
            raise CutShort
        self.at += size
        return self.at - size

    def part(self, size: int) -> _Cursor:
        return _Cursor(self.stream, self.home, self.skip(size), self.at)

    def take(self, size: int) -> bytes:
        self.stream.seek(self.skip(size))
        return self.stream.read(_limited(size))

    def number(self, size: int) -> int:
        return int.from_bytes(self.take(size), "little")

    def text(self) -> str:
        return self.take(self.number(4)).decode(errors="replace")

    def message(self, channel: Channel, received_ns: int) -> Message:
        """All that is left."""
        place = _Span(self.home, self.at, _limited(self.end - self.at))
        head = self.take(min(place.size, _HEAD_BYTES))
        if channel.encoding == "cdr" and head.startswith(_ZSTD_MAGIC):
            head = _plain(head + self.take(self.end - self.at))
            return Message(channel, received_ns, len(head), head[:_HEAD_BYTES], _Packed(place))
        return Message(channel, received_ns, place.size, head, place)

    def unpacked(self, compression: str) -> _Cursor:
        """All that is left, as the contents of a chunk."""
        if not isinstance(self.home, Path):
            raise ValueError("a chunk lies within a chunk")
        chunk = _Chunk(self.home, self.at, _limited(self.end - self.at), compression)
        if chunk.size == 0:  # A chunk's size is filled in when it is closed.
            raise CutShort
        data = _unpacked(chunk)
        return _Cursor(io.BytesIO(data), chunk, 0, len(data))


def _ros1(cursor: _Cursor, channels: dict[bytes, Channel]) -> Iterator[Message]:
    while cursor.at < cursor.end:
        header, size = _fields(cursor.part(cursor.number(4))), cursor.number(4)
        if header["op"] == _ROS1_CHUNK and header["compression"] == b"none":
            continue  # Its records follow as they are.
        body = cursor.part(size)
        if header["op"] == _ROS1_MESSAGE:
            seconds, nanoseconds = struct.unpack("<II", header["time"])
            yield body.message(channels[header["conn"]], seconds * NS_PER_S + nanoseconds)
        elif header["op"] == _ROS1_CONNECTION:
            kind = _fields(body)["type"].decode()
            channels[header["conn"]] = _channel(header["topic"].decode(), kind, "ros1")
        elif header["op"] == _ROS1_CHUNK:
            yield from _ros1(body.unpacked(header["compression"].decode()), channels)


def _fields(cursor: _Cursor) -> dict[str, bytes]:
    data, at, fields = cursor.take(cursor.end - cursor.at), 0, {}
    while at < len(data):
        (size,) = struct.unpack_from("<I", data, at)
        name, value = data[at + 4 : at + 4 + size].split(b"=", 1)
        fields[name.decode("latin-1")] = value
        at += 4 + size
    return fields


def _mcap(
    cursor: _Cursor, kinds: dict[int, str], channels: dict[int, Channel]
) -> Iterator[Message]:
    while cursor.at < cursor.end:
        opcode, size = struct.unpack("<BQ", cursor.take(9))
        body = cursor.part(size)
        if opcode == _MCAP_MESSAGE:
            channel, _, received_ns, _ = struct.unpack("<HIQQ", body.take(22))
            yield body.message(channels[channel], received_ns)
        elif opcode == _MCAP_SCHEMA:
            kinds.setdefault(body.number(2), body.text())
        elif opcode == _MCAP_CHANNEL:
            channel, kind = body.number(2), kinds.get(body.number(2), "")
            channels[channel] = _channel(body.text(), kind, body.text())
        elif opcode == _MCAP_CHUNK:
            body.skip(28)  # Its times, unpacked size and checksum.
            compression, records = body.text(), body.part(body.number(8))
            if records.at < records.end:
                records = records.unpacked(compression) if compression else records
                yield from _mcap(records, kinds, channels)
        elif opcode == _MCAP_END:
            return
        elif opcode == 0:  # Space that the recorder reserved and never filled.
            raise CutShort


def _sqlite(path: Path) -> Iterator[Message]:
    with _database(path) as database:
        topics = database.execute("SELECT id, name, type, serialization_format FROM topics")
        channels = {topic: _channel(*map(str, texts)) for topic, *texts in topics}
        for row, topic, time in database.execute("SELECT id, topic_id, timestamp FROM messages"):
            with _blob(database, row) as blob:
                head, size = blob.read(_HEAD_BYTES), len(blob)
                if head.startswith(_ZSTD_MAGIC):
                    head = _plain(head + blob.read())
                    size = len(head)
            yield Message(channels[topic], int(time), size, head, _Row(path, row))


def _database(path: Path) -> closing[sqlite3.Connection]:
    """`immutable` keeps SQLite from leaving its journal files among the user's data."""
    return closing(sqlite3.connect(f"{path.as_uri()}?mode=ro&immutable=1", uri=True))


def _blob(database: sqlite3.Connection, row: int) -> sqlite3.Blob:
    return database.blobopen("messages", "data", row, readonly=True)


def _plain(data: bytes) -> bytes:
    """ROS 2 can compress each message on its own. No plain message begins as those do."""
    return _inflated(data, "zstd") if data.startswith(_ZSTD_MAGIC) else data


def _channel(topic: str, kind: str, encoding: str) -> Channel:
    return Channel(f"/{topic.lstrip('/')}", kind.replace("/msg/", "/"), encoding)


@lru_cache(maxsize=4)
def _unpacked(chunk: _Chunk) -> bytes:
    return _inflated(_Span(chunk.path, chunk.offset, chunk.size).read(), chunk.compression)


def _inflated(data: bytes, compression: str) -> bytes:
    openers = {"bz2": bz2.open, "lz4": lz4.frame.open, "zstd": zstd.open}
    if compression not in openers:
        raise ValueError(
            f"its compression, {compression[:20]!r}, is not one of {', '.join(openers)}"
        )
    plain = io.BytesIO()
    with openers[compression](io.BytesIO(data), "rb") as stream:
        while block := stream.read(1 << 22):
            _limited(plain.tell() + len(block))
            plain.write(block)
    return plain.getvalue()


def _limited(size: int) -> int:
    if size > MAX_BYTES:
        raise ValueError(f"a message or chunk is over the limit of {MAX_BYTES:,} bytes")
    return size
