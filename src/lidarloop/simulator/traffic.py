"""Seeded traffic on a street plan, as the tracks that a log would hold."""

import numpy as np

from lidarloop.geometry import Floats, Ints, Texts
from lidarloop.scene import NS_PER_S
from lidarloop.scene.traffic import Tracks, Traffic
from lidarloop.simulator.clutter import on_ground
from lidarloop.simulator.driving import TICK_S, drive
from lidarloop.simulator.network import Network, User
from lidarloop.simulator.population import random_agents, random_standing
from lidarloop.simulator.roads import Roads
from lidarloop.simulator.settings import LONGEST_RANGE_M

_WARM_UP_S = 20.0
"""Everyone starts at rest. By this time platoons and queues have formed."""
_BLUR_S = np.array([0.2, 0.2, 0.5])
"""By `User`: paths are smoothed over about this long, which rounds the joints between lanes."""
_MARGIN_S = 1.5


def random_traffic(
    name: str, roads: Roads, network: Network, timestamps_ns: Ints, rng: np.random.Generator
) -> Traffic:
    """Everyone on the roads at each of the rising timestamps, which count from the log's start."""
    times_s = _WARM_UP_S + timestamps_ns / NS_PER_S
    fleet = rng.random()
    agents, category, size = random_agents(network, times_s[-1], fleet, rng)
    user = network.lanes["user"][agents["lane"]]
    states = np.empty((int((times_s[-1] + _MARGIN_S) / TICK_S), len(agents), 3))
    drive(agents, network.lanes, network.odds, network.conflicts, states)
    first = int((_WARM_UP_S - _MARGIN_S) / TICK_S)
    xy, yaw = _poses(network, states[first:], user, times_s - first * TICK_S)

    ego = _ego(xy, category, roads, rng)
    if ego is None:
        return random_traffic(name, roads, network, timestamps_ns, rng)

    standing = random_standing(roads, fleet, rng)
    xy = np.hstack([xy, np.broadcast_to(standing.boxes.xy, (len(xy), len(standing), 2))])
    yaw = np.hstack([yaw, np.broadcast_to(standing.boxes.yaw, (len(xy), len(standing)))])
    category, size = (
        np.hstack([category, standing.category]),
        np.vstack([size, standing.boxes.size]),
    )
    # Shuffled, or an id would tell who is parked.
    track = np.char.zfill(rng.permutation(len(category)).astype("U5"), 4)

    def tracks(who: Ints) -> Tracks:
        time, actor = np.repeat(np.arange(len(xy)), len(who)), np.tile(who, len(xy))
        boxes = on_ground(xy[time, actor], size[actor], yaw[time, actor])
        return Tracks(timestamps_ns[time], track[actor], category[actor], boxes)

    return Traffic(name, tracks(np.array([ego])), tracks(np.delete(np.arange(len(track)), ego)))


def _poses(network: Network, states: Floats, user: Ints, times_s: Floats) -> tuple[Floats, Floats]:
    """(T, N, 2) centres and (T, N) yaws at the times, from what `drive` gives for each tick."""
    points, ahead = network.locate(states[..., 0].astype(np.int64), states[..., 1])
    points += states[..., 2:] * np.stack([-ahead[..., 1], ahead[..., 0]], axis=-1)
    # Everyone faces the way that they move. The lane decides only for those at rest.
    facing = np.gradient(points, TICK_S, axis=0) + 0.1 * ahead
    ticks = np.concatenate([points, facing], axis=-1)
    sampled = np.empty((len(times_s), *ticks.shape[1:]))
    lag_s = times_s[:, None] - TICK_S * np.arange(len(ticks))
    for kind in User:
        weights = np.exp(-0.5 * (lag_s / _BLUR_S[kind]) ** 2).round(9)
        weights /= weights.sum(axis=1, keepdims=True)
        sampled[:, user == kind] = np.tensordot(weights, ticks[:, user == kind], 1)
    return sampled[..., :2], np.arctan2(sampled[..., 3], sampled[..., 2])


def _ego(xy: Floats, category: Texts, roads: Roads, rng: np.random.Generator) -> int | None:
    """One of the cars that keep well away from the ends of the world, and likelier if it moves."""
    ends = np.array([back.start for _, back in roads.dead_ends])
    clear_m = np.linalg.norm(xy[:, :, None] - ends, axis=-1).min(axis=(0, 2))
    moved_m = np.linalg.norm(xy[-1] - xy[0], axis=-1)
    odds = ((clear_m > LONGEST_RANGE_M + 15) & (category == "car")) * np.clip(moved_m, 4, 80)
    return int(rng.choice(len(odds), p=odds / odds.sum())) if odds.any() else None
