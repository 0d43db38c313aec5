"""Small recorded traffic, on a plateau far from the world's origin."""

import numpy as np

from lidarloop.geometry import Boxes
from lidarloop.scene.traffic import Tracks, Traffic

START_NS = 1_600_000_000_123_456_789
ORIGIN = np.array([4e5, 5e6, 310.0])
CAR = (4.5, 1.8, 1.5)


def track(name, category, start, velocity=(0, 0), size=CAR, yaw=0.0, frames=range(71)):
    """At 10 Hz."""
    frames = np.array(frames, np.int64)
    xy = np.add(start, frames[:, None] / 10 * velocity)
    centre = ORIGIN + np.column_stack([xy, 0.05 * frames])
    boxes = Boxes.upright(centre, np.tile(size, (len(xy), 1)), np.broadcast_to(yaw, len(xy)))
    names, categories = np.full(len(xy), name), np.full(len(xy), category)
    return Tracks(START_NS + frames * 100_000_000, names, categories, boxes)


def traffic(*actors, name="drive", frames=range(71)):
    """The ego drives along x at 2 m/s."""
    ego = track("ego", "ego", (0, 0), (2, 0), frames=frames)
    return Traffic(name, ego, Tracks.concatenate([ego[:0], *actors]))
