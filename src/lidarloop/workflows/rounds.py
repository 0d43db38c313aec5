"""`select`, `ingest --from-truth`, `cancel` and `status`: a project's rounds."""

import json
from dataclasses import dataclass

from lidarloop.costs import Budget, Route
from lidarloop.errors import InputError
from lidarloop.progress import Progress, silent, tracked
from lidarloop.project import Region, RoundTotals
from lidarloop.selection import DEFAULT_STRATEGY, FIRST_ROUND, strategy_named
from lidarloop.workflows.campaign import generator
from lidarloop.workflows.choosing import affordable, ranked_regions
from lidarloop.workflows.labeller import SimulatedLabeller
from lidarloop.workflows.projects import open_project
from lidarloop.workflows.sources import Where, truths_of


@dataclass(frozen=True)
class Selection:
    round: int
    strategy: str
    regions: list[Region]
    """In the order of their merit."""
    warnings: list[str]


@dataclass(frozen=True)
class Status:
    """The counts and times are totals over all rounds."""

    logs: int
    held_out_logs: int
    rounds: int
    regions: int
    waiting_regions: int
    labels: int
    spent_s: float
    trained_rounds: list[int]
    by_round: list[RoundTotals]


def select(
    project: Where,
    budget: int | str,
    *,
    strategy: str = DEFAULT_STRATEGY,
    route: str = "draw",
    seed: int = 0,
    progress: Progress = silent,
) -> Selection:
    """Open a round with the best regions whose estimated cost fits the budget.

    The budget is a number of labels, or labeller time such as "8h".
    """
    limit, way, ranking = Budget.parse(budget), Route.named(route), strategy_named(strategy)
    with open_project(project) as opened:
        rounds, warnings = opened.store.rounds(), opened.warnings()
        if rounds and rounds[-1].waiting:
            raise InputError(
                f"Round {len(rounds)} still waits for {rounds[-1].waiting} regions. Run "
                "`lidarloop ingest` when they come, or `lidarloop cancel` to give them up."
            )
        model = opened.newest_model() if ranking.needs_model or way is Route.CORRECT else None
        if way is Route.CORRECT and model is None:
            raise InputError("The correct route needs a model's pre-labels. Draw a round first.")
        if ranking.needs_model and model is None:
            warnings.append(f"{strategy} needs a trained model, so this round is chosen by chance.")
            ranking = FIRST_ROUND
        number = len(rounds) + 1
        rng = generator(seed, number, "select")
        ranked = ranked_regions(opened.campaign, ranking, model, way, rng, progress)
        regions = affordable(ranked, limit)
        if not regions:
            raise InputError("Every region of the pool is bought. Add logs with `lidarloop add`.")
        settings = {"budget": str(limit), "seed": seed, **opened.config.model_dump(mode="json")}
        opened.store.order(number, ranking.name, json.dumps(settings), regions)
    return Selection(number, ranking.name, regions, warnings)


def ingest_from_truth(
    project: Where, *, dry_run: bool = False, progress: Progress = silent
) -> RoundTotals:
    """Label the open round from the data's own labels, as a stand-in for a vendor."""
    with open_project(project) as opened, opened.store.transaction(keep=not dry_run):
        store, campaign, waiting = opened.store, opened.campaign, opened.store.waiting()
        if not waiting:
            raise InputError("No region is waiting for labels. Run `lidarloop select` first.")
        logs = [campaign.logs[id] for id in sorted({r.scene.log for r in waiting.values()})]
        truths = truths_of(list(opened.recordings.values()), logs)
        if unlabelled := [log.id for log in logs if log.id not in truths]:
            raise InputError(
                f"Log {unlabelled[0]} has no 3D labels of its own, so --from-truth cannot label "
                "it. Use `lidarloop send` to have the round labelled."
            )
        corrected = any(region.route is Route.CORRECT for region in waiting.values())
        model = opened.newest_model() if corrected else None
        labeller = SimulatedLabeller(campaign, truths.__getitem__, model)
        quoted = list(
            tracked(labeller.quote(waiting.values()), len(waiting), "Labelling", progress)
        )
        delivered = labeller.finish(quoted, generator(0, len(store.rounds()), "label"))
        store.deliver(dict(zip(waiting, delivered, strict=True)), "truth")
        return store.rounds()[-1]


def cancel(project: Where) -> int:
    """Give up the regions that were not delivered, and count them. They can be bought again."""
    with open_project(project) as opened:
        return opened.store.cancel()


def status(project: Where) -> Status:
    """Where the project stands. It reads no sensor data."""
    with open_project(project) as opened:
        logs, rounds = opened.store.logs(), opened.store.rounds()
        return Status(
            logs=len(logs),
            held_out_logs=sum(log.held_out_from_ns is not None for log in logs),
            rounds=len(rounds),
            regions=sum(totals.regions for totals in rounds),
            waiting_regions=sum(totals.waiting for totals in rounds),
            labels=sum(totals.labels for totals in rounds),
            spent_s=sum((totals.spent_s for totals in rounds), 0.0),
            trained_rounds=opened.trained_rounds(),
            by_round=rounds,
        )
