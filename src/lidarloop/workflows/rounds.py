"""`cancel` and `status`: a project's rounds."""

from dataclasses import dataclass

from lidarloop.project import RoundTotals
from lidarloop.project.records import Totals
from lidarloop.scene.hits import Audit
from lidarloop.workflows.projects import open_project
from lidarloop.workflows.reviewing import audit
from lidarloop.workflows.sources import Where
from lidarloop.workflows.spending import by_route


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
    estimated_labels: float
    estimated_s: float
    """What selection expected, of the waiting regions too."""
    trained_rounds: list[int]
    by_round: list[RoundTotals]
    by_route: dict[str, Totals]
    """With `review`, `audit` and `owned` apart."""
    audit: Audit | None
    """The measured hit rate of lifted labels."""


def cancel(project: Where) -> int:
    """Give up the regions that were not delivered, and count them. They can be bought again."""
    with open_project(project, writing=True) as opened:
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
            estimated_labels=sum((totals.estimated_labels for totals in rounds), 0.0),
            estimated_s=sum((totals.estimated_s for totals in rounds), 0.0),
            trained_rounds=opened.trained_rounds(),
            by_round=rounds,
            by_route=by_route(rounds),
            audit=audit(opened.store, opened.config.class_map()),
        )
