"""What a campaign bought, in the report's terms."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from lidarloop.geometry import iou_3d
from lidarloop.metrics import Scores, selection_statistics
from lidarloop.metrics.results import mean
from lidarloop.perception.model import Model
from lidarloop.report import Data, Picture, Results, Round, Run, render
from lidarloop.scene import IGNORED, NS_PER_S, Labels, Scene
from lidarloop.scene.truth import Truth
from lidarloop.workflows.campaign import OWNED, Campaign, last_delivered
from lidarloop.workflows.evaluation import plan_for
from lidarloop.workflows.split import Split

_SUMMED = ("regions", "labels", "spent_s", "estimated_labels", "estimated_s", "drawn_s")


@dataclass(frozen=True, eq=False)
class _Purchase:
    """The labels that came with one scene's own regions, and the round of each."""

    scene: Scene
    labels: Labels
    round: np.ndarray


def describe(split: Split, tested: Sequence[Scene]) -> Data:
    pool_logs = tuple(dict.fromkeys(scene.log.id for scene in split.pool))
    test_logs = tuple(dict.fromkeys(scene.log.id for scene in tested))
    simulated = all(log.startswith(("sim-", "replay-")) for log in pool_logs + test_logs)
    return Data(
        origin="simulated" if simulated else "unknown",
        pool_logs=pool_logs,
        pool_scenes=len(split.pool),
        test_logs=test_logs,
        test_scenes=len(tested),
    )


def run_of(
    campaign: Campaign,
    strategy: str,
    route: str,
    seed: int,
    scores: Mapping[int, Scores],
    truths: Mapping[str, Truth] | None = None,
) -> Run:
    """With `scores` by round number. With `truths`, the labels are scored too."""
    purchases, totals = list(_purchases(campaign)), campaign.store.rounds()
    agreement = (
        np.concatenate([[], *(_agreement(p, truths) for p in purchases)]) if truths else None
    )
    bought_in = np.concatenate([[], *(purchase.round for purchase in purchases)])
    rounds = []
    for number in range(1, last_delivered(totals) + 1):
        sums = {name: sum(getattr(t, name) for t in totals[:number]) for name in _SUMMED}
        owned = sum(t.labels for t in totals[:number] if t.strategy == OWNED)
        ious = agreement[bought_in <= number] if agreement is not None else np.empty(0)
        rounds.append(
            Round(**sums, owned_labels=owned, label_iou=mean(ious), scores=scores.get(number))
        )
    points = [p.labels.boxes.count_points(p.scene.sweep().points) for p in purchases]
    return Run.model_validate(
        {
            "strategy": strategy,
            "seed": seed,
            "route": route,
            "rounds": rounds,
            "open_regions": sum(total.waiting for total in totals),
            "selection": selection_statistics([p.labels for p in purchases], points)
            if purchases
            else None,
        }
    )


def pictures_of(campaign: Campaign, model: Model | None, count: int) -> list[Picture]:
    """The scenes, of different logs if possible, where the latest rounds bought most that moves."""
    ranked = sorted(_purchases(campaign), key=lambda p: (-p.round.min(), -p.labels.moving.sum()))
    firsts = {p.scene.log.id: p for p in reversed(ranked)}
    ranked.sort(key=lambda p: firsts[p.scene.log.id] is not p)
    bought, rounds = campaign.store.bought(), campaign.store.rounds()
    pictures = []
    for purchase in ranked[:count]:
        scene, number = purchase.scene, int(purchase.round.max())
        cloud = campaign.cloud(scene)
        predictions = model.predict(cloud) if model else None
        pictures.append(
            Picture(
                strategy=rounds[number - 1].strategy,
                round=number,
                log=scene.log.id,
                time_s=(scene.timestamp_ns - int(scene.log.timestamps_ns[0])) / NS_PER_S,
                points=cloud.points,
                bought=bought[scene.key],
                labels=purchase.labels,
                predictions=predictions,
                plan=None
                if predictions is None
                else plan_for(scene, predictions, campaign.config.planner),
                lanes=_lanes(scene),
            )
        )
    return pictures


def write_results(folder: Path, results: Results, gallery: Sequence[Picture]) -> None:
    (folder / "results.json").write_text(results.model_dump_json(indent=2), encoding="utf-8")
    (folder / "report.html").write_text(render(results, gallery), encoding="utf-8")


def _purchases(campaign: Campaign) -> Iterator[_Purchase]:
    rounds = campaign.store.labelled_actors()
    for scene, labels, _ in campaign.labelled():
        by_actor = rounds.get(scene.key, {})
        own = labels[np.isin(labels.actor, list(by_actor)) & (labels.class_index != IGNORED)]
        if len(own):
            yield _Purchase(scene, own, np.array([by_actor[actor] for actor in own.actor]))


def _agreement(purchase: _Purchase, truths: Mapping[str, Truth]) -> np.ndarray:
    true = truths[purchase.scene.log.id].observations
    true = true[true.timestamp_ns == purchase.scene.timestamp_ns]
    rows = {actor: row for row, actor in enumerate(true.actor)}
    same = true.boxes[[rows[actor] for actor in purchase.labels.actor]]
    return iou_3d(purchase.labels.boxes, same, paired=True)


def _lanes(scene: Scene) -> tuple[np.ndarray, ...]:
    lane_map, trajectory = scene.log.lane_map(), scene.log.trajectory
    if lane_map is None or trajectory is None:
        return ()
    ego_from_world = trajectory.at(scene.timestamp_ns).inverse()
    return tuple(ego_from_world.apply(lane)[:, :2] for lane in lane_map.lanes)
