"""`experiment` and `demo`: which way of buying labels gives the better model."""

from collections.abc import Sequence

from lidarloop.costs import Budget, Route
from lidarloop.errors import InputError
from lidarloop.progress import Progress, silent
from lidarloop.report import Results
from lidarloop.selection import STRATEGIES, strategy_named
from lidarloop.simulator import SimulatorSettings, simulate_log
from lidarloop.workflows.config import Config
from lidarloop.workflows.sources import Data, Where, open_data
from lidarloop.workflows.trials import Design, Trial


def experiment(
    data: Data,
    out: Where | None = None,
    *,
    strategies: Sequence[str] = tuple(STRATEGIES),
    seeds: int = 1,
    rounds: int = 5,
    budget: int | str = 100,
    route: str = "draw",
    test_logs: Sequence[str] = (),
    config: Config | None = None,
    overwrite: bool = False,
    progress: Progress = silent,
) -> Results:
    """Run each strategy from each seed on data that has truth, and test on logs held out of it.

    `budget` is for each round. `out` gets `report.html` and `results.json`.
    """
    if min(len(strategies), seeds, rounds) < 1:
        raise InputError("An experiment needs at least one strategy, one seed and one round.")
    for name in strategies:
        strategy_named(name)
    ways = [(name, Route.named(route)) for name in dict.fromkeys(strategies)]
    trials = [Trial(*way, seed) for seed in range(seeds) for way in ways]
    design = Design(
        "Experiment", trials, rounds, Budget.parse(budget), config or Config(), test_logs
    )
    return design.run(open_data(data), out, overwrite, progress)


def demo(
    out: Where | None = None, *, overwrite: bool = False, progress: Progress = silent
) -> Results:
    """A small experiment on simulated vehicles: chosen and lifted, against random and drawn."""
    sensors = SimulatorSettings(duration_s=7.5, cameras="ring", image_px=1280)
    recordings = [simulate_log(0, index, sensors) for index in range(30)]
    classes = {"vehicle": Config().classes["vehicle"]}
    config = Config(classes=classes, scene_rate_hz=1).with_steps(500)
    trials = [Trial("fine-grained", Route.LIFT, 0), Trial("random-regions", Route.DRAW, 0)]
    design = Design("Demo", trials, 4, Budget.parse(60), config)
    return design.run(recordings, out, overwrite, progress)
