"""Tiny data sets, written by hand with none of the product's code.

Each holds one parked car, `CAR`, with `CAR_POINTS` points inside it. In the sequences the ego
drives straight at it by `STEP_M` a frame, at 10 Hz.
"""

import json
from itertools import product

import numpy as np
import PIL.Image
import pyarrow as pa
import pyarrow.feather

CAR = {"centre": (20.0, 2.0, -0.9), "size": (4.0, 1.8, 1.5), "yaw": 0.3}
"""In the ego frame of the first frame."""
CAR_POINTS = 27
CAR_LTRB = (480.25, 185.5, 590.75, 245.0)
STEP_M = 1.0
SIZE_PX = (1200, 360)
START_NS = 1_000_000_000
"""The time of the first Argoverse sweep."""
DRIVE = "2011_09_26_drive_0001_sync"

_PROJECTION = "700 0 600 42 0 700 180 0 0 0 1 0"
_IDENTITY = "1 0 0 0 1 0 0 0 1"
_CAMERA_FROM_LIDAR = "0 -1 0 0 0 0 -1 -0.1 1 0 0 -0.3"
_LIDAR_FROM_IMU = "1 0 0 -0.8 0 1 0 0.3 0 0 1 -0.8"


def put(path, content):
    """Write text or bytes, with the folders that it needs."""
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def car_centre(frame):
    return np.array(CAR["centre"]) - [frame * STEP_M, 0, 0]


def points(frame=0):
    """(N, 3): a lattice that nearly fills the car, and then level ground."""
    cos, sin = np.cos(CAR["yaw"]), np.sin(CAR["yaw"])
    lattice = np.array(list(product((-0.45, 0, 0.45), repeat=3))) * CAR["size"]
    car = lattice @ np.array([[cos, sin, 0], [-sin, cos, 0], [0, 0, 1]]) + car_centre(frame)
    return np.vstack([car, list(product(range(4, 40, 2), range(-10, 11, 2), [-1.75]))])


def kitti_row(frame=0, category="Car", ltrb=CAR_LTRB):
    """The car, as the 15 columns of an object row."""
    (x, y, z), (length, width, height) = car_centre(frame), CAR["size"]
    bottom = (-y, -z - 0.1 + height / 2, x - 0.3)
    numbers = (*ltrb, height, width, length, *bottom, -CAR["yaw"] - np.pi / 2)
    return f"{category} 0.00 0 -1.5 " + " ".join(f"{number:.6f}" for number in numbers)


def kitti_object(root, frames=3, split="training", images=True):
    folder = root / split
    for stem in (f"{frame:06}" for frame in range(frames)):
        _scan(folder / "velodyne" / f"{stem}.bin", 0)
        put(folder / "calib" / f"{stem}.txt", _calibration(devkit_keys=False))
        if split == "training":
            put(folder / "label_2" / f"{stem}.txt", kitti_row() + "\n")
        if images:
            _picture(folder / "image_2" / f"{stem}.png")
    return root


def kitti_tracking(root, sequence="0000", frames=3, devkit_keys=False):
    """The car is track 7."""
    folder, name = root / "training", f"{sequence}.txt"
    for frame in range(frames):
        _scan(folder / "velodyne" / sequence / f"{frame:06}.bin", frame)
        _picture(folder / "image_02" / sequence / f"{frame:06}.png")
    put(folder / "calib" / name, _calibration(devkit_keys))
    put(folder / "oxts" / name, "".join(map(_oxts, range(frames))))
    put(folder / "label_02" / name, "".join(f"{f} 7 {kitti_row(f)}\n" for f in range(frames)))
    return root


def kitti_raw(root, frames=3):
    day = root / DRIVE[:10]
    drive = day / DRIVE
    cameras = f"R_rect_00: {_IDENTITY}\nS_rect_02: 1.2e+03 3.6e+02\nP_rect_02: {_PROJECTION}\n"
    put(day / "calib_cam_to_cam.txt", "calib_time: 09-Jan-2012 13:57:47\n" + cameras)
    put(day / "calib_velo_to_cam.txt", "R: 0 -1 0 0 0 -1 1 0 0\nT: 0 -0.1 -0.3\n")
    put(day / "calib_imu_to_velo.txt", f"R: {_IDENTITY}\nT: -0.8 0.3 -0.8\n")
    times, poses = "", ""
    for frame in range(frames):
        _scan(drive / "velodyne_points" / "data" / f"{frame:010}.bin", frame)
        _picture(drive / "image_02" / "data" / f"{frame:010}.png")
        put(drive / "oxts" / "data" / f"{frame:010}.txt", _oxts(frame))
        times += f"2011-09-26 13:02:{frame // 10:02}.{frame % 10}00000001\n"
        x, y, z = car_centre(frame) - [0, 0, CAR["size"][2] / 2]
        poses += _tags(item=_tags(tx=x, ty=y, tz=z, rx=0, ry=0, rz=CAR["yaw"]))
    put(drive / "velodyne_points" / "timestamps.txt", times)
    size = dict(zip("lwh", CAR["size"], strict=True))
    item = _tags(item=_tags(objectType="Car", **size, first_frame=0, poses=poses))
    put(drive / "tracklet_labels.xml", _tags(boost_serialization=_tags(tracklets=item)))
    return root


def argoverse(folder, frames=3):
    """One log, with the cameras `front` and `rear`, whose images are 20 ms after the sweeps."""
    times = [START_NS + frame * 100_000_000 for frame in range(frames)]
    for frame, time in enumerate(times):
        cloud = [{"x": x, "y": y, "z": z, "intensity": 51} for x, y, z in points(frame)]
        _feather(folder / "sensors" / "lidar" / f"{time}.feather", cloud)
        for camera in ("front", "rear"):
            _picture(folder / "sensors" / "cameras" / camera / f"{time + 20_000_000}.jpg")
    poses = [{"timestamp_ns": t} | _pose((500 + f * STEP_M, 300, 0)) for f, t in enumerate(times)]
    _feather(folder / "city_SE3_egovehicle.feather", poses)
    mounts = [
        {"sensor_name": "rear"} | _pose((-1, 0, 0), (0.5, -0.5, -0.5, 0.5)),
        {"sensor_name": "front"} | _pose((1, 0, 0), (0.5, -0.5, 0.5, -0.5)),
        {"sensor_name": "up_lidar"} | _pose((0.5, 0, 0.25)),
    ]
    _feather(folder / "calibration" / "egovehicle_SE3_sensor.feather", mounts)
    lens = {"fx_px": 700.0, "fy_px": 700.0, "cx_px": 600.0, "cy_px": 180.0}
    lens |= {"width_px": SIZE_PX[0], "height_px": SIZE_PX[1]}
    lenses = [{"sensor_name": name} | lens for name in ("rear", "front")]
    _feather(folder / "calibration" / "intrinsics.feather", lenses)
    car = dict(zip(("length_m", "width_m", "height_m"), CAR["size"], strict=True))
    car |= {"track_uuid": "a-car", "category": "REGULAR_VEHICLE"}
    turn = (np.cos(CAR["yaw"] / 2), 0, 0, np.sin(CAR["yaw"] / 2))
    rows = [{"timestamp_ns": t} | car | _pose(car_centre(f), turn) for f, t in enumerate(times)]
    _feather(folder / "annotations.feather", rows)
    put(folder / "map" / f"log_map_archive_{folder.name}.json", json.dumps(_map()))
    return folder


def _map():
    def line(*xy):
        return [{"x": x, "y": y, "z": 0} for x, y in xy]

    lane = {
        "left_lane_boundary": line((500, 302), (540, 302)),
        "right_lane_boundary": line((500, 298), (505, 298), (540, 298)),
    }
    crossing = {"edge1": line((510, 295), (510, 305)), "edge2": line((513, 295), (513, 305))}
    return {
        "lane_segments": {"1": lane},
        "drivable_areas": {"2": {"area_boundary": line((490, 290), (550, 290), (550, 310))}},
        "pedestrian_crossings": {"3": crossing},
    }


def _calibration(devkit_keys):
    keys = ("R0_rect:", "Tr_velo_to_cam:", "Tr_imu_to_velo:")
    rect, camera, imu = ("R_rect", "Tr_velo_cam", "Tr_imu_velo") if devkit_keys else keys
    return (
        f"P2: {_PROJECTION}\n{rect} {_IDENTITY}\n"
        f"{camera} {_CAMERA_FROM_LIDAR}\n{imu} {_LIDAR_FROM_IMU}\n"
    )


def _oxts(frame):
    """Heading north from 49 degrees of latitude."""
    latitude = 49 + np.degrees(frame * STEP_M / 6_378_137)
    return f"{latitude:.12f} 8.4 110 0 0 {np.pi / 2}" + " 0" * 24 + "\n"


def _scan(path, frame):
    cloud = points(frame)
    put(path, np.column_stack([cloud, np.full(len(cloud), 0.2)]).astype("<f4").tobytes())


def _picture(path):
    path.parent.mkdir(parents=True, exist_ok=True)
    PIL.Image.new("RGB", SIZE_PX, (200, 100, 50)).save(path, compress_level=1)


def _tags(**children):
    return "".join(f"<{tag}>{text}</{tag}>" for tag, text in children.items())


def _pose(translation, quaternion=(1, 0, 0, 0)):
    names = ("qw", "qx", "qy", "qz", "tx_m", "ty_m", "tz_m")
    return dict(zip(names, map(float, (*quaternion, *translation)), strict=True))


def _feather(path, rows):
    path.parent.mkdir(parents=True, exist_ok=True)
    pyarrow.feather.write_feather(pa.Table.from_pylist(rows), path)
