"""Each region's own vote on how the picture moved: a search of whole shifts at quarter size, refined at half size.

No region leans on its neighbours or on a coarser level, where a bold subject would drag the background along.
"""

import math
from typing import Any, NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from stabilize.core.geometry import REGION_PX
from stabilize.core.kernels import inlined, kernel
from stabilize.core.pyramid import Image
from stabilize.motion.picture import Picture
from stabilize.motion.window_sums import window_sums

Array = NDArray[np.float64]
Complex = NDArray[np.complex128]

COARSE_PX, FINE_PX = REGION_PX // 4, REGION_PX // 2  # a region's side at the two sizes; `window_sums` takes the second
SEARCH_PX = 5  # each way, at quarter size
ITERATIONS = 4
SETTLED_PX = 0.0447  # a smaller step is the last
FLAT = 0.2  # added to a region's sums of squared slopes, so that a blank one stays where it is
TIE = 0.06  # a far match must correlate this much better than the one near the likely move, as in a fence it does not
MATCH = (0.4, 0.9)  # the correlations at which a vote counts not at all, and fully
EDGE = (0.6, 1.0)  # the sizes of grain at which a region is a corner, and a straight edge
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
    pixel = 2 * np.array(picture.extent) / picture.levels[2].shape[::-1]
    far = (_searched(picture.levels[2], padded) * pixel).view(np.complex128).ravel()
    return followed(picture, other, np.full(len(far), likely, np.complex128), far)


def followed(picture: Picture, other: Picture, likely: Complex, also: Complex) -> Votes:
    """As `searched`, but from two guesses of each region's move."""
    return Votes(*_refined(picture.levels[1], other.levels[1], likely, also, picture.extent))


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
def _refined(first: Image, second: Image, likely: Complex, far: Complex, extent: tuple[float, float]) -> Any:
    """Return each region's move from the better of its two starts, its weight and its grain."""
    (height, width), count = first.shape, len(far)
    moves, weights, grain = np.empty(count, np.complex128), np.empty(count), np.empty(count, np.complex128)
    across, down = width / 2 / extent[0], height / 2 / extent[1]  # pixels to a unit
    for n in range(count):
        left = min(max(n % (width // FINE_PX) * FINE_PX, 1), width - FINE_PX - 1)
        top = min(max(n // (width // FINE_PX) * FINE_PX, 1), height - FINE_PX - 1)
        own = window_sums(first, top * width + left, first, top * width + left, width, 0.0, 0.0)
        xx, yy, xy = own[4] + FLAT, own[5] + FLAT, own[6]
        u, v, match = 0.0, 0.0, 0.0
        for attempt in range(2):
            start = far[n] if attempt else likely[n]
            x, y, trial = start.real * across, start.imag * down, 0.0
            if attempt and (match >= 1 - TIE or (abs(x - u) <= 0.5 and abs(y - v) <= 0.5)):
                break
            for _ in range(ITERATIONS):  # inverse compositional steps on the shift alone
                if not (-1 <= left + x <= width - FINE_PX and -1 <= top + y <= height - FINE_PX):
                    trial = 0.0
                    break
                column = min(max(left + x, 0.0), width - FINE_PX - 1e-3)
                row = min(max(top + y, 0.0), height - FINE_PX - 1e-3)
                i, j = np.int64(column), np.int64(row)
                sums = window_sums(first, top * width + left, second, j * width + i, width, column - i, row - j)
                gx, gy = sums[0] - own[0], sums[1] - own[1]
                dx, dy = (yy * gx - xy * gy) / (xx * yy - xy * xy), (xx * gy - xy * gx) / (xx * yy - xy * xy)
                x, y, step = x - dx, y - dy, dx * dx + dy * dy
                trial = (
                    sums[2] / math.sqrt((own[2] + 1) * (sums[3] + 1)) / (1 + step)
                )  # On its way, it has not matched.
                if step < SETTLED_PX**2:
                    break
            if not attempt or trial > match + TIE:
                u, v, match = x, y, trial
        moves[n], grain[n] = complex(u / across, v / down), complex((xx - yy) / (xx + yy), 2 * xy / (xx + yy))
        edge = _ramp(math.sqrt(grain[n].real ** 2 + grain[n].imag ** 2), EDGE)
        weights[n] = _ramp(match, MATCH) ** 2 * (1 - (1 - EDGE_WORTH) * edge)
    return moves, weights, grain


@inlined
def _ramp(value: float, ends: tuple[float, float]) -> float:
    return min(max((value - ends[0]) / (ends[1] - ends[0]), 0.0), 1.0)
