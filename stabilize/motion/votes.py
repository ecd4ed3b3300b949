"""Each region's own vote on how the picture moved: a search of whole shifts at quarter size, refined at half size.

No region leans on its neighbours or on a coarser level, where a bold subject would drag the background along.
"""

import math
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from stabilize.core.geometry import REGION_PX
from stabilize.core.kernels import inlined, kernel
from stabilize.core.pyramid import Image
from stabilize.motion.picture import Picture

Array = NDArray[np.float64]
Complex = NDArray[np.complex128]

COARSE_PX, FINE_PX = REGION_PX // 4, REGION_PX // 2  # a region's side at the two sizes
SEARCH_PX = 5  # each way, at quarter size
ITERATIONS = 4
TIE = 0.06  # a far match must correlate this much better than the one near the likely move, as in a fence it does not
MATCH = (0.4, 0.9)  # the correlations at which a vote counts not at all, and fully
EDGE_WORTH = 0.15  # of a straight edge's vote, which moving light and a fixed mask have too, against a corner's


class Votes(NamedTuple):
    """One entry for each region, row by row."""

    moves: Complex  # x + iy, in unit coordinates
    weights: Array  # from 0 to 1
    grain: Complex  # 0 for a corner. For an edge, the square of the unit vector across it.


@inlined
def squared_miss(error: complex, grain: complex) -> float:
    """Return the square of an error, less its part along the grain: an edge says nothing of a move along itself."""
    square = error.real**2 + error.imag**2
    return (square + (error * error * grain.conjugate()).real) / (1 + math.sqrt(grain.real**2 + grain.imag**2))


@kernel
def squared_misses(errors: Complex, grain: Complex) -> Array:
    """Return `squared_miss` for each region."""
    misses = np.empty(len(errors))
    for n in range(len(errors)):
        misses[n] = squared_miss(errors[n], grain[n])
    return misses


def searched(picture: Picture, other: Picture, likely: complex) -> Votes:
    """Return where each region of `picture` lies in `other`. A tie goes to the move nearest the `likely` one."""
    padded = np.asarray(cv2.copyMakeBorder(other.levels[2], *[SEARCH_PX] * 4, cv2.BORDER_CONSTANT))
    far = 2 * _searched(picture.levels[2], padded)
    return _votes(picture, other, np.full(far.shape, _to_pixels(picture, np.array([likely]))), far)


def followed(picture: Picture, other: Picture, likely: Complex, also: Complex) -> Votes:
    """As `searched`, but from two guesses of each region's move."""
    shape = (picture.levels[1].shape[0] // FINE_PX, -1, 2)
    return _votes(picture, other, *(_to_pixels(picture, moves).reshape(shape) for moves in (likely, also)))


def _pixel(picture: Picture) -> Array:
    return 2 * np.array(picture.extent) / picture.levels[1].shape[::-1]


def _to_pixels(picture: Picture, moves: Complex) -> NDArray[np.float32]:
    return np.asarray(moves.view(np.float64).reshape(-1, 2) / _pixel(picture), np.float32)


def _votes(picture: Picture, other: Picture, likely: NDArray[np.float32], far: NDArray[np.float32]) -> Votes:
    found = _refined(picture.levels[1], other.levels[1], likely, far).reshape(-1, 5)
    grain = found[:, 3] + 1j * found[:, 4]
    weights = np.interp(found[:, 2], MATCH, (0, 1)) ** 2 * np.interp(np.abs(grain), (0.6, 1), (1, EDGE_WORTH))
    return Votes((found[:, :2] * _pixel(picture)).view(np.complex128)[:, 0], weights, grain)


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
def _refined(first: Image, second: Image, likely: NDArray[np.float32], far: NDArray[np.float32]) -> Array:
    """Return (rows, columns, 5): each region's move from the better of its two starts, its match and its grain."""
    height, width = first.shape
    found = np.zeros((far.shape[0], far.shape[1], 5))
    own, moved = np.empty((3, FINE_PX * FINE_PX), np.float32), np.empty(FINE_PX * FINE_PX, np.float32)
    for row in range(far.shape[0]):
        for column in range(far.shape[1]):
            left = min(max(column * FINE_PX, 1), width - FINE_PX - 1)
            top = min(max(row * FINE_PX, 1), height - FINE_PX - 1)
            for j in range(FINE_PX):
                for i in range(FINE_PX):
                    x, y, one = np.uint64(left + i), np.uint64(top + j), np.uint64(1)
                    own[0, j * FINE_PX + i] = first[y, x]
                    own[1, j * FINE_PX + i] = (first[y, x + one] - first[y, x - one]) / 2
                    own[2, j * FINE_PX + i] = (first[y + one, x] - first[y - one, x]) / 2
            slopes = _dot(own[1], own[1]) + 0.2, _dot(own[2], own[2]) + 0.2, _dot(own[1], own[2])
            vote, start = found[row, column], far[row, column]
            u, v, match = _settled(own, slopes, second, left, top, likely[row, column], moved)
            if match < 1 - TIE and max(abs(start[0] - u), abs(start[1] - v)) > 0.5:
                other = _settled(own, slopes, second, left, top, start, moved)
                if other[2] > match + TIE:
                    u, v, match = other
            vote[0], vote[1], vote[2] = u, v, match
            vote[3], vote[4] = (
                (slopes[0] - slopes[1]) / (slopes[0] + slopes[1]),
                2 * slopes[2] / (slopes[0] + slopes[1]),
            )
    return found


@kernel
def _settled(
    own: Image, slopes: tuple[float, float, float], second: Image, left: int, top: int, start: Image, moved: Image
) -> tuple[float, float, float]:
    """Take a region from its start to a fraction of a pixel, by inverse compositional steps on its shift alone."""
    (xx, yy, xy), (height, width), u, v = slopes, second.shape, float(start[0]), float(start[1])
    for _ in range(ITERATIONS):
        if not (-1 <= left + u <= width - FINE_PX and -1 <= top + v <= height - FINE_PX):
            return u, v, 0.0
        x, y = min(max(left + u, 0), width - FINE_PX - 1e-3), min(max(top + v, 0), height - FINE_PX - 1e-3)
        _window(second, x, y, moved)
        gx, gy = _dot(own[1], moved) - _dot(own[1], own[0]), _dot(own[2], moved) - _dot(own[2], own[0])
        du, dv = (yy * gx - xy * gy) / (xx * yy - xy * xy), (xx * gy - xy * gx) / (xx * yy - xy * xy)
        u, v = u - du, v - dv
        if du * du + dv * dv < 0.002:
            break
    match = _dot(own[0], moved) / np.sqrt((_dot(own[0], own[0]) + 1) * (_dot(moved, moved) + 1))
    return u, v, match / (1 + du * du + dv * dv)  # One that is still on its way has not matched.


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
