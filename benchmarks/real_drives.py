"""The whole loop on four real drives, with each held out in turn. Prints a Markdown table."""

import os
from pathlib import Path

import lidarloop
from lidarloop.workflows.sources import open_data

FOLDERS = ("kitti-tracking", "kitti-raw", "argoverse")


def main():
    recordings = open_data(Path(os.environ["LIDARLOOP_TEST_DATA"]) / name for name in FOLDERS)
    config = lidarloop.Config().with_steps(500)
    print("| test log | vehicles in it | fine-grained | random-regions |\n|---|---|---|---|")
    for log in sorted(recording.log.id for recording in recordings):
        results = lidarloop.experiment(
            recordings, rounds=3, budget=50, test_logs=[log], config=config
        )
        runs = [[done.scores.classes["vehicle"] for done in run.rounds] for run in results.runs]
        curves = [", ".join(f"{scores.bev_50:.2f}" for scores in run) for run in runs]
        print(f"| {log} | {runs[0][0].actors} | {' | '.join(curves)} |", flush=True)


if __name__ == "__main__":
    main()
