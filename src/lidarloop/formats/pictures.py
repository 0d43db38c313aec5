"""Image files."""

import shutil
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import PIL.Image
from numpy.typing import NDArray

from lidarloop.formats.files import reading
from lidarloop.scene import Image

SUFFIXES = (".png", ".jpg", ".jpeg", ".bmp", ".tif", ".tiff", ".webp")


@dataclass(frozen=True, eq=False)
class _StoredImage(Image):
    """A picture that can be copied without being decoded."""

    path: Path


def image_at(path: Path, timestamp_ns: int) -> Image:
    return _StoredImage(timestamp_ns, partial(_decode, path), path)


def size_of(path: Path) -> tuple[int, int]:
    """Width and height, from the header alone."""
    with reading(path, "image"), PIL.Image.open(path) as picture:
        return picture.size


def stored_size(image: Image) -> tuple[int, int] | None:
    """The same for a picture that has a file of its own, and None for any other."""
    return size_of(image.path) if isinstance(image, _StoredImage) else None


def suffix_of(image: Image) -> str:
    """`.png` for a picture that is stored as one, and `.jpg` for all others."""
    return ".png" if _stored_suffix(image) == ".png" else ".jpg"


def write_image(image: Image, path: Path) -> None:
    """Copy the picture's file if it is of the kind that `path` names, and encode it if not."""
    if isinstance(image, _StoredImage) and _stored_suffix(image) == path.suffix:
        shutil.copyfile(image.path, path)
    else:
        PIL.Image.fromarray(image.read()).save(path, quality=85)


def rgb_of(picture: PIL.Image.Image) -> NDArray[np.uint8]:
    """(height, width, 3). Pillow by itself would turn every 16-bit grey above 255 to white."""
    if picture.mode.startswith("I;16"):
        picture = PIL.Image.fromarray(narrowed(np.asarray(picture)))
    return np.asarray(picture if picture.mode == "RGB" else picture.convert("RGB"))


def narrowed(wide: NDArray[np.uint16]) -> NDArray[np.uint8]:
    """Sensors fill 10, 12 or 16 of the bits, and do not say how many."""
    return (wide >> max(int(wide.max()).bit_length() - 8, 0)).astype(np.uint8)


def _stored_suffix(image: Image) -> str:
    suffix = image.path.suffix.lower() if isinstance(image, _StoredImage) else ""
    return suffix.replace(".jpeg", ".jpg")


def _decode(path: Path) -> NDArray[np.uint8]:
    with reading(path, "image"), PIL.Image.open(path) as picture:
        return rgb_of(picture)
