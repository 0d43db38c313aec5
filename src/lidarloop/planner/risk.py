"""How likely each candidate path is to meet a predicted actor."""

import numpy as np

from lidarloop.geometry import Floats, jit
from lidarloop.scene import Predictions
from lidarloop.scene.plan import PLAN_S, at_ticks

_LEAST_CHANCE = 0.02
_SLOWEST_STRIDE_M = 0.25
"""An actor that moves less in a tick is taken to keep the heading of its box."""
_CLEARANCE_M = 0.7
"""The risk rises from nothing at this gap to 1 on contact."""
_URGENCY = 1 - 0.1 * PLAN_S
"""A later collision weighs less: the forecast is less sure, and there is time to plan again."""


def collision_risk(
    centre: Floats, yaw: Floats, size: tuple[float, float], predictions: Predictions
) -> Floats:
    """(C,): for each candidate, the sum over the modes of their chance times their worst risk.

    The ego has the (C, TICKS, 2) centres and (C, TICKS) headings, and a length and width.
    """
    chance = predictions.score[:, None] * predictions.forecasts.weight
    actor, mode = np.nonzero(chance >= _LEAST_CHANCE)
    boxes = predictions.boxes[actor]
    paths = at_ticks(boxes.xy, predictions.forecasts.xy[actor, mode])
    ego = np.stack([centre[..., 0].T, centre[..., 1].T, np.cos(yaw.T), np.sin(yaw.T)], axis=-1)
    worst = _worst_risks(
        np.ascontiguousarray(ego),
        np.array(size) / 2,
        paths,
        np.column_stack([boxes.size[:, :2] / 2, boxes.yaw]).astype(np.float64, order="C"),
    )
    return chance[actor, mode] @ worst


@jit
def _worst_risks(ego: Floats, half: Floats, paths: Floats, shapes: Floats) -> Floats:
    """(M, C), from the ego's (TICKS, C, 4) x, y, cosine and sine, and the modes' paths.

    `shapes` (M, 3) holds each mode's half length, half width and present yaw.
    """
    worst = np.zeros((len(paths), ego.shape[1]))
    for mode in range(len(paths)):
        length, width = shapes[mode, 0], shapes[mode, 1]
        cos, sin = np.cos(shapes[mode, 2]), np.sin(shapes[mode, 2])
        reach = np.hypot(half[0], half[1]) + np.hypot(length, width) + 2 * _CLEARANCE_M
        for tick in range(1, len(ego)):
            x, y = paths[mode, tick, 0], paths[mode, tick, 1]
            step_x, step_y = x - paths[mode, tick - 1, 0], y - paths[mode, tick - 1, 1]
            stride = np.sqrt(step_x * step_x + step_y * step_y)
            if stride > _SLOWEST_STRIDE_M:
                cos, sin = step_x / stride, step_y / stride
            for candidate in range(ego.shape[1]):
                dx, dy = x - ego[tick, candidate, 0], y - ego[tick, candidate, 1]
                if dx * dx + dy * dy < reach * reach:
                    c, s = ego[tick, candidate, 2], ego[tick, candidate, 3]
                    along, across = abs(c * cos + s * sin), abs(c * sin - s * cos)
                    # The widest gap along any of the four sides' normals; negative on overlap.
                    gap = max(
                        abs(c * dx + s * dy) - half[0] - along * length - across * width,
                        abs(c * dy - s * dx) - half[1] - across * length - along * width,
                        abs(cos * dx + sin * dy) - length - along * half[0] - across * half[1],
                        abs(cos * dy - sin * dx) - width - across * half[0] - along * half[1],
                    )
                    risk = min(max(1 - gap / _CLEARANCE_M, 0.0), 1.0) ** 3 * _URGENCY[tick]
                    worst[mode, candidate] = max(worst[mode, candidate], risk)
    return worst
