"""Our files through other people's readers, and theirs through ours.

Datumaro and nuscenes-devkit are installed without their dependencies. Their readers and writers
run unchanged; only the modules that they import for pictures, masks and browsing are stood in for.
"""

import json
from dataclasses import replace

import jsonschema
import numpy as np
import pytest
from kognic.openlabel.models import OpenLabelAnnotation
from pyquaternion import Quaternion
from scipy.spatial.transform import Rotation

from lidarloop import formats
from lidarloop.formats import LabelledLog
from lidarloop.formats.pcd import write_pcd
from lidarloop.geometry import BrownConrady, Fisheye
from lidarloop.scene import Classes
from lidarloop.workflows.conversion import convert, with_truth
from tests.formats import layouts
from tests.formats.layouts import CAR, CAR_POINTS


@pytest.fixture
def drive(tmp_path):
    item = with_truth(formats.read(layouts.argoverse(tmp_path / "drive"))[0])
    boxes = replace(item.observations.boxes, angles=np.tile([0.1, -0.2, 2.5], (3, 1)))
    return replace(item, observations=replace(item.observations, boxes=boxes))


def test_datumaro_reads_our_task_and_we_read_what_it_writes(tmp_path, oracle, drive):
    formats.write_data_set("cvat", [drive], tmp_path / "ours")
    extractor = oracle("datumaro.plugins.datumaro_format.extractor").DatumaroExtractor
    task = extractor(str(tmp_path / "ours/drive/annotations/default.json"))
    assert [item.id for item in task] == sorted(p.stem for p in tmp_path.glob("ours/**/*.pcd"))
    for frame, item in enumerate(task):
        [cuboid] = item.annotations
        assert (cuboid.position, cuboid.scale) == ([20 - frame, 2, -0.9], list(CAR["size"]))
        assert Rotation.from_euler("XYZ", cuboid.rotation).as_matrix() == pytest.approx(
            drive.observations.boxes.frame_from_box.rotation[frame], abs=0.01
        )
        assert (cuboid.attributes["track_id"], cuboid.attributes["keyframe"]) == (0, True)
    converter = oracle("datumaro.plugins.datumaro_format.converter").DatumaroConverter
    converter.convert(task, str(tmp_path / "theirs"))
    back = formats.read_labels(tmp_path / "theirs", [drive.log])["drive"]
    assert (set(back.actor), set(back.category)) == ({"a-car"}, {"REGULAR_VEHICLE"})
    # Datumaro rounds to two decimals, radians too.
    assert back.boxes.corners() == pytest.approx(drive.observations.boxes.corners(), abs=0.02)


@pytest.mark.parametrize(
    ("module", "converter", "layout"),
    [
        ("datumaro_format", "DatumaroConverter", "cvat"),
        ("kitti_raw_format", "KittiRawConverter", "cvat-kitti-raw"),
    ],
)
def test_we_read_the_data_sets_that_datumaro_exports(tmp_path, oracle, module, converter, layout):
    dm, media = oracle("datumaro"), oracle("datumaro.components.media")
    write_pcd(tmp_path / "cloud.pcd", layouts.points())
    car = dm.Cuboid3d(CAR["centre"], [0, 0, CAR["yaw"]], CAR["size"], label=0)
    car.attributes["track_id"] = 1
    cloud = media.PointCloud(str(tmp_path / "cloud.pcd"))
    items = [
        dm.DatasetItem(f"frame_{n}", media=cloud, annotations=[car][n:], attributes={"frame": n})
        for n in range(2)
    ]
    task = dm.Dataset.from_iterable(items, ["car"], media_type=media.PointCloud)
    writer = getattr(oracle(f"datumaro.plugins.{module}.converter"), converter)
    writer.convert(task, str(tmp_path / "theirs"), save_media=True)
    assert formats.layout_of(tmp_path / "theirs") == layout
    [recording] = formats.read(tmp_path / "theirs")
    truth = recording.truth()
    assert truth.timestamps_ns.tolist() == [0, 100_000_000]
    points = recording.log.sweep(0).points
    assert truth.observations.boxes.count_points(points).tolist() == [CAR_POINTS]


@pytest.fixture
def openlabel_files(tmp_path, drive):
    """A sequence with two kinds of lens, and lone frames of which one is unlabelled."""
    lenses = zip(drive.log.cameras.items(), (BrownConrady(0.1), Fisheye(0.1)), strict=True)
    log = replace(drive.log, cameras={n: replace(c, lens=lens) for (n, c), lens in lenses})
    formats.write_data_set("openlabel", [replace(drive, log=log)], tmp_path / "out")
    (layouts.kitti_object(tmp_path / "kitti") / "training/label_2/000001.txt").unlink()
    convert(tmp_path / "kitti", tmp_path / "out/lone", "openlabel")
    return [tmp_path / "out" / task / "openlabel.json" for task in ("drive", "lone/frames")]


def test_kognic_reads_our_openlabel_and_finds_its_media(openlabel_files, drive):
    parsed = [OpenLabelAnnotation.model_validate_json(f.read_text()) for f in openlabel_files]
    for file, annotation in zip(openlabel_files, parsed, strict=True):
        for frame in annotation.openlabel.frames.values():
            assert all(
                (file.parent / s.uri).exists() for s in frame.frame_properties.streams.values()
            )
    [cuboid] = parsed[0].openlabel.frames["0"].objects["0"].object_data.cuboid
    assert (*cuboid.val[:3], *cuboid.val[7:]) == (*CAR["centre"], *CAR["size"])
    assert Rotation.from_quat(cuboid.val[3:7]).as_matrix() == pytest.approx(
        drive.observations.boxes.frame_from_box.rotation[0]
    )


def test_our_openlabel_passes_the_standard_s_schema(real_data, openlabel_files):
    path = real_data / "formats/openlabel/openlabel_json_schema-v1.0.0.json"
    validator = jsonschema.Draft7Validator(json.loads(path.read_text(encoding="utf-8")))
    for file in openlabel_files:
        validator.validate(json.loads(file.read_text()))


def results_in(folder, oracle):
    box = oracle("nuscenes.eval.detection.data_classes").DetectionBox
    return oracle("nuscenes.eval.common.loaders").load_prediction(
        str(folder / "results.json"), 500, box
    )[0]


def test_the_devkit_reads_our_results_in_the_world_frame(tmp_path, oracle, drive):
    seen = drive.observations[[0, 1] + [1] * 500]
    centre = seen.boxes.centre.copy()
    centre[1, 1] += 0.5  # In 0.1 s.
    seen = replace(
        seen,
        boxes=replace(seen.boxes, centre=centre),
        actor=np.array(["a", "a"] + [""] * 500),
        confidence=np.array([1, 1] + [0.1] * 500),
    )
    dropped = formats.write_labels("nuscenes", [LabelledLog(drive.log, seen)], tmp_path)
    assert dropped == {"boxes past a sample's best 500": 1}
    results = results_in(tmp_path, oracle)
    assert [len(results[token]) for token in results.sample_tokens] == [1, 500, 0]
    car = results.all[0]
    assert (car.detection_name, car.size) == ("car", (1.8, 4.0, 1.5))
    assert [*car.translation, *car.velocity] == pytest.approx([520, 302, -0.9, 0, 5])
    assert Quaternion(car.rotation).rotation_matrix == pytest.approx(
        seen.boxes.frame_from_box.rotation[0]
    )


def test_a_cyclist_is_a_ridden_bicycle_and_comes_back_a_cyclist(tmp_path, oracle, drive):
    seen = replace(drive.observations, category=np.array(["Cyclist", "BICYCLE", "Van"]))
    formats.write_labels("nuscenes", [LabelledLog(drive.log, seen)], tmp_path)
    assert [
        (box.detection_name, box.attribute_name) for box in results_in(tmp_path, oracle).all
    ] == [
        ("bicycle", "cycle.with_rider"),
        ("bicycle", ""),
        ("car", ""),
    ]
    back = formats.read_labels(tmp_path, [drive.log])["drive"]
    assert Classes().index_of(back.category).tolist() == Classes().index_of(seen.category).tolist()


def test_results_for_nuscenes_itself_repeat_its_tokens_and_boxes(tmp_path, oracle, real_data):
    data = real_data / "formats/nuscenes-one-frame"
    convert(data, tmp_path / "out", "nuscenes")
    [true] = json.loads((data / "annotation/sample_annotation.json").read_text())
    [ours] = results_in(tmp_path / "out", oracle)[true["sample_token"]]
    assert [*ours.translation, *ours.size] == pytest.approx(true["translation"] + true["size"])
    assert (
        Quaternion.absolute_distance(Quaternion(ours.rotation), Quaternion(true["rotation"])) < 1e-6
    )
