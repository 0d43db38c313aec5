"""Small bags, written with rosbags and mcap, of a vehicle that drives a curve past one car."""

import io

import numpy as np
import PIL.Image
from mcap.writer import CompressionType
from mcap.writer import Writer as McapWriter
from rosbags import rosbag1, rosbag2
from rosbags.typesys import Stores, get_types_from_msg, get_typestore
from scipy.spatial.transform import Rotation

from tests.formats import layouts

START_NS = 1_700_000_000 * 10**9
PERIOD_NS = 100_000_000
DELAY_NS = 30_000_000
SIZE_PX = (64, 48)
K = [50.0, 0, 32, 0, 50, 24, 0, 0, 1]
MOUNTS = {
    "top": ((1.0, 0.0, 1.8), (0, 0, 90)),
    "rear": ((-1.0, 0.2, 0.5), (0, 5, 180)),
    "optical": ((1.5, 0.0, 1.4), (-90, 0, -90)),
}
"""In base_link: position, and roll, pitch and yaw in degrees."""
WORLD_POINTS = layouts.points() + np.array([0, 0, 1.75])

ROS1, ROS2 = get_typestore(Stores.ROS1_NOETIC), get_typestore(Stores.ROS2_HUMBLE)
ROS1.register(
    get_types_from_msg("geometry_msgs/TransformStamped[] transforms", "tf2_msgs/msg/TFMessage")
)
ROS1.register(get_types_from_msg("uint8[] data", "velodyne_msgs/msg/VelodyneScan"))


def ego_at(time_ns):
    seconds = (time_ns - START_NS) / 1e9
    return (10 * seconds, seconds, 0.0), (0, 0, 20 * seconds)


def seen_from(placement, points):
    position, angles = placement
    return Rotation.from_euler("xyz", angles, degrees=True).inv().apply(points - position)


class Bag:
    """To be saved as bag, bag-lz4, bag-bz2, db3, db3-zstd, db3-file, mcap, mcap-zstd, ros1-mcap."""

    def __init__(self, container="bag"):
        self.container, self.messages = container, []
        self.ros1 = container.startswith(("bag", "ros1"))
        self.store = ROS1 if self.ros1 else ROS2

    def new(self, kind, *values):
        return self.store.types[kind.replace("/", "/msg/")](*values)

    def add(self, topic, time_ns, kind, *values):
        self.messages.append((time_ns + DELAY_NS, topic, self.new(kind, *values)))

    def header(self, time_ns, frame):
        stamp = self.new("builtin_interfaces/Time", *divmod(time_ns, 10**9))
        return self.new("std_msgs/Header", *[7] * self.ros1, stamp, frame)

    def placed(self, kind, position_kind, placement):
        xyzw = Rotation.from_euler("xyz", placement[1], degrees=True).as_quat()
        turn = self.new("geometry_msgs/Quaternion", *xyzw)
        return self.new(kind, self.new(position_kind, *placement[0]), turn)

    def tf(self, topic, time_ns, parent, child, placement):
        transform = self.placed("geometry_msgs/Transform", "geometry_msgs/Vector3", placement)
        header = self.header(time_ns, parent)
        stamped = self.new("geometry_msgs/TransformStamped", header, child, transform)
        self.add(topic, time_ns, "tf2_msgs/TFMessage", [stamped])

    def odometry(self, time_ns):
        pose = self.placed("geometry_msgs/Pose", "geometry_msgs/Point", ego_at(time_ns))
        still = self.new("geometry_msgs/Vector3", 0, 0, 0)
        twist = self.new("geometry_msgs/Twist", still, still)
        self.add(
            "/odom",
            time_ns,
            "nav_msgs/Odometry",
            self.header(time_ns, "odom"),
            "base_link",
            self.new("geometry_msgs/PoseWithCovariance", pose, np.zeros(36)),
            self.new("geometry_msgs/TwistWithCovariance", twist, np.zeros(36)),
        )

    def cloud(self, topic, time_ns, frame, stamp_ns=None, order="<"):
        """Every point of the world, with padding between the fields and after the row."""
        points = seen_from(MOUNTS[frame], seen_from(ego_at(time_ns), WORLD_POINTS))
        names, offsets, types = ["x", "y", "z", "intensity"], [0, 4, 8, 16], [7, 7, 7, 2]
        formats = [f"{order}f4"] * 3 + ["u1"]
        record = np.dtype({"names": names, "formats": formats, "offsets": offsets, "itemsize": 32})
        records = np.zeros(len(points), record)
        records["x"], records["y"], records["z"], records["intensity"] = *points.T, 51
        fields = [
            self.new("sensor_msgs/PointField", *field, 1)
            for field in zip(names, offsets, types, strict=True)
        ]
        data = np.frombuffer(records.tobytes() + bytes(8), np.uint8)
        header = self.header(time_ns if stamp_ns is None else stamp_ns, f"/{frame}")
        layout = 1, len(points), fields, order == ">", 32, len(data)
        self.add(topic, time_ns, "sensor_msgs/PointCloud2", header, *layout, data, True)

    def image(self, topic, time_ns, encoding, row):
        data = np.frombuffer(bytes(row) * SIZE_PX[1], np.uint8)
        step = len(row)
        if encoding.startswith("bayer"):  # `row` holds two rows of the mosaic.
            data, step = data[: len(data) // 2], step // 2
        header, (width, height) = self.header(time_ns, "optical"), SIZE_PX
        self.add(
            topic, time_ns, "sensor_msgs/Image", header, height, width, encoding, 0, step, data
        )

    def compressed(self, topic, time_ns, rgb):
        PIL.Image.new("RGB", SIZE_PX, rgb).save(file := io.BytesIO(), "png")
        data, header = np.frombuffer(file.getvalue(), np.uint8), self.header(time_ns, "optical")
        self.add(topic, time_ns, "sensor_msgs/CompressedImage", header, "png", data)

    def info(self, topic, model="plumb_bob", d=(-0.2, 0.05, 0, 0, 0), k=K, binning=0):
        p = np.array([40.0, 0, 31, 0, 0, 40, 23, 0, 0, 0, 1, 0]) * any(k)
        whole = self.new("sensor_msgs/RegionOfInterest", 0, 0, 0, 0, False)
        numbers = np.array(d, float), np.array(k, float), np.eye(3).ravel(), p
        start = self.header(START_NS, "optical"), *SIZE_PX[::-1], model
        self.add(
            topic, START_NS, "sensor_msgs/CameraInfo", *start, *numbers, binning, binning, whole
        )

    def drive(self, frames=4, poses="tf", mounts=tuple(MOUNTS), rear=True):
        """Two LiDARs that fire 30 ms apart, a camera whose red is its frame's number, and poses."""
        for frame in mounts:
            self.tf("/tf_static", START_NS, "base_link", frame, MOUNTS[frame])
        self.info("/cam/front/camera_info")
        for frame in range(frames):
            time_ns = START_NS + frame * PERIOD_NS
            self.cloud("/lidar_top/points", time_ns, "top")
            if rear:
                self.cloud("/rear/points", time_ns + 30_000_000, "rear", order=">")
            self.compressed("/cam/front/image_raw/compressed", time_ns + 10**7, (frame, 2, 3))
        for time_ns in range(START_NS, START_NS + frames * PERIOD_NS, PERIOD_NS // 2):
            if poses == "tf":
                self.tf("/tf", time_ns, "odom", "base_link", ego_at(time_ns))
            elif poses == "odometry":
                self.odometry(time_ns)
        return self

    def save(self, folder, name="drive"):
        folder.mkdir(parents=True, exist_ok=True)
        kind, _, compression = self.container.partition("-")
        if kind == "ros1":
            return self._save_ros1_mcap(folder / f"{name}.mcap")
        if kind == "bag":
            writer = rosbag1.Writer(path := folder / f"{name}.bag")
            writer.chunk_threshold = 20_000
            if compression:
                writer.set_compression(writer.CompressionFormat[compression.upper()])
        else:
            plugin = rosbag2.StoragePlugin["MCAP" if kind == "mcap" else "SQLITE3"]
            writer = rosbag2.Writer(path := folder / name, version=9, storage_plugin=plugin)
            if compression:
                mode = rosbag2.CompressionMode["MESSAGE" if compression == "zstd" else "FILE"]
                writer.set_compression(mode, rosbag2.CompressionFormat.ZSTD)
        with writer:
            topics = {}
            for time_ns, topic, kind, data in self._serialised():
                if topic not in topics:
                    topics[topic] = writer.add_connection(topic, kind, typestore=self.store)
                writer.write(topics[topic], time_ns, data)
        return path

    def _save_ros1_mcap(self, path):
        with path.open("wb") as file:
            writer, topics = McapWriter(file, 20_000, CompressionType.ZSTD), {}
            writer.start("ros1")
            for time_ns, topic, kind, data in self._serialised():
                if topic not in topics:
                    schema = writer.register_schema(kind.replace("/msg", ""), "ros1msg", b"")
                    topics[topic] = writer.register_channel(topic, "ros1", schema)
                writer.add_message(topics[topic], time_ns, data, time_ns)
            writer.finish()
        return path

    def _serialised(self):
        serialize = self.store.serialize_ros1 if self.ros1 else self.store.serialize_cdr
        for time_ns, topic, message in sorted(self.messages, key=lambda entry: entry[0]):
            kind = message.__msgtype__
            yield time_ns, topic, kind, bytes(serialize(message, kind))
