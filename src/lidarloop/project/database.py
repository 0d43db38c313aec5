"""The SQLite file itself: making it, checking its version, and transactions."""

import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.resources import files
from pathlib import Path

from lidarloop.errors import InputError

VERSION = 1
_APPLICATION_ID = int.from_bytes(b"LiLp")
_HISTORY = (
    *("rounds", "regions", "outcomes", "coverage", "observations"),
    *("tasks", "task_regions", "task_frames", "task_boxes", "deliveries"),
)
_PATIENCE_S = 30.0


def create(path: Path | None) -> sqlite3.Connection:
    """An empty store in a new file, or in memory."""
    guards = "".join(
        f"CREATE TRIGGER {table}_no_{change} BEFORE {change} ON {table} "
        "BEGIN SELECT raise(ABORT, 'history is only added to'); END;"
        for table in _HISTORY
        for change in ("update", "delete")
    )
    schema = files(__package__).joinpath("schema.sql").read_text(encoding="utf-8")
    marks = f"PRAGMA application_id = {_APPLICATION_ID}; PRAGMA user_version = {VERSION};"
    connection = _connect(path or ":memory:")
    connection.executescript(f"BEGIN; {schema} {guards} {marks} COMMIT;")
    return connection


def connect(path: Path) -> sqlite3.Connection:
    """An existing store."""
    connection = _connect(path)
    try:
        (application,) = connection.execute("PRAGMA application_id").fetchone()
        (version,) = connection.execute("PRAGMA user_version").fetchone()
        if application != _APPLICATION_ID:
            raise InputError(f"{path} is not a lidarloop store. Restore it from a backup.")
        if version > VERSION:
            raise InputError(
                f"{path} was written by a newer lidarloop (format {version}, and this one reads "
                f"up to {VERSION}). Upgrade lidarloop."
            )
    except BaseException:
        connection.close()
        raise
    return connection


@contextmanager
def transaction(connection: sqlite3.Connection, *, keep: bool = True) -> Iterator[None]:
    """All of the block or none of it, with other writers kept waiting.

    Blocks may nest, and the outermost one says whether to `keep` the changes.
    """
    if connection.in_transaction:
        yield
        return
    connection.execute("BEGIN IMMEDIATE")
    with connection:
        yield
        if not keep:
            connection.rollback()


def _connect(path: Path | str) -> sqlite3.Connection:
    # An experiment fills a store on one thread and then reads it on another.
    connection = sqlite3.connect(path, _PATIENCE_S, isolation_level=None, check_same_thread=False)
    connection.execute("PRAGMA foreign_keys = ON")
    return connection
