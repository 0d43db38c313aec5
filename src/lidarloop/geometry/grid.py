"""The bird's-eye grid whose cells are the regions that can be bought."""

import numpy as np
import shapely
from numpy.typing import NDArray
from pydantic import Field

from lidarloop.geometry.arrays import Floats, Ints
from lidarloop.settings import Settings


class Grid(Settings):
    """A square about the ego, cut into cells that are numbered along y first."""

    range_m: float = Field(default=50.0, ge=5, le=200)
    """Half the side of the square that is labelled, trained on and scored."""
    cells: int = Field(default=20, ge=1, le=200)
    """Regions along each side. 1 buys whole scenes."""

    @property
    def count(self) -> int:
        return self.cells**2

    @property
    def cell_m(self) -> float:
        return 2 * self.range_m / self.cells

    @property
    def outline(self) -> shapely.Polygon:
        return shapely.box(-self.range_m, -self.range_m, self.range_m, self.range_m)

    def cell_of(self, xy: Floats) -> Ints:
        """The cell that holds each of the (N, 2) points, or -1. A cell owns its lower edges."""
        x, y = (np.floor((along + self.range_m) / self.cell_m) for along in xy.T)
        inside = (x >= 0) & (x < self.cells) & (y >= 0) & (y < self.cells)
        return np.where(inside, x * self.cells + y, -1).astype(np.int64)

    def total(self, xy: Floats, weights: Floats | None = None) -> Floats:
        """(count,): the sum of the weights, or the number, of the (N, 2) points in each cell."""
        return np.bincount(self.cell_of(xy) + 1, weights, self.count + 1)[1:].astype(np.float64)

    def polygons(self, cells: Ints) -> NDArray[np.object_]:
        """The cells' outlines."""
        edges = np.linspace(-self.range_m, self.range_m, self.cells + 1)
        x, y = np.divmod(cells, self.cells)
        return shapely.box(edges[x], edges[y], edges[x + 1], edges[y + 1])
