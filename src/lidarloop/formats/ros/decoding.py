"""ROS's standard messages as our own types. For use inside `reading_bag`."""

import io
import struct
from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np
import PIL.Image
from numpy.typing import NDArray
from rosbags.serde import SerdeError
from rosbags.typesys import Stores, get_types_from_msg, get_typestore
from rosbags.typesys.store import Typestore

from lidarloop.formats.clouds import MAX_POINTS, Cloud
from lidarloop.formats.optics import is_rotation, lens_of, nearest_rotation, pinhole_of
from lidarloop.formats.pictures import narrowed, rgb_of
from lidarloop.formats.ros.containers import Channel
from lidarloop.geometry import Camera, Floats, Pose
from lidarloop.scene import NS_PER_S

CLOUD = "sensor_msgs/PointCloud2"
IMAGES = ("sensor_msgs/Image", "sensor_msgs/CompressedImage")
CAMERA_INFO = "sensor_msgs/CameraInfo"
ODOMETRY = "nav_msgs/Odometry"
TRANSFORMS = ("tf2_msgs/TFMessage", "tf/tfMessage")
ENCODINGS = ("ros1", "cdr")

_POINT_TYPES = dict(enumerate(("i1", "u1", "i2", "u2", "i4", "u4", "f4", "f8"), start=1))
_CHANNELS = {"rgb": "rgb", "rgba": "rgba", "bgr": "bgr", "bgra": "bgra", "mono": "y"}
_UNNAMED = {"8uc1": "mono8", "8uc3": "bgr8", "8uc4": "bgra8", "16uc1": "mono16"}
_YUV_422 = {"yuv422": "uyvy", "uyvy": "uyvy", "yuv422_yuy2": "yuyv", "yuyv": "yuyv"}


def decode(channel: Channel, data: bytes) -> Any:
    store = _types(channel.encoding)
    deserialize = store.deserialize_ros1 if channel.encoding == "ros1" else store.deserialize_cdr
    kind = TRANSFORMS[0] if channel.kind in TRANSFORMS else channel.kind
    try:
        return deserialize(data, kind.replace("/", "/msg/"))
    except (SerdeError, AssertionError) as error:
        raise ValueError(f"a message on {channel.topic} is not a {channel.kind}") from error


@cache
def _types(encoding: str) -> Typestore:
    if encoding == "cdr":
        return get_typestore(Stores.ROS2_HUMBLE)
    store = get_typestore(Stores.ROS1_NOETIC)
    definition = "geometry_msgs/TransformStamped[] transforms"
    store.register(get_types_from_msg(definition, "tf2_msgs/msg/TFMessage"))
    return store


def header_of(channel: Channel, head: bytes) -> tuple[int, str]:
    """The stamp and the frame, from the first bytes of a message that begins with a header."""
    order = ">" if channel.encoding == "cdr" and head[1] == 0 else "<"
    # Four bytes come first in either encoding: a sequence number, or the kind of CDR.
    seconds, nanoseconds, length = struct.unpack_from(f"{order}4xIII", head)
    return seconds * NS_PER_S + nanoseconds, frame_name(head[16 : 16 + length].decode())


def frame_name(frame_id: str) -> str:
    return frame_id.strip("/\0 ")


def stamp_ns(header: Any) -> int:
    return int(header.stamp.sec * NS_PER_S + header.stamp.nanosec)


def cloud_of(message: Any) -> Cloud:
    rows, width, step = message.height, message.width, message.point_step
    if rows * width == 0:
        return Cloud(np.zeros((0, 3), np.float32), None)
    if rows * width > MAX_POINTS:
        raise ValueError(f"a cloud has more than {MAX_POINTS:,} points")
    order = ">" if message.is_bigendian else "<"
    known = (field for field in message.fields if field.datatype in _POINT_TYPES)
    places = {f.name: (order + _POINT_TYPES[f.datatype], f.offset) for f in known}
    formats, offsets = zip(*places.values(), strict=True)
    layout: Any = {"names": list(places), "formats": formats, "offsets": offsets, "itemsize": step}
    # Drivers often get `row_step` wrong, so the data's own length gives it.
    padded = message.data.reshape(rows, -1)
    records = np.ascontiguousarray(padded[:, : width * step]).view(np.dtype(layout))
    return Cloud.of_records(records.reshape(rows * width))


def pixels_of(channel: Channel, message: Any) -> NDArray[np.uint8]:
    """(height, width, 3) RGB."""
    if channel.kind != IMAGES[0]:
        with PIL.Image.open(io.BytesIO(message.data.tobytes())) as picture:
            if (encoding := message.format.split(";")[0]).startswith("bayer_"):
                return _demosaiced(rgb_of(picture)[..., 0], encoding[6:10])
            return rgb_of(picture)
    encoding = _UNNAMED.get(message.encoding.lower(), message.encoding.lower())
    rows = message.data.reshape(message.height, -1)
    if encoding.endswith("16"):
        rows = narrowed(np.ascontiguousarray(rows).view(">u2" if message.is_bigendian else "<u2"))
    if encoding.startswith("bayer_"):
        return _demosaiced(rows[:, : message.width], encoding[6:10])
    if encoding in _YUV_422:
        return _from_yuv(rows[:, : 2 * message.width], _YUV_422[encoding])
    if (order := _CHANNELS.get(encoding.removesuffix("8").removesuffix("16"))) is None:
        raise ValueError(f"{channel.topic} has the encoding {encoding}, which is not supported")
    stored = rows[:, : message.width * len(order)].reshape(
        message.height, message.width, len(order)
    )
    return np.ascontiguousarray(stored[..., [max(order.find(colour), 0) for colour in "rgb"]])


def _demosaiced(mosaic: NDArray[np.uint8], pattern: str) -> NDArray[np.uint8]:
    """Each colour from its own sites, enlarged."""
    height, width = mosaic.shape
    sites = (divmod(pattern.index(colour), 2) for colour in "rgb")
    planes = (PIL.Image.fromarray(mosaic[row::2, column::2]) for row, column in sites)
    bilinear = PIL.Image.Resampling.BILINEAR
    return np.dstack([np.asarray(plane.resize((width, height), bilinear)) for plane in planes])


def _from_yuv(rows: NDArray[np.uint8], order: str) -> NDArray[np.uint8]:
    colours = (rows[:, order.index(part) :: 4].repeat(2, axis=1) for part in "uv")
    planes = [PIL.Image.fromarray(plane) for plane in (rows[:, order.index("y") :: 2], *colours)]
    return np.asarray(PIL.Image.merge("YCbCr", planes).convert("RGB"))


def camera_of(info: Any, ego_from_optical: Pose, *, rectified: bool) -> Camera:
    """The camera of the raw images, or of those that `image_proc` rectified."""
    d, k, p = (_numbers(info, name) for name in "dkp")
    size_px = info.width, info.height
    if not (k.any() or p.any()):
        raise ValueError("its camera info is empty, as that of a camera that was never calibrated")
    if (rectified and p.any()) or not k.any():
        # P's last column is left out: it repeats the stereo baseline that the mount holds.
        mount = ego_from_optical @ Pose(_rectification(info).T, np.zeros(3))
        camera = pinhole_of(p.reshape(3, 4)[:, :3], mount, size_px)
    else:
        camera = pinhole_of(k.reshape(3, 3), ego_from_optical, size_px)
        model = info.distortion_model
        fisheye = model in ("equidistant", "fisheye", "kannala_brandt")
        if (
            d.any()
            and not fisheye
            and model not in ("", "plumb_bob", "rational_polynomial", "radtan")
        ):
            raise ValueError(f"its distortion model, {model}, is not supported")
        if not rectified:
            camera = replace(camera, lens=lens_of(d.tolist(), camera, fisheye=fisheye))
    return _cropped_and_binned(camera, info)


def left_from_right(left: Any, right: Any) -> Pose:
    """The optical frames of a stereo pair, from its camera infos. The identity for other pairs."""
    p = _numbers(right, "p").reshape(3, 4)
    if _numbers(left, "p")[3::4].any() or not p[:, 3].any():
        return Pose.identity()
    centre = -np.linalg.solve(p[:, :3], p[:, 3])
    return Pose(_rectification(left).T, np.zeros(3)) @ Pose(_rectification(right), centre)


def _numbers(info: Any, name: str) -> Floats:
    """ROS 1 has these names in capitals."""
    return np.asarray(getattr(info, name, getattr(info, name.upper(), None)))


def _rectification(info: Any) -> Floats:
    turn = _numbers(info, "r").reshape(3, 3)
    return nearest_rotation(turn) if is_rotation(turn) else np.eye(3)


def _cropped_and_binned(camera: Camera, info: Any) -> Camera:
    """Camera info describes the whole sensor, and then the part of it that the images show."""
    roi, across, down = info.roi, max(info.binning_x, 1), max(info.binning_y, 1)
    (fx, fy), (cx, cy) = camera.focal_px, camera.centre_px
    width, height = (roi.width or info.width) // across, (roi.height or info.height) // down
    if not (width and height):
        raise ValueError("its binning leaves no pixel")
    return replace(
        camera,
        focal_px=(fx / across, fy / down),
        centre_px=((cx - roi.x_offset) / across, (cy - roi.y_offset) / down),
        size_px=(width, height),
    )
