"""The output of the user's own detector, from files or arrays, by the scenes of a pool."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from os import PathLike
from pathlib import Path

import numpy as np

from lidarloop import formats
from lidarloop.errors import InputError
from lidarloop.formats.detections import DetectedLog, Detections
from lidarloop.geometry import Bools, Ints
from lidarloop.scene import IGNORED, Classes, Predictions, Scene, SceneKey
from lidarloop.scene.clock import nearest
from lidarloop.workflows.campaign import Campaign
from lidarloop.workflows.config import Config
from lidarloop.workflows.prediction_arrays import in_memory
from lidarloop.workflows.projects import open_project
from lidarloop.workflows.sources import Where

_SAME_TIME_NS = 1_000_000
"""Timestamps lose their last digits in floats and in microseconds."""
_LONGEST_FIRST_STEP_M = 20.0
"""Nothing in a street goes so far in 0.5 s."""


@dataclass(frozen=True, eq=False)
class _PoolLog:
    read: Callable[[], DetectedLog]
    sweeps_ns: Ints
    scenes_ns: Ints


@dataclass(frozen=True)
class Saved:
    """Predictions that have been checked. Those in files are read again, a log at a time."""

    _logs: Mapping[str, _PoolLog]
    _classes: Classes
    warnings: list[str]

    def of(self, log_id: str) -> Mapping[int, Predictions]:
        """By time, the log's pool scenes that the detector saw, whether or not it found a thing."""
        if (log := self._logs.get(log_id)) is None:
            return {}
        item = _at_sweeps(log.read(), log.sweeps_ns)
        found = item.detections
        index = self._classes.index_of(found.category)
        everything = Predictions(index, found.score, found.boxes, found.forecasts)
        rows = np.flatnonzero(index != IGNORED)
        rows = rows[np.argsort(found.timestamp_ns[rows], kind="stable")]
        seen_ns = log.scenes_ns[_seen(item, log)]
        ends = np.searchsorted(found.timestamp_ns[rows], seen_ns[:, None] + (0, 1))
        return {
            t: everything[rows[slice(*own)]] for t, own in zip(seen_ns.tolist(), ends, strict=True)
        }


def saved_predictions(source: Where | Mapping[SceneKey, Predictions], campaign: Campaign) -> Saved:
    """Match predictions to the pool. Those of other sweeps and of held-out logs are passed over."""
    classes, scenes_ns = campaign.config.class_map(), defaultdict(list)
    for scene in campaign.split.pool:
        scenes_ns[scene.log.id].append(scene.timestamp_ns)
    if isinstance(source, Mapping):
        name, files = "The predictions", in_memory(source, campaign)
    elif not isinstance(source, str | PathLike):
        raise InputError("Predictions are a path, or a mapping such as `predict(...).scenes`.")
    else:
        name = str(source)
        files = formats.find_predictions(Path(source), list(campaign.logs.values()))
    logs = {
        id: _PoolLog(read, campaign.logs[id].timestamps_ns, np.array(scenes_ns[id]))
        for id, read in files.logs.items()
        if id in scenes_ns
    }
    tally = _Tally(name, campaign, files.strays)
    for log in logs.values():
        tally.add(log)
    tally.refuse_if_useless(bool(logs))
    return Saved(logs, classes, list(tally.warnings()))


def pool_scenes(project: Where) -> list[Scene]:
    """The scenes to run a detector on. Each has its `key`, and reads its `sweep()` when asked."""
    with open_project(project) as opened:
        return list(opened.campaign.split.pool)


def _at_sweeps(item: DetectedLog, sweeps_ns: Ints) -> DetectedLog:
    def snapped(times_ns: Ints) -> Ints:
        near_ns = sweeps_ns[nearest(sweeps_ns, times_ns)]
        return np.where(np.abs(near_ns - times_ns) <= _SAME_TIME_NS, near_ns, times_ns)

    found = replace(item.detections, timestamp_ns=snapped(item.detections.timestamp_ns))
    return DetectedLog(item.log, found, None if item.seen_ns is None else snapped(item.seen_ns))


def _seen(item: DetectedLog, log: _PoolLog) -> Bools:
    """Which of the log's scenes the detector ran on.

    Where the file cannot say, it is taken to have run from its first row to its last, at the
    shortest stride that the rows show. With no row at all, it found nothing anywhere.
    """
    if item.seen_ns is not None:
        return np.isin(log.scenes_ns, item.seen_ns)
    with_rows = np.flatnonzero(np.isin(log.sweeps_ns, item.detections.timestamp_ns))
    if not len(with_rows):
        return np.full(len(log.scenes_ns), not len(item.detections))
    scenes = np.searchsorted(log.sweeps_ns, log.scenes_ns)
    stride = np.diff(with_rows).min(initial=len(log.sweeps_ns))
    since = scenes - with_rows[np.searchsorted(with_rows, scenes, "right") - 1]
    return np.asarray((since >= 0) & (since % stride == 0) & (scenes <= with_rows[-1]))


@dataclass
class _Tally:
    """What the predictions hold for the pool, and what they lack."""

    name: str
    campaign: Campaign
    strays: Sequence[str]
    seen: int = 0
    presumed_empty: int = 0
    unknown_frames: Counter[str] = field(default_factory=Counter)
    unknown_example: str = ""
    unknown_classes: Counter[str] = field(default_factory=Counter)
    used: int = 0
    in_grid: int = 0
    leaping: int = 0
    scores: tuple[float, float] = (np.inf, -np.inf)

    def add(self, log: _PoolLog) -> None:
        item, config = _at_sweeps(log.read(), log.sweeps_ns), self.campaign.config
        found, seen_ns = item.detections, log.scenes_ns[_seen(item, log)]
        self.seen += len(seen_ns)
        if item.seen_ns is None:
            self.presumed_empty += len(np.setdiff1d(seen_ns, found.timestamp_ns))
        frames_ns = found.timestamp_ns if item.seen_ns is None else item.seen_ns
        if len(unknown_ns := np.setdiff1d(frames_ns, log.sweeps_ns)):
            near_ns = log.sweeps_ns[nearest(log.sweeps_ns, unknown_ns[:1])[0]]
            self.unknown_frames[item.log] = len(unknown_ns)
            self.unknown_example = (
                f"{unknown_ns[0]} in log {item.log}, whose nearest sweep is at {near_ns} ns"
            )
        self._add_rows(found[np.isin(found.timestamp_ns, seen_ns)], config)

    def _add_rows(self, found: Detections, config: Config) -> None:
        unknown = config.class_map().index_of(found.category) == IGNORED
        self.unknown_classes.update(found.category[unknown].tolist())
        found = found[~unknown]
        step_m = np.linalg.norm(found.forecasts.most_likely[:, 0] - found.boxes.xy, axis=1)
        self.used += len(found)
        self.in_grid += int((config.grid.cell_of(found.boxes.xy) >= 0).sum())
        self.leaping += int((step_m > _LONGEST_FIRST_STEP_M).sum())
        low, high = self.scores
        self.scores = float(found.score.min(initial=low)), float(found.score.max(initial=high))

    def refuse_if_useless(self, has_pool_logs: bool) -> None:
        if not self.seen:
            raise InputError(
                f"{self.name}: no scene of the pool is there. {self._why(has_pool_logs)}"
            )
        if self.unknown_classes and not self.used:
            raise InputError(
                f"{self.name}: no detection has a class of the project. {self._names()}"
            )
        low, high = self.scores
        if low < 0 or high > 1:
            percent = low >= 0 and 20 < high <= 100
            cure = "percentages, divide them by 100" if percent else "logits, apply a sigmoid"
            raise InputError(
                f"{self.name}: the scores run from {low:.3g} to {high:.3g}, and must be "
                f"probabilities from 0 to 1. If they are {cure}."
            )

    def warnings(self) -> Iterator[str]:
        if unseen := len(self.campaign.split.pool) - self.seen:
            yield (
                f"{self.name}: the detector did not run on {unseen} of the pool's "
                f"{len(self.campaign.split.pool)} scenes."
            )
        if self.presumed_empty:
            yield f"Scenes that have no row, and are taken to be empty: {self.presumed_empty}."
        if self.strays:
            yield (
                f"Logs or frames that are not in the project are left out: {len(self.strays)}, "
                f"such as {self.strays[0][:60]}."
            )
        if self.unknown_frames:
            yield (
                f"Frames at no sweep's time are left out: {self.unknown_frames.total()}, such as "
                f"{self.unknown_example}."
            )
        if self.unknown_classes:
            count = self.unknown_classes.total()
            yield f"Detections of other classes are left out: {count}. {self._names()}"
        if not self.used:
            yield f"{self.name}: the detector found nothing in any scene. Check that it ran."
        if self.used > 1 and self.scores[0] == self.scores[1]:
            yield "All the scores are the same, so they cannot say where the detector is unsure."
        if 10 * self.in_grid < self.used:
            yield "Hardly any box is within the grid. Boxes must be in their scene's ego frame."
        if 4 * self.leaping > self.used:
            yield "Forecasts start far from their boxes. They must be positions, and not offsets."

    def _why(self, has_pool_logs: bool) -> str:
        if self.unknown_frames:
            return f"Times must be the sweeps', in nanoseconds, but one is {self.unknown_example}."
        if self.strays and not has_pool_logs:
            logs = ", ".join(sorted(self.campaign.logs)[:3])
            return f"It names {self.strays[0][:60]}, and the project's logs are such as {logs}."
        examples = (f"log {s.log.id} at {s.timestamp_ns} ns" for s in self.campaign.split.pool[:2])
        cause = "other sweeps" if has_pool_logs else "held-out logs, or nothing"
        return f"It covers only {cause}. Run the detector on scenes like {' and '.join(examples)}."

    def _names(self) -> str:
        names = ", ".join(repr(name[:40]) for name, _ in self.unknown_classes.most_common(5))
        return f"To use {names}, list each with its class under [classes] in lidarloop.toml."
