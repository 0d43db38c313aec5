"""What the lifter learns from."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from lidarloop.geometry import Boxes, Camera
from lidarloop.scene.image_boxes import BoxStyle, ImageBoxes
from lidarloop.scene.log import Image, Sweep


@dataclass(frozen=True, eq=False)
class Lesson:
    """One image's 2D boxes, with the 3D boxes that they should be lifted to."""

    sweep: Sweep
    camera: Camera
    boxes: ImageBoxes
    style: BoxStyle
    answers: Boxes
    """Row for row with `boxes`, in the ego frame."""
    image: Image | None = None
    sizes: Mapping[str, tuple[float, float, float]] = field(default_factory=dict)
    """A rough length, width and height for each category that the lifter has no name for."""
