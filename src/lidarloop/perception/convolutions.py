"""Two ways to a padded 3 by 3 convolution and its ReLU, with fewer products than torch's on a CPU.

Both take one float32 picture as (rows, columns, channels), and weights as torch keeps them.
"""

import numpy as np

from lidarloop.geometry import Floats, Ints, jit

_TILE, _SPAN = 4, 6
_KERNEL_TRANSFORM = (
    np.array([[6, 0, 0], [-4, -4, -4], [-4, 4, -4], [1, 2, 4], [1, -2, 4], [0, 0, 24]]) / 24
)
_ZERO, _TWO, _FOUR, _FIVE = np.float32([0, 2, 4, 5])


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
    """One row of tiles at a time, which stays in the cache."""
    (rows, columns, channels), outputs = picture.shape, len(bias)
    tiles = -(-columns // _TILE)
    result = np.empty((rows, columns, outputs), np.float32)
    cells = np.zeros((_SPAN, _SPAN, tiles, channels), np.float32)
    half, whole = np.empty_like(cells), np.empty_like(cells[0])
    products = np.empty((_SPAN, tiles, outputs), np.float32)
    across = np.empty((_SPAN, _TILE, tiles, outputs), np.float32)
    sums = np.empty((_TILE, _TILE, tiles, outputs), np.float32)
    for top in range(0, rows, _TILE):
        for i, j, tile in np.ndindex(_SPAN, _SPAN, tiles):
            row, column = top + i - 1, _TILE * tile + j - 1
            inside = 0 <= row < rows and 0 <= column < columns
            for k in range(channels):
                cells[i, j, tile, k] = picture[row, column, k] if inside else _ZERO
        _forward(cells.reshape(_SPAN, -1), half.reshape(_SPAN, -1))
        for i in range(_SPAN):
            _forward(half[i].reshape(_SPAN, -1), whole.reshape(_SPAN, -1))
            for j in range(_SPAN):
                np.dot(whole[j], kernels[i, j], products[j])
            _back(products.reshape(_SPAN, -1), across[i].reshape(_TILE, -1))
        _back(across.reshape(_SPAN, -1), sums.reshape(_TILE, -1))
        for i, column in np.ndindex(min(_TILE, rows - top), columns):
            tile, j = divmod(column, _TILE)
            for k in range(outputs):
                result[top + i, column, k] = max(sums[i, j, tile, k] + bias[k], _ZERO)
    return result


@jit
def _forward(six: Floats, out: Floats) -> None:
    """The input transform, down each of the (6, N) columns."""
    for n in range(six.shape[1]):
        a, b, c, d, e, f = six[0, n], six[1, n], six[2, n], six[3, n], six[4, n], six[5, n]
        out[0, n], out[5, n] = _FOUR * a - _FIVE * c + e, _FOUR * b - _FIVE * d + f
        even, odd = e - _FOUR * c, d - _FOUR * b
        out[1, n], out[2, n] = even + odd, even - odd
        even, odd = e - c, _TWO * (d - b)
        out[3, n], out[4, n] = even + odd, even - odd


@jit
def _back(six: Floats, out: Floats) -> None:
    """The output transform, from (6, N) to (4, N)."""
    for n in range(six.shape[1]):
        a, b, c, d, e, f = six[0, n], six[1, n], six[2, n], six[3, n], six[4, n], six[5, n]
        out[0, n], out[2, n] = a + (b + c) + (d + e), (b + c) + _FOUR * (d + e)
        out[1, n], out[3, n] = (b - c) + _TWO * (d - e), (b - c) + _TWO * _FOUR * (d - e) + f
