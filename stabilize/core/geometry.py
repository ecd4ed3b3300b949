"""The geometry that the camera's steps share.

Positions are in unit coordinates, as in `core.homography`, and true to the screen: non-square pixels are undone, so
that a rotation stays a rotation.
"""

from functools import lru_cache
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from stabilize.core.frames import Layout
from stabilize.core.homography import Matrix, to_pixels

PX = 2 / 640
"""One pixel of a picture 640 long, in unit coordinates. Tolerances are stated in it, whatever the clip's size."""

WORK_LONG_SIDE = 416  # pixels of the pictures that motion is measured on
WORK_MULTIPLE = 32  # the network's sizes
REGION_PX = 16  # of those pictures, to a region that votes on the camera's motion
CELL_PX = 8  # and to a cell of the mesh


class Geometry:
    """A clip's frame: its extent, the size that motion is measured at, and the nodes of its meshes."""

    def __init__(self, layout: Layout) -> None:
        shown = np.array([layout.width * layout.pixel_aspect, layout.height])
        self.extent: tuple[float, float] = tuple((shown / shown.max()).tolist())
        self.is_portrait = self.extent[1] > self.extent[0]
        width, height = (max(round(side * WORK_LONG_SIDE / WORK_MULTIPLE), 2) * WORK_MULTIPLE for side in self.extent)
        self.size = (width, height)
        self.regions = (width // REGION_PX, height // REGION_PX)
        self.to_pixels = to_pixels((layout.height, layout.width), self.extent)
        self.limit = np.array(self.extent) * (1 - 1 / np.maximum([layout.width, layout.height], 2))
        """Where the centres of the outermost pixels lie."""
        across, down = (np.linspace(-e, e, n // CELL_PX + 1) for e, n in zip(self.limit, self.size, strict=True))
        self.nodes = np.stack(np.meshgrid(across, down), axis=-1)
        """(rows, columns, 2), from the first pixel to the last."""
        self.region_centres = self.centres(*self.regions[::-1]).view(np.complex128).ravel()
        """As x + iy, row by row."""

    def centres(self, rows: int, columns: int) -> NDArray[np.float64]:
        """Return (rows, columns, 2): the centres of the pixels of a picture of that size."""
        return _centres(self.extent, rows, columns).copy()

    def region_at(self, points: NDArray[Any]) -> NDArray[np.intp]:
        """Return the number of the region that each point x + iy lies in, or is nearest to."""
        column, row = (
            ((side / e + 1) * count / 2).clip(0, count - 1).astype(np.intp)
            for side, e, count in zip((points.real, points.imag), self.extent, self.regions, strict=True)
        )
        return np.asarray(row * self.regions[0] + column)

    def holds(self, points: NDArray[Any]) -> NDArray[np.bool_]:
        """Return for each of the points (rows, columns, 2) whether it lies in the picture."""
        return np.asarray(cv2.inRange(points, -self.limit, self.limit) > 0)

    def in_pixels(self, mesh: NDArray[Any]) -> NDArray[np.float32]:
        """Return a mesh of unit coordinates as luma pixels, as `render.compose` takes it."""
        return np.asarray(cv2.transform(mesh, self.to_pixels[:2]), np.float32)

    def matrix_in_pixels(self, warp: Matrix, corner: tuple[int, ...] = (0, 0)) -> Matrix:
        """Return a warp of unit coordinates as one of luma pixels, the picture's first pixel lying at `corner`."""
        pixels = self.to_pixels.copy()
        pixels[:2, 2] += corner
        matrix = pixels @ warp @ np.linalg.inv(pixels)
        return np.asarray(matrix / matrix[2, 2])

    def at_nodes(self, field: NDArray[Any]) -> NDArray[np.float32]:
        """Interpolate a corner-to-corner field at the nodes."""
        return self.sample(field.astype(np.float32), self.nodes)

    def sample(self, field: NDArray[np.float32], points: NDArray[Any]) -> NDArray[np.float32]:
        """Interpolate a corner-to-corner field at (rows, columns, 2) points; beyond its edge, the edge holds."""
        x, y = (field.shape[1] - 1) / 2, (field.shape[0] - 1) / 2
        where = cv2.transform(points, np.array([[x / self.limit[0], 0, x], [0, y / self.limit[1], y]])).astype(
            np.float32
        )
        return np.asarray(cv2.remap(field, where, None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE))


@lru_cache(maxsize=16)
def _centres(extent: tuple[float, float], rows: int, columns: int) -> NDArray[np.float64]:
    across, down = ((np.arange(n) * 2 + 1 - n) / n * e for e, n in zip(extent, (columns, rows), strict=True))
    return np.stack(np.meshgrid(across, down), axis=-1)
