"""The order in which regions are bought: greedy, under the sparsity constraint."""

import numpy as np

from lidarloop.geometry import Ints
from lidarloop.scene.candidates import Candidates
from lidarloop.selection.strategies import SelectionSettings, Strategy


def buying_order(
    pool: Candidates, strategy: Strategy, settings: SelectionSettings, rng: np.random.Generator
) -> Ints:
    """All rows of the pool, each once, best first. Any budget buys the start of this list.

    Where the strategy fills scenes, the region that opens a scene is followed at once by the
    scene's next best, until they hold `actors_per_scene` actors or all that the scene has.
    """
    priority = strategy.rank(pool, settings, rng)
    shuffled = rng.permutation(len(pool))  # Ties must not favour early scenes or one corner.
    ranked = shuffled[np.argsort(-priority[shuffled], kind="stable")]
    if not strategy.fills_scenes:
        return ranked
    ranks = np.argsort(pool.scene[ranked], kind="stable")  # By scene, and best first within each.
    scene, actors = pool.scene[ranked[ranks]], pool.actors[ranked[ranks]]
    opener = np.searchsorted(scene, scene)
    before = np.cumsum(actors) - actors
    wanted = np.minimum(settings.actors_per_scene, np.bincount(scene, actors)[scene])
    follows_opener = before - before[opener] < wanted - 1e-6
    return ranked[ranks[np.argsort(np.where(follows_opener, ranks[opener], ranks), kind="stable")]]
