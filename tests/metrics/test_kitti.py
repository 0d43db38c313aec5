"""KITTI's AP, from files to figures."""

import json
import math

import numpy as np
import pytest
import shapely
from shapely import affinity

from lidarloop.errors import InputError
from lidarloop.workflows.scoring import score_kitti

CLASSES = {"Car": ("Van", 0.7), "Pedestrian": ("Person_sitting", 0.5), "Cyclist": (None, 0.5)}
LEVELS = [(40, 0, 0.15), (25, 1, 0.3), (25, 2, 0.5)]
CAR = "Car 0 0 0.5 100 100 200 180 1.5 1.6 4 2 1.6 20 0.6"


def write(folder, frames):
    folder.mkdir()
    for index, rows in enumerate(frames):
        lines = (row if isinstance(row, str) else " ".join(map(str, row)) for row in rows)
        (folder / f"{index:06}.txt").write_text("\n".join(lines))
    return folder


@pytest.fixture
def folders(tmp_path):
    return lambda truth, results: (write(tmp_path / "t", truth), write(tmp_path / "r", results))


def test_the_official_figures_of_a_real_detector_are_reproduced(real_data, cli):
    folder = real_data / "kitti-ap"
    outcome = cli("score", "kitti", folder / "label_2", folder / "results", "--json")
    expected = json.loads((folder / "expected.json").read_text())
    assert (outcome.status, outcome.err) == (0, "")
    assert json.loads(outcome.out) == {
        name: {
            view: {points: pytest.approx(ap, abs=0.0051) for points, ap in figures.items()}
            for view, figures in views.items()
        }
        for name, views in expected.items()
    }


def crowded_frame(rng):
    """Objects that overlap each other, with duplicate, misnamed and too low detections."""
    names = ["Car"] * 3 + ["Pedestrian"] * 2 + ["Cyclist", "Van", "Person_sitting", "DontCare"]
    truth, results = [], []
    for name in rng.choice(names, rng.integers(0, 8)):
        left, height = rng.integers(0, 25), rng.choice([24, 25, 28, 40, 43, 50])
        place = [*rng.normal([0, 1.6, 20], [0.5, 0.1, 0.3]), rng.normal(0.6, 0.15)]
        numbers = np.array([rng.uniform(-3, 3), left, 0, left + 60, height, 1.5, 1.6, 4, *place])
        truth.append(
            [name, rng.choice([0, 0, 0.15, 0.3, 0.6]), rng.choice([0, 0, 1, 2, 3]), *numbers]
        )
        for _ in range(rng.integers(0, 3)):
            noise = rng.normal(0, [0.7, 3, 2, 3, 2, *[0.08] * 7])
            called = name if name in CLASSES and rng.random() < 0.8 else rng.choice([*CLASSES])
            results.append([called, -1, -1, *(numbers + noise), round(rng.normal(), 1)])
    return truth, [results[index] for index in rng.permutation(len(results))]


def overlaps(true, found):
    """IoU in the three views, and the share of the detection's 2D box, all by shapely."""

    def ground(row):
        _, width, length, x, _, z, angle = row[8:15]
        box = shapely.box(x - length / 2, z - width / 2, x + length / 2, z + width / 2)
        return affinity.rotate(box, -angle, use_radians=True)

    a, b, c, d = shapely.box(*true[4:8]), shapely.box(*found[4:8]), ground(true), ground(found)
    height = min(true[12], found[12]) - max(true[12] - true[8], found[12] - found[8])
    volume = (c & d).area * max(height, 0)
    return {
        "2d": (a & b).area / (a | b).area,
        "bev": (c & d).area / (c | d).area,
        "3d": volume / (c.area * true[8] + d.area * found[8] - volume),
        "share": (a & b).area / b.area,
    }


def counted(row, name, level):
    height, occluded, truncated = level
    return (
        row[0] == name and row[7] - row[5] >= height and row[2] <= occluded and row[1] <= truncated
    )


def walk(frame, name, level, view, threshold):
    """One frame by the benchmark's rules: its hits as pairs of rows, and its false positives."""
    (truth, results, iou), (neighbour, least) = frame, CLASSES[name]
    low = [row[7] - row[5] < level[0] for row in results]
    free = [j for j, row in enumerate(results) if row[0] == name or low[j]]
    free = [j for j in free if threshold is None or results[j][15] >= threshold]
    hits = []
    for i, true in enumerate(truth):
        close = [j for j in free if iou[i][j][view] > least and true[0] in (name, neighbour)]
        if not close:
            continue
        if threshold is None:
            best = max(close, key=lambda j: results[j][15])
        else:
            tall = [j for j in close if not low[j]]
            best = max(tall, key=lambda j: iou[i][j][view]) if tall else close[0]
        free.remove(best)
        if counted(true, name, level) and not low[best]:
            hits.append((true, results[best]))
    areas = [i for i, row in enumerate(truth) if row[0] == "DontCare" and view == "2d"]
    return hits, sum(not low[j] and all(iou[i][j]["share"] <= least for i in areas) for j in free)


def slow_curves(frames, name, level, view):
    total = sum(counted(row, name, level) for truth, _, _ in frames for row in truth)
    scores = [row[15] for frame in frames for _, row in walk(frame, name, level, view, None)[0]]
    curves, step, wanted = np.zeros((2, 41)), 0, 0.0
    for rank, score in enumerate(sorted(scores, reverse=True), start=1):
        if rank < len(scores) and (rank + 1) / total - wanted < wanted - rank / total:
            continue
        walks = [walk(frame, name, level, view, score) for frame in frames]
        facing = [(1 + math.cos(a[3] - b[3])) / 2 for hits, _ in walks for a, b in hits]
        taken = len(facing) + sum(false for _, false in walks)
        curves[:, step] = np.array([len(facing), sum(facing)]) / max(taken, 1)
        step, wanted = step + 1, wanted + 1 / 40
    return [[100 * max(curve[start:]) for start in range(41)] for curve in curves]


@pytest.mark.parametrize(("seed", "count"), [(0, 30), (1, 120)])
def test_crowded_frames_with_ties_score_as_by_the_rules_walked_frame_by_frame(folders, seed, count):
    rng = np.random.default_rng(seed)
    rows = [crowded_frame(rng) for _ in range(count)]
    scores = score_kitti(*folders(*zip(*rows, strict=True))).classes
    frames = [(t, r, [[overlaps(a, b) for b in r] for a in t]) for t, r in rows]
    for name in CLASSES:
        for index, level in enumerate(LEVELS):
            curves = {view: slow_curves(frames, name, level, view) for view in ("2d", "bev", "3d")}
            curves["aos"] = curves["2d"][::-1]
            for view, (curve, _) in curves.items():
                assert scores[name][view].r11[index] == pytest.approx(np.mean(curve[::4]))
                assert scores[name][view].r40[index] == pytest.approx(np.mean(curve[1:]))
    assert 5 < scores["Car"]["3d"].r40[2] < 95


def test_boxes_that_equal_the_truth_score_100_and_an_absent_class_is_undefined(folders):
    scores = score_kitti(*folders([[CAR]] * 41, [[f"{CAR.lower()} 0.9"]] * 41))
    assert {view: ap.r40 for view, ap in scores.classes["Car"].items()} == dict.fromkeys(
        ["2d", "bev", "3d", "aos"], (100, 100, 100)
    )
    assert scores.classes["Cyclist"]["3d"].r11 == (None, None, None)
    assert scores.notes == ()


def test_results_with_only_2d_boxes_are_scored_only_in_the_image(folders):
    flat = "Car -1 -1 -10 100 100 200 180 -1 -1 -1 -1000 -1000 -1000 -10 0.9"
    scores = score_kitti(*folders([[CAR]] * 41, [[flat]] * 41))
    easy = {view: ap.r40[0] for view, ap in scores.classes["Car"].items()}
    assert easy == {"2d": 100, "bev": None, "3d": None}


@pytest.mark.parametrize("results", [[], [[]] * 41])
def test_missing_or_empty_result_files_mean_no_detections(folders, cli, results):
    outcome = cli("score", "kitti", *folders([[CAR]] * 41, results), "--json")
    assert (outcome.status, json.loads(outcome.out)["Car"]["3d"]["r40"]) == (0, [0, 0, 0])
    assert ("no file for 41 of the 41" in outcome.err) == (not results)


def test_a_list_of_frames_leaves_the_others_out(folders, cli, tmp_path):
    truth, results = folders([[CAR]] * 100, [[f"{CAR} 0.9"]] * 50)
    listed = tmp_path / "val.txt"
    listed.write_bytes("\r\n".join(["\ufeff000000", "000001.txt", *map(str, range(50))]).encode())
    assert score_kitti(truth, results).classes["Car"]["3d"].r40[0] == 50
    outcome = cli("score", "kitti", truth, results, "--frames", listed)
    assert (outcome.out.splitlines()[3].split()[:3], outcome.err) == (["Car", "3d", "100.00"], "")
    listed.write_text("000007\n000700\n")
    outcome = cli("score", "kitti", truth, results, "--frames", listed)
    assert outcome.status == 2
    assert "val.txt names '000700'" in outcome.err


def test_a_tracking_file_is_scored_frame_by_frame(folders):
    truth = [[f"{frame} 0 {CAR}" for frame in range(100)]]
    results = [[f"{frame // 2} -1 {CAR} 0.9" for frame in range(100)]]
    assert score_kitti(*folders(truth, results)).classes["Car"]["bev"].r40[0] == 25


@pytest.mark.parametrize(
    "row", [CAR, f"{CAR} nan", f"{CAR} high", "Car 1 2 3", f"0 0 {CAR} 0.9"], ids=range(5)
)
def test_a_malformed_row_is_named_by_file_and_line(folders, cli, row):
    outcome = cli("score", "kitti", *folders([[CAR]] * 2, [[], [f"{CAR} 0.9", "", row]]))
    assert (outcome.status, outcome.out) == (2, "")
    assert "000001.txt, line 3: " in outcome.err


@pytest.mark.parametrize(
    ("rows", "warning"),
    [
        ([CAR], "have no scores"),
        ([f"{CAR} 1"], "fewer than 41 objects"),
        ([f"{CAR} 1".replace("Car", "Vehicle")], "truth lacks ('vehicle')"),
        ([f"{CAR} 1".replace("100 100 200 180", "0 0 0 0")], "No result has a 2D box"),
        ([f"{CAR} 1", f"{CAR} 1".replace("0.5", "-10")], "orientation is not scored"),
    ],
)
def test_a_surprising_score_comes_with_its_reason(folders, cli, rows, warning):
    outcome = cli("score", "kitti", *folders([[CAR]], [rows]))
    assert outcome.status == 0
    assert warning in outcome.err


def test_a_row_is_traced_to_its_file_among_hundreds(folders):
    with pytest.raises(InputError, match=r"000299\.txt, line 1: no score"):
        score_kitti(*folders([[CAR]] * 300, [[f"{CAR} 0.9"]] * 299 + [[CAR]]))


def test_paths_may_be_given_as_text(folders, tmp_path):
    truth, results = folders([[CAR]] * 3, [[f"{CAR} 0.9"]] * 3)
    (tmp_path / "val.txt").write_text("000001\n000002\n")
    scores = score_kitti(str(truth), str(results), str(tmp_path / "val.txt"))
    assert scores == score_kitti(truth, results, ["1", "2"]) != score_kitti(truth, results)


def test_results_are_found_where_the_official_evaluator_wants_them(folders):
    truth, results = folders([[CAR]] * 41, [])
    write(results / "data", [[f"{CAR} 0.9"]] * 41)
    (results / "stats_car_detection.txt").write_text("1.0 " * 41)
    scores = score_kitti(truth, results)
    assert (scores.classes["Car"]["3d"].r40[0], scores.notes) == (100, ())


def test_dont_care_rows_among_the_results_do_not_stop_orientation(folders):
    rows = [CAR, "DontCare -1 -1 -10 500 100 560 150 -1 -1 -1 -1000 -1000 -1000 -10"]
    scores = score_kitti(*folders([rows] * 41, [[f"{row} 1" for row in rows]] * 41))
    assert (scores.classes["Car"]["aos"].r40[0], scores.notes) == (100, ())
