"""Each region's own vote on how the picture moved: a search of whole shifts at quarter size, refined at half size.

No region leans on its neighbours or on a coarser level, where a bold subject would drag the background along.
"""

import cv2
import numpy as np
from numpy.typing import NDArray

from stabilize.core.geometry import REGION_PX
from stabilize.core.kernels import inlined, kernel
from stabilize.core.pyramid import Image

COARSE_PX, FINE_PX = REGION_PX // 4, REGION_PX // 2  # a region's side at the two sizes
SEARCH_PX = 5  # each way, at quarter size
ITERATIONS = 4


def votes(firsts: list[Image], seconds: list[Image]) -> NDArray[np.float32]:
    """Return (rows, columns, 3): each region's move across and down in pixels of level 1, and how well it matches.

    The pyramids are at unit local contrast.
    """
    padded = np.asarray(cv2.copyMakeBorder(seconds[2], *[SEARCH_PX] * 4, cv2.BORDER_CONSTANT))
    return _refined(firsts[1], seconds[1], 2 * _searched(firsts[2], padded))


@kernel
def _searched(first: Image, padded: Image) -> NDArray[np.float32]:
    """Return each region's shift of least difference, over itself and half of each neighbour."""
    rows, columns = first.shape[0] // COARSE_PX, first.shape[1] // COARSE_PX
    shifts, least = np.zeros((rows, columns, 2), np.float32), np.full((rows, columns), 1e30, np.float32)
    line, cells = np.empty(first.shape[1], np.float32), np.zeros((rows + 2, columns + 2), np.float32)
    for dy in range(2 * SEARCH_PX + 1):
        for dx in range(2 * SEARCH_PX + 1):
            for row in range(rows):
                y, start = np.uint64(row * COARSE_PX), np.uint64(dx)
                y2 = np.uint64(row * COARSE_PX + dy)
                for x in range(np.uint64(len(line))):
                    total = np.float32(0)
                    for j in range(np.uint64(COARSE_PX)):
                        total += abs(first[y + j, x] - padded[y2 + j, start + x])
                    line[x] = total
                for column in range(np.uint64(columns)):
                    total = np.float32(0)
                    for i in range(np.uint64(COARSE_PX)):
                        total += line[column * np.uint64(COARSE_PX) + i]
                    cells[row + 1, column + np.uint64(1)] = total
            for row in range(rows):
                for column in range(columns + 2):
                    line[column] = cells[row, column] + cells[row + 1, column] * 2 + cells[row + 2, column]
                for column in range(columns):
                    cost = line[column] + line[column + 1] * 2 + line[column + 2]
                    if cost < least[row, column]:
                        least[row, column] = cost
                        shifts[row, column, 0], shifts[row, column, 1] = dx - SEARCH_PX, dy - SEARCH_PX
    return shifts


@kernel
def _refined(first: Image, second: Image, starts: NDArray[np.float32]) -> NDArray[np.float32]:
    """Take each region from its start to a fraction of a pixel, by inverse compositional steps on its shift alone."""
    height, width = first.shape
    found = np.zeros((starts.shape[0], starts.shape[1], 3), np.float32)
    own, moved = np.empty((3, FINE_PX * FINE_PX), np.float32), np.empty(FINE_PX * FINE_PX, np.float32)
    for row in range(starts.shape[0]):
        for column in range(starts.shape[1]):
            left, top = (
                min(max(column * FINE_PX, 1), width - FINE_PX - 1),
                min(max(row * FINE_PX, 1), height - FINE_PX - 1),
            )
            for j in range(FINE_PX):
                for i in range(FINE_PX):
                    x, y, one = np.uint64(left + i), np.uint64(top + j), np.uint64(1)
                    own[0, j * FINE_PX + i] = first[y, x]
                    own[1, j * FINE_PX + i] = (first[y, x + one] - first[y, x - one]) / 2
                    own[2, j * FINE_PX + i] = (first[y + one, x] - first[y - one, x]) / 2
            xx, yy, xy = _dot(own[1], own[1]) + 0.2, _dot(own[2], own[2]) + 0.2, _dot(own[1], own[2])
            u, v = float(starts[row, column, 0]), float(starts[row, column, 1])
            for _ in range(ITERATIONS):
                if not (-1 <= left + u <= width - FINE_PX and -1 <= top + v <= height - FINE_PX):
                    moved[:] = 0
                    break
                _window(
                    second,
                    min(max(left + u, 0), width - FINE_PX - 1e-3),
                    min(max(top + v, 0), height - FINE_PX - 1e-3),
                    moved,
                )
                gx, gy = _dot(own[1], moved) - _dot(own[1], own[0]), _dot(own[2], moved) - _dot(own[2], own[0])
                du, dv = (yy * gx - xy * gy) / (xx * yy - xy * xy), (xx * gy - xy * gx) / (xx * yy - xy * xy)
                u, v = u - du, v - dv
                if du * du + dv * dv < 0.002:
                    break
            match = _dot(own[0], moved) / np.sqrt((_dot(own[0], own[0]) + 1) * (_dot(moved, moved) + 1))
            found[row, column, 0], found[row, column, 1], found[row, column, 2] = u, v, max(match, 0)
    return found


@inlined
def _dot(a: Image, b: Image) -> float:
    total = np.float32(0)
    for n in range(FINE_PX * FINE_PX):
        total += a[n] * b[n]
    return float(total)


@inlined
def _window(image: Image, left: float, top: float, out: Image) -> None:
    across, down, one = np.float32(left - int(left)), np.float32(top - int(top)), np.uint64(1)
    for j in range(FINE_PX):
        for i in range(FINE_PX):
            x, y = np.uint64(int(left) + i), np.uint64(int(top) + j)
            upper = image[y, x] + (image[y, x + one] - image[y, x]) * across
            lower = image[y + one, x] + (image[y + one, x + one] - image[y + one, x]) * across
            out[j * FINE_PX + i] = upper + (lower - upper) * down
