"""Ego poses from the OXTS navigation unit."""

import math
from pathlib import Path

import numpy as np

from lidarloop.errors import InputError
from lidarloop.formats.files import read_text
from lidarloop.formats.kitti.rows import fields_of, is_number
from lidarloop.geometry import Floats, Ints, Pose, Trajectory

_EARTH_RADIUS_M = 6_378_137.0


def read_packets(path: Path) -> Floats:
    """(T, 6) latitude and longitude in degrees, altitude, roll, pitch and yaw: one for each row."""
    packets = []
    for line, fields in enumerate(fields_of(read_text(path, "OXTS file")), start=1):
        if not fields:
            continue
        packet = [float(word) for word in fields[:6] if is_number(word)]
        whole = len(packet) == 6 and len(fields) <= 30 and all(map(math.isfinite, packet))
        if not whole or abs(packet[0]) >= 90:
            raise InputError(
                f"{path}, line {line}: not an OXTS row, which has up to 30 numbers and begins "
                "with latitude, longitude, altitude, roll, pitch and yaw. Correct the line."
            )
        packets.append(packet)
    if not packets:
        raise InputError(f"{path} is empty. Copy it again, or remove the oxts folder.")
    return np.array(packets)


def trajectory_of(timestamps_ns: Ints, packets: Floats, ego_from_imu: Pose) -> Trajectory:
    """In a world whose axes point east, north and up from the first position."""
    latitude, longitude = np.radians(packets[:, :2]).T
    scale_m = _EARTH_RADIUS_M * np.cos(latitude[0])  # Mercator, true to scale at the start.
    north = np.log(np.tan(np.pi / 4 + latitude / 2))
    position = np.column_stack([scale_m * longitude, scale_m * north, packets[:, 2]])
    world_from_imu = Pose.from_angles(packets[:, 3:], position - position[0])
    return Trajectory(timestamps_ns, world_from_imu @ ego_from_imu.inverse())
