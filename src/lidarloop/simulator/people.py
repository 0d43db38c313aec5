"""Bodies of pedestrians and cyclists. Each stands on z = 0, centred, and faces +x."""

import numpy as np

from lidarloop.simulator.solids import Material, Part

Point = tuple[float, float, float]

_SKIN = Material(0.35, (0.75, 0.58, 0.48))
_SPOKES = Material(0.1, (0.1, 0.1, 0.1), opacity=0.35)
_FRAME = Material(0.2, (0.3, 0.3, 0.35), echo=0.8)


def pedestrian(length: float, width: float, height: float, rng: np.random.Generator) -> list[Part]:
    """A figure whose longest stride fills the length, caught at any point of a step."""
    coat, trousers, h = _cloth(rng), _cloth(rng), height
    phase, lean, girth, burden, side = rng.random(5).tolist()
    reach = max(length / 2 - 0.06 * h, 0.0) * (1 - 0.85 * phase**2) * (1 if side < 0.5 else -1)
    depth, chest = h * (0.06 + 0.03 * girth), 0.05 * lean * h / 1.7
    shoulder = min(width / 2 - 0.05, h * (0.11 + 0.03 * girth))
    trunk = [(x - depth, x + depth, -0.85 * shoulder, 0.85 * shoulder) for x in (0, chest)]
    parts = [
        Part(coat, (0.45 * h, 0.85 * h), trunk[0], trunk[1], (0.8 * depth, 0.6 * shoulder, 0.06)),
        _head((1.5 * chest + 0.01, 0, h), 0.07 * h),
    ]
    for sign in (-1, 1):
        hip, foot = (0, sign * 0.05 * h, 0.5 * h), (sign * reach, sign * 0.06 * h, 0.0)
        knee = (0.5 * foot[0] + 0.03 * h, sign * 0.055 * h, 0.28 * h)
        hand = (0.04 - 0.6 * sign * reach, sign * (width / 2 - 0.05), 0.45 * h)
        parts += [
            _limb(trousers, knee, hip, 0.046 * h),
            _limb(trousers, foot, knee, 0.035 * h),
            _limb(coat, hand, (chest, sign * shoulder, 0.81 * h), 0.028 * h),
        ]
    if burden < 0.2:
        pack = (max(-depth - 0.18, -length / 2), 0, -0.15, 0.15)
        parts.append(Part(_cloth(rng), (0.55 * h, 0.8 * h), pack, None, (0.06, 0.06, 0.06)))
    elif burden < 0.35:
        bag = (-0.17, 0.17, width / 2 - 0.14, width / 2)
        parts.append(Part(_cloth(rng), (0.25 * h, 0.47 * h), bag))
    return parts


def cyclist(length: float, width: float, height: float, rng: np.random.Generator) -> list[Part]:
    """A rider on a bicycle or, in a long and wide box, on a motorcycle."""
    coat, trousers, h, x = _cloth(rng), _cloth(rng), height, length / 2
    stoop, pedal, luggage = rng.random(3).tolist()
    motor = length > 1.9 and width > 0.7
    radius, tread = min(0.19 * length, 0.22 * h), 0.07 if motor else 0.025
    seat, chest, bars = -0.27 * x, (-0.15 + 0.4 * stoop) * x, 0.42 * x
    trunk = [(at - 0.13, at + 0.13, -0.19, 0.19) for at in (seat, chest)]
    spine = 0.18 if motor else 0.03
    parts = [
        Part(coat, (0.52 * h, 0.87 * h), trunk[0], trunk[1], (0.1, 0.12, 0.05)),
        _head((chest + 0.08, 0, h), 0.07 * h),
        Part(
            _FRAME if motor else _FRAME._replace(opacity=0.35),
            (0.16 * h, 0.52 * h),
            (-0.55 * x, 0.3 * x, -spine, spine),
            (-0.35 * x, 0.5 * x, -spine, spine),
        ),
        Part(_FRAME, (0.58 * h, 0.61 * h), (bars - 0.03, bars + 0.03, -width / 2, width / 2)),
    ]
    for sign in (-1, 1):
        hub, turn = sign * (x - radius), 2 * np.pi * pedal + (sign > 0) * np.pi
        foot = (-0.1 * x + 0.16 * np.cos(turn), sign * 0.15, h * (0.15 + 0.09 * np.sin(turn)))
        knee = (seat + 0.33, sign * 0.16, foot[2] + 0.25 * h)
        wheel = (hub - radius, hub + radius, -tread, tread)
        parts += [
            Part(
                _FRAME if motor else _SPOKES, (0, 2 * radius), wheel, None, (radius, 0.01, radius)
            ),
            _limb(trousers, foot, knee, 0.06),
            _limb(trousers, knee, (seat, sign * 0.1, 0.58 * h), 0.09),
            _limb(coat, (bars, sign * (width / 2 - 0.05), 0.6 * h), (chest, sign * 0.2, 0.83 * h)),
        ]
    if luggage < 0.35:
        rack = (-0.9 * x, -0.45 * x, -0.17, 0.17)
        parts.append(Part(_cloth(rng), (0.3 * h, (0.42 + 0.4 * luggage) * h), rack))
    return parts


def _limb(material: Material, low: Point, high: Point, radius: float = 0.045) -> Part:
    base, top = ((x - radius, x + radius, y - radius, y + radius) for x, y, _ in (low, high))
    return Part(material, (low[2], high[2]), base, top, (radius, radius, 0))


def _head(crown: Point, half: float) -> Part:
    (x, y, z), deep, wide = crown, 0.85 * half, 0.7 * half
    outline = (x - deep, x + deep, y - wide, y + wide)
    return Part(_SKIN, (z - 2.2 * half, z), outline, None, (deep, wide, half))


def _cloth(rng: np.random.Generator) -> Material:
    lightness, red, green, blue = rng.random(4).tolist()
    colour = (lightness * red, lightness * green, lightness * blue)
    return Material(0.08 + 0.45 * lightness, colour, echo=0.97)
