"""How simulated traffic compares with real traffic, and what a simulated log costs.

Real tracks are read from LIDARLOOP_TEST_DATA, where it is set.
"""

import os
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np

from lidarloop.formats import read_traffic
from lidarloop.scene.truth import Recording
from lidarloop.simulator import replay, simulate_log
from tests.simulator.behaviour import behaviour


def print_behaviour(source: str, recordings: list[Recording]) -> None:
    seen = behaviour(recordings)
    print(
        f"{source:12} {len(recordings):4} logs {seen.vehicles:6} vehicles  "
        f"stationary {seen.stationary:.0%}  turning {seen.turning:.1%}  constant-velocity ADE "
        f"{seen.straight_ade_m:.1f} m straight, {seen.turning_ade_m:.1f} m turning"
    )


def cpu_ms(work: Callable[[], object]) -> float:
    start = time.process_time()
    work()
    return 1000 * (time.process_time() - start)


def costs_ms(index: int) -> list[float]:
    log = simulate_log(1, index).log
    first, second = log.timestamps_ns[:2].tolist()
    return [
        cpu_ms(lambda: simulate_log(1, index)),
        cpu_ms(lambda: log.sweep(first)),
        cpu_ms(lambda: log.sweep(second)),
        cpu_ms(log.images("ring_front_center")[first].read),
    ]


def main() -> None:
    print_behaviour("simulated", [simulate_log(1, index) for index in range(300)])
    if data := os.environ.get("LIDARLOOP_TEST_DATA"):
        real = read_traffic(Path(data) / "traffic")
        for source in ("av2", "kitti"):
            print_behaviour(source, [replay(t, 0) for t in real if t.id.startswith(source)])
    medians = np.median([costs_ms(index) for index in range(30)], axis=0)
    for name, cost in zip(("log", "first sweep", "later sweep", "picture"), medians, strict=True):
        print(f"{name:12} {cost:5.1f} ms of CPU")


if __name__ == "__main__":
    main()
