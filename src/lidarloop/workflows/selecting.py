"""`select`: open a round of a project."""

import json
from collections.abc import Mapping
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from lidarloop.costs import Budget, Route
from lidarloop.errors import InputError
from lidarloop.progress import Progress, silent
from lidarloop.project import Region
from lidarloop.scene import Predictions, SceneKey
from lidarloop.selection import DEFAULT_STRATEGY, FIRST_ROUND, Strategy, strategy_named
from lidarloop.workflows.campaign import generator
from lidarloop.workflows.choosing import (
    BY_STARTING_WEIGHTS,
    Choice,
    affordable,
    has_cameras,
    routes_for,
    share_of,
)
from lidarloop.workflows.predicting import saved_predictions
from lidarloop.workflows.projects import Project, open_project
from lidarloop.workflows.reviewing import review_regions
from lidarloop.workflows.sources import Where
from lidarloop.workflows.survey import Predictor
from lidarloop.workflows.validation import validation_regions

_Predictions = Where | Mapping[SceneKey, Predictions] | None


@dataclass(frozen=True)
class Selection:
    round: int
    strategy: str
    regions: list[Region]
    """Checks of lifted labels, then those for validation, then the rest in order of merit."""
    validation_regions: int
    warnings: list[str]


def select(
    project: Where,
    budget: int | str,
    *,
    strategy: str = DEFAULT_STRATEGY,
    route: str | None = None,
    predictions: _Predictions = None,
    seed: int = 0,
    ray: str | None = None,
    progress: Progress = silent,
) -> Selection:
    """Open a round with the best regions whose estimated cost fits the budget.

    The budget is a number of labels, or labeller time such as "8h". Unless a `route` is forced,
    `auto` chooses one for each region, and the other strategies draw. `predictions` are those of
    your own detector, to choose by in place of the project's model.
    """
    limit, forced, ranking = Budget.parse(budget), Route.forced(route), strategy_named(strategy)
    with open_project(project, writing=True) as opened:
        rounds, campaign = opened.store.rounds(), opened.campaign
        if rounds and rounds[-1].waiting:
            raise InputError(
                f"Round {len(rounds)} still waits for {rounds[-1].waiting} regions. Run "
                "`lidarloop ingest` when they come, or `lidarloop cancel` to give them up."
            )
        number = len(rounds) + 1
        choice, warnings = _choice(opened, ranking, forced, limit, predictions)
        checks = review_regions(campaign, limit, generator(seed, number, "review"))
        rng = generator(seed, number, "validate")
        factors = choice.corrections(Route.DRAW)
        validation = validation_regions(campaign, opened.recordings, limit, rng, factors)
        options = (choice.strategy.name, choice.routes, limit.unit, seed)
        with _scratch(opened, predictions, options) as kept:
            ranked = choice.regions(generator(seed, number, "select"), progress, ray=ray, kept=kept)
            regions = affordable([*checks, *validation], ranked, limit)
        if not regions:
            raise InputError("Every region of the pool is bought. Add logs with `lidarloop add`.")
        if next(ranked, None) is None and sum(share_of(limit, r) for r in regions) < 0.9:
            warnings.append("The pool has no more to sell, so part of the budget is left.")
        settings = {"budget": str(limit), "seed": seed, **opened.config.model_dump(mode="json")}
        settings[BY_STARTING_WEIGHTS] = choice.by_starting_weights
        opened.store.order(number, choice.strategy.name, json.dumps(settings), regions)
        return Selection(
            number, choice.strategy.name, regions, len(validation), opened.warnings() + warnings
        )


def _choice(
    project: Project,
    strategy: Strategy,
    forced: Route | None,
    budget: Budget,
    predictions: _Predictions,
) -> tuple[Choice, list[str]]:
    campaign, warnings = project.campaign, []
    predictor: Predictor = None
    if (strategy.needs_model and predictions is None) or forced is Route.CORRECT:
        from lidarloop.workflows.learning import current_model  # It imports torch.

        predictor = current_model(project)
    if forced is Route.CORRECT and predictor is None:
        raise InputError("The correct route needs a model's pre-labels. Draw a round first.")
    routes = routes_for(campaign, strategy, forced, budget, pre_labels=predictor is not None)
    if strategy.chooses_routes and not forced and budget.unit == "s" and not has_cameras(campaign):
        warnings.append("These logs have no camera, so nothing is lifted: all is labelled in 3D.")
    if predictions is not None:
        predictor = saved_predictions(predictions, campaign)
        warnings += predictor.warnings
        if not strategy.needs_model:
            warnings.append(f"{strategy.name} chooses by chance, and not by the predictions.")
    if strategy.needs_model and predictor is None:
        warnings.append(
            f"{strategy.name} needs a trained model, so this round is chosen by chance."
        )
        strategy = FIRST_ROUND
    untrained = strategy.needs_model and predictions is None and not project.trained_rounds()
    if untrained:
        warnings.append("Nothing is trained yet, so the starting weights are used.")
    choice = Choice(campaign, strategy, routes, budget, predictor, untrained)
    if strategy.name == "learn-loss" and np.isfinite(choice.known.losses).sum() < 2:
        warnings.append("learn-loss needs two scenes with labelled futures, so this is by chance.")
    return choice, warnings


def _scratch(
    project: Project, predictions: _Predictions, options: object
) -> AbstractContextManager[Path | None]:
    if isinstance(predictions, Mapping):
        return nullcontext()
    return project.scratch("select", options, predictions and Path(predictions))
