import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import PIL.Image
import pytest
from scipy.spatial.transform import Rotation

from lidarloop import formats
from lidarloop.errors import InputError
from lidarloop.formats import pictures, ros
from lidarloop.formats.ros import containers
from lidarloop.geometry import BrownConrady, Fisheye, Pinhole
from tests.formats import bags
from tests.formats.bags import MOUNTS, PERIOD_NS, START_NS, WORLD_POINTS, Bag
from tests.formats.layouts import put

CONTAINERS = ["bag", "bag-lz4", "bag-bz2", "db3", "db3-zstd", "mcap", "mcap-zstd", "ros1-mcap"]


def opened(bag, folder):
    [recording] = formats.read(bag.save(folder))
    return recording.log, {note.code: note.message for note in recording.notes}


def assert_sees_the_world(log, lidars=2):
    for time in log.timestamps_ns.tolist():
        expected = bags.seen_from(bags.ego_at(time), WORLD_POINTS)
        assert np.abs(log.sweep(time).points - np.tile(expected, (lidars, 1))).max() < 1e-3


def assert_follows_the_drive(log):
    for time in log.timestamps_ns.tolist():
        in_world = log.trajectory.at(time).apply(log.sweep(time).points)
        assert np.abs(in_world[: len(WORLD_POINTS)] - WORLD_POINTS).max() < 1e-3


@pytest.mark.parametrize("container", CONTAINERS)
def test_every_container_gives_merged_sweeps_poses_and_a_camera(tmp_path, container):
    folder = tmp_path / "trajet d'été 100%"
    Bag(container).drive().save(folder)
    put(folder / ".DS_Store", b"\0")
    before = sorted(folder.rglob("*"))
    [recording] = formats.read(tmp_path)
    log = recording.log
    assert (log.id, formats.layout_of(tmp_path), recording.notes) == ("drive", "ros", ())
    assert log.timestamps_ns.tolist() == [START_NS + n * PERIOD_NS for n in range(4)]
    assert_sees_the_world(log)
    assert_follows_the_drive(log)
    sweep = log.sweep(START_NS)
    assert sweep.intensity == pytest.approx(0.2)
    assert sweep.origins[0] == pytest.approx(MOUNTS["top"][0])
    camera = log.cameras["cam_front"]
    assert camera.lens == BrownConrady(-0.2, 0.05)
    assert camera.project(np.array([9, 0, 1.4]))[0] == pytest.approx((32, 24))
    pixel = log.images("cam_front")[START_NS + 2 * PERIOD_NS + 10**7].read()[0, 0]
    assert pixel.tolist() == [2, 2, 3]
    assert sorted(folder.rglob("*")) == before


def test_odometry_stands_in_for_tf(tmp_path):
    log, _ = opened(Bag("db3").drive(poses="odometry"), tmp_path)
    assert_sees_the_world(log)
    assert_follows_the_drive(log)


def test_the_smooth_odom_frame_is_preferred_to_a_map_that_jumps(tmp_path):
    bag = Bag().drive()
    for step in range(2):
        bag.tf("/tf", START_NS + step * PERIOD_NS, "map", "odom", ((5.0 * step, 0, 0), (0, 0, 0)))
    assert_follows_the_drive(opened(bag, tmp_path)[0])


def test_nothing_is_invented_without_tf_and_a_calibration_file_supplies_it(tmp_path):
    log, notes = opened(Bag().drive(poses="odometry", mounts=()), tmp_path)
    assert (log.trajectory, log.cameras) == (None, {})
    assert len(log.sweep(START_NS).points) == len(WORLD_POINTS)
    assert "without /rear/points" in notes["unused-sensor"]
    assert "[cameras.cam_front]" in notes["no-calibration"]
    put(
        tmp_path / "calibration.toml",
        "[lidar]\nego_from_lidar = { xyz = [1, 0, 1.8], rpy_deg = [0, 0, 90] }\n"
        "[cameras.cam_front]\nego_from_camera = { xyz = [1.5, 0, 1.4], rpy_deg = [-90, 0, -90] }",
    )
    log = formats.read(tmp_path)[0].log
    assert_sees_the_world(log, lidars=1)
    assert_follows_the_drive(log)
    assert log.cameras["cam_front"].project(np.array([9, 0, 1.4]))[0] == pytest.approx((32, 24))


@pytest.mark.parametrize("body", ["base_link", "base_footprint", "robot/base_link"])
def test_poses_in_tf_that_lack_the_lidars_mount_say_so_and_are_used_once_it_is_given(
    tmp_path, body
):
    bag = Bag().drive(poses=None, mounts=(), rear=False)
    for time_ns in range(START_NS, START_NS + 4 * PERIOD_NS, PERIOD_NS):
        bag.tf("/tf", time_ns, "odom", body, bags.ego_at(time_ns))
    [recording] = formats.read(bag.save(tmp_path))
    assert recording.log.trajectory is None
    assert f"no tf joins {body} to top. Put ego_from_lidar" in recording.notes[0].message
    put(
        tmp_path / "calibration.toml",
        "[lidar]\nego_from_lidar = { xyz = [1, 0, 1.8], rpy_deg = [0, 0, 90] }",
    )
    assert_follows_the_drive(formats.read(tmp_path)[0].log)


def test_derived_clouds_are_left_out_and_topics_can_be_chosen(tmp_path):
    bag = Bag().drive()
    bag.cloud("/points_filtered", START_NS, "top")
    bag.cloud("/radar/points", START_NS, "optical")
    log, notes = opened(bag, tmp_path)
    assert_sees_the_world(log)
    assert "without /points_filtered, /radar/points" in notes["unused-sensor"]
    put(tmp_path / "calibration.toml", '[lidar]\ntopics = ["rear/points"]')
    log = formats.read(tmp_path)[0].log
    assert log.timestamps_ns[0] == START_NS + 30_000_000
    assert_sees_the_world(log, lidars=1)
    put(tmp_path / "calibration.toml", '[lidar]\ntopics = ["/nothing"]')
    with pytest.raises(InputError, match=r"no clouds on /nothing\. Choose from /lidar_top/points"):
        formats.read(tmp_path)


@pytest.mark.parametrize("uptime", [True, False])
def test_a_lidar_with_its_own_clock_or_none_is_timed_by_arrival(tmp_path, uptime):
    bag = Bag().drive(frames=3, rear=False)
    bag.messages = [entry for entry in bag.messages if "points" not in entry[1]]
    for frame in range(3):
        bag.cloud("/points", START_NS + frame * PERIOD_NS, "top", uptime * frame * PERIOD_NS)
    log, notes = opened(bag, tmp_path)
    assert_follows_the_drive(log)
    assert "/points is not stamped by the clock" in notes["clock"]


@pytest.mark.parametrize(
    ("encoding", "row", "rgb"),
    [
        ("rgb8", [200, 100, 50] * 64 + [0] * 4, (200, 100, 50)),
        ("bgr8", [50, 100, 200] * 64, (200, 100, 50)),
        ("bgra8", [50, 100, 200, 255] * 64, (200, 100, 50)),
        ("mono8", [70] * 64, (70, 70, 70)),
        ("mono16", [0, 8] * 64, (128, 128, 128)),
        ("bayer_rggb8", [200, 100] * 32 + [100, 50] * 32, (200, 100, 50)),
        ("bayer_gbrg8", [100, 50] * 32 + [200, 100] * 32, (200, 100, 50)),
        ("yuv422", [86, 124, 182, 124] * 32, (200, 100, 50)),
    ],
)
def test_raw_images_become_rgb(tmp_path, encoding, row, rgb):
    bag = Bag().drive(frames=1)
    bag.info("/side/camera_info")
    bag.image("/side/image_raw", START_NS, encoding, row)
    pixels = opened(bag, tmp_path)[0].images("side")[START_NS].read()
    assert pixels.shape == (48, 64, 3)
    assert np.abs(pixels - np.array(rgb)).max() <= 2


def test_camera_info_gives_the_lens_of_the_topic_that_is_read(tmp_path):
    bag = Bag("mcap").drive(frames=1)
    infos = {
        "fish": {"model": "equidistant", "d": (0.1, 0, 0, 0)},
        "binned": {"binning": 2},
        "blank": {"k": [0] * 9},
    }
    for name, info in infos.items():
        bag.info(f"/{name}/camera_info", **info)
        bag.compressed(f"/{name}/image_raw/compressed", START_NS, (0, 0, 0))
    bag.compressed("/cam/front/image_rect_color/compressed", START_NS, (9, 9, 9))
    log, notes = opened(bag, tmp_path)
    assert list(log.cameras) == ["binned", "cam_front", "fish"]
    assert log.cameras["fish"].lens == Fisheye(0.1)
    assert (log.cameras["binned"].focal_px, log.cameras["binned"].size_px) == ((25, 25), (32, 24))
    assert (log.cameras["cam_front"].lens, log.cameras["cam_front"].focal_px) == (
        Pinhole(),
        (40, 40),
    )
    assert log.images("cam_front")[START_NS].read().max() == 9
    assert "never calibrated" in notes["no-calibration"]


@pytest.mark.parametrize("topic", ["image_raw", "image_rect"])
@pytest.mark.parametrize("frame", ["optical", "right"])
def test_a_stereo_baseline_is_applied_once_whether_or_not_tf_gives_it(tmp_path, topic, frame):
    bag = Bag("db3").drive(frames=1)
    for side in ("left", "right"):
        bag.info(f"/{side}/camera_info", d=[0] * 5)
    left, right = (message for *_, message in bag.messages[-2:])
    left.r, right.r = Rotation.from_euler("y", [[0.02], [-0.03]]).as_matrix().reshape(2, 9)
    right.header.frame_id, right.p[3] = frame, -0.5 * right.p[0]
    centre = left.r.reshape(3, 3).T @ [0.5, 0, 0]
    bag.tf("/tf_static", START_NS, "optical", "right", (centre, (0, np.degrees(-0.05), 0)))
    bag.compressed(f"/right/{topic}/compressed", START_NS, (0, 0, 0))
    point = np.array([6, 0.5, 1.0])
    seen = left.r.reshape(3, 3) @ bags.seen_from(MOUNTS["optical"], point)
    pixel = right.p.reshape(3, 4) @ [*seen, 1]
    if topic == "image_raw":
        pixel = right.k.reshape(3, 3) @ right.r.reshape(3, 3).T @ (seen - [0.5, 0, 0])
    cameras = opened(bag, tmp_path)[0].cameras
    assert cameras["right"].project(point)[0] == pytest.approx(pixel[:2] / pixel[2])
    assert cameras["cam_front"].ego_from_camera.translation == pytest.approx(MOUNTS["optical"][0])


def test_a_16_bit_png_keeps_its_shades_in_a_bag_and_in_a_file(tmp_path):
    shades = np.tile(np.array([1024, 2048], np.uint16), (48, 32))
    PIL.Image.fromarray(shades).save(file := tmp_path / "grey.png")
    bag = Bag().drive(frames=1)
    bag.info("/side/camera_info")
    bag.compressed("/side/image_raw/compressed", START_NS, (0, 0, 0))
    message = bag.messages[-1][2]
    message.format, message.data = "mono16; png compressed ", np.fromfile(file, np.uint8)
    for image in (opened(bag, tmp_path)[0].images("side")[START_NS], pictures.image_at(file, 0)):
        assert image.read()[0, :2].tolist() == [[64] * 3, [128] * 3]


def test_a_bag_of_raw_packets_is_named_as_such(tmp_path):
    bag = Bag()
    bag.add("/velodyne_packets", START_NS, "velodyne_msgs/VelodyneScan", np.zeros(9, np.uint8))
    with pytest.raises(InputError, match=r"only raw packets \(/velodyne_packets.*driver"):
        opened(bag, tmp_path)


def test_a_bag_that_is_compressed_whole_says_how_to_unpack_it(tmp_path):
    with pytest.raises(InputError, match="zstd -d"):
        opened(Bag("db3-file").drive(frames=1), tmp_path)


def test_without_the_extra_it_says_what_to_install(tmp_path, monkeypatch, cli):
    Bag().drive(frames=1).save(tmp_path)
    monkeypatch.setattr(ros, "find_spec", lambda name: None)
    outcome = cli("check", tmp_path)
    assert outcome.status == 2
    assert "pip install 'lidarloop[ros]'" in outcome.err


def test_a_split_ros2_bag_is_one_log_and_each_ros1_bag_is_its_own(tmp_path):
    whole = Bag("mcap").drive()
    for part, keep in enumerate((True, False)):
        bag = Bag("mcap")
        bag.messages = [m for m in whole.messages if (m[0] < START_NS + 2 * PERIOD_NS) == keep]
        [file] = bag.save(tmp_path / ".parts", str(part)).glob("*.mcap")
        put(tmp_path / "split" / f"split_{part}.MCAP", file.read_bytes())
    put(tmp_path / "split" / "metadata.yaml", "")
    Bag().drive(frames=1).save(tmp_path, "a").rename(tmp_path / "a.BAG")
    first, second = (recording.log for recording in formats.read(tmp_path))
    assert (first.id, second.id, len(second.timestamps_ns)) == ("a", "split", 4)
    assert_sees_the_world(second)


@pytest.mark.parametrize("container", ["bag", "bag-lz4", "ros1-mcap"])
def test_a_bag_that_was_cut_short_is_read_as_far_as_it_goes(tmp_path, container):
    path = Bag(container).drive(frames=12, rear=False).save(tmp_path)
    put(path, path.read_bytes()[: path.stat().st_size * 2 // 3])
    [recording] = formats.read(path)
    assert 3 < len(recording.log.timestamps_ns) < 12
    assert_sees_the_world(recording.log, lidars=1)
    assert [(note.code, note.severity) for note in recording.notes] == [("truncated", "error")]


@pytest.mark.parametrize("container", ["bag-lz4", "db3", "ros1-mcap"])
def test_any_sweep_is_one_read_away_from_any_thread(tmp_path, monkeypatch, container):
    log, _ = opened(Bag(container).drive(frames=30, rear=False), tmp_path)
    expected = {time: log.sweep(time).points for time in log.timestamps_ns.tolist()}
    unpackings, inflated = [], containers._inflated
    monkeypatch.setattr(containers, "_inflated", lambda *a: unpackings.append(1) or inflated(*a))
    times = np.random.default_rng(0).choice(log.timestamps_ns, 100).tolist()
    with ThreadPoolExecutor(4) as pool:
        for time, sweep in zip(times, pool.map(log.sweep, times), strict=True):
            assert np.array_equal(sweep.points, expected[time])
    assert len(unpackings) <= len(times)


def test_an_open_bag_holds_none_of_its_points(tmp_path):
    path = Bag().drive(frames=100).save(tmp_path)
    formats.read(path)
    tracemalloc.start()
    formats.read(path)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < path.stat().st_size / 5


def test_a_chunk_that_unpacks_past_the_limit_is_refused(tmp_path, monkeypatch):
    bag = Bag("bag-bz2")
    bag.image("/camera/image_raw", START_NS, "mono8", [0] * 10_000)
    monkeypatch.setattr(containers, "MAX_BYTES", 100_000)
    with pytest.raises(InputError, match="over the limit of 100,000 bytes"):
        opened(bag, tmp_path)


@pytest.mark.parametrize("container", ["bag", "bag-lz4", "db3", "mcap", "ros1-mcap"])
def test_damaged_bags_are_read_or_refused_but_never_crash(tmp_path, container):
    Bag(container).drive(frames=2).save(tmp_path)
    [path] = (p for p in tmp_path.rglob("*") if p.suffix in ros.SUFFIXES)
    clean, rng, refused = np.fromfile(path, np.uint8), np.random.default_rng(0), 0
    for _ in range(60):
        damaged, places = clean.copy(), rng.integers(len(clean), size=rng.integers(1, 40))
        damaged[places] = rng.integers(256, size=len(places))
        damaged.tofile(path)
        try:
            log = formats.read(path)[0].log
            assert np.isfinite(log.sweep(int(log.timestamps_ns[0])).points).all()
            for camera in log.cameras:
                next(iter(log.images(camera).values())).read()
        except InputError as error:
            refused += str(path) in str(error)
    assert refused


def test_the_real_mcap_of_ros1_messages_gives_its_two_sweeps(real_data):
    from mcap.reader import make_reader

    path = real_data / "formats/mcap/test.mcap"
    log = formats.read(path)[0].log
    with path.open("rb") as file:
        entries = list(make_reader(file).iter_messages(["/os1_cloud_node/points"]))
    assert len(entries) == len(log.timestamps_ns) == 2
    for (_, _, message), time in zip(entries, log.timestamps_ns.tolist(), strict=True):
        cloud = bags.ROS1.deserialize_ros1(message.data, "sensor_msgs/msg/PointCloud2")
        xyz = cloud.data.reshape(-1, cloud.point_step)[:, :12].copy().view("<f4")
        assert np.array_equal(log.sweep(time).points, xyz[xyz.any(axis=1)])
    assert log.cameras == {}  # Its images are the LiDAR's own.
