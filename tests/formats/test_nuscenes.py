import json
import shutil

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from lidarloop import formats
from lidarloop.errors import InputError
from lidarloop.scene import IGNORED, Classes
from tests.formats import layouts
from tests.formats.layouts import CAR, CAR_POINTS, put

START_US = 1_532_402_927_000_000
KEYS = (0, 9, 20)
"""Of 21 sweeps at 20 Hz. The second key frame comes early, as real ones do."""


def placed(xyz, yaw):
    wxyz = Rotation.from_euler("z", yaw).as_quat(scalar_first=True)
    return {"translation": list(map(float, xyz)), "rotation": wxyz.tolist()}


def nuscenes(root, tables="v1.0-mini"):
    """One car, and two bicycles of which one is ridden. The LiDAR has x to the right."""
    mount = np.array([1, 0, 1.8])
    names = ["vehicle.car", "vehicle.bicycle", "vehicle.bicycle"]
    rows = {
        "scene": [{"token": "s", "name": "scene-0001"}],
        "sample": [{"token": f"k{n}", "scene_token": "s"} for n in KEYS],
        "sensor": [{"token": "l", "channel": "LIDAR_TOP", "modality": "lidar"}],
        "calibrated_sensor": [{"token": "m", "sensor_token": "l", **placed(mount, -np.pi / 2)}],
        "category": [{"token": name, "name": name} for name in names[:2]],
        "attribute": [
            {"token": str(n), "name": f"cycle.{w}_rider"} for n, w in ((1, "with"), (2, "without"))
        ],
        "instance": [{"token": f"i{n}", "category_token": name} for n, name in enumerate(names)],
        "sample_annotation": [
            {
                "token": f"a{key}-{n}",
                "sample_token": f"k{key}",
                "instance_token": f"i{n}",
                "attribute_tokens": [str(n)] if n else [],
                "size": [CAR["size"][1], CAR["size"][0], CAR["size"][2]],
                **placed(np.add(CAR["centre"], [0, 30 * n, 0]), CAR["yaw"]),
            }
            for key in KEYS
            for n in range(3)
        ],
        "ego_pose": [],
        "sample_data": [],
    }
    for n in range(21):
        position, yaw = np.array([n / 2, 0, 0]), n / 50
        in_ego = Rotation.from_euler("z", -yaw).apply(layouts.points() - position)
        points = Rotation.from_euler("z", np.pi / 2).apply(in_ego - mount)
        name = f"{'samples' if n in KEYS else 'sweeps'}/LIDAR_TOP/{n}.pcd.bin"
        put(root / name, np.c_[points, np.tile([51, 3], (len(points), 1))].astype("<f4").tobytes())
        rows["ego_pose"].append({"token": f"e{n}", **placed(position, yaw)})
        rows["sample_data"].append(
            {
                "token": f"d{n}",
                "sample_token": f"k{min(key for key in KEYS if key >= n)}",
                "ego_pose_token": f"e{n}",
                "calibrated_sensor_token": "m",
                "timestamp": START_US + 50_000 * n,
                "is_key_frame": n in KEYS,
                "filename": name,
            }
        )
    for table, entries in rows.items():
        put(root / tables / f"{table}.json", json.dumps(entries[::-1]))
    return root


@pytest.mark.parametrize("tables", ["v1.0-mini", "annotation"])
def test_scenes_are_the_labelled_frames_and_boxes_hold_their_points(tmp_path, tables):
    [recording] = formats.read(nuscenes(tmp_path / "données", tables).parent)
    log, truth = recording.log, recording.truth()
    assert (log.id, len(log.timestamps_ns)) == ("scene-0001", 21)
    assert [scene.timestamp_ns for scene in log.scenes()] == truth.timestamps_ns.tolist()
    assert len(log.scenes()) == 3
    for scene in log.scenes():
        labels, sweep = truth.observations.labels(scene, Classes()), scene.sweep()
        assert dict(zip(labels.actor, labels.class_index, strict=True)) == {
            "i0": 0,
            "i1": 2,
            "i2": IGNORED,
        }
        car = labels[labels.actor == "i0"]
        assert car.boxes.count_points(sweep.points).tolist() == [CAR_POINTS]
        assert not car.moving.any()
        assert sweep.intensity == pytest.approx(0.2)
    assert truth.coverage(int(log.timestamps_ns[1])).is_empty


def test_key_frames_alone_will_do_and_a_lost_one_is_noted(tmp_path):
    shutil.rmtree(nuscenes(tmp_path) / "sweeps")
    [recording] = formats.read(tmp_path)
    assert (len(recording.log.timestamps_ns), recording.notes) == (3, ())
    (tmp_path / "samples/LIDAR_TOP/9.pcd.bin").unlink()
    [note] = formats.read(tmp_path)[0].notes
    assert (note.code, "9.pcd.bin" in note.message) == ("missing-file", True)


def test_the_test_split_is_unlabelled_and_not_empty(tmp_path):
    put(nuscenes(tmp_path, "v1.0-test") / "v1.0-test/sample_annotation.json", "[]")
    assert formats.read(tmp_path)[0].truth is None


def test_tables_with_wrong_values_are_read_or_refused_but_never_crash(tmp_path):
    rng, refused = np.random.default_rng(0), 0
    paths = sorted((nuscenes(tmp_path) / "v1.0-mini").iterdir())
    wrongs = [None, "x", "", [], {}, -1, 1e30, float("nan"), [0, 0, 0], [0, 0, 0, 0], [[]]]
    for _ in range(250):
        path = paths[rng.integers(len(paths))]
        rows = json.loads(clean := path.read_text())
        row = rows[rng.integers(len(rows))]
        row[str(rng.choice(list(row)))] = wrongs[rng.integers(len(wrongs))]
        put(path, json.dumps(rows))
        try:
            [recording] = formats.read(tmp_path)
            assert np.isfinite(recording.truth().observations.boxes.centre).all()
            recording.log.scenes()[0].sweep()
        except InputError as error:
            refused += str(tmp_path) in str(error)
        put(path, clean)
    assert refused > 50


def test_the_real_frame_agrees_with_its_own_count_of_points(real_data):
    root = real_data / "formats/nuscenes-one-frame"
    [recording] = formats.read(root)
    [scene], seen = recording.log.scenes(), recording.truth().observations
    [row] = json.loads((root / "annotation/sample_annotation.json").read_text())
    assert seen.boxes.count_points(scene.sweep().points).tolist() == [row["num_lidar_pts"]]
    assert Classes().index_of(seen.category).tolist() == [1]
    camera, [image] = recording.log.cameras["CAM_FRONT"], recording.log.images("CAM_FRONT").values()
    assert image.read().shape[1::-1] == camera.size_px == (1600, 900)
    assert camera.project_boxes(seen.boxes)[1].all()
