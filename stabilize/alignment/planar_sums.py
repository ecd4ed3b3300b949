"""The inner loops of `alignment.planar`."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from stabilize.kernels import bilinear, kernel

Floats = NDArray[np.float32]


@kernel
def steepest(image: Floats, block_px: int, columns: int, rows: int) -> Floats:
    """Return (5, blocks) for the steepest pixel of each block: x, y, its value, and its slopes across and down."""
    found = np.empty((5, rows * columns), np.float32)
    slopes = np.empty((block_px, columns * block_px), np.float32)
    for row in range(rows):
        top = 1 + row * block_px
        for j in range(block_px):
            above, below, left, right = (
                image[top + j - 1, 1:],
                image[top + j + 1, 1:],
                image[top + j],
                image[top + j, 2:],
            )
            for i in range(columns * block_px):
                slopes[j, i] = abs(right[i] - left[i]) + abs(below[i] - above[i])
        for column in range(columns):
            best, x, y = np.float32(-1), 1, 1
            for j in range(block_px):
                for i in range(column * block_px, (column + 1) * block_px):
                    if slopes[j, np.uint64(i)] > best:
                        best, x, y = slopes[j, np.uint64(i)], i + 1, top + j
            at = row * columns + column
            found[0, at], found[1, at], found[2, at] = x, y, image[y, x]
            found[3, at], found[4, at] = (
                (image[y, x + 1] - image[y, x - 1]) / 2,
                (image[y + 1, x] - image[y - 1, x]) / 2,
            )
    return found


@kernel
def sampled(image: Floats, matrix: NDArray[np.float64], points: Floats) -> tuple[Floats, Floats]:
    """Return the image at points (2, count) that `matrix` takes to its pixels, and 1 for those inside it, else 0."""
    values, inside = np.empty(points.shape[1], np.float32), np.empty(points.shape[1], np.float32)
    for n in range(points.shape[1]):
        u, v = points[0, n], points[1, n]
        w = 1 / max(matrix[2, 0] * u + matrix[2, 1] * v + matrix[2, 2], 1e-3)
        x, y = (
            (matrix[0, 0] * u + matrix[0, 1] * v + matrix[0, 2]) * w,
            (matrix[1, 0] * u + matrix[1, 1] * v + matrix[1, 2]) * w,
        )
        values[n], inside[n] = bilinear(image, x, y), 0 <= x <= image.shape[1] - 1 and 0 <= y <= image.shape[0] - 1
    return values, inside


@kernel
def equations(rows: Floats, residual: Floats, prior: Floats, scale: float) -> tuple[Any, Any, float]:
    """Return J'WJ, J'Wr and the mean loss, under Geman and McClure's weights. A huge `scale` is least squares."""
    count = len(rows)
    hessian, gradient, weight = np.empty((count, count)), np.empty(count), np.empty_like(prior)
    cost = total = 0.0
    for n in range(len(prior)):
        agreement = scale / (scale + residual[n] * residual[n])
        weight[n] = prior[n] * agreement * agreement
        cost, total = cost + prior[n] * agreement * residual[n] * residual[n], total + prior[n]
    for a in range(count):
        for b in range(a + 2):
            other, product = rows[b] if b <= a else residual, np.float32(0)
            for n in range(len(prior)):
                product += weight[n] * rows[a, n] * other[n]
            if b <= a:
                hessian[a, b] = hessian[b, a] = product
            else:
                gradient[a] = product
    return hessian, gradient, cost / total if total else 1e30
