"""The poses file: TUM rows, KITTI's matrices, or a table with a header."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from decimal import Decimal
from functools import cached_property
from pathlib import Path, PureWindowsPath

import numpy as np

from lidarloop.errors import InputError
from lidarloop.formats.cloud_files import SUFFIXES
from lidarloop.formats.frame_names import unix_unit_ns
from lidarloop.formats.optics import is_rotation, nearest_rotation
from lidarloop.formats.plain.sheet import Sheet, read_sheet
from lidarloop.geometry import Bools, Floats, Ints, Pose
from lidarloop.scene import NS_PER_S

_TUM = ("time", "x", "y", "z", "qx", "qy", "qz", "qw")
_MATRIX_WIDTHS = (12, 13, 16, 17)
_UNITS_NS = {"s": NS_PER_S, "sec": NS_PER_S, "ms": 1_000_000, "us": 1_000, "ns": 1}
_UNITS_M = {"m": 1.0, "cm": 0.01, "mm": 0.001}
_UNIT = re.compile(r"(.+?)_(s|sec|ms|us|ns|m|cm|mm|deg|rad)(?:rees?|ians?|onds?)?")
_SPELLINGS = {
    "time": r"t|(.*_)?(time|stamp|timestamp|time_stamp)",
    "frame": r"frame(_(id|number|index))?",
    "name": r"name|file(_?name)?|cloud",
    **{f"q{axis}": rf"(.*_)?(q|quat|quaternion|orientation)_?{axis}" for axis in "wxyz"},
    **{axis: rf"[tp]?_?{axis}|(.*_)?(pos|position|translation)_?{axis}" for axis in "xyz"},
    **{angle: angle for angle in ("roll", "pitch", "yaw")},
}


@dataclass(frozen=True, eq=False)
class Poses:
    """N rows, in the file's order, each with whichever of a time, a number and a name it has."""

    path: Path
    world_from_ego: Pose
    times_ns: Ints | None = None
    frames: Ints | None = None
    names: list[str] | None = None

    @cached_property
    def rows_by_stem(self) -> dict[str, int]:
        return self.indexed([stem_of(name) for name in self.names or ()])

    def indexed(self, keys: list[str]) -> dict[str, int]:
        """The first row of each key."""
        rows: dict[str, int] = {}
        for row, key in enumerate(keys):
            self.refuse_conflict(rows.setdefault(key, row), row, key)
        return rows

    def refuse_conflict(self, row: int, other: int, key: str) -> None:
        """For two rows of one key. A row that is merely repeated does no harm."""
        xyz = self.world_from_ego.translation
        if row != other and np.abs(xyz[row] - xyz[other]).max() > 0.05:
            raise InputError(
                f"{self.path} has two different poses for {key}. Remove one, or, if a spreadsheet "
                "has rounded that column, export the file again."
            )


def stem_of(name: str) -> str:
    """A cloud's name without folders, suffix, or the zeros that a spreadsheet would drop."""
    path = PureWindowsPath(name.casefold())
    return (path.stem if path.suffix in SUFFIXES else path.name).lstrip("0") or "0"


def read_poses(path: Path) -> Poses:
    sheet = read_sheet(path, "poses file")
    width = len(sheet.rows[0])
    for heading in sheet.headings:
        columns, units = _columns(heading)
        if {"x", "y"} <= columns.keys():
            if width in _MATRIX_WIDTHS and not columns.keys() & {"qw", "yaw"}:
                break
            if len(heading) != width:
                cause = f"{width} columns, where the header has {len(heading)}. Make them agree"
                raise sheet.error(0, cause)
            return _from_columns(sheet, columns, units)
    if width in _MATRIX_WIDTHS:
        return _from_matrices(sheet, width)
    if width != len(_TUM):
        raise sheet.error(
            0,
            f"{width} columns, where a TUM row has 8 and a KITTI row 12. For any other order, add "
            "a header such as time,x,y,z,qx,qy,qz,qw or frame,x,y,z,roll_deg,pitch_deg,yaw_deg",
        )
    return _from_columns(sheet, {role: column for column, role in enumerate(_TUM)}, {})


def _columns(heading: list[str]) -> tuple[dict[str, int], dict[str, str]]:
    """The column and the stated unit of each role that the heading names."""
    columns, units = {}, {}
    for column, cell in enumerate(heading):
        name = re.sub(r"[\W_]+", "_", cell.casefold().replace("°", " deg").replace("μ", "u"))
        name, unit = m.groups() if (m := _UNIT.fullmatch(name.strip("_"))) else (name, "")
        role = next((r for r, s in _SPELLINGS.items() if re.fullmatch(s, name.strip("_"))), None)
        # `rostopic echo -p` gives the time of arrival first, and the header's stamp after it.
        if role and (role not in columns or name.endswith("header_stamp")):
            columns[role], units[role] = column, unit
    return columns, units


def _from_columns(sheet: Sheet, columns: Mapping[str, int], units: Mapping[str, str]) -> Poses:
    def column(role: str) -> Floats:
        return (
            sheet.numbers([columns[role]])[:, 0] if role in columns else np.zeros(len(sheet.rows))
        )

    xyz = np.column_stack([column(a) * _UNITS_M.get(units.get(a, ""), 1) for a in "xyz"])
    if {"qw", "qx", "qy", "qz"} <= columns.keys():
        wxyz = np.column_stack([column(f"q{axis}") for axis in "wxyz"])
        wrong = np.abs(np.linalg.norm(wxyz, axis=1) - 1) > 0.02
        _refuse(sheet, wrong, "qx, qy, qz and qw are not a unit quaternion. Check their columns")
        poses = Pose.from_quaternion(wxyz, xyz)
    elif "yaw" in columns:
        roles = ("roll", "pitch", "yaw")
        angles = [_radians(sheet, role, column(role), units.get(role, "")) for role in roles]
        poses = Pose.from_angles(np.column_stack(angles), xyz)
    else:
        raise InputError(f"{sheet.path} has no rotation. Add the columns qx, qy, qz, qw, or yaw.")
    times = _times(sheet, columns["time"], units.get("time", "")) if "time" in columns else None
    frames = None
    if "frame" in columns and sheet.rows[0][columns["frame"]][:1].isdigit():
        frames = column("frame").astype(np.int64, casting="unsafe")
        _refuse(sheet, frames != column("frame"), "the frame is not a whole number. Correct it")
    names = [row[columns["name"]] for row in sheet.rows] if "name" in columns else None
    return Poses(sheet.path, poses, times, frames, names)


def _from_matrices(sheet: Sheet, width: int) -> Poses:
    timed = width % 4
    matrices = sheet.numbers(range(timed, width)).reshape(len(sheet.rows), -1, 4)
    wrong = ~is_rotation(matrices[:, :3, :3])
    if matrices.shape[1] == 4:
        wrong |= np.abs(matrices[:, 3] - [0, 0, 0, 1]).max(axis=1) > 1e-6
    _refuse(sheet, wrong, "not a rotation and a position, row by row. It may be transposed")
    poses = Pose(nearest_rotation(matrices[:, :3, :3]), matrices[:, :3, 3])
    return Poses(sheet.path, poses, _times(sheet, 0, "") if timed else None)


def _radians(sheet: Sheet, role: str, angles: Floats, unit: str) -> Floats:
    if unit == "deg":
        return np.radians(angles)
    if not unit:
        cause = f"{role} looks like degrees. Name its column {role}_deg, or else {role}_rad"
        _refuse(sheet, np.abs(angles) > 2 * np.pi + 0.01, cause)
    return angles


def _times(sheet: Sheet, column: int, unit: str) -> Ints:
    """Parsed as decimals, because a float cannot hold a Unix time to the nanosecond."""
    words = sheet.words(column)
    unit_ns = _UNITS_NS.get(unit) or unix_unit_ns(float(words[0])) or NS_PER_S
    times = [round(Decimal(word) * unit_ns) for word in words]
    too_late = np.array([abs(time) >= 2**62 for time in times])
    _refuse(sheet, too_late, "the time is too large for its unit. Name the column time_ns, say")
    return np.array(times, np.int64)


def _refuse(sheet: Sheet, wrong: Bools, cause: str) -> None:
    if wrong.any():
        raise sheet.error(int(wrong.argmax()), cause)
