"""Which scenes may be bought, and which are kept for testing."""

import hashlib
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from lidarloop.errors import InputError
from lidarloop.scene import Log, Scene

WHOLE_LOG = -(2**63)
"""As the time from which a log is held out: all of it."""

_MOST_TEST_SCENES = 2000
_ENOUGH_TEST_LOGS = 3


def hold_out(
    new: Sequence[Log], earlier: Collection[int | None], share: float, named: Collection[str] = ()
) -> dict[str, int | None]:
    """For each new log, the time from which it is held out, or None.

    Whole logs are set aside, since neighbouring scenes show the same actors. They are the `named`
    ones or else, picked by a hash of their ids, as many as keep up the share among these and the
    `earlier` logs. An only log gives up its end.
    """
    ids = sorted((log.id for log in new), key=lambda id: hashlib.sha256(id.encode()).digest())
    if unknown := sorted(set(named) - set(ids)):
        examples = ", ".join(sorted(ids)[:5]) or "none"
        raise InputError(f"There is no new log {unknown[0]!r} to hold out. There are: {examples}.")
    total = len(new) + len(earlier)
    if share and not named and total == 1 == len(new):
        times = new[0].timestamps_ns
        first = min(int(len(times) * (1 - share)), len(times) - 1)
        return {ids[0]: int(times[first]) if first else None}
    wanted = min(max(round(share * total), share > 0), total - 1)
    missing = wanted - sum(time_ns is not None for time_ns in earlier)
    chosen = set(named or ids[: max(missing, 0)])
    return {id: WHOLE_LOG if id in chosen else None for id in ids}


@dataclass(frozen=True)
class Split:
    pool: Sequence[Scene]
    """In the order of log ids and times, however the data was listed."""
    test: Sequence[Scene]

    @classmethod
    def of(
        cls, logs: Iterable[Log], held_out_from_ns: Mapping[str, int | None], rate_hz: float
    ) -> Self:
        pool: list[Scene] = []
        test: list[Scene] = []
        for log in sorted(logs, key=lambda log: log.id):
            from_ns = held_out_from_ns[log.id]
            for scene in log.scenes(rate_hz):
                (pool if from_ns is None or scene.timestamp_ns < from_ns else test).append(scene)
        return cls(pool, test)

    @property
    def test_sample(self) -> list[Scene]:
        """The test scenes, or of very many an even spread that gives the same scores sooner."""
        count = min(len(self.test), _MOST_TEST_SCENES)
        return [self.test[i] for i in np.linspace(0, len(self.test) - 1, count).round().astype(int)]

    def warnings(self) -> list[str]:
        """What this split does to the scores."""
        pool, test = {scene.log for scene in self.pool}, {scene.log for scene in self.test}
        lone = [log for log in pool | test if len(log.timestamps_ns) == 1]
        found = []
        if not test:
            found.append("No scene is held out, so a model can be scored only on other data.")
        elif pool & test:
            found.append(
                f"The test scenes are the end of log {min(log.id for log in pool & test)}, whose "
                "start is trained on. They show the same street and actors, so the scores are too "
                "good. Use more logs for honest ones."
            )
        elif len(test) < _ENOUGH_TEST_LOGS:
            found.append(
                f"The scores rest on {'one test log' if len(test) == 1 else 'two test logs'}, so "
                "they may be far from those on another drive."
            )
        if lone:
            found.append(
                f"{len(lone)} of the logs are lone frames. They have no past or future, so they "
                "teach and test detection only. Frames of one drive may fall on both sides of the "
                "split, which makes the scores too good."
            )
        return found
