"""`select` as a user meets it: the strategies, the routes, and pools and models at their limits."""

import shutil
from collections import Counter
from dataclasses import replace

import numpy as np
import pytest

import lidarloop
from lidarloop import formats
from lidarloop.costs import Route
from lidarloop.project import Purpose
from lidarloop.scene.coverage import within
from lidarloop.selection import STRATEGIES
from lidarloop.workflows import choosing, learning
from lidarloop.workflows.projects import open_project
from tests.workflows.campaigns import buy, campaign_on, recording, whole

SMALL = {"grid": {"range_m": 30, "cells": 12}, "training": {"steps": 2, "crops": 2}}
RECORDINGS = {recording(index).log.id: recording(index) for index in range(4)}


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    root = tmp_path_factory.mktemp("selecting")
    for id, own in RECORDINGS.items():
        formats.write_argoverse(own, root / "data" / id)
        formats.write_argoverse(replace(own, log=replace(own.log, cameras={})), root / "blind" / id)
    for name in ("data", "blind"):
        config = lidarloop.Config.model_validate(SMALL)
        lidarloop.init(root / f"on-{name}", root / name, config=config)
    return root


@pytest.fixture
def project(root, tmp_path):
    return shutil.copytree(root / "on-data", tmp_path / "project")


def actors_in(regions):
    """How often each true actor is bought."""
    counts = Counter()
    for region in regions:
        true = RECORDINGS[region.scene.log].truth().observations
        true = true[true.timestamp_ns == region.scene.timestamp_ns]
        counts.update((region.scene.log, a) for a in true.actor[within(region.area, true.boxes.xy)])
    return counts


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_each_strategy_chooses_from_the_first_round_and_plans_within_the_budget(project, strategy):
    for _ in range(2):
        chosen = lidarloop.select(project, "3h", strategy=strategy.upper(), route="draw")
        assert chosen.strategy == strategy
        assert 0 < sum(region.estimated_s for region in chosen.regions) <= 3 * 3600
        assert lidarloop.ingest_from_truth(project).labels > 0


def test_auto_buys_no_actor_twice_in_a_round_or_in_the_next(project):
    first = actors_in(lidarloop.select(project, 12).regions)
    lidarloop.ingest_from_truth(project)
    both = first + actors_in(lidarloop.select(project, 12).regions)
    assert len(both) >= 12
    assert both.total() - len(both) <= 2


def test_the_errors_of_the_starting_weights_correct_only_their_own_counts(project, monkeypatch):
    def spied(choice, route):
        factors.append(corrections(choice, route))
        return factors[-1]

    def next_factors(**options):
        lidarloop.select(project, 12, route="draw", **options)
        lidarloop.cancel(project)
        return factors[-1]

    factors, corrections = [], choosing.Choice.corrections
    monkeypatch.setattr(choosing.Choice, "corrections", spied)
    lidarloop.select(project, 12, route="draw")
    lidarloop.ingest_from_truth(project)
    labels, time = next_factors()
    assert 1 not in (labels, time)
    lidarloop.train(project)
    assert next_factors() == (1, time)
    nothing = lidarloop.predictions_from_arrays([], [], [])
    blind = {scene.key: nothing for scene in lidarloop.pool_scenes(project)}
    lidarloop.select(project, 12, route="draw", predictions=blind)
    lidarloop.ingest_from_truth(project)
    before = next_factors(predictions=blind)
    lidarloop.train(project)
    assert next_factors(predictions=blind) == before
    assert before[0] != 1


def test_auto_finds_actors_that_a_detector_misses_altogether(project):
    nothing = lidarloop.predictions_from_arrays([], [], [])
    blind = {scene.key: nothing for scene in lidarloop.pool_scenes(project)}
    chosen = lidarloop.select(project, 15, predictions=blind)
    assert "found nothing" in " ".join(chosen.warnings)
    lidarloop.cancel(project)
    by_chance = lidarloop.select(project, 30, strategy="random-regions").regions
    ours, theirs = (len(actors_in(own)) / len(own) for own in (chosen.regions, by_chance))
    assert ours > 2 * theirs > 0


def test_a_budget_of_time_mixes_routes_and_checks_lifted_labels_in_the_next_round(project):
    assert "lift" not in {region.route for region in lidarloop.select(project, 10).regions}
    lidarloop.cancel(project)
    routes = Counter(region.route for region in lidarloop.select(project, "25min").regions)
    assert routes["lift"] > routes["correct"] > 0
    assert lidarloop.ingest_from_truth(project).spent_s == pytest.approx(1500, rel=0.5)
    second = lidarloop.select(project, "1h").regions
    assert Purpose.AUDIT in {region.purpose for region in second}
    assert sum(region.estimated_s for region in second) <= 3600


def test_with_no_camera_it_labels_in_3d_and_says_so(root, tmp_path):
    project = shutil.copytree(root / "on-blind", tmp_path / "project")
    with pytest.raises(lidarloop.InputError, match="needs a camera"):
        lidarloop.select(project, "1h", route="lift")
    chosen = lidarloop.select(project, "1h")
    assert {region.route for region in chosen.regions} == {"draw", "correct"}
    assert "no camera" in " ".join(chosen.warnings)


def test_a_budget_larger_than_the_pool_buys_it_all_and_the_next_round_is_refused(project):
    chosen = lidarloop.select(project, 10**6)
    assert "no more to sell" in " ".join(chosen.warnings)
    lidarloop.ingest_from_truth(project)
    with open_project(project) as opened:
        assert set(opened.store.bought()) == {scene.key for scene in opened.campaign.split.pool}
    with pytest.raises(lidarloop.InputError, match="Every region of the pool is bought"):
        lidarloop.select(project, 10)


def test_a_budget_too_small_for_any_region_is_refused(project):
    with pytest.raises(lidarloop.InputError, match="buys nothing"):
        lidarloop.select(project, "5s")


@pytest.mark.parametrize("strategy", ["auto", "fine-grained", "coreset"])
def test_a_model_that_detects_nothing_still_chooses(project, strategy):
    with open_project(project) as opened:
        model = learning.current_model(opened)
        model.network.detector.head.bias.data[:3] = -100
        opened.weights(1).parent.mkdir(exist_ok=True)
        model.save(opened.weights(1))
    regions = lidarloop.select(project, 30, strategy=strategy).regions
    assert regions
    assert np.isfinite([region.estimated_s for region in regions]).all()


def test_strategies_that_need_features_refuse_saved_predictions(project):
    saved = lidarloop.predict(project, RECORDINGS.values()).scenes
    with pytest.raises(lidarloop.InputError, match="features"):
        lidarloop.select(project, 10, strategy="coreset", predictions=saved)


def test_a_selection_that_was_stopped_goes_on_to_the_same_regions(project, tmp_path, monkeypatch):
    def stop(task, done, total):
        if done == total:
            raise KeyboardInterrupt

    unbroken = lidarloop.select(shutil.copytree(project, tmp_path / "twin"), "20min")
    with pytest.raises(KeyboardInterrupt):
        lidarloop.select(project, "20min", progress=stop)
    monkeypatch.setattr("lidarloop.workflows.survey.blobs", None)
    assert lidarloop.select(project, "20min") == unbroken


def test_a_trained_model_is_kept_when_a_class_is_renamed(project):
    lidarloop.select(project, 5)
    lidarloop.ingest_from_truth(project)
    lidarloop.train(project)

    def biases():
        with open_project(project) as opened:
            return learning.current_model(opened).network.detector.head.bias.tolist()

    before, settings = biases(), project / "lidarloop.toml"
    settings.write_text(settings.read_text().replace("vehicle = [", 'auto = ["vehicle",'))
    assert biases() == before


def test_of_too_many_labelled_scenes_the_newest_are_trained_on(monkeypatch):
    monkeypatch.setattr(learning, "_SCENES_READ", 4)
    campaign = campaign_on(RECORDINGS.values(), **SMALL)
    pool = campaign.split.pool
    for scenes in (pool[2:], pool[:2]):
        buy(campaign, RECORDINGS.values(), [whole(campaign, s, Route.DRAW) for s in scenes])
    for seed in range(3):
        lessons = learning._lessons(campaign, campaign.config.training, np.random.default_rng(seed))
        read = {scene for scene, _, _ in lessons}
        assert len(read) == 4
        assert set(pool[:2]) < read
