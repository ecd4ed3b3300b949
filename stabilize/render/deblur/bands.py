"""A picture as a sum of bands of detail: what the network is told of them, and mixing them as it says.

There are four directions at each of two fine scales, since blur has a direction, and two coarse bands. What is
coarser still is no band, so a frame keeps its own exposure. Bands are made a row at a time, and stay in the cache.
"""

import cv2
import numpy as np
from numpy.typing import NDArray

from stabilize.core.kernels import inlined, kernel
from stabilize.core.pyramid import Image
from stabilize.networks.deblurrer_cells import BANDS, CELL_PX, DIRECTIONS

RIM_PX = 2  # as far as a band's filter reaches
BINOMIAL = np.array([0.25, 0.5, 0.25], np.float32)
LIGHT_SIGMA_CELLS = 1.0  # what is smoother than this is lighting
POWER_ROWS = (1, 3, 4, 6)  # of a cell, that stand for all of it: even and odd ones, for the sake of the finest bands
STRAIGHT, DIAGONAL = np.float32(1 / 8), np.float32(1 / 16)  # with these, four directions add up to the binomial's loss

Levels = NDArray[np.float32]
"""(pictures, 5, height + 2 * RIM_PX, width + 2 * RIM_PX): ever smoother copies of each picture.

The pictures are a frame, and then each aligned donor less the frame.
"""


def levels_of(pictures: list[Image]) -> Levels:
    """Return the levels of pictures of one size, which are extended to whole cells."""
    height, width = pictures[0].shape
    more_y, more_x = -height % CELL_PX + RIM_PX, -width % CELL_PX + RIM_PX
    levels = np.empty((len(pictures), 5, RIM_PX + height + more_y, RIM_PX + width + more_x), np.float32)
    for picture, level in zip(pictures, levels, strict=True):
        cv2.copyMakeBorder(picture, RIM_PX, more_y, RIM_PX, more_x, cv2.BORDER_REFLECT, level[0])
        for index in range(3):
            taps = np.zeros(2 * 2**index + 1, np.float32)
            taps[:: 2**index] = BINOMIAL
            cv2.sepFilter2D(level[index], -1, taps, taps, level[index + 1])
        light = cv2.resize(level[3], None, fx=1 / CELL_PX, fy=1 / CELL_PX)
        cv2.resize(cv2.GaussianBlur(light, (0, 0), LIGHT_SIGMA_CELLS), level.shape[:0:-1], level[4])
    return levels


@inlined
def _row(level: NDArray[np.float32], y: int, bands: NDArray[np.float32]) -> None:
    """Fill (BANDS, width) with one row of one picture's bands."""
    width, y = bands.shape[1], y + RIM_PX
    for scale in range(2):
        step = scale + 1
        centre = level[scale, y, RIM_PX:]
        for direction in range(DIRECTIONS):
            down, across = step * min(direction, 1), step * (1, 0, 1, -1)[direction]
            one, other = level[scale, y + down, RIM_PX + across :], level[scale, y - down, RIM_PX - across :]
            share, out = STRAIGHT if direction < 2 else DIAGONAL, bands[scale * DIRECTIONS + direction]
            for x in range(width):
                out[x] = share * (centre[x] + centre[x] - one[x] - other[x])
    for scale in range(2, 4):
        one, other, out = level[scale, y, RIM_PX:], level[scale + 1, y, RIM_PX:], bands[BANDS - 4 + scale]
        for x in range(width):
            out[x] = one[x] - other[x]


@kernel
def split(levels: Levels) -> NDArray[np.float32]:
    """Return (pictures, BANDS, height, width)."""
    height, width = levels.shape[2] - 2 * RIM_PX, levels.shape[3] - 2 * RIM_PX
    bands = np.empty((len(levels), height, BANDS, width), np.float32)
    for n in range(len(levels)):
        for y in range(height):
            _row(levels[n], y, bands[n, y])
    return bands.transpose(0, 2, 1, 3)


@kernel
def powers(levels: Levels) -> NDArray[np.float32]:
    """Return (donors, 3, BANDS, rows, columns): each cell's mean square of the frame, a donor, and their difference."""
    donors, height, width = len(levels) - 1, levels.shape[2] - 2 * RIM_PX, levels.shape[3] - 2 * RIM_PX
    found = np.empty((donors, 3, BANDS, height // CELL_PX, width // CELL_PX), np.float32)
    lines, sums = np.empty((donors + 1, BANDS, width), np.float32), np.empty((donors, 3, BANDS, width), np.float32)
    for row in range(height // CELL_PX):
        sums.fill(0)
        for y in POWER_ROWS:
            for n in range(donors + 1):
                _row(levels[n], row * CELL_PX + y, lines[n])
            for n, band in np.ndindex(donors, BANDS):
                a, b = lines[0, band], lines[n + 1, band]
                first, second, apart = sums[n, 0, band], sums[n, 1, band], sums[n, 2, band]
                for x in range(width):
                    first[x] += a[x] * a[x]
                    second[x] += (a[x] + b[x]) * (a[x] + b[x])
                    apart[x] += b[x] * b[x]
        for n, kind, band in np.ndindex(donors, 3, BANDS):
            line, out = sums[n, kind, band], found[n, kind, band, row]
            for column in range(len(out)):
                total = np.float32(0)
                for x in range(CELL_PX):
                    total += line[np.uint64(column * CELL_PX + x)]
                out[column] = total * np.float32(1 / (CELL_PX * len(POWER_ROWS)))
    return found


@kernel
def mixed(levels: Levels, shares: NDArray[np.float32]) -> Image:
    """Return what the frame gains when its bands give way to the donors' by shares (donors, BANDS, rows, columns)."""
    donors, _, rows, columns = shares.shape
    height, width = rows * CELL_PX, columns * CELL_PX
    gained = np.zeros((height, width), np.float32)
    offers = np.empty((BANDS, width), np.float32)
    lines = np.empty((2, donors, BANDS, width), np.float32)  # the two rows of cells around a row, at its width
    ready = -1
    for y in range(height):
        place = min(max((y + 0.5) / CELL_PX - 0.5, 0), rows - 1)
        above, below, down = int(place), min(int(place) + 1, rows - 1), np.float32(place - int(place))
        while ready < below:
            ready += 1
            for n, band in np.ndindex(donors, BANDS):
                _widen(shares[n, band, ready], lines[ready % 2, n, band])
        out = gained[y]
        for n in range(donors):
            _row(levels[n + 1], y, offers)
            for band in range(BANDS):
                offer, upper, lower = offers[band], lines[above % 2, n, band], lines[below % 2, n, band]
                for x in range(width):
                    out[x] += (upper[x] + (lower[x] - upper[x]) * down) * offer[x]
    return gained


@inlined
def _widen(cells: NDArray[np.float32], line: NDArray[np.float32]) -> None:
    """Interpolate a row of cells to its pixels."""
    half = CELL_PX // 2
    line[:half], line[-half:] = cells[0], cells[-1]
    inner, following = line[half:], cells[1:]
    for column in range(len(following)):
        for x in range(CELL_PX):
            along = np.float32((x + 0.5) / CELL_PX)
            inner[np.uint64(column * CELL_PX + x)] = cells[column] + (following[column] - cells[column]) * along
