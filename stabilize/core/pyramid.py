"""What the stabilization network sees: pyramids at unit local contrast, and the sums over their cells.

This side needs no torch. `networks.stabilizer` holds the same arithmetic for training, and a test compares the two.
"""

import cv2
import numpy as np
from numpy.typing import NDArray

from stabilize.core.kernels import kernel

CELL_PX = 4  # the side of the block of pixels that shares one flow vector
WIDE_CELL_PX = 8  # the other size that the network knows: a quarter of the work, for smooth fields
SURROUND_PX = 7  # the side of the square whose mean and contrast are taken out
CONTRAST_FLOOR = 0.01  # of the sample range; fainter detail is not amplified to full strength
EVIDENCE = 8  # channels: seven sums, and whether the cells are wide

Image = NDArray[np.float32]


def halved(image: Image) -> Image:
    """Return the next level of a pyramid, with the same edges."""
    size = (max(image.shape[1] // 2, 1), max(image.shape[0] // 2, 1))
    return np.asarray(cv2.resize(image, size, interpolation=cv2.INTER_AREA), np.float32)


def level_order(levels: int) -> list[int]:
    """Return the levels in the order they are visited. The coarsest, which starts from nothing, is visited twice."""
    return [levels - 1, *reversed(range(levels))]


def build(picture: Image, levels: int, cell_px: int) -> list[Image]:
    """Return luma (h, w) band-passed and at unit local contrast, finest level first, each a whole number of cells."""
    found: list[Image] = []
    for _ in range(levels):
        if found:
            picture = np.asarray(cv2.resize(picture, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA))
        bottom, right = (-side % cell_px for side in picture.shape)
        if bottom or right:
            picture = np.asarray(cv2.copyMakeBorder(picture, 0, bottom, 0, right, cv2.BORDER_REPLICATE))
        picture, detail = _level(np.ascontiguousarray(picture))
        found.append(detail)
    return found


@kernel
def _level(picture: Image) -> tuple[Image, Image]:
    """Return a picture blurred by the 3x3 binomial kernel, and that at unit contrast within its surround."""
    height, width = picture.shape
    blurred, detail, squares = np.empty_like(picture), np.empty_like(picture), np.empty_like(picture)
    line, means = np.empty(width + SURROUND_PX, np.float32), np.empty(width, np.float32)
    for y in range(height):
        up, down = max(y - 1, 0), min(y + 1, height - 1)
        for x in range(width):
            line[x + 1] = picture[up, x] + picture[y, x] + picture[y, x] + picture[down, x]
        line[0], line[width + 1] = line[1], line[width]
        for x in range(width):
            blurred[y, x] = (line[x] + line[x + 1] + line[x + 1] + line[x + 2]) * np.float32(1 / 16)
    for y in range(height):
        _surround(blurred, y, line, means)
        for x in range(width):
            detail[y, x] = blurred[y, x] - means[x]
            squares[y, x] = detail[y, x] * detail[y, x]
    for y in range(height):
        _surround(squares, y, line, means)
        for x in range(width):
            detail[y, x] /= np.sqrt(means[x] + np.float32(CONTRAST_FLOOR**2))
    return blurred, detail


@kernel
def _surround(values: Image, y: int, line: Image, means: Image) -> None:
    """Set `means` to the mean of the square about each pixel of a row, with the picture's edges repeated."""
    height, width = values.shape
    reach = SURROUND_PX // 2
    for x in range(width):
        total = np.float32(0)
        for j in range(SURROUND_PX):
            total += values[np.uint64(min(max(y + j - reach, 0), height - 1)), x]
        line[x + reach] = total
    for i in range(reach):
        line[i], line[width + reach + i] = line[reach], line[width + reach - 1]
    for x in range(width):
        total = np.float32(0)
        for i in range(SURROUND_PX):
            total += line[x + i]
        means[x] = total * np.float32(1 / SURROUND_PX**2)


@kernel
def evidence(first: Image, second: Image, cell_px: int) -> Image:
    """Return what each cell of two nearly aligned levels says of its motion, (EVIDENCE, rows, columns).

    These are the means of Lucas and Kanade's products, then of the squared difference and of the correlation.
    """
    height, width = first.shape
    cells = np.empty((EVIDENCE, height // cell_px, width // cell_px), np.float32)
    cells[-1] = cell_px == WIDE_CELL_PX
    sums, line = np.empty((EVIDENCE - 1, width), np.float32), np.empty(width + 2, np.float32)
    dx, dy, change = np.empty(width, np.float32), np.empty(width, np.float32), np.empty(width, np.float32)
    quarter = np.float32(0.25)
    for row in range(height // cell_px):
        sums[:] = 0
        for y in range(row * cell_px, (row + 1) * cell_px):
            up, down = max(y - 1, 0), min(y + 1, height - 1)
            for x in range(width):
                line[x + 1] = first[y, x] + second[y, x]
                change[x] = first[y, x] - second[y, x]
            line[0], line[-1] = line[1], line[-2]
            for x in range(width):
                dx[x] = quarter * (line[x + 2] - line[x])
                dy[x] = quarter * (first[down, x] + second[down, x] - first[up, x] - second[up, x])
            factors = (dx, dx), (dy, dy), (dx, dy), (dx, change), (dy, change), (change, change)
            for channel, (a, b) in enumerate(factors):
                for x in range(width):
                    sums[channel, x] += a[x] * b[x]
            for x in range(width):
                sums[6, x] += first[y, x] * second[y, x]
        for channel in range(EVIDENCE - 1):
            for column in range(width // cell_px):
                total = np.float32(0)
                for x in range(np.uint64(column * cell_px), np.uint64((column + 1) * cell_px)):
                    total += sums[channel, x]
                cells[channel, row, column] = total / np.float32(cell_px * cell_px)
    return cells
