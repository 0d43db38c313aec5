"""The record of what was ordered and what was delivered."""

import sqlite3
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, closing, contextmanager
from dataclasses import astuple, replace
from itertools import takewhile
from pathlib import Path
from typing import Self

import numpy as np
import shapely

from lidarloop.costs import Route
from lidarloop.errors import InputError
from lidarloop.project import database
from lidarloop.project.columns import (
    BOX_COLUMNS,
    as_image_rows,
    as_observations,
    as_rows,
)
from lidarloop.project.lifts import Lifts
from lidarloop.project.overruling import overruled
from lidarloop.project.records import (
    ALWAYS,
    Delivered,
    Held,
    KnownLog,
    Purpose,
    Region,
    RoundTotals,
    RouteTotals,
    Span,
)
from lidarloop.project.tasks import SentTasks
from lidarloop.scene import IGNORED, Area, Classes, Coverage, Observations, SceneKey


class Store:
    """Each change is one transaction, and history is only ever added to."""

    def __init__(self, connection: sqlite3.Connection) -> None:
        self._db = connection
        self.tasks = SentTasks(connection)
        self.lifts = Lifts(connection)

    @classmethod
    def in_memory(cls) -> Self:
        return cls(database.create(None))

    @classmethod
    @contextmanager
    def open(cls, path: Path, *, create: bool = False) -> Iterator[Self]:
        try:
            with closing(database.create(path) if create else database.connect(path)) as connection:
                yield cls(connection)
        except sqlite3.DatabaseError as error:
            raise InputError(f"{path}: {error}. The project is as it was before.") from error

    def transaction(self, *, keep: bool = True) -> AbstractContextManager[None]:
        """Join several changes into one. Without `keep` they are undone at the end."""
        return database.transaction(self._db, keep=keep)

    def logs(self) -> list[KnownLog]:
        return [KnownLog(*row) for row in self._db.execute("SELECT * FROM logs ORDER BY id")]

    def logs_in_use(self) -> set[str]:
        """The ids of the logs of which something is labelled or on order."""
        rows = self._db.execute("SELECT DISTINCT log FROM standing WHERE state != 'cancelled'")
        return {log for (log,) in rows}

    def put_logs(self, logs: Iterable[KnownLog]) -> None:
        """Add new logs, and note where known ones are now."""
        with self.transaction():
            self._db.executemany(
                """INSERT INTO logs VALUES (?, ?, ?, ?, ?, ?, ?) ON CONFLICT (id) DO UPDATE SET
                   name = excluded.name, source = excluded.source,
                   source_from_project = excluded.source_from_project""",
                map(astuple, logs),
            )

    def rounds(self) -> list[RoundTotals]:
        parts = defaultdict(list)
        for strategy, number, route, purpose, *sums in self._db.execute(
            """SELECT strategy, sums.* FROM rounds
               JOIN (SELECT * FROM totals UNION ALL SELECT * FROM missing_totals) AS sums
               ON round = number ORDER BY number, route, purpose"""
        ):
            sums += Route(route), Purpose(purpose)
            parts[number, strategy].append(RouteTotals(*sums))
        return [RoundTotals.of(*key, own) for key, own in parts.items()]

    def order(
        self, number: int, strategy: str, settings_json: str, regions: Iterable[Region]
    ) -> list[int]:
        """Open round `number`, which must be the next, and give its regions' ids."""
        with self.transaction():
            if self._db.execute("SELECT count(*) FROM rounds").fetchone() != (number - 1,):
                raise InputError("Another command opened a round meanwhile. Run this one again.")
            self._insert("rounds (number, strategy, settings)", number, strategy, settings_json)
            return [
                self._insert(
                    "regions",
                    *(None, number, *region.scene, region.area.wkb, region.route),
                    *(region.estimated_labels, region.estimated_s, region.purpose),
                )
                for region in regions
            ]

    def rounds_with(self, setting: str) -> set[int]:
        """The numbers of those in whose settings that one is true."""
        query = "SELECT number FROM rounds WHERE json_extract(settings, '$.' || ?)"
        return {number for (number,) in self._db.execute(query, (setting,))}

    def waiting(self) -> dict[int, Region]:
        """By id, the regions that are neither delivered nor cancelled."""
        return self._regions("state = 'waiting'")

    def labelled(self) -> dict[int, Region]:
        """By id, the regions that were delivered."""
        return self._regions("state = 'labelled'")

    def checks(self) -> dict[int, Region]:
        """By id, the reviews and audits that were delivered."""
        return self._regions("purpose != 'label' AND state = 'labelled'")

    def regions_of(self, task: str) -> dict[int, Region]:
        """By id, the regions that went out in a task."""
        return self._regions("id IN (SELECT region FROM task_regions WHERE task = ?)", task)

    def labelled_before(self, region: int) -> list[int]:
        """The ids of the regions of its scene that were delivered before it first was."""
        rows = self._db.execute(
            """SELECT region FROM outcomes JOIN regions ON region = regions.id
               WHERE state = 'labelled'
                 AND (log, timestamp_ns) = (SELECT log, timestamp_ns FROM regions WHERE id = ?)
               ORDER BY outcomes.id""",
            (region,),
        )
        return list(takewhile(lambda id: id != region, (id for (id,) in rows.fetchall())))

    def states(self, regions: Iterable[int]) -> dict[int, str]:
        """By id: `waiting`, `labelled` or `cancelled`."""
        query = "SELECT state FROM standing WHERE id = ?"
        return {id: self._db.execute(query, (id,)).fetchone()[0] for id in regions}

    def round_of(self, regions: Iterable[int]) -> dict[int, int]:
        """By id, the round that ordered each."""
        query = "SELECT round FROM regions WHERE id = ?"
        return {id: self._db.execute(query, (id,)).fetchone()[0] for id in regions}

    def has_delivery(self, digest: str) -> bool:
        query = "SELECT 1 FROM deliveries WHERE digest = ?"
        return self._db.execute(query, (digest,)).fetchone() is not None

    def note_delivery(self, digest: str, origin: str) -> None:
        query = "INSERT INTO deliveries (digest, origin) VALUES (?, ?) ON CONFLICT DO NOTHING"
        self._db.execute(query, (digest, origin))

    def deliver(self, regions: Mapping[int, Delivered], origin: str) -> None:
        """Record labels, coverage and cost for each region, in place of any before."""
        with self.transaction():
            for region, done in regions.items():
                outcome = self._outcome(
                    region, "labelled", origin, done.labels, done.cost_s, done.drawn_s, done.route
                )
                self._db.executemany(
                    "INSERT INTO coverage VALUES (?, ?, ?)",
                    ((outcome, name, area.wkb) for name, area in done.coverage.areas.items()),
                )
                self._db.executemany(
                    f"INSERT INTO observations VALUES ({outcome}{', ?' * 15})",
                    as_rows(done.observations, done.routes, done.observation_s.tolist()),
                )
                self._db.executemany(
                    f"INSERT INTO image_boxes VALUES ({outcome}{', ?' * 8})",
                    (row for image in done.images for row in as_image_rows(image)),
                )

    def cancel(self) -> int:
        """Give up the waiting regions, so that they can be bought again, and count them."""
        with self.transaction():
            waiting = self.waiting()
            for region in waiting:
                self._outcome(region, "cancelled", "cancel", 0, 0.0, 0.0, None)
        return len(waiting)

    def bought(self) -> dict[SceneKey, Area]:
        """The ground that is labelled or on order."""
        return self._ground(
            "SELECT log, timestamp_ns, area FROM standing WHERE state != 'cancelled'"
        )

    def sold(self, route: Route) -> dict[SceneKey, Area]:
        """What is not for sale by that route. What a 2D task left hidden can be bought in 3D."""
        if route is Route.LIFT:
            return self.bought()
        return self._ground(
            """SELECT log, timestamp_ns, area FROM standing
               WHERE state = 'waiting' OR (state = 'labelled' AND made_by != 'lift')
               UNION SELECT log, timestamp_ns, coverage.area FROM standing
               JOIN coverage USING (outcome) WHERE made_by = 'lift'"""
        )

    def coverage(self) -> dict[SceneKey, Coverage]:
        """Of each scene that has any, in the order of logs and times."""
        parts: dict[SceneKey, dict[str, list[bytes]]] = defaultdict(lambda: defaultdict(list))
        for log, timestamp_ns, name, area in self._db.execute(
            """SELECT log, timestamp_ns, class, coverage.area FROM standing
               JOIN coverage USING (outcome) ORDER BY log, timestamp_ns, id"""
        ):
            parts[SceneKey(log, timestamp_ns)][name].append(area)
        return {scene: _joined(by_class) for scene, by_class in parts.items()}

    def newest_scenes(self, count: int) -> list[SceneKey]:
        """That many of the scenes of which something is labelled, the last to be ordered first."""
        rows = self._db.execute(
            """SELECT log, timestamp_ns FROM standing WHERE state = 'labelled'
               GROUP BY log, timestamp_ns ORDER BY max(id) DESC LIMIT ?""",
            [count],
        )
        return list(map(SceneKey._make, rows))

    def held(self, log: str, scenes: Span = ALWAYS) -> Held:
        """A person's observation is better than a lifted one, and then the newer one is."""
        rows = self._db.execute(
            f"""SELECT o.timestamp_ns, {BOX_COLUMNS},
                       o.timestamp_ns = standing.timestamp_ns, o.route, id
                FROM standing JOIN observations AS o USING (outcome)
                WHERE log = ? AND standing.timestamp_ns BETWEEN ? AND ?
                ORDER BY o.route != 'lift', outcome""",
            (log, *scenes),
        ).fetchall()
        own, routes, regions = ([row[column] for row in rows] for column in (-3, -2, -1))
        seen, none = as_observations(rows), np.zeros(len(rows), bool)
        held = Held(seen, np.array(routes, str), np.array(regions, np.int64), none)
        if Route.LIFT not in routes:
            return held
        return replace(
            held, overruled=overruled(held, np.array(own, bool), self._in_3d(log, scenes))
        )

    def observations(self, log: str) -> Observations:
        """The best of each actor at each time."""
        return self.held(log).best().observations

    def replaced(self, log: str, scenes: Span) -> Observations:
        """Those that corrections have put out of use. An actor may be there twice at one time."""
        rows = self._db.execute(
            f"""SELECT o.timestamp_ns, {BOX_COLUMNS} FROM standing
                JOIN outcomes ON region = standing.id AND outcomes.id != standing.outcome
                JOIN observations AS o ON o.outcome = outcomes.id
                WHERE log = ? AND standing.timestamp_ns BETWEEN ? AND ?""",
            (log, *scenes),
        )
        return as_observations(rows.fetchall())

    def paid_for(self, log: str, classes: Classes | None = None) -> dict[tuple[int, str], Route]:
        """By time and actor, the best route that was ever delivered, if it was replaced or not.

        With `classes`, not of the boxes that came free for being of none of them.
        """
        rows = self._db.execute(
            """SELECT o.timestamp_ns, actor, o.route, category, o.cost_s FROM regions
               JOIN outcomes ON region = regions.id JOIN observations AS o ON outcome = outcomes.id
               WHERE log = ? ORDER BY o.route != 'lift', outcome""",
            (log,),
        ).fetchall()
        names = {row[3] for row in rows}
        free = {name for name in names if classes and classes.index_of([name])[0] == IGNORED}
        return {
            (timestamp_ns, actor): Route(route)
            for timestamp_ns, actor, route, category, cost_s in rows
            if cost_s or category not in free
        }

    def actors(self, log: str) -> set[str]:
        """Every name that was ever given in a log."""
        rows = self._db.execute(
            """WITH own AS (SELECT outcomes.id FROM regions JOIN outcomes ON region = regions.id
                            WHERE log = ?)
               SELECT actor FROM observations WHERE outcome IN own
               UNION SELECT actor FROM image_boxes WHERE outcome IN own""",
            (log,),
        )
        return {actor for (actor,) in rows}

    def labelled_actors(self) -> dict[SceneKey, dict[str, int]]:
        """For each scene, the actors that came with its own regions, and in which round first."""
        actors: dict[SceneKey, dict[str, int]] = defaultdict(dict)
        for log, timestamp_ns, actor, number in self._db.execute(
            """SELECT log, timestamp_ns, actor, round FROM standing
               JOIN observations USING (outcome, timestamp_ns) ORDER BY log, timestamp_ns, id"""
        ):
            actors[SceneKey(log, timestamp_ns)].setdefault(actor, number)
        return dict(actors)

    def _regions(self, condition: str, *values: str) -> dict[int, Region]:
        rows = self._db.execute(
            f"""SELECT id, log, timestamp_ns, area, route, estimated_labels, estimated_s, purpose
                FROM standing WHERE {condition} ORDER BY id""",
            values,
        )
        return {
            key: Region(
                SceneKey(log, time),
                shapely.from_wkb(area),
                Route(route),
                labels,
                seconds,
                Purpose(purpose),
            )
            for key, log, time, area, route, labels, seconds, purpose in rows
        }

    def _ground(self, query: str, *values: str | int) -> dict[SceneKey, Area]:
        """The union, for each scene, of rows of a log, a time and an area."""
        parts = defaultdict(list)
        for log, timestamp_ns, area in self._db.execute(query, values):
            parts[SceneKey(log, timestamp_ns)].append(area)
        return {key: shapely.union_all(shapely.from_wkb(areas)) for key, areas in parts.items()}

    def _in_3d(self, log: str, scenes: Span) -> Iterator[tuple[Purpose, int, Area]]:
        """The ground that people have labelled in 3D, by purpose and time."""
        query = """SELECT DISTINCT log, timestamp_ns, coverage.area FROM standing
                   JOIN coverage USING (outcome)
                   WHERE log = ? AND timestamp_ns BETWEEN ? AND ?
                     AND made_by != 'lift' AND purpose = ?"""
        for purpose in Purpose:
            for scene, area in self._ground(query, log, *scenes, purpose).items():
                yield purpose, scene.timestamp_ns, area

    def _outcome(self, *values: int | str | float | None) -> int:
        return self._insert(
            "outcomes (region, state, origin, labels, cost_s, drawn_s, route)", *values
        )

    def _insert(self, table: str, *values: object) -> int:
        marks = ", ".join("?" * len(values))
        return self._db.execute(f"INSERT INTO {table} VALUES ({marks})", values).lastrowid or 0


def _joined(parts_by_class: Mapping[str, list[bytes]]) -> Coverage:
    """Classes mostly share their parts, so each different list is joined only once."""
    distinct = set(map(tuple, parts_by_class.values()))
    joined = {parts: shapely.union_all(shapely.from_wkb(list(parts))) for parts in distinct}
    return Coverage({name: joined[tuple(parts)] for name, parts in parts_by_class.items()})
