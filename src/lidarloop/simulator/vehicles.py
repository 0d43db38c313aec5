"""Bodies of vehicles. Each stands on z = 0, centred, and faces +x."""

from collections.abc import Callable

import numpy as np

from lidarloop.simulator.solids import Material, Part

_TYRE = Material(0.05, (0.05, 0.05, 0.05), echo=0.9)
_CABIN = Material(0.08, (0.1, 0.1, 0.1), echo=0.9)
_PLATE = Material(1.0, (0.9, 0.9, 0.85))
_TAIL_LAMP = Material(0.8, (0.7, 0.05, 0.05))
_HEAD_LAMP = Material(0.4, (0.95, 0.95, 0.9), echo=0.8)


def car(length: float, width: float, height: float, rng: np.random.Generator) -> list[Part]:
    """A saloon, a hatchback, an estate or, if it is large, perhaps a pickup."""
    between = _uniform(rng)
    bonnet, screen = length * between(0.17, 0.29), between(0.6, 0.95)
    if length > 4.9 and height > 1.7 and between(0, 1) < 0.5:
        boot, rear_screen = length * between(0.28, 0.36), 0.1
    elif height < 1.56 and between(3.9, 5.1) < length:
        boot, rear_screen = length * between(0.07, 0.16), between(0.5, 0.9)
    else:
        boot, rear_screen = between(0.04, 0.16), between(0.22, 0.6)
    squeeze = min(1.0, length / 3.8)
    profile = (bonnet * squeeze, screen * squeeze, rear_screen * squeeze, boot)
    return _passenger_body(length, width, height, height * between(0.6, 0.69), profile, 0.0, rng)


def van(length: float, width: float, height: float, rng: np.random.Generator) -> list[Part]:
    """A short bonnet and an upright back, with windows all round or with panels."""
    between = _uniform(rng)
    profile = (length * between(0.09, 0.18), between(0.6, 1.0), between(0.05, 0.2), 0.03)
    waist, panelled = min(between(1.05, 1.3), 0.65 * height), between(1.7, 2.3) < height
    return _passenger_body(length, width, height, waist, profile, 0.6 * panelled, rng)


def truck(length: float, width: float, height: float, rng: np.random.Generator) -> list[Part]:
    """A cab, and behind it a box or a low bed."""
    between, paint, x, y = _uniform(rng), _paint(rng), length / 2, width / 2
    cab, nose = min(between(1.7, 2.4), 0.4 * length), between(0, 1) ** 3 * 0.15 * length
    boxed, deck = between(0, 1) < 0.75, height * between(0.24, 0.34)
    roof, cab_y = height * (between(0.7, 0.98) if boxed else 1), y * between(0.86, 1)
    load, back = Material(between(0.2, 0.6), (between(0.5, 0.95),) * 3), x - nose - cab
    return [
        Part(paint, (0.12 * height, 0.58 * roof), (back, x, -cab_y, cab_y), None, (0.2, 0.2, 0.1)),
        Part(
            paint._replace(echo=0.6),
            (0.55 * roof, roof),
            (back, x - nose, -cab_y, cab_y),
            (back, x - nose - 0.2 * cab, -0.92 * cab_y, 0.92 * cab_y),
        ),
        Part(load, (deck, height * (1 if boxed else between(0.45, 0.8))), (-x, back - 0.1, -y, y)),
        Part(_CABIN, (0.5 * deck, deck), (-0.96 * x, back, -0.6 * y, 0.6 * y)),
        *_wheels((0.72 * x, -0.55 * x), y, 0.45 * deck),
        *_lamps(x, -x, y, 0.6 * deck, 0.8 * deck, 0.8 * deck),
    ]


def bus(length: float, width: float, height: float, rng: np.random.Generator) -> list[Part]:
    """A long box with a band of windows."""
    between, paint, x, y = _uniform(rng), _paint(rng), length / 2, width / 2
    sill, eaves, outline = height * between(0.36, 0.5), height * between(0.76, 0.85), (-x, x, -y, y)
    return [
        Part(paint, (0.1 * height, sill), outline, None, (0.2, 0.25, 0)),
        Part(_glass(rng), (sill, eaves), outline, (-x, 0.97 * x, -y, y), (0.2, 0.25, 0)),
        Part(paint, (eaves, height), (-x, 0.97 * x, -y, y), None, (0.2, 0.2, 0.06 * height)),
        Part(paint, (sill, eaves), (-x, -0.93 * x, -0.97 * y, 0.97 * y)),
        Part(_CABIN._replace(opacity=0.5), (sill, eaves), (-0.9 * x, 0.8 * x, -0.85 * y, 0.85 * y)),
        *_wheels((0.6 * x, -0.5 * x), y, 0.15 * height),
        *_lamps(x, -x, y, 0.2 * height, 0.25 * height, 0.35 * height),
    ]


def _passenger_body(
    length: float,
    width: float,
    height: float,
    waist: float,
    profile: tuple[float, float, float, float],
    panelled: float,
    rng: np.random.Generator,
) -> list[Part]:
    """`profile` is how much of the length the bonnet, both screens and the boot take up."""
    between, paint, x, y = _uniform(rng), _paint(rng), length / 2, width / 2
    bonnet, screen, rear_screen, boot = profile
    sill, bumper = height * between(0.11, 0.18), waist * between(0.52, 0.66)
    nose, cowl, tail = waist * between(0.72, 0.9), x - bonnet, -x + between(0.03, 0.12)
    front, back = cowl - screen, -x + boot + rear_screen
    belt_y, roof_y = y * between(0.9, 0.97), y * between(0.66, 0.78) * (1.15 if height > 1.8 else 1)
    eaves, crown = height * between(0.92, 0.95), (0.1 * length, 0.2 * y, 0.02 * height)
    prow = (length * between(0.07, 0.14), y * between(0.5, 0.85), 0.08)
    stern = (length * between(0.035, 0.09), y * between(0.3, 0.7), 0.08)
    base, top = (-x + boot, cowl, -belt_y, belt_y), (back, front, -roof_y, roof_y)
    parts = [
        Part(paint, (sill, bumper + 0.1), (-0.3 * x, x, -y, y), None, prow),
        Part(paint, (sill * 1.3, bumper + 0.1), (-x, 0.3 * x, -y, y), None, stern),
        Part(
            paint,
            (bumper - 0.1, nose),
            (0, x - 0.02, -y, y),
            (0, x - between(0.08, 0.3), -belt_y, belt_y),
            prow,
        ),
        Part(
            paint,
            (nose - 0.08, waist),
            (0, x - 0.25, -belt_y, belt_y),
            (0, cowl, -0.95 * belt_y, 0.95 * belt_y),
            (*prow[:2], 0),
        ),
        Part(
            paint,
            (bumper - 0.1, waist * between(1, 1.08)),
            (tail, cowl - 0.1, -y, y),
            (tail + between(0, 0.1), cowl - 0.1, -belt_y, belt_y),
            stern,
        ),
        Part(_glass(rng), (waist, eaves), base, top, (0.2, 0.4 * y, 0)),
        Part(paint, (eaves - 0.03, height), (back - 0.05, front + 0.1, *top[2:]), None, crown),
        *_wheels((x - length * between(0.17, 0.22), -x * between(0.58, 0.7)), y, 0.33 * waist),
        *_lamps(x, tail - 0.02, y, 0.75 * bumper, 0.85 * nose, waist * between(0.75, 0.95)),
    ]
    if panelled:
        split = back + panelled * (front - back) / 0.8
        panels = ((base[0], split, *base[2:]), (back, split, *top[2:]))
        parts.append(Part(paint, (waist, eaves), *panels, (0.1, 0.1, 0)))
    middle, seat_top = 0.45 * back + 0.55 * front, waist + 0.75 * (eaves - waist)
    for side in (-1, 1):
        low, high = side * (belt_y - 0.05), side * (roof_y - 0.04)
        pillars = ((base[0] + 0.14, back + 0.1, 0.11), (middle, middle, 0.06), (cowl, front, 0.05))
        for foot, head, half in pillars:
            parts.append(
                Part(
                    paint,
                    (waist, eaves),
                    (foot - half - 0.03, foot + half - 0.03, low - 0.05, low + 0.05),
                    (head - half, head + half, high - 0.05, high + 0.05),
                )
            )
        seat = side * 0.42 * y
        for row in (middle, max(middle - 0.85, back)):
            seat_back = (row - 0.08, row + 0.12, seat - 0.22, seat + 0.22)
            headrest = (row - 0.1, row + 0.02, seat - 0.1, seat + 0.1)
            parts.append(Part(_CABIN, (waist, seat_top), seat_back, headrest))
        mirror = (cowl - 0.5, cowl - 0.4, side * (y + 0.02) - 0.09, side * (y + 0.02) + 0.09)
        parts.append(Part(paint, (waist, waist + 0.12), mirror))
    return parts


def _wheels(axles: tuple[float, float], y: float, radius: float) -> list[Part]:
    return [
        Part(_TYRE, (0, 2 * radius), (x - radius, x + radius, *span), None, (radius, 0.02, radius))
        for x in axles
        for span in ((-y + 0.02, -y + 0.24), (y - 0.24, y - 0.02))
    ]


def _lamps(
    front: float, back: float, y: float, plate_z: float, head_z: float, tail_z: float
) -> list[Part]:
    """Number plates and lamps, which come back even from a black car."""
    parts = [
        Part(_PLATE, (plate_z - 0.06, plate_z + 0.06), (front - 0.05, front + 0.005, -0.24, 0.24)),
        Part(_PLATE, (0.8 * tail_z - 0.06, 0.8 * tail_z + 0.06), (back, back + 0.1, -0.24, 0.24)),
    ]
    for span in ((-0.85 * y, -0.55 * y), (0.55 * y, 0.85 * y)):
        head, tail = (front - 0.45, front - 0.18, *span), (back + 0.04, back + 0.25, *span)
        parts.append(Part(_HEAD_LAMP, (head_z - 0.06, head_z + 0.06), head))
        parts.append(Part(_TAIL_LAMP, (tail_z - 0.08, tail_z + 0.08), tail))
    return parts


def _paint(rng: np.random.Generator) -> Material:
    lightness, gloss, *tint = rng.random(5).tolist()
    red, green, blue = (lightness * (1 - 0.8 * (gloss > 0.7) * channel) for channel in tint)
    echo = min(1.0, 0.3 + 1.3 * lightness + 0.3 * gloss)
    return Material(0.03 + 0.4 * lightness**2, (red, green, blue), echo)


def _glass(rng: np.random.Generator) -> Material:
    return Material(0.08, (0.1, 0.14, 0.18), rng.uniform(0.2, 0.7), rng.uniform(0.15, 0.7))


def _uniform(rng: np.random.Generator) -> Callable[[float, float], float]:
    """Like `rng.uniform`, at a third of the cost."""
    return lambda low, high: low + (high - low) * rng.random()
