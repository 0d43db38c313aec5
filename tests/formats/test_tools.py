"""What labelling tools hand back, as they and people write it."""

import json
from contextlib import suppress
from dataclasses import replace
from functools import reduce
from operator import getitem

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from lidarloop import formats
from lidarloop.errors import InputError
from lidarloop.formats import cuboids, openpcdet
from lidarloop.formats.frames import frames_at
from lidarloop.formats.pcd import write_pcd
from lidarloop.geometry import Boxes
from lidarloop.scene import Observations
from lidarloop.workflows.conversion import with_truth
from tests.formats import layouts
from tests.formats.layouts import CAR, CAR_POINTS, put

ANGLES = [0.2, -0.3, 1.0]


def cvat(*shapes):
    cuboid = {"type": "cuboid_3d", "label_id": 0, "position": [1, 2, 3], "rotation": ANGLES}
    item = {
        "id": "ds0/pointcloud/f",
        "annotations": [cuboid | {"scale": [4, 2, 1]} | s for s in shapes],
    }
    return {"categories": {"label": {"labels": [{"name": "car"}]}}, "items": [item]}


def sustech(**changes):
    parts = {"position": [1, 2, 3], "rotation": ANGLES, "scale": [4, 2, 1]} | changes
    psr = {name: dict(zip("xyz", values, strict=True)) for name, values in parts.items()}
    return {"psr": psr, "obj_type": "Car", "obj_id": 7}


def openlabel(values=(1, 2, 3, *ANGLES, 4, 2, 1), system="top"):
    shifted = {"quaternion": [0, 0, 0, 1], "translation": [1, 0, 2]}
    turned = {"euler_angles": [np.pi / 2, 0, 0], "translation": [100, 0, 0]}
    move = {"src": "car", "dst": "map", "transform_src_to_dst": turned}
    cuboid = {"name": "box", "coordinate_system": system, "val": list(values)}
    frame = {"frame_properties": {"transforms": {"m": move}}}
    content = {
        "coordinate_systems": {"top": {"parent": "car", "pose_wrt_parent": shifted}},
        "streams": {"top": {"type": "lidar"}},
        "objects": {"5": {"name": "x", "type": "Car"}},
        "frames": {"0": frame | {"objects": {"5": {"object_data": {"cuboid": [cuboid]}}}}},
    }
    return {"openlabel": content}


def delivered(folder, document):
    [frame] = formats.read_delivery(put(folder / "f.json", json.dumps(document)))
    return frame


@pytest.mark.parametrize(
    ("document", "order"),
    [(cvat({}), "XYZ"), ([sustech()], "XYZ"), ({"objs": [sustech()]}, "XYZ"), (openlabel(), "xyz")],
)
def test_angles_are_taken_in_each_tool_s_own_order(tmp_path, document, order):
    boxes = delivered(tmp_path, document).labels.boxes
    assert boxes.frame_from_box.rotation[0] == pytest.approx(
        Rotation.from_euler(order, ANGLES).as_matrix()
    )
    assert [*boxes.centre[0], *boxes.size[0]] == [1, 2, 3, 4, 2, 1]


def test_an_openlabel_cuboid_is_brought_from_the_map_to_the_lidar(tmp_path):
    north = (98, 11, 2, 0, 0, np.sqrt(0.5), np.sqrt(0.5), 4, 2, 1)
    boxes = delivered(tmp_path, openlabel(north, "map")).labels.boxes
    assert [*boxes.centre[0], *boxes.angles[0]] == pytest.approx([10, 2, 0, 0, 0, 0])
    [cause] = delivered(tmp_path, openlabel(north, "moon")).rejected
    assert "no transform leads from moon to top" in cause


def test_a_frames_own_openlabel_transform_beats_a_fixed_one_in_either_direction(tmp_path):
    document = openlabel((11, 2, 5, 0, 0, 0, 4, 2, 1), "car")
    shifted = {"quaternion": [0, 0, 0, 1], "translation": [-8, 0, -2]}
    transforms = document["openlabel"]["frames"]["0"]["frame_properties"]["transforms"]
    transforms["car_to_top"] = {"src": "car", "dst": "top", "transform_src_to_dst": shifted}
    assert delivered(tmp_path, document).labels.boxes.centre.tolist() == [[3, 2, 3]]


@pytest.mark.parametrize(("size", "kept"), [((4, 2, 1), ["DontCare"]), ((-1000,) * 3, [])])
def test_an_openlabel_dontcare_cuboid_is_kept_unless_it_is_a_placeholder(tmp_path, size, kept):
    document = openlabel((1, 2, 3, 0, 0, 0, *size))
    document["openlabel"]["objects"]["5"]["type"] = "DontCare"
    frame = delivered(tmp_path, document)
    assert (frame.labels.category.tolist(), frame.rejected) == (kept, ())


@pytest.mark.parametrize("name", ["car\ud83d", "\ude97car", "\\\ud83d", "\ude97\ud83d"])
def test_half_of_a_character_in_a_name_is_refused(tmp_path, name):
    with pytest.raises(InputError, match=r"f\.json .*hex escape at line 1"):
        delivered(tmp_path, [sustech() | {"obj_type": name}])


@pytest.mark.parametrize("name", ["\N{AUTOMOBILE}", r"C:\ud83d"])
def test_a_whole_character_or_a_backslash_in_a_name_is_kept(tmp_path, name):
    assert delivered(tmp_path, [sustech() | {"obj_type": name}]).labels.category.tolist() == [name]


@pytest.mark.parametrize("name", formats.TOOLS)
def test_an_empty_frame_comes_back_and_an_unlabelled_one_does_not(tmp_path, name):
    item = with_truth(formats.read(layouts.argoverse(tmp_path / "data"))[0])
    labels = (item.observations[:1], Observations.empty(), None)
    frames = [
        replace(frame, name=f"task.{number}", labels=labels[number])
        for number, frame in enumerate(frames_at(item.log, item.log.timestamps_ns))
    ]
    formats.write_task(name, frames, tmp_path / "wrapped" / "task", ["unused"])
    put(tmp_path / "wrapped/.DS_Store", b"\0")
    put(tmp_path / "wrapped/notes.json", '{"from": "the vendor"}')
    back = formats.read_delivery(tmp_path / "wrapped")
    assert {f.name: f.labels.actor.tolist() for f in back} == {"task.0": ["a-car"], "task.1": []}


def test_cvat_tracks_end_where_they_are_outside_and_a_copied_box_is_another_actor(tmp_path):
    attributes = [
        {"track_id": 3, "actor": 12.0},
        {"track_id": 4, "actor": 12.0},
        {"track_id": 5, "outside": True},
        {"track_id": 6, "actor": ""},
        {},
    ]
    frame = delivered(tmp_path, cvat(*({"attributes": a} for a in attributes), {"type": "label"}))
    assert (frame.name, frame.labels.actor.tolist()) == ("f", ["12", "track-4", "track-6", "f#5"])


def test_a_bad_box_is_rejected_by_its_place_and_the_others_are_kept(tmp_path):
    boxes = [sustech(), sustech(scale=[0, 1, 1]), sustech(position=[np.nan, 0, 0]), {"obj_id": 1}]
    frame = delivered(tmp_path, [*boxes, sustech(scale=["-4", "2", "1"])])
    assert frame.labels.boxes.size.tolist() == [[4, 2, 1]] * 2
    assert frame.labels.actor.tolist() == ["7", "f#5"]
    assert [cause.split(", ", 2)[2] for cause in frame.rejected] == [
        "box 2: one of its sizes is zero.",
        "box 3: a number is not finite, or is far too large.",
        "box 4: it lacks 'psr'.",
    ]
    with pytest.raises(InputError, match=r"f\.json, frame f, box 2"):
        frame.complete()


def test_files_past_the_limits_are_refused(tmp_path, monkeypatch):
    with pytest.raises(InputError, match="recursion limit"):
        formats.read_delivery(put(tmp_path / "deep.json", "[" * 100_000))
    with pytest.raises(InputError, match="over 20,000 boxes"):
        delivered(tmp_path, {"objs": [0] * 20_001})
    monkeypatch.setattr(cuboids, "MAX_FILE_BYTES", 10)
    with pytest.raises(InputError, match="Export it in parts"):
        delivered(tmp_path, [sustech()])


def places(value, path=()):
    keys = (
        value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ()
    )
    return [p for key in keys for p in [(*path, key), *places(value[key], (*path, key))]]


ODD_VALUES = [
    None,
    True,
    -1,
    1e308,
    10**400,
    float("nan"),
    "",
    "a/b",
    "\ud800",
    [],
    [[]],
    {},
    {"a": 1},
]


@pytest.mark.parametrize(
    "document",
    [cvat({"attributes": {"track_id": 1}}), {"objs": [sustech()]}, openlabel(system="map")],
    ids=formats.TOOLS,
)
def test_any_value_anywhere_gives_sound_boxes_or_a_message(tmp_path, document):
    for *parents, key in places(document):
        for value in ODD_VALUES:
            changed = json.loads(json.dumps(document))
            reduce(getitem, parents, changed)[key] = value
            with suppress(InputError):
                for frame in formats.read_delivery(put(tmp_path / "f.json", json.dumps(changed))):
                    assert np.isfinite(frame.labels.boxes.corners()).all()
                    assert (frame.labels.boxes.size > 0).all()


@given(
    st.lists(
        st.lists(
            st.sampled_from(["1", "-2.5", "0", "nan", "1e999", "Car", "é"]), min_size=7, max_size=10
        )
    )
)
def test_each_openpcdet_row_is_read_or_rejected(tmp_path_factory, rows):
    path = put(tmp_path_factory.getbasetemp() / "rows.txt", "\n".join(map(" ".join, rows)))
    frame = openpcdet.read_frame(path)
    assert len(frame.labels) + len(frame.rejected) == len(rows)
    assert np.isfinite(frame.labels.boxes.corners()).all()


@given(st.lists(st.floats(-3.14, 3.14), min_size=3, max_size=3))
def test_any_rotation_survives_the_order_of_three_js(angles):
    boxes = Boxes(np.zeros((1, 3)), np.ones((1, 3)), np.array([angles]))
    turned = Rotation.from_euler("XYZ", cuboids.xyz_angles(boxes)[0]).as_matrix()
    assert turned == pytest.approx(boxes.frame_from_box.rotation[0], abs=1e-7)


@pytest.mark.parametrize("tags", ["whl", "hwl"])
def test_either_way_in_which_cvat_misnames_sizes_is_settled_by_the_points(tmp_path, tags):
    # The labeller drew the car crosswise, so its longer side gives nothing away.
    length, width, height = CAR["size"]
    sizes = dict(zip(tags, (width, length, height), strict=True))
    pose = dict(zip(("tx", "ty", "tz"), CAR["centre"], strict=True))
    pose |= {"rx": 0, "ry": 0, "rz": CAR["yaw"] + np.pi / 2}

    def xml(**children):
        return "".join(f"<{tag}>{text}</{tag}>" for tag, text in children.items())

    poses = xml(item=xml(**pose)) + xml(item=xml(**pose, truncation=99))
    track = xml(item=xml(objectType="car", **sizes, first_frame=4, poses=poses))
    put(tmp_path / "tracklet_labels.xml", xml(root=xml(tracklets=track)))
    put(tmp_path / "frame_list.txt", "4 left 1\r\n5 left 2\r\n")
    for name in ("left 1", "left 2"):
        write_pcd(put(tmp_path / f"velodyne_points/data/{name}.pcd", ""), layouts.points())
    [recording] = formats.read(tmp_path)
    truth = recording.truth()
    assert truth.observations.boxes.count_points(layouts.points()).tolist() == [CAR_POINTS]
    assert len(truth.timestamps_ns) == 2


def test_a_sustech_extrinsic_that_is_written_column_by_column_is_refused(tmp_path):
    write_pcd(put(tmp_path / "lidar/0.pcd", ""), layouts.points())
    extrinsic = np.array([[0, -1, 0, 0], [0, 0, -1, -0.1], [1, 0, 0, -0.3], [0, 0, 0, 1]])
    stored = {"extrinsic": extrinsic.T.ravel().tolist(), "intrinsic": [7, 0, 6, 0, 7, 2, 0, 0, 1]}
    put(tmp_path / "calib/camera/front.json", json.dumps(stored))
    with pytest.raises(InputError, match=r"front\.json .* row by row"):
        formats.read(tmp_path)


@pytest.mark.parametrize("shape", [(3, 3), (3, 4)])
def test_a_sustech_camera_projects_through_its_rect_and_its_whole_intrinsic(tmp_path, shape):
    write_pcd(put(tmp_path / "lidar/0.pcd", ""), layouts.points())
    extrinsic = np.array([[0, -1, 0, 0], [0, 0, -1, -0.1], [1, 0, 0, -0.3], [0, 0, 0, 1]])
    rect, intrinsic = np.eye(4), np.zeros((3, 4))
    rect[:3, :3] = Rotation.from_euler("xyz", [0.01, -0.02, 0.03]).as_matrix()
    stated = np.array([[700, 0, 600, 45], [0, 700, 180, 0.2], [0, 0, 1, 0.003]])[:, : shape[1]]
    intrinsic[:, : shape[1]] = stated
    stored = {"extrinsic": extrinsic, "rect": rect, "intrinsic": stated}
    text = json.dumps({key: matrix.ravel().tolist() for key, matrix in stored.items()})
    put(tmp_path / "calib/camera/front.json", text)
    u, v, depth = intrinsic @ rect @ extrinsic @ [9, 2, 1, 1]
    camera = formats.read(tmp_path)[0].log.cameras["front"]
    assert camera.project(np.array([9.0, 2, 1]))[0] == pytest.approx((u / depth, v / depth))


def test_the_sustech_sample_has_points_in_every_box_and_boxes_in_every_camera(real_data):
    [recording] = formats.read(real_data / "formats/sustechpoints")
    log, seen = recording.log, recording.truth().observations
    assert (np.diff(log.timestamps_ns).tolist(), len(seen)) == ([500_000_000], 44)
    for time in log.timestamps_ns.tolist():
        boxes, points = seen.boxes[seen.timestamp_ns == time], log.sweep(time).points
        crosswise = replace(boxes, size=boxes.size[:, [1, 0, 2]])
        assert boxes.count_points(points).min() > 0
        assert boxes.count_points(points).sum() > 1.5 * crosswise.count_points(points).sum()
    for name, camera in log.cameras.items():
        assert camera.size_px == (2048, 1536)
        assert len(log.images(name)) == 2
        assert camera.rays(np.array([1024.0, 1536]))[2] < -0.4  # Its lower edge looks down.
        assert camera.project_boxes(seen.boxes)[1].any()


def test_the_cvat_kitti_raw_sample_is_read_despite_its_negative_sizes(real_data):
    [recording] = formats.read(real_data / "formats/cvat-kitti-raw")
    seen = recording.truth().observations
    assert seen.category.tolist() == ["car", "bus", "bus", "car"]
    assert seen.boxes.size[:, 2].tolist() == [1.03, 0.76, 0.76, 0.24]
    assert seen.boxes[1:2].count_points(recording.log.sweep(0).points) > 0


def test_the_openlabel_sample_gives_the_boxes_of_the_kitti_sequence_it_was_made_from(real_data):
    recordings = formats.read(real_data / "kitti-tracking")
    sample = real_data / "formats/openlabel/kitti_tracking_0012.json"
    seen = formats.read_labels(sample, [recording.log for recording in recordings])["0012"]
    log, true = recordings[1].log, recordings[1].truth().observations
    seen = seen[seen.category != "Egocar"]  # The sample adds the recording car.
    seen = seen[np.lexsort((seen.actor, seen.timestamp_ns))]
    true = true[np.lexsort((true.actor, true.timestamp_ns))]
    assert seen.category.tolist() == true.category.tolist()
    assert np.abs(seen.boxes.corners() - true.boxes.corners()).max() < 0.05  # It has two decimals.
    assert seen.boxes[seen.timestamp_ns == 0].count_points(log.sweep(0).points).min() > 0
