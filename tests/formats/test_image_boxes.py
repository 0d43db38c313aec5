import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from lidarloop import formats
from lidarloop.errors import InputError
from lidarloop.scene import Observations
from tests.formats import layouts
from tests.formats.layouts import kitti_row, put

LTRB = [300, 90, 600, 180]
YOLO = "1 0.375 0.375 0.25 0.25"
PERCENT = {"x": 25, "y": 25, "width": 25, "height": 25, "rectanglelabels": ["Car"]}
CVAT_BOX = 'xtl="300" ytl="90" xbr="600" ybr="180"'


def logs_of(path):
    return [recording.log for recording in formats.read(path)]


@pytest.fixture(scope="module")
def lone(tmp_path_factory):
    return logs_of(layouts.kitti_object(tmp_path_factory.mktemp("object")))


@pytest.fixture(scope="module")
def drives(tmp_path_factory):
    root = tmp_path_factory.mktemp("tracking")
    return logs_of(layouts.kitti_tracking(layouts.kitti_tracking(root, "0000"), "0001"))


def coco(name="000001.png", bbox=(300, 90, 300, 90), size=(1200, 360), **more):
    return json.dumps(
        {
            "images": [{"id": 5, "file_name": name, "width": size[0], "height": size[1]}],
            "categories": [{"id": 0, "name": "Van"}, {"id": 17, "name": "Car"}],
            "annotations": [{"id": 9, "image_id": 5, "category_id": 17, "bbox": bbox} | more],
        }
    )


def cvat(shape):
    image = f'<image id="0" name="000001.png" width="1200" height="360">{shape}</image>'
    return f'<?xml version="1.0"?><annotations>{image}</annotations>'


def studio(value, image="/data/upload/3/8a7b6c5d-000001.png"):
    region = {"original_width": 1200, "original_height": 360, "value": value}
    notes = [{"result": [region]}, {"result": [], "was_cancelled": True}]
    return json.dumps([{"data": {"image": image}, "annotations": notes}])


def read(folder, files, logs):
    for name, text in files.items():
        put(folder / name, text)
    return formats.read_image_boxes(folder, logs)


ONE_CAR = {
    "kitti": {"000001.txt": f"{kitti_row(ltrb=LTRB)}\n{kitti_row(category='DontCare')}\n"},
    "coco": {"annotations/instances.json": coco()},
    "coco, resized": {"a.json": coco(bbox=(150, 30, 150, 30), size=(600, 120))},
    "coco, no size": {"a.json": coco(size=(0, None))},
    "yolo": {"000001.txt": YOLO + "\n", "classes.txt": "Van\nCar\n"},
    "yolo, decimal commas": {"000001.txt": YOLO.replace(".", ","), "classes.txt": "Van\nCar"},
    "yolo, score": {"obj_train_data/000001.txt": YOLO + " 0.8", "obj.names": "Van\nCar"},
    "yolo, polygon": {"000001.txt": "1 .25 .3 .4 .25 .5 .5", "classes.txt": "Van\nCar"},
    "yolo, yaml list": {
        "train/labels/000001_png.rf.0a1b.txt": YOLO,
        "data.yaml": "nc: 2\nnames: ['Van',\n  \"Car\"]  # two\n",
        "README.roboflow.txt": "Exported on Monday",
    },
    "yolo, yaml mapping": {
        "labels/train/000001.txt": YOLO,
        "data.yaml": "names:\n  # ours\n  1: Car\n  0: Van\npath: .\n",
        "train.txt": "images/train/000001.png",
    },
    "yolo, yaml block": {"000001.txt": YOLO, "data.yaml": "names:\n- Van\n- 'Car'\nnc: 2\n"},
    "cvat": {"annotations.xml": cvat(f'<tag label="day"/><box label="Car" {CVAT_BOX}/>')},
    "coco, from a data frame": {"a.json": coco(image_id=5.0, category_id=17.0, attributes=["a"])},
    "coco, turned": {"a.json": coco(bbox=(405, -15, 90, 300), attributes={"rotation": 90.0})},
    "kitti, quoted": {"000001.txt": '"Car",0,0,0,300,90,600,180,0,0,0,0,0,0,0'},
    "yolo, key points": {"000001.txt": f"{YOLO} 0.3 0.3 2 0 0 0", "classes.txt": "Van\nCar"},
    "yolo, key points in pairs": {
        "labels/train/000001.txt": f"{YOLO} 0.3 0.3 0.4 0.4",
        "data.yaml": "kpt_shape: [2, 2]\nnames: [Van, Car]\n",
    },
    "yolo, hidden key points": {
        "labels/train/000001.txt": f"{YOLO} 0.3 0.3 1 0 0 0",
        "data.yaml": "kpt_shape:\n- 2\n- 3\nnames: [Van, Car]\n",
    },
    "yolo, any subset": {
        "labels/Validation/000001.txt": YOLO,
        "data.yaml": "Validation: Validation.txt\nnames: [Van, Car]\n",
        "Validation.txt": "data/images/Validation/000001.png\n",
    },
    "cvat, polygon": {"a.xml": cvat('<polygon label="Car" points="300,99;400,90;600,180"/>')},
    "cvat, turned": {
        "a.xml": cvat('<box label="Car" xtl="405" ytl="-15" xbr="495" ybr="285" rotation="90"/>')
    },
    "label studio": {"a.json": studio(PERCENT)},
    "label studio, turned": {
        "a.json": studio(PERCENT | {"x": 50, "width": 7.5, "height": 250 / 3, "rotation": 90})
    },
    "label studio, local": {"a.json": studio(PERCENT, "/data/local-files/?d=my%20x%5C000001.png")},
    "label studio, min": {
        "a.json": json.dumps([{"image": "s3://b/000001.jpg", "label": [PERCENT]}])
    },
}


@pytest.mark.parametrize("windows", [False, True])
@pytest.mark.parametrize("files", ONE_CAR.values(), ids=ONE_CAR)
def test_every_format_gives_the_same_box(tmp_path, lone, files, windows):
    if windows:
        files = {n.upper(): "\ufeff" + text.replace("\n", "\r\n") for n, text in files.items()}
        files |= {".DS_Store": b"\xff", "__MACOSX/._000001.txt": b"\xff"}
    found = read(tmp_path, files, lone)
    assert found.rejected == []
    [image] = found.images
    assert (image.log, image.camera, image.timestamp_ns) == ("000001", "image_2", 0)
    assert (image.boxes.category.tolist(), image.boxes.actor.tolist()) == (["Car"], [""])
    assert image.boxes.ltrb[0] == pytest.approx(LTRB)


def test_a_trackers_score_and_id_are_no_corner_of_a_yolo_polygon(tmp_path, lone):
    outline = "1 .25 .25 .5 .25 .5 .5 .25 .5"
    files = {"000000.txt": f"{outline} 0.9 1\n", "classes.txt": "Van\nCar"}
    [untracked] = read(tmp_path, files, lone).images
    assert untracked.boxes.ltrb[0] == pytest.approx([300, 90, 1080, 360])
    images = read(tmp_path, {"000001.txt": f"{outline} 0.8 2\r\n"}, lone).images
    assert [image.boxes.actor.tolist() for image in images] == [["1"], ["2"]]
    assert [image.boxes.ltrb.tolist() for image in images] == [[LTRB], [LTRB]]


def test_boxes_are_never_scaled_to_a_size_that_is_only_estimated(tmp_path):
    logs = logs_of(layouts.kitti_object(tmp_path / "data", images=False))
    [image] = read(tmp_path / "coco", {"a.json": coco(size=(1250, 400))}, logs).images
    assert image.boxes.ltrb.tolist() == [LTRB]
    with pytest.raises(InputError, match="size is unknown"):
        read(tmp_path / "yolo", ONE_CAR["yolo"], logs)


def test_bad_boxes_are_named_by_row_and_good_ones_kept_unchanged(tmp_path, lone):
    bad = [(9, 1, 5, 8), (5, 5, 5, 9), (np.nan, 1, 5, 8), (1200, 1, 1300, 8)]
    overhanging = (-20.123456, 5, 40, 400)
    rows = "\n".join(kitti_row(ltrb=ltrb) for ltrb in (*bad, overhanging))
    found = read(tmp_path, {"000000.txt": rows, "000002.txt": "", "000009.txt": kitti_row()}, lone)
    assert [(image.log, len(image.boxes)) for image in found.images] == [
        ("000000", 1),
        ("000002", 0),
    ]
    assert tuple(found.images[0].boxes.ltrb[0]) == overhanging
    assert found.images[0].boxes.origin[0].endswith("000000.txt, line 5")
    *boxes, image = found.rejected
    causes = ("inverted", "empty", "not finite", "outside the image")
    for line, (message, cause) in enumerate(zip(boxes, causes, strict=True), start=1):
        assert f"000000.txt, line {line}: " in message
        assert cause in message.rpartition(": the box")[2]
    assert "000009 matches no frame" in image


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"a.json": coco(bbox=[1, 2, 3])}, "annotation 1 (id 9): its bbox is not four numbers"),
        ({"a.json": coco(category_id=3)}, "no category has the id 3"),
        ({"a.json": coco(image_id=6)}, "no image has the id 6"),
        ({"a.json": coco(iscrowd=1)}, "it marks a crowd"),
        ({"000001.txt": YOLO, "classes.txt": "Van"}, "line 1: the list of classes has no number 1"),
        ({"000001.txt": "0 450 135 300 90", "classes.txt": "Van"}, "lies outside the image"),
        ({"a.json": coco(bbox=(0.25, 0.25, 0.25, 0.25))}, "not shares of the image"),
        ({"a.xml": cvat('<mask label="Car"/>')}, "shape 1: this mask is not"),
        ({"a.json": studio(PERCENT | {"rectanglelabels": []})}, "task 1, region 1: "),
    ],
)
def test_a_row_that_gives_no_box_is_reported(tmp_path, lone, files, message):
    found = read(tmp_path, files, lone)
    assert [message in rejection for rejection in found.rejected] == [True]
    assert sum(len(image.boxes) for image in found.images) == 0


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        ({"a.json": coco()[:-9]}, "a.json is not a valid COCO file"),
        ({"a.json": coco().replace("categories", "kinds")}, "lacks 'categories'"),
        ({"a.json": "{}"}, "no 2D boxes in a known format"),
        ({"a.xml": cvat("<box")}, "a.xml is not a valid CVAT file"),
        ({"a.json": coco(), "000001.txt": kitti_row()}, "several formats"),
        ({"000001.txt": YOLO}, "no names for their classes"),
        ({"000001.txt": f"{YOLO}\n1 0.5", "classes.txt": "a\nb"}, "line 2: not a YOLO row"),
        ({"000001.txt": YOLO + " 0,5", "classes.txt": "a\nb"}, "line 1: not a YOLO row"),
        ({"000000.txt": kitti_row(), "000001.txt": "Car 1 2"}, "000001.txt, line 1: 3 columns"),
    ],
)
def test_an_unusable_file_is_an_error(tmp_path, lone, files, cause):
    with pytest.raises(InputError, match=cause):
        read(tmp_path, files, lone)


@pytest.mark.parametrize(
    "name",
    [
        "0001/000002.png",
        "C:\\kitti\\image_02\\0001\\000002.JPG",
        "0001_000002",
        "5f3a-0001-000002.jpeg",
        "0001_000002_png.rf.9c.jpg",
    ],
)
def test_a_name_picks_its_sequence_and_never_falls_back_on_another(tmp_path, drives, name):
    [image] = read(tmp_path, {"a.json": coco(name)}, drives).images
    assert (image.log, image.timestamp_ns) == ("0001", 200_000_000)
    assert read(tmp_path, {}, drives[:1]).images == []


def test_namesakes_are_never_guessed(tmp_path, drives):
    found = read(tmp_path / "one", {"a.json": coco("000002.png")}, drives)
    assert found.images == []
    assert "could be in training/image_02/0000 or in training/image_02/0001" in found.rejected[0]
    assert read(tmp_path / "one", {}, drives[1:]).images[0].log == "0001"
    assert read(tmp_path / "two", {"0001.json": coco("000002.png")}, drives).images[0].log == "0001"
    assert (
        read(tmp_path / "three", {"a.json": coco("image_03/0001/000002.png")}, drives).images == []
    )


def test_an_argoverse_image_gives_its_camera_and_its_own_time(tmp_path):
    logs, time = logs_of(layouts.argoverse(tmp_path / "log")), layouts.START_NS + 20_000_000
    [image] = read(
        tmp_path / "boxes", {"a.json": coco(f"rear/{time}.jpg", track_id=4)}, logs
    ).images
    assert (image.camera, image.timestamp_ns, image.boxes.actor[0]) == ("rear", time, "4")


def test_tracking_rows_give_frames_and_tracks(tmp_path, drives, lone):
    rows = "\n".join(f"{start} {kitti_row()}" for start in ("2 7", "2 -1", "2 -1", "2 7", "9 7"))
    found = read(tmp_path, {"0000.txt": "", "0001.txt": rows}, drives)
    summary = [(i.log, i.timestamp_ns, i.boxes.actor.tolist()) for i in found.images]
    assert summary == [("0000", 0, []), ("0001", 200_000_000, ["7", "", ""])]
    assert "line 4" in found.rejected[0]
    assert "line 5: frame 9 matches no frame of 0001" in found.rejected[1]
    assert read(tmp_path, {}, lone).images == []


def test_cvat_tracks_count_the_frames_of_the_log_that_the_task_names(tmp_path, drives):
    size = "<original_size><width>600</width><height>180</height></original_size>"
    boxes = f'<box frame="1" outside="0" {CVAT_BOX}/><box frame="2" outside="1" {CVAT_BOX}/>'
    meta = f"<meta><task><name>drive 0001</name>{size}</task></meta>"
    text = f'<annotations>{meta}<track id="3" label="Car">{boxes}</track></annotations>'
    [image] = read(tmp_path, {"a.xml": text}, drives).images
    assert (image.log, image.timestamp_ns, image.boxes.actor[0]) == ("0001", 100_000_000, "3")
    assert image.boxes.ltrb.tolist() == [[600, 180, 1200, 360]]
    assert "could be in" in read(tmp_path, {"a.xml": text.replace("0001", "x")}, drives).rejected[0]


@pytest.mark.parametrize("name", ["kitti", "coco", "yolo", "cvat, turned", "label studio, turned"])
@given(data=st.data())
def test_a_spoilt_file_gives_sound_boxes_or_an_input_error(tmp_path_factory, lone, name, data):
    file, text = next(iter(ONE_CAR[name].items()))
    start = data.draw(st.integers(0, len(text)))
    end = start + data.draw(st.integers(0, 6))
    word = data.draw(st.sampled_from(["", "null", "[]", "NaN", "-", "1e999", '"', "\n", "0", ","]))
    files = ONE_CAR[name] | {file: text[:start] + word + text[end:]}
    try:
        found = read(tmp_path_factory.getbasetemp() / name, files, lone)
    except InputError:
        return
    for image in found.images:
        assert np.isfinite(image.boxes.ltrb).all()
        assert (image.boxes.ltrb[:, 2:] > image.boxes.ltrb[:, :2]).all()


@pytest.mark.parametrize(
    ("name", "boxes", "count"),
    [
        ("kitti-object", "boxes-drawn.json", 426 + 25),
        ("kitti-object", "boxes-projected", 709),
        ("kitti-tracking", "boxes-projected", 960),
    ],
)
def test_every_real_box_finds_its_frame(real_data, name, boxes, count):
    found = formats.read_image_boxes(real_data / name / boxes, logs_of(real_data / name))
    assert found.rejected == []
    assert sum(len(image.boxes) for image in found.images) == count


def test_an_export_is_read_from_its_zip_and_named_by_it(tmp_path, lone):
    put(tmp_path / "export/obj_train_data/000001.txt", f"{YOLO}\n1 0.5 0.5 0 0")
    put(tmp_path / "export/obj.names", "Van\nCar")
    archive = Path(shutil.make_archive(str(tmp_path / "job"), "zip", tmp_path, "export"))
    found = formats.read_image_boxes(archive, lone)
    [image], place = found.images, f"{archive}/export/obj_train_data/000001.txt"
    assert image.boxes.ltrb.tolist() == [LTRB]
    assert image.boxes.origin.tolist() == [f"{place}, line 1"]
    assert found.rejected[0].startswith(f"{place}, line 2")


def test_boxes_on_converted_pictures_find_images_that_are_off_their_sweeps(real_data, tmp_path):
    [log] = logs_of(real_data / "argoverse")
    [camera] = (name for name in log.cameras if log.images(name))
    only = formats.LabelledLog(log, Observations.empty(), only_ns=log.timestamps_ns[3:4])
    formats.write_data_set("sustech", [only], tmp_path)
    [picture] = tmp_path.rglob("*.jpg")
    path = put(tmp_path / "boxes.json", coco(picture.name, size=(0, 0)))
    [image] = formats.read_image_boxes(path, [log]).images
    assert image.timestamp_ns != log.timestamps_ns[3]
    assert picture.read_bytes() == log.images(camera)[image.timestamp_ns].path.read_bytes()


def test_a_copy_of_an_image_adds_no_boxes_but_a_file_of_another_class_does(tmp_path, lone):
    put(tmp_path / "a.json", coco("000001_png.rf.aa.jpg"))
    put(tmp_path / "b.json", coco("000001_png.rf.bb.jpg", bbox=(600, 90, 300, 90)))
    put(tmp_path / "c.json", coco(category_id=0))
    found = formats.read_image_boxes(tmp_path, lone)
    assert found.images[0].boxes.category.tolist() == ["Car", "Van"]
    [message] = found.rejected
    assert "b.json, image 1: its image is labelled already" in message


def test_a_label_studio_task_that_nobody_finished_is_not_an_empty_image(tmp_path, lone):
    task = {"data": {"image": "000001.png"}, "annotations": [{"was_cancelled": True, "result": []}]}
    found = formats.read_image_boxes(put(tmp_path / "a.json", json.dumps([task])), lone)
    assert (found.images, len(found.rejected)) == ([], 1)


def test_cvat_tracks_over_some_of_the_pictures_are_not_taken_for_the_first_ones(tmp_path, drives):
    meta = "<meta><task><name>0001</name><size>2</size><mode>annotation</mode></task></meta>"
    track = f'<track id="3" label="Car"><box frame="1" {CVAT_BOX}/></track>'
    path = put(tmp_path / "a.xml", f"<annotations>{meta}{track}</annotations>")
    [message] = formats.read_image_boxes(path, drives).rejected
    assert "export it as CVAT for images" in message
