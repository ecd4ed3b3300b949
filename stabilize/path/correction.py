"""A frame's correction as nine numbers, each about the pixels (of 640) by which it moves the frame's far edge.

The first eight are those of `core.homography`; the last is the zoom that hides borders. A correction's matrix takes a
point of the output to the point of the source frame that it shows.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from stabilize.core.geometry import PX, Geometry
from stabilize.core.homography import GENERATORS, Matrix, increment, jacobian

Array = NDArray[np.float64]

ACROSS, DOWN, ROTATION, SCALE, STRETCH, SHEAR, TILT_ACROSS, TILT_DOWN, ZOOM = range(9)
COUNT = 9


def enlargement(corrections: Array) -> Array:
    """Return the factors by which corrections (..., 9) enlarge the picture."""
    return np.asarray(1 / np.abs(similarity(corrections)))


def similarity(corrections: Array) -> NDArray[np.complex128]:
    """Return the scale and rotation of corrections (..., 9), as the factor of a point x + iy."""
    return np.asarray(1 + (corrections[..., SCALE] - corrections[..., ZOOM] + 1j * corrections[..., ROTATION]) * PX)


def in_source_axes(changes: Array, corrections: Array) -> Array:
    """Return changes of the corrected camera (..., 9), turned by the corrections to the axes that those have."""
    turn, turned = np.exp(1j * np.angle(similarity(corrections))), changes.copy()
    for real, imaginary in ((ACROSS, DOWN), (SCALE, ROTATION), (STRETCH, SHEAR)):
        pair = (changes[..., real] + 1j * changes[..., imaginary]) * turn
        turned[..., real], turned[..., imaginary] = pair.real, pair.imag
    return turned


def zoomed(factor: float) -> Array:
    """Return the correction that only zooms."""
    return np.asarray(np.eye(COUNT)[ZOOM] * (1 - 1 / factor) / PX)


class Basis:
    """The nine parameters for one frame shape."""

    def __init__(self, geometry: Geometry) -> None:
        # Perspective is made to leave the picture's mean position alone, so that each kind can have its own pace.
        self.mixing = np.eye(COUNT, 8)
        self.mixing[[TILT_ACROSS, TILT_DOWN], [ACROSS, DOWN]] = -np.square(geometry.extent) / 3
        self.mixing[ZOOM, SCALE] = -1
        points = geometry.nodes.reshape(-1, 2)
        self.design = np.stack([self.along(points, np.eye(2)[[axis] * len(points)]) for axis in (0, 1)], axis=1)
        """(nodes, 2, 9): how each parameter moves each node."""
        self.mass = (self.design**2).sum(axis=1).mean(axis=0)
        """The mean square displacement that each parameter causes."""
        self._fit = np.linalg.pinv(self.design.reshape(-1, COUNT)[:, :ZOOM])
        self._read = np.linalg.pinv(self.mixing[:ZOOM] @ GENERATORS.reshape(8, 9))

    def along(self, points: Array, directions: Array) -> Array:
        """Return (points, 9): how far each parameter moves each point in its direction."""
        return np.asarray(jacobian(*points.T.copy(), *directions.T.copy()).T @ self.mixing.T)

    def shifts_at(self, changes: Array, points: Array) -> Array:
        """Return (count, 2): how far the scale and the shape in each of the changes (count, 9) move its own point."""
        moves = (self.along(points, np.tile(direction, (len(points), 1))) for direction in np.eye(2))
        return np.column_stack([(move * changes)[:, SCALE:ZOOM].sum(axis=1) for move in moves])

    def matrices(self, corrections: Array) -> Matrix:
        """Return (..., 3, 3) for (..., 9)."""
        matrices = increment(corrections @ self.mixing * PX)
        # The shift comes after the perspective, or the picture's width would change with their product.
        matrices[..., :2, :2] += matrices[..., :2, 2:] * matrices[..., 2:, :2]
        return matrices

    def fitted(self, displacements: NDArray[Any]) -> Array:
        """Return the corrections (..., 9), without zoom, nearest to node displacements (..., rows, columns, 2)."""
        fit = displacements.reshape(*displacements.shape[:-3], -1) @ self._fit.T / PX
        return np.concatenate([fit, np.zeros_like(fit[..., :1])], axis=-1)

    def steps(self, corrections: Array, transforms: Matrix) -> Array:
        """Return (frames - 1, 9): how the corrected camera moves from frame to frame. Zoom is not its motion."""
        path = self.matrices(corrections)
        path[:, :, :2] /= 1 - corrections[:, ZOOM, None, None] * PX
        moves = np.linalg.solve(path[:-1], transforms[1:] @ path[1:])
        moves = moves / moves[:, 2:, 2:] - np.eye(3)
        steps = np.column_stack([moves.reshape(-1, 9) @ self._read / PX, np.diff(corrections[:, ZOOM])])
        steps[:, ROTATION:ZOOM] *= 1 - corrections[1:, ZOOM, None] * PX  # to the corrections' own units
        return steps
