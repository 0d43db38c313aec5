"""Bodies of what stands beside a road. Each stands on z = 0, centred, with its length along x."""

import numpy as np

from lidarloop.simulator.solids import Material, Part

_STEEL = Material(0.3, (0.5, 0.52, 0.54))
_BARK = Material(0.25, (0.3, 0.22, 0.15))


def pole(length: float, width: float, height: float, rng: np.random.Generator) -> list[Part]:
    return [Part(_STEEL, (0, height), _outline(length, width), None, (length / 2, width / 2, 0))]


def sign(length: float, width: float, height: float, rng: np.random.Generator) -> list[Part]:
    """A retroreflective board on a post, facing along x."""
    board = Material(1.0, (rng.random(), 0.3, rng.random()))
    return [
        *pole(length, length, height, rng),
        Part(board, (max(height - width, height / 2), height), _outline(length, width)),
    ]


def bush(length: float, width: float, height: float, rng: np.random.Generator) -> list[Part]:
    """From a clipped hedge to a ball."""
    round_ = rng.uniform(0.15, 0.5)
    rounding = (round_ * min(length, 2 * width), round_ * width, round_ * height)
    return [Part(_leaves(rng, 0.3), (0, height), _outline(length, width), None, rounding)]


def tree(length: float, width: float, height: float, rng: np.random.Generator) -> list[Part]:
    fork, trunk = height * rng.uniform(0.25, 0.45), rng.uniform(0.2, 0.55)
    rounding = (length / 2, width / 2, (height - fork) / 2)
    return [
        Part(_BARK, (0, 0.7 * height), _outline(trunk, trunk), None, (trunk / 2, trunk / 2, 0)),
        Part(_leaves(rng, 1.2), (fork, height), _outline(length, width), None, rounding),
    ]


def wall(length: float, width: float, height: float, rng: np.random.Generator) -> list[Part]:
    return [Part(_masonry(rng), (0, height), _outline(length, width))]


def fence(length: float, width: float, height: float, rng: np.random.Generator) -> list[Part]:
    """Mesh or palings, under a solid rail."""
    mesh, outline = _STEEL._replace(opacity=rng.uniform(0.05, 0.6)), _outline(length, width)
    return [Part(mesh, (0, 0.93 * height), outline), Part(_STEEL, (0.93 * height, height), outline)]


def building(length: float, width: float, height: float, rng: np.random.Generator) -> list[Part]:
    """Walls, with a pitched roof."""
    eaves, outline = height * rng.uniform(0.7, 0.95), _outline(length, width)
    return [
        Part(_masonry(rng)._replace(echo=0.9), (0, eaves), outline),
        Part(Material(0.2, (0.45, 0.25, 0.2)), (eaves, height), outline, _outline(length, 0.1)),
    ]


def obstacle(length: float, width: float, height: float, rng: np.random.Generator) -> list[Part]:
    """Anything else: a block that may taper, be round, or stand clear of the ground."""
    taper, roundness, clearance, red = (rng.random(4) ** 2).tolist()
    top = _outline(length * (1 - 0.8 * taper), width * (1 - 0.8 * taper))
    radius = roundness * min(top[1], top[3])
    look, z = Material(0.1 + 0.6 * red, (red, 0.4, 0.2)), (0.3 * clearance * height, height)
    return [Part(look, z, _outline(length, width), top, (radius, radius, 0))]


def _outline(length: float, width: float) -> tuple[float, float, float, float]:
    return (-length / 2, length / 2, -width / 2, width / 2)


def _leaves(rng: np.random.Generator, deepest_m: float) -> Material:
    depth_m = deepest_m * rng.uniform(0.2, 1)
    return Material(0.35, (0.15, rng.uniform(0.3, 0.5), 0.12), echo=0.95, depth_m=depth_m)


def _masonry(rng: np.random.Generator) -> Material:
    lightness = rng.uniform(0.4, 0.9)
    return Material(0.5 * lightness, (lightness, 0.92 * lightness, rng.uniform(0.7, 1) * lightness))
