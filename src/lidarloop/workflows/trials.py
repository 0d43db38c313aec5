"""Rounds of select, label and train against the simulated labeller, side by side."""

import threading
from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import CancelledError
from contextlib import nullcontext
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path

from lidarloop.costs import Budget, Route
from lidarloop.errors import InputError
from lidarloop.metrics import Marks
from lidarloop.parallel import in_parallel
from lidarloop.perception.cloud import Cloud
from lidarloop.perception.model import Model
from lidarloop.progress import Progress, tracked
from lidarloop.project import Delivered, KnownLog, Region, Store
from lidarloop.report import Picture, Results
from lidarloop.scene.truth import Recording, Truth
from lidarloop.selection import FIRST_ROUND, strategy_named
from lidarloop.staging import staged_folder
from lidarloop.training import one_thread
from lidarloop.workflows.campaign import Campaign, generator
from lidarloop.workflows.choosing import ranked_regions
from lidarloop.workflows.config import Config
from lidarloop.workflows.evaluation import Exam
from lidarloop.workflows.labeller import SimulatedLabeller
from lidarloop.workflows.learning import exam_of, learn, sit
from lidarloop.workflows.sources import Where, fingerprints, notes_of, truths_of
from lidarloop.workflows.split import Split, hold_out
from lidarloop.workflows.summary import describe, pictures_of, run_of, write_results

_CACHED_SCENES = 2500
_PICTURES_A_RUN = 3


@dataclass(frozen=True)
class Trial:
    """One way of buying labels, from one seed."""

    strategy: str
    route: Route
    seed: int


@dataclass(eq=False)
class _Outcome:
    campaign: Campaign
    model: Model | None = None
    marks: list[list[Marks]] = field(default_factory=list)
    """For each round."""


@dataclass(frozen=True)
class Design:
    """Trials with the same budget, the same training effort and the same test."""

    title: str
    trials: Sequence[Trial]
    rounds: int
    budget: Budget
    config: Config
    test_logs: Sequence[str] = ()

    def run(
        self,
        recordings: Sequence[Recording],
        out: Where | None,
        overwrite: bool,
        progress: Progress,
    ) -> Results:
        staging = nullcontext() if out is None else staged_folder(Path(out), overwrite=overwrite)
        with staging as folder, one_thread():
            results, gallery = self._results(recordings, progress)
            if folder:
                write_results(folder, results, gallery)
        return results

    def _results(
        self, recordings: Sequence[Recording], progress: Progress
    ) -> tuple[Results, list[Picture]]:
        config, logs = self.config, {recording.log.id: recording.log for recording in recordings}
        truths = truths_of(recordings, logs.values())
        if unlabelled := sorted(logs.keys() - truths.keys()):
            raise InputError(
                f"Log {unlabelled[0]} has no 3D labels. An experiment needs them to play the "
                "labeller. For unlabelled logs, start a project with `lidarloop init`."
            )
        marks = fingerprints(logs.values())
        held_out = hold_out(marks, [], config.held_out_share, self.test_logs)
        split = Split.of(logs.values(), held_out, config.scene_rate_hz)
        exam = exam_of(split, truths, config, progress)
        if not (split.pool and exam.scenes):
            raise InputError("An experiment needs labelled scenes both to buy from and to test on.")

        look, scenes = lru_cache(_CACHED_SCENES)(Cloud.of), [*split.pool, *exam.scenes]
        # Reading everything now finds a damaged file before any time goes into training.
        clouds = in_parallel(lambda scene: look(scene, config.grid.range_m), scenes)
        for _ in tracked(clouds, len(scenes), "Reading scenes", progress):
            pass

        stop = threading.Event()

        def unless_stopped(task: str, done: int, total: int) -> None:
            if stop.is_set():
                raise CancelledError
            progress(task, done, total)

        def play(trial: Trial) -> _Outcome:
            store = Store.in_memory()
            store.put_logs(KnownLog(id, id, "", "", "", 0, held_out[id]) for id in logs)
            campaign = Campaign(config, logs, split, store, look)
            return self._play(trial, campaign, truths, exam, unless_stopped)

        outcomes = list(in_parallel(play, self.trials, stop=stop))
        scores = iter(exam.score([marks for outcome in outcomes for marks in outcome.marks]))
        runs, gallery, warnings = [], [], notes_of(recordings) + split.warnings()
        for trial, outcome in zip(self.trials, outcomes, strict=True):
            by_round = {number + 1: next(scores) for number in range(len(outcome.marks))}
            check = truths if trial.route is Route.LIFT else None
            runs.append(
                run_of(
                    outcome.campaign, trial.strategy, trial.route.value, trial.seed, by_round, check
                )
            )
            if trial.seed == self.trials[0].seed:
                gallery += pictures_of(outcome.campaign, outcome.model, _PICTURES_A_RUN)
        if (fewest := min(len(run.rounds) for run in runs)) < self.rounds:
            warnings.append(f"The pool was sold out after round {fewest}. Give a smaller budget.")
        results = Results(
            title=self.title,
            data=describe(split, exam.scenes),
            classes=tuple(config.classes),
            runs=tuple(runs),
            warnings=tuple(warnings),
            settings={"budget": str(self.budget), **config.model_dump(mode="json")},
        )
        return results, gallery

    def _play(
        self,
        trial: Trial,
        campaign: Campaign,
        truths: Mapping[str, Truth],
        exam: Exam,
        progress: Progress,
    ) -> _Outcome:
        outcome, store, number = _Outcome(campaign), campaign.store, 0

        def told(task: str, done: int, total: int) -> None:
            name = f"{trial.strategy}, seed {trial.seed}, round {number} of {self.rounds}"
            progress(f"{name}: {task.lower()}", done, total)

        for number in range(1, self.rounds + 1):
            # Every strategy starts from the same first labels.
            strategy = strategy_named(trial.strategy) if outcome.model else FIRST_ROUND
            rng = generator(trial.seed, number, "select")
            regions = ranked_regions(campaign, strategy, outcome.model, trial.route, rng, told)
            labeller = SimulatedLabeller(campaign, truths.__getitem__, outcome.model)
            spent = sum(self.budget.share(r.labels, r.spent_s) for r in store.rounds())
            quoted = _until(labeller.quote(regions), self.budget, number - spent)
            if not quoted:
                break
            delivered = labeller.finish(quoted, generator(trial.seed, number, "label"))
            ids = store.order(number, strategy.name, "{}", [region for region, _ in quoted])
            store.deliver(dict(zip(ids, delivered, strict=True)), "truth")
            rng = generator(trial.seed, number, "train")
            outcome.model = learn(campaign, self.config.training, outcome.model, rng, told)
            outcome.marks += sit(exam, [outcome.model], self.config.grid, campaign.look, told)
        return outcome


def _until(
    quotes: Iterable[tuple[Region, Delivered]], budget: Budget, share: float
) -> list[tuple[Region, Delivered]]:
    """Buy until the true cost reaches that share of the budget. The next round repays excess."""
    bought = []
    for region, delivered in quotes:
        bought.append((region, delivered))
        share -= budget.share(delivered.labels, delivered.cost_s)
        if share < 1e-9:
            break
    return bought
