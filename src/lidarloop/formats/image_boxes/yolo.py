"""YOLO: a file for each image, with boxes or polygons in fractions of its size."""

import re
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from pathlib import Path

from lidarloop.errors import InputError
from lidarloop.formats.files import child, files_in, read_text
from lidarloop.formats.image_boxes.frames import Frames
from lidarloop.formats.image_boxes.sheet import Mark, Sheet, bounds
from lidarloop.formats.kitti.rows import fields_of, is_number

_YAML_NAMES = re.compile(r"^names *:\s*(?:[\[{](.*?)[\]}]|(.*?)(?=^[^\s\d-]|\Z))", re.M | re.S)
_YAML_ENTRY = re.compile(r"""(?:- +|['"]?(\d+)['"]? *: *)?['"]?(.*?)['"]?""")
_YAML_KEY_POINTS = re.compile(r"^kpt_shape *:", re.M)
_LATER_ID = re.compile(r"\s(?:[2-9]|[1-9]\d+)\s*$", re.M)
"""A whole number above 1 at the end of a row, which cannot be a share of the image."""


def holds(text: str) -> bool:
    fields = next(filter(None, fields_of(text[:4096])), [])
    return len(fields) >= 5 and all(map(is_number, fields[:5]))


def read(files: Sequence[Path], frames: Frames) -> Iterator[Sheet]:
    names_near = cache(_class_names)
    has_ids = cache(lambda: any(_LATER_ID.search(read_text(f, "YOLO file")) for f in files))
    for path in files:
        names, key_points = names_near(path.absolute().parent)
        sheet = Sheet(str(path), frames.of_file(path), size=(1, 1), in_pixels=False)
        for line, fields in enumerate(fields_of(read_text(path, "YOLO file")), start=1):
            if fields:
                _add_row(sheet, fields, f"{path}, line {line}", names, key_points, has_ids)
        yield sheet


def _add_row(
    sheet: Sheet,
    fields: list[str],
    origin: str,
    names: dict[int, str],
    key_points: bool,
    has_ids: Callable[[], bool],
) -> None:
    if len(fields) < 5 or not all(map(is_number, fields)) or not float(fields[0]).is_integer():
        raise InputError(
            f"{origin}: not a YOLO row, which is a class number and then x, y, width and height. "
            "Correct or remove the line."
        )
    number, values = int(float(fields[0])), [float(field) for field in fields[1:]]
    # Key points follow the box in threes, of which the last is 2 for one that is visible.
    flags = set(values[6::3])
    posed = key_points or (len(values) % 3 == 1 and 2 in flags and flags <= {0, 1, 2})
    # A tracker writes a score and then an id. A corner on the image's lower edge ends in 1 too.
    tracked = len(values) > 4 and len(values) % 2 == 0 and fields[-1].isdecimal() and not posed
    tracked = tracked and values[-1] >= 1 and (len(values) == 6 or values[-1] > 1 or has_ids())
    values = values[:-2] if tracked else values
    if len(values) <= 5 or posed:
        x, y, width, height = values[:4]
        ltrb = [x - width / 2, y - height / 2, x + width / 2, y + height / 2]
    else:
        ltrb = bounds(values[: len(values) // 2 * 2])  # An odd one out is a score.
    if number in names:
        sheet.marks.append(Mark(origin, names[number], ltrb, fields[-1] if tracked else ""))
    else:
        sheet.rejected.append(f"{origin}: the list of classes has no number {number}.")


def _class_names(folder: Path) -> tuple[dict[int, str], bool]:
    """From the nearest list, up to three folders above, and whether it declares key points."""
    for home in (folder, *folder.parents[:3]):
        for path in (child(home, "classes.txt"), *files_in(home, (".names",)).values()):
            if path.is_file():
                lines = map(str.strip, read_text(path, "list of classes").splitlines())
                return dict(enumerate(filter(None, lines))), False
        for path in files_in(home, (".yaml", ".yml")).values():
            if names := _yaml_names(text := read_text(path, "list of classes")):
                return names, bool(_YAML_KEY_POINTS.search(text))
    raise InputError(
        f"{folder} holds YOLO rows, but no names for their classes. "
        "Put a classes.txt there with one name a line, or the export's data.yaml or obj.names."
    )


def _yaml_names(text: str) -> dict[int, str]:
    """The `names` of a data.yaml: a list or a numbered mapping, on one line or on many."""
    found = _YAML_NAMES.search(re.sub(r"(^|[ \t])#.*", "", text, flags=re.M))
    if not found:
        return {}
    entries = found[1].split(",") if found[1] is not None else found[2].splitlines()
    parsed = [_YAML_ENTRY.fullmatch(entry.strip()) for entry in entries if entry.strip()]
    return {int(entry[1] or row): entry[2] for row, entry in enumerate(parsed) if entry}
