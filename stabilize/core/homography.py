"""Warps of a plane, and their parameters.

A warp is a 3x3 matrix in unit coordinates: the origin is at the centre and the long side runs from -1 to 1. One matrix
then serves every level of a pyramid, and the parameters have like sizes.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from stabilize.core.kernels import kernel

Matrix = NDArray[np.float64]

GENERATORS = np.array(
    [
        [[0, 0, 1], [0, 0, 0], [0, 0, 0]],  # across
        [[0, 0, 0], [0, 0, 1], [0, 0, 0]],  # down
        [[0, -1, 0], [1, 0, 0], [0, 0, 0]],  # rotation
        [[1, 0, 0], [0, 1, 0], [0, 0, 0]],  # scale
        [[1, 0, 0], [0, -1, 0], [0, 0, 0]],  # stretch
        [[0, 1, 0], [1, 0, 0], [0, 0, 0]],  # shear
        [[0, 0, 0], [0, 0, 0], [-1, 0, 0]],  # perspective across
        [[0, 0, 0], [0, 0, 0], [0, -1, 0]],  # perspective down
    ],
    dtype=np.float64,
)
_FLAT, _IDENTITY = GENERATORS.reshape(-1, 9), np.eye(3).ravel()


def increment(step: NDArray[Any]) -> Matrix:
    """Return the warp of the first few generators' parameters; leading axes are kept."""
    return np.asarray(_IDENTITY + step @ _FLAT[: step.shape[-1]]).reshape(*step.shape[:-1], 3, 3)


def transformed(warp: NDArray[Any], points: NDArray[Any]) -> NDArray[Any]:
    """Apply warps (..., 3, 3) to points (..., count, 2)."""
    moved = points @ np.swapaxes(warp[..., :2], -1, -2) + warp[..., None, :, 2]
    return np.asarray(moved[..., :2] / moved[..., 2:])


@kernel
def jacobian(x: NDArray[Any], y: NDArray[Any], along_x: NDArray[Any], along_y: NDArray[Any]) -> NDArray[Any]:
    """Return (8, points): how fast each generator moves the points (x, y) along the given directions."""
    rows = np.empty((8, len(x)), along_x.dtype)
    for n in range(len(x)):
        xx, yy, xy, yx = along_x[n] * x[n], along_y[n] * y[n], along_x[n] * y[n], along_y[n] * x[n]
        rows[0, n], rows[1, n], rows[2, n], rows[3, n] = along_x[n], along_y[n], yx - xy, xx + yy
        rows[4, n], rows[5, n], rows[6, n], rows[7, n] = xx - yy, xy + yx, (xx + yy) * x[n], (xx + yy) * y[n]
    return rows


def to_pixels(shape: tuple[int, ...], extent: tuple[float, float]) -> Matrix:
    """Return the matrix from unit coordinates to the pixels of an image whose edges lie at plus and minus `extent`."""
    height, width = shape[:2]
    return np.array(
        [[width / 2 / extent[0], 0, (width - 1) / 2], [0, height / 2 / extent[1], (height - 1) / 2], [0, 0, 1]]
    )
