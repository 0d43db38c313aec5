"""Image files."""

from functools import partial
from pathlib import Path

import numpy as np
import PIL.Image
from numpy.typing import NDArray

from lidarloop.formats.files import reading
from lidarloop.scene import Image

SUFFIXES = (".png", ".jpg", ".jpeg", ".bmp", ".tif", ".tiff", ".webp")


def image_at(path: Path, timestamp_ns: int) -> Image:
    return Image(timestamp_ns, partial(_decode, path))


def size_of(path: Path) -> tuple[int, int]:
    """Width and height, from the header alone."""
    with reading(path, "image"), PIL.Image.open(path) as picture:
        return picture.size


def write_jpeg(pixels: NDArray[np.uint8], path: Path) -> None:
    PIL.Image.fromarray(pixels).save(path, "JPEG", quality=85)


def _decode(path: Path) -> NDArray[np.uint8]:
    with reading(path, "image"), PIL.Image.open(path) as picture:
        return np.asarray(picture if picture.mode == "RGB" else picture.convert("RGB"))
