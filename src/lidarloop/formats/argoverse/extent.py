"""Our side file, for what the layout cannot say: where and when a log is labelled."""

import json
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import shapely

from lidarloop.errors import InputError
from lidarloop.formats.files import read_json, reading
from lidarloop.geometry import Ints
from lidarloop.scene import Area

_NAME = "lidarloop.json"
_VERSION = 1


@dataclass(frozen=True, eq=False)
class Extent:
    """Where and when labels are complete."""

    view: Area | None
    """In the ego frame; None is all round."""
    empty_ns: Ints
    """The times that were labelled and hold no actor, and so have no row in the annotations."""


def read_extent(folder: Path) -> Extent:
    path = folder / _NAME
    if not path.exists():
        return Extent(None, np.empty(0, np.int64))
    stored = read_json(path, "side file")
    with reading(path, "side file"):
        if stored["version"] != _VERSION:
            raise InputError(f"{path} has version {stored['version']}. Upgrade lidarloop.")
        view = shapely.from_wkt(stored["view"], on_invalid="ignore")
        if stored["view"] is not None and not shapely.is_valid(view):
            raise ValueError("its view is not a valid polygon in WKT")
        return Extent(view, np.array(stored["empty_ns"], np.int64))


def write_extent(extent: Extent, folder: Path) -> None:
    """Writes nothing where the layout's own files say it all."""
    if extent.view is not None or len(extent.empty_ns):
        view = shapely.to_wkt(extent.view, rounding_precision=-1)
        stored = {"version": _VERSION, "view": view, "empty_ns": extent.empty_ns.tolist()}
        (folder / _NAME).write_text(json.dumps(stored), encoding="utf-8")
