import io

import numpy as np
import PIL.Image
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from lidarloop import formats
from lidarloop.errors import InputError
from lidarloop.formats.frame_names import FrameName, parse_name
from lidarloop.formats.pcd import write_pcd
from lidarloop.formats.plain.poses import read_poses
from lidarloop.geometry import Fisheye
from tests.formats import layouts
from tests.formats.layouts import put

XYZ = np.array([(0.0, 0.5, 0.25), (1.0, 0.75, 0.25), (2.0, 1.25, 0.5)])
ANGLES = np.array([(0.01, -0.02, 0.3), (0.0, 0.01, 0.4), (-0.01, 0.0, 0.5)])
TURNS = Rotation.from_euler("xyz", ANGLES)
MATRICES = np.concatenate([TURNS.as_matrix(), XYZ[..., None]], axis=2).reshape(3, 12)
TIMES = ["1700000000.000000001", "1700000000.05", "1700000000.1"]
TIMES_NS = [1700000000_000000001, 1700000000_050000000, 1700000000_100000000]
CAMERA = "[cameras.front]\nintrinsics = [50, 50, 32, 24]\n"
MOUNT = "camera_from_lidar = [[0, -1, 0, 0], [0, 0, -1, -0.25], [1, 0, 0, -0.5]]\n"


def table(*columns, header="", mark=" "):
    rows = np.column_stack([np.asarray(column).astype(str) for column in columns])
    return "".join(f"{line}\n" for line in (header, *map(mark.join, rows)) if line)


TUM = table(TIMES, XYZ, TURNS.as_quat(), header="# timestamp tx ty tz qx qy qz qw")
CSV = table(TIMES, XYZ, TURNS.as_quat(), header="time,x,y,z,qx,qy,qz,qw", mark=",")
POSES = {
    "tum": TUM,
    "tum without a header": TUM.split("\n", 1)[1],
    "kitti": table(MATRICES),
    "timed 4x4": table(TIMES, MATRICES, [[0, 0, 0, 1]] * 3),
    "csv": CSV,
    "scalar first": table(
        TIMES_NS, TURNS.as_quat(scalar_first=True), XYZ, header="Stamp,QW,QX,QY,QZ,X,Y,Z", mark=","
    ),
    "degrees": table(
        range(3), XYZ * 1000, np.degrees(ANGLES),
        header="Frame\tx (mm)\ty [mm]\tz_mm\tRoll (°)\tpitch_deg\tyaw (degrees)", mark="\t",
    ),
    "names": table(
        ["2.pcd", "C:\\a\\000001.pcd", "0"], XYZ[::-1], ANGLES[::-1],
        header="file, x, y, z, roll, pitch, yaw", mark=", ",
    ),
    "frames as tum times": table([2, 0, 1], XYZ[[2, 0, 1]], TURNS.as_quat()[[2, 0, 1]]),
    "german spreadsheet": "\ufeffFahrt 3;;;\r\n\r\n"
    + CSV.replace(",", ";").replace(".", ",").replace("\n", ";\r\n") + ";;;;\r\n",
    "pandas": table(
        range(3), TIMES, XYZ, TURNS.as_quat(), header="\ttime\tx\ty\tz\tqx\tqy\tqz\tqw", mark="\t"
    ),
    "starting in column B": "".join(f",{line}\n" for line in CSV.splitlines()),
    "quoted": "".join('"' + line.replace(",", '","') + '"\n' for line in CSV.splitlines()),
}  # fmt: skip


def drive(folder, names=("000000", "000001", "000002"), suffix=".pcd", world=None):
    """Each cloud sees the same street from its own pose, or is that street moved by `world`."""
    folder.mkdir(parents=True, exist_ok=True)
    for frame, name in enumerate(names):
        points = TURNS[frame].inv().apply(layouts.points() - XYZ[frame])
        points = points if world is None else layouts.points() + world
        columns, path = (
            np.column_stack([points, np.full(len(points), 51)]),
            folder / (name + suffix),
        )
        if suffix.lower() == ".pcd":
            write_pcd(path, points, columns[:, 3])
        elif suffix == ".npy":
            np.save(path, columns)
        else:
            put(
                path,
                np.column_stack([columns, np.arange(len(points)) % 16]).astype("<f4").tobytes(),
            )
    return folder


def picture(path):
    PIL.Image.new("RGB", (64, 48)).save(file := io.BytesIO(), "png")
    put(path, file.getvalue())


def log_of(path):
    [recording] = formats.read(path)
    return recording.log


def assert_sees_one_street(log, world=0):
    assert len(log.timestamps_ns) > 1
    for time in log.timestamps_ns.tolist():
        in_world = log.trajectory.at(time).apply(log.sweep(time).points)
        assert np.abs(in_world - layouts.points() - world).max() < 1e-4


@pytest.mark.parametrize("form", POSES)
def test_each_form_of_poses_puts_the_clouds_in_one_world(tmp_path, form):
    put(drive(tmp_path) / "poses.csv", POSES[form])
    assert_sees_one_street(log_of(tmp_path))


@pytest.mark.parametrize("suffix", [".PCD", ".bin", ".npy"])
def test_a_whole_folder_with_accents_and_stray_files_is_read(tmp_path, suffix):
    root = tmp_path / "wrapper" / "allée n°2"
    drive(root / "LiDAR", suffix=suffix)
    put(root / "Poses.TXT", TUM)
    put(root / "calibration.toml", "\ufeff" + (CAMERA + MOUNT).replace("\n", "\r\n"))
    picture(root / "images/Front/img_1.PNG")
    for stray in ("LiDAR/.DS_Store", "LiDAR/._000000.pcd", "LiDAR/notes.txt", "map.pcd"):
        put(root / stray, b"\xff")
    log = log_of(tmp_path)
    assert (log.id, formats.layout_of(tmp_path)) == ("allée n°2", "plain")
    assert log.timestamps_ns.tolist() == TIMES_NS
    assert_sees_one_street(log)
    assert log.sweep(TIMES_NS[0]).intensity == pytest.approx(0.2)
    assert list(log.images("front")) == list(log.image_names("front").values()) == [TIMES_NS[1]]
    assert log.cameras["front"].size_px == (64, 48)


@pytest.mark.parametrize(
    ("stem", "expected"),
    [
        ("000012", FrameName("", frame=12)),
        ("0000000012", FrameName("", frame=12)),
        ("os1_scan-7_top", FrameName("os1_scan_top", frame=7)),
        ("1700000000.25", FrameName("", 1700000000_250000000)),
        ("cloud_1700000000_000000025", FrameName("cloud", 1700000000_000000025)),
        ("1700000000250", FrameName("", 1700000000_250000000)),
        ("1700000000250000.pcd", FrameName("pcd", 1700000000_250000000)),
        ("315966265259836000", FrameName("", 315966265259836000)),
        ("2023-11-14-22-13-20-250", FrameName("", 1700000000_250000000)),
        ("corner", FrameName("corner")),
    ],
)
def test_a_name_gives_its_time_or_number(stem, expected):
    assert parse_name(stem) == expected


@given(st.text("0123456789._-T a٣", max_size=40))
def test_any_name_gives_a_time_that_fits_int64_or_none(stem):
    assert 0 <= (parse_name(stem).time_ns or 0) < 2**63


def test_ids_and_times_survive_more_files_and_a_move(tmp_path):
    def keys(folder):
        logs = [recording.log for recording in formats.read(folder)]
        return {scene.key: scene.sweep().points[0, 0] for log in logs for scene in log.scenes()}

    before = keys(drive(tmp_path / "site", ["scan_9", "scan_10", "corner"]))
    assert len(before) == 3  # With no poses, every frame is a scene.
    drive(tmp_path / "site", ["scan_2", "alley", "7"])
    (tmp_path / "elsewhere").mkdir()
    after = keys((tmp_path / "site").rename(tmp_path / "elsewhere/site"))
    assert len(after) == 6
    assert before.items() < after.items()


def test_lone_frames_take_the_images_of_their_own_names(tmp_path):
    put(drive(tmp_path, ["alley", "corner"]) / "calibration.toml", CAMERA + MOUNT)
    picture(tmp_path / "images/corner.png")
    assert [len(r.log.images("front")) for r in formats.read(tmp_path)] == [0, 1]


def test_a_stated_rate_keeps_the_times_when_poses_arrive(tmp_path):
    put(drive(tmp_path) / "calibration.toml", "[lidar]\nrate_hz = 20")
    assert log_of(tmp_path).trajectory is None
    before = log_of(tmp_path).timestamps_ns.tolist()
    put(tmp_path / "poses.txt", TUM)
    assert log_of(tmp_path).timestamps_ns.tolist() == before == [0, 50_000_000, 100_000_000]


def test_clouds_named_by_time_take_poses_and_images_at_other_times(tmp_path):
    drive(tmp_path, TIMES)
    put(tmp_path / "poses.txt", TUM + "1700000001 9 9 9 0 0 0 1\n")
    put(tmp_path / "calibration.toml", CAMERA + MOUNT)
    picture(tmp_path / "images/1700000000070.png")
    assert_sees_one_street(log_of(tmp_path))
    assert list(log_of(tmp_path).images("front")) == [1700000000_070000000]


def test_a_cloud_that_was_left_out_shifts_no_pose(tmp_path):
    put(drive(tmp_path) / "poses.txt", POSES["kitti"])
    (tmp_path / "000001.pcd").unlink()
    assert_sees_one_street(log_of(tmp_path))


def test_clouds_far_from_the_origin_keep_their_precision_or_are_refused(tmp_path):
    utm = np.array([500_000.0, 5_400_000, 300])
    log = log_of(drive(tmp_path, suffix=".npy", world=utm))
    with pytest.raises(InputError, match=r"000000\.npy is not centred on its sensor.*pose"):
        log.sweep(0)
    put(tmp_path / "poses.txt", table(TIMES, XYZ + utm, TURNS.as_quat()))
    assert_sees_one_street(log_of(tmp_path), utm)


def test_clouds_in_a_nearby_world_frame_must_be_declared(tmp_path):
    shift = np.array([-200.0, 0, 0])
    put(drive(tmp_path, world=shift) / "poses.txt", table(TIMES, XYZ + shift, TURNS.as_quat()))
    with pytest.raises(InputError, match="clouds_in_world = true"):
        log_of(tmp_path).sweep(TIMES_NS[0])
    put(tmp_path / "calibration.toml", "[lidar]\nclouds_in_world = true")
    assert_sees_one_street(log_of(tmp_path), shift)


def test_images_without_a_calibration_get_no_camera(tmp_path):
    picture(drive(tmp_path) / "images/front/000000.png")
    [recording] = formats.read(tmp_path)
    assert recording.log.cameras == {}
    assert [note.code for note in recording.notes] == ["no-calibration"]


def test_loose_clouds_beside_another_layout_are_not_logs(tmp_path):
    layouts.kitti_object(tmp_path, frames=1)
    drive(tmp_path / "gt_database", suffix=".bin")
    assert log_of(tmp_path).id == "000000"


@pytest.mark.parametrize(
    "mount",
    [
        MOUNT,
        "camera_from_lidar = [0, -1, 0, 0, 0, 0, -1, -0.25, 1, 0, 0, -0.5, 0, 0, 0, 1]",
        "lidar_from_camera = { xyz = [0.5, 0, -0.25], rpy_deg = [-90, 0, -90] }",
        "lidar_from_camera = { xyz = [0.5, 0, -0.25], quaternion_xyzw = [-0.5, 0.5, -0.5, 0.5] }",
        "ego_from_camera = { xyz = [1, 0.5, 1.75], quaternion_wxyz = [0.707, -0.707, 0, 0] }",
    ],
)
def test_each_way_to_write_a_mount_gives_the_same_camera(tmp_path, mount):
    lidar = "[lidar]\nego_from_lidar = { xyz = [1, 0, 2], rpy_deg = [0, 0, 90] }\n"
    put(drive(tmp_path) / "calibration.toml", f"{lidar}{CAMERA}size = [64, 48]\n{mount}")
    log = log_of(tmp_path)
    x, y, z = TURNS[0].inv().apply(layouts.points()[0] - XYZ[0])
    pixel, _ = log.cameras["front"].project(log.sweep(0).points[0])
    assert pixel == pytest.approx((32 - 50 * y / (x - 0.5), 24 - 50 * (z + 0.25) / (x - 0.5)))


@pytest.mark.parametrize(
    "d", [(0.6, 0.05, 0.001, 0, 0, 0.8, 0.1, 0), (0.52, 0.02, 0, 0, 0, 0.87, 0.11, 0.002)]
)
def test_a_rational_lens_is_followed_to_two_pixels(tmp_path, d):
    camera = "[cameras.a]\nintrinsics = [1000, 1000, 960, 540]\nsize = [1920, 1080]\n"
    put(drive(tmp_path) / "calibration.toml", f"{camera}{MOUNT}distortion = {list(d)}")
    x = np.linspace(0, 1.2, 20)
    k1, k2, _, _, k3, k4, k5, k6 = d
    bent = x * (1 + k1 * x**2 + k2 * x**4 + k3 * x**6) / (1 + k4 * x**2 + k5 * x**4 + k6 * x**6)
    plane, _ = log_of(tmp_path).cameras["a"].lens.project(np.column_stack([x, 0 * x, 1 + 0 * x]))
    assert plane[:, 0] == pytest.approx(bent, abs=0.002)


def test_a_fisheye_is_stated(tmp_path):
    lens = "size = [64, 48]\nfisheye = true\ndistortion = [0.1, 0, 0, 0]"
    put(drive(tmp_path) / "calibration.toml", CAMERA + MOUNT + lens)
    assert log_of(tmp_path).cameras["front"].lens == Fisheye(0.1)


@pytest.mark.parametrize(
    ("file", "text", "cause"),
    [
        ("poses.txt", TUM.replace(" 0.75 ", " "), "line 3: 7 columns, where line 2 has 8"),
        ("poses.txt", TUM.replace("0.75", "n/a"), "line 3: 'n/a' is not a finite number"),
        ("poses.txt", TUM.split("\n", 1)[1].replace("0.5 0.25", "nan nan"), "line 1: 'nan'"),
        ("poses.txt", table(TIMES, TURNS.as_quat(), XYZ), "line 1: .* not a unit quaternion"),
        ("poses.txt", table(XYZ, ANGLES), "6 columns.*add a header"),
        ("poses.txt", table(XYZ, [10, 20, 30], header="x y z yaw"), "degrees.*yaw_deg"),
        ("poses.txt", table(MATRICES.reshape(3, 3, 4).swapaxes(1, 2).reshape(3, 12)), "transposed"),
        ("poses.txt", table(MATRICES[:2]), "2 rows for 3 clouds"),
        ("poses.txt", table(["1.7E+09"] * 3, XYZ, TURNS.as_quat()), "times do not rise"),
        ("poses.txt", CSV.replace("time,", "id,time,"), "8 columns, where the header has 9"),
        ("poses.txt", "", "no rows"),
        (
            "calibration.toml",
            "[lidar]\ncolums = 4",
            "lidar.colums is not known. Did you mean columns",
        ),
        ("calibration.toml", "[lidar]\ncolumns = '4'", "whole number"),
        ("calibration.toml", "[lidar]\nrate_hz = 0", "from 0.1 to 1000"),
        ("calibration.toml", "P2: 1 2 3", r"not valid TOML.*line 1"),
        ("calibration.toml", "a = " + "[" * 5000, "not valid TOML"),
        ("calibration.toml", "#" * 1_000_001, "over 1,000,000 bytes"),
        ("calibration.toml", CAMERA, "exactly one of camera_from_lidar"),
        ("calibration.toml", CAMERA + MOUNT.replace("-0.5", "nan"), "12 or 16 finite numbers"),
        ("calibration.toml", CAMERA + MOUNT.replace("[1,", "[-1,"), "does not hold a rotation"),
        ("calibration.toml", CAMERA.replace("50, 50", "0, 0") + MOUNT, "camera matrix"),
        (
            "calibration.toml",
            CAMERA + "camera_from_lidar = [0, 0, 1, 0, -1, 0, 0, 0, 0, -1, 0, 0, 0, -0.2, -0.5, 1]",
            "transposed",
        ),
        (
            "calibration.toml",
            CAMERA + "lidar_from_camera = { xyz = [0, 0, 0], rpy_rad = [-90, 0, -90] }",
            "looks like degrees",
        ),
        ("000001.npy", "", "the same frame as"),
    ],
    ids=lambda value: value[-30:],
)
def test_a_wrong_file_is_named_with_its_cause(tmp_path, file, text, cause):
    picture(drive(tmp_path) / "images/000000.png")
    put(tmp_path / file, text)
    with pytest.raises(InputError, match=cause) as error:
        formats.read(tmp_path)
    assert file in str(error.value)
    assert "\n" not in str(error.value)


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    numbers=st.lists(st.floats(-1e7, 1e7), min_size=3, max_size=12),
    style=st.sampled_from(
        [(" ", "."), (" ", ","), ("\t", ","), (";", ","), (",", "."), (", ", ".")]
    ),
    title=st.sampled_from(["", "Drive 7\n\n", "# made on 2024-05-06, by hand\n"]),
    ending=st.sampled_from(["\n", "\r\n", "\r", " \n\n"]),
)
def test_positions_survive_any_way_of_saving_them(tmp_path, numbers, style, title, ending):
    xyz, (mark, point) = np.array(numbers[: len(numbers) // 3 * 3]).reshape(-1, 3), style
    header = mark.join(["x", "y", "z", "yaw"])
    text = title + table(xyz, [0.5] * len(xyz), header=header, mark=mark).replace(".", point)
    poses = read_poses(put(tmp_path / "poses.txt", text.replace("\n", ending)))
    assert np.array_equal(poses.world_from_ego.translation, xyz)


@pytest.mark.parametrize("file", ["poses.txt", "calibration.toml"])
def test_mistyped_files_are_read_or_refused_but_never_crash(tmp_path, file):
    picture(drive(tmp_path) / "images/000000.png")
    rng, refused = np.random.default_rng(0), 0
    lens = "distortion = [0.1, 0, 0, 0, 0, 0.2, 0, 0]\n[lidar]\nrate_hz = 10\ncolumns = 4"
    texts = list(POSES.values()) if file == "poses.txt" else [CAMERA + MOUNT + lens]
    slips = [*' ,;.-e"[]{}=\n\t#9\0', "", "e999", "nan", "true", "9" * 30]
    for _ in range(300):
        text = list(texts[rng.integers(len(texts))])
        for place in rng.integers(len(text), size=rng.integers(1, 3)):
            text[place] = slips[rng.integers(len(slips))]
        put(tmp_path / file, "".join(text))
        try:
            formats.read(tmp_path)
        except InputError as error:
            refused += file in str(error)
    assert refused > 50


def notes_of(path):
    return {note.code: note.message for note in formats.read(path)[0].notes}


def test_poses_that_come_later_move_no_frame_in_time(tmp_path):
    before = log_of(drive(tmp_path))
    assert len(before.scenes()) == 3
    put(tmp_path / "poses.txt", POSES["kitti"])
    assert log_of(tmp_path).frame_names == before.frame_names


@pytest.mark.parametrize("times", [(1, 2, 3), (0, 100, 200)])
def test_rows_whose_times_are_not_the_frame_numbers_are_matched_in_order(tmp_path, times):
    put(drive(tmp_path) / "poses.txt", table(times, XYZ, TURNS.as_quat()))
    assert_sees_one_street(log_of(tmp_path))


@pytest.mark.parametrize(("column", "keys", "lost"), [("frame", "123", 1), ("name", "abc", 3)])
def test_clouds_that_the_poses_file_misses_are_counted(tmp_path, column, keys, lost):
    poses = table(list(keys), XYZ, ANGLES[:, 2], header=f"{column} x y z yaw")
    put(drive(tmp_path) / "poses.txt", poses)
    assert f"no row for {lost} clouds" in notes_of(tmp_path)["pose-gap"]


def test_a_folder_named_velodyne_is_not_kitti_by_that_alone(tmp_path):
    drive(tmp_path / "velodyne", suffix=".bin")
    put(tmp_path / "poses.txt", TUM)
    assert_sees_one_street(log_of(tmp_path))


def test_a_calibration_file_is_not_lost_to_a_layout_with_the_same_folders(tmp_path):
    drive(tmp_path / "points", suffix=".npy")
    put(tmp_path / "labels/000000.txt", "0 0.5 0.5 0.1 0.1")
    put(tmp_path / "calibration.toml", CAMERA + MOUNT)
    picture(tmp_path / "image/000000.png")
    assert len(log_of(tmp_path).images("front")) == 1
    assert "labels is not read" in notes_of(tmp_path)["unused-file"]


def test_poses_that_lie_above_the_clouds_are_not_passed_over_in_silence(tmp_path):
    drive(tmp_path / "lidar/top")
    put(tmp_path / "poses.txt", TUM)
    assert "poses.txt is not used" in notes_of(tmp_path)["unused-file"]


def test_a_camera_with_no_pictures_is_told_where_they_go(tmp_path):
    put(drive(tmp_path) / "calibration.toml", CAMERA + MOUNT)
    with pytest.raises(InputError, match=r"has no pictures\. Put them in .*images.front"):
        formats.read(tmp_path)


def test_names_that_break_a_drive_into_lone_frames_are_pointed_out(tmp_path):
    for frame in range(3):
        np.save(tmp_path / f"{frame:06}_lidar0.npy", layouts.points())
    assert "lone-frames" in notes_of(tmp_path)


@pytest.mark.parametrize("kind", ["<f8", ">f4"])
@pytest.mark.parametrize("rounded", [False, True])
def test_a_bin_file_of_other_floats_is_refused(tmp_path, kind, rounded):
    points = np.random.default_rng(0).normal(size=(30_000, 4)) * [20, 20, 1, 0.1]
    points.astype("f4" if rounded else "f8").astype(kind).tofile(tmp_path / "0.bin")
    with pytest.raises(InputError, match="does not hold little-endian float32"):
        log_of(tmp_path).sweep(0)


def test_a_title_with_more_digits_than_the_rows_does_not_choose_the_delimiter(tmp_path):
    path = put(tmp_path / "poses.txt", "# made on 2024-05-06, by hand\n0 3 0 0 0 0 0 1\n")
    assert read_poses(path).world_from_ego.translation.tolist() == [[3, 0, 0]]
