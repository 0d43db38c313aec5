"""Two ways to a padded 3 by 3 convolution and its ReLU, with fewer products than torch's on a CPU.

Both take one float32 picture as (rows, columns, channels), and weights as torch keeps them.
"""

import numpy as np

from lidarloop.geometry import Floats, Ints, jit

_TILE, _SPAN = 4, 6
_BATCH = 60
"""Tiles at a time: few enough for the cache."""
_KERNEL_TRANSFORM = (
    np.array([[6, 0, 0], [-4, -4, -4], [-4, 4, -4], [1, 2, 4], [1, -2, 4], [0, 0, 24]]) / 24
)
_ZERO, _TWO, _FOUR, _FIVE = np.float32(0), np.float32(2), np.float32(4), np.float32(5)


class Sparse:
    """Skips zeros, which are 97% of a scene's raster."""

    def __init__(self, weight: Floats, bias: Floats) -> None:
        stamps = weight[:, :, ::-1, ::-1].transpose(1, 2, 3, 0)
        self._stamps, self._bias = stamps.reshape(len(stamps), 3, -1).copy(), bias

    def __call__(self, picture: Floats) -> Floats:
        biases = np.tile(self._bias, picture.shape[1])
        return _scatter(picture, np.flatnonzero(picture != 0), self._stamps, biases)


class Winograd:
    """F(4x4, 3x3) of Lavin and Gray (2016): 36 products for each tile of 16 cells, and not 144."""

    def __init__(self, weight: Floats, bias: Floats) -> None:
        kernels = _KERNEL_TRANSFORM @ weight @ _KERNEL_TRANSFORM.T
        self._kernels = np.ascontiguousarray(kernels.transpose(2, 3, 1, 0), np.float32)
        self._bias = bias

    def __call__(self, picture: Floats) -> Floats:
        return _by_tiles(picture, self._kernels, self._bias)


@jit
def _scatter(picture: Floats, filled: Ints, stamps: Floats, biases: Floats) -> Floats:
    """Each value adds its channel's (3, 3 * outputs) stamp to the cells about it."""
    (rows, columns, channels), outputs = picture.shape, stamps.shape[2] // 3
    values, result = picture.reshape(-1), np.empty((rows, columns * outputs), np.float32)
    sums = np.zeros((3, (columns + 2) * outputs), np.float32)  # Three rows at a time, in a ring.
    place = 0
    for i in range(rows + 1):
        while place < len(filled) and filled[place] < (i + 1) * columns * channels:
            j, channel = divmod(filled[place] - i * columns * channels, channels)
            value, left = values[filled[place]], np.uint64(j * outputs)
            for down in range(3):
                row = (i + down) % 3
                for k in range(np.uint64(3 * outputs)):
                    sums[row, left + k] += value * stamps[channel, down, k]
            place += 1
        if i:
            done = sums[i % 3, outputs:]
            for k in range(len(biases)):
                result[i - 1, k] = max(done[k] + biases[k], _ZERO)
        sums[i % 3] = 0
    return result.reshape(rows, columns, outputs)


@jit
def _by_tiles(picture: Floats, kernels: Floats, bias: Floats) -> Floats:
    (rows, columns, channels), outputs = picture.shape, len(bias)
    wide = -(-columns // _TILE)
    tiles = -(-rows // _TILE) * wide
    result = np.empty((rows, columns, outputs), np.float32)
    cells = np.zeros((_SPAN, _BATCH, channels), np.float32)
    half = np.empty((_SPAN, _SPAN, _BATCH * channels), np.float32)
    products = np.empty((_SPAN, _BATCH, outputs), np.float32)
    across = np.empty((_TILE, _SPAN, _BATCH * outputs), np.float32)
    for first in range(0, tiles, _BATCH):
        places = np.arange(first, min(first + _BATCH, tiles))
        tops, lefts = places // wide * _TILE, places % wide * _TILE
        for j in range(_SPAN):
            for i, tile in np.ndindex(_SPAN, len(places)):
                row, column = tops[tile] + i - 1, lefts[tile] + j - 1
                if 0 <= row < rows and 0 <= column < columns:
                    for k in range(channels):
                        cells[i, tile, k] = picture[row, column, k]
                else:
                    cells[i, tile] = 0
            _forward(cells.reshape(_SPAN, -1), half, j)
        for i in range(_SPAN):
            _forward(half[i], cells.reshape(_SPAN, 1, -1), 0)
            for j in range(_SPAN):
                np.dot(cells[j], kernels[i, j], products[j])
            _back(products.reshape(_SPAN, -1), across, i)
        for j in range(_TILE):
            _back(across[j], products.reshape(_SPAN, 1, -1), 0)
            for i, tile in np.ndindex(_TILE, len(places)):
                row, column = tops[tile] + i, lefts[tile] + j
                if row < rows and column < columns:
                    for k in range(outputs):
                        result[row, column, k] = max(products[i, tile, k] + bias[k], _ZERO)
    return result


@jit
def _forward(six: Floats, out: Floats, place: int) -> None:
    """The input transform, from (6, N) to `out[:, place]`."""
    for n in range(six.shape[1]):
        a, b, c, d, e, f = six[0, n], six[1, n], six[2, n], six[3, n], six[4, n], six[5, n]
        out[0, place, n] = _FOUR * a - _FIVE * c + e
        out[1, place, n] = (e - _FOUR * c) + (d - _FOUR * b)
        out[2, place, n] = (e - _FOUR * c) - (d - _FOUR * b)
        out[3, place, n] = (e - c) + _TWO * (d - b)
        out[4, place, n] = (e - c) - _TWO * (d - b)
        out[5, place, n] = _FOUR * b - _FIVE * d + f


@jit
def _back(six: Floats, out: Floats, place: int) -> None:
    """The output transform, from (6, N) to `out[:4, place]`."""
    for n in range(six.shape[1]):
        a, b, c, d, e, f = six[0, n], six[1, n], six[2, n], six[3, n], six[4, n], six[5, n]
        out[0, place, n] = (b + c) + (d + e) + a
        out[1, place, n] = (b - c) + _TWO * (d - e)
        out[2, place, n] = (b + c) + _FOUR * (d + e)
        out[3, place, n] = (b - c) + _TWO * _FOUR * (d - e) + f
