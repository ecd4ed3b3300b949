"""The inner loops of `motion.planar`."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from stabilize.core.kernels import bilinear, kernel, weighted_median

Floats = NDArray[np.float32]

OUTLIER_SCALE = 3.0  # the M-estimator's scale, in median residuals
LEAST_CONTRAST = 0.002  # keeps a few points, or next to no contrast, from passing for a match


@kernel
def steepest(image: Floats, block_px: int, columns: int, rows: int, to_pixels: NDArray[np.float64]) -> Floats:
    """Return (5, blocks) for the steepest pixel of each block: x, y, value and slopes, in unit coordinates."""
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
            found[0, at], found[1, at] = (
                (x - to_pixels[0, 2]) / to_pixels[0, 0],
                (y - to_pixels[1, 2]) / to_pixels[1, 1],
            )
            found[2, at] = image[y, x]
            found[3, at] = (image[y, x + 1] - image[y, x - 1]) / 2 * to_pixels[0, 0]
            found[4, at] = (image[y + 1, x] - image[y - 1, x]) / 2 * to_pixels[1, 1]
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
def equations(rows: Floats, own: Floats, other: Floats, inside: Floats, prior: Floats, scale: float) -> tuple[Any, ...]:
    """Return J'WJ, J'Wr, the mean loss and the scale, under Geman and McClure's weights.

    A `scale` of 0 is chosen from the residuals, and a huge one gives least squares.
    """
    count = len(rows)
    hessian, gradient = np.empty((count, count)), np.empty(count)
    residual, square, weight = np.empty_like(own), np.empty_like(own), np.empty_like(own)
    for n in range(len(own)):
        residual[n], square[n], weight[n] = other[n] - own[n], (other[n] - own[n]) ** 2, prior[n] * inside[n]
    scale = scale or OUTLIER_SCALE**2 * weighted_median(square, weight) + 1e-4
    cost = total = 0.0
    for n in range(len(own)):
        agreement = scale / (scale + square[n])
        cost, total = cost + weight[n] * agreement * square[n], total + weight[n]
        weight[n] *= agreement * agreement
    for a in range(count):
        for b in range(a + 2):
            column, product = rows[b] if b <= a else residual, np.float32(0)
            for n in range(len(prior)):
                product += weight[n] * rows[a, n] * column[n]
            if b <= a:
                hessian[a, b] = hessian[b, a] = product
            else:
                gradient[a] = product
    return hessian, gradient, cost / total if total else 1e30, scale


@kernel
def correlation(own: Floats, other: Floats, inside: Floats) -> float:
    """Return the correlation, about zero, of the values that are inside."""
    product, ours, theirs = 0.0, LEAST_CONTRAST * len(own), LEAST_CONTRAST * len(own)
    for n in range(len(own)):
        product += own[n] * other[n] * inside[n]
        ours, theirs = ours + own[n] ** 2 * inside[n], theirs + other[n] ** 2 * inside[n]
    return float(product / np.sqrt(ours * theirs))
