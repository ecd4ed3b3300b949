"""The inner loops of following points from frame to frame."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from stabilize.core.kernels import inlined, kernel

Floats = NDArray[np.float32]
Array = NDArray[np.float64]

INVERSIONS = 2  # steps that find where a residual leads from,
SLIGHT = np.float32(0.002)  # unless it is this small, in unit coordinates
ZERO, ONE, NEAREST = np.float32(0), np.float32(1), np.float32(0.1)


@kernel
def tracks(
    points: Floats, index: int, first: int, last: int, transforms: Array, inverses: Array, fields: Floats, limit: Array
) -> tuple[Floats, Floats]:
    """As `Shot.follow`. A point p of a frame was at transform(p + field(p)) in the one before."""
    count, rows, columns = len(points), fields.shape[1], fields.shape[2]
    where, moved = np.empty((last - first + 1, count, 2), np.float32), np.empty((count, 2), np.float32)
    strayed = np.empty(where.shape, np.float32)
    middle = np.float32((columns - 1) / 2), np.float32((rows - 1) / 2)
    grid = middle, (middle[0] / np.float32(limit[0]), middle[1] / np.float32(limit[1])), np.uint64(2 * columns)
    for p in range(count):
        for axis in range(2):
            where[index - first, p, axis], strayed[index - first, p, axis] = points[p, axis], ZERO
    for frame in range(index, first, -1):
        field, now = fields[frame].ravel(), frame - first
        here, before, after = where[now], strayed[now], strayed[now - 1]
        for p in range(np.uint64(count)):
            dx, dy = _sampled(field, grid, here[p, 0], here[p, 1])
            moved[p, 0], moved[p, 1] = here[p, 0] + dx, here[p, 1] + dy
            after[p, 0], after[p, 1] = before[p, 0] + dx, before[p, 1] + dy
        _map(transforms[frame], moved, where[now - 1])
    for frame in range(index + 1, last + 1):
        field, now = fields[frame].ravel(), frame - first
        there, before, after = where[now], strayed[now - 1], strayed[now]
        _map(inverses[frame], where[now - 1], there)
        for p in range(np.uint64(count)):
            dx = dy = ZERO
            for _ in range(1 + INVERSIONS):
                dx, dy = _sampled(field, grid, there[p, 0] - dx, there[p, 1] - dy)
                if abs(dx) + abs(dy) < SLIGHT:
                    break
            there[p, 0], there[p, 1] = there[p, 0] - dx, there[p, 1] - dy
            after[p, 0], after[p, 1] = before[p, 0] - dx, before[p, 1] - dy
    return where, strayed


@inlined
def _sampled(field: Floats, grid: Any, x: Any, y: Any) -> Any:
    middle, scale, stride = grid
    x = min(max(middle[0] + x * scale[0], ZERO), middle[0] + middle[0] - np.float32(0.001))
    y = min(max(middle[1] + y * scale[1], ZERO), middle[1] + middle[1] - np.float32(0.001))
    left, top = np.floor(x), np.floor(y)
    at = np.uint64(np.int32(top)) * stride + np.uint64(np.int32(left + left))
    x, y, below = x - left, y - top, at + stride
    a = field[at] + (field[below] - field[at]) * y
    b = field[at + np.uint64(1)] + (field[below + np.uint64(1)] - field[at + np.uint64(1)]) * y
    c = field[at + np.uint64(2)] + (field[below + np.uint64(2)] - field[at + np.uint64(2)]) * y
    d = field[at + np.uint64(3)] + (field[below + np.uint64(3)] - field[at + np.uint64(3)]) * y
    return a + (c - a) * x, b + (d - b) * x


@kernel
def _map(warp: Array, points: Floats, moved: Floats) -> None:
    (a, b, c), (d, e, f), (g, h, i) = _row(warp, 0), _row(warp, 1), _row(warp, 2)
    for p in range(np.uint64(len(points))):
        x, y = points[p, 0], points[p, 1]
        w = ONE / max(g * x + h * y + i, NEAREST)
        moved[p, 0], moved[p, 1] = (a * x + b * y + c) * w, (d * x + e * y + f) * w


@inlined
def _row(warp: Array, row: int) -> tuple[np.float32, np.float32, np.float32]:
    return np.float32(warp[row, 0]), np.float32(warp[row, 1]), np.float32(warp[row, 2])
