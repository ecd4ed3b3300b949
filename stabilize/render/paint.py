"""Resampling one plane through a mesh, cell by cell, over what is already there."""

import math

import numpy as np
from numba import njit
from numpy.typing import NDArray

from stabilize.frames import Plane
from stabilize.render.lanes import LANES, bicubic

SKIP, REPLACE, BLEND = 0, 1, 2
"""What to do in a cell. REPLACE repeats the source's edge where the mesh leaves it; BLEND fades out towards it."""

CRISP = 3 / 8  # half-way between pixels, this kernel is OpenCV's bicubic
NEUTRAL = 1 / 4  # Lagrange's cubic: softer, but it amplifies no frequency, so it can be repeated

PATCH = LANES + 3  # columns that eight pixels' taps span


def paint(
    target: Plane,
    source: Plane,
    shift_px: NDArray[np.float32],
    modes: NDArray[np.uint8],
    *,
    peak: int,
    feather_px: float,
    gain: float = 1.0,
    offset: float = 0.0,
    crispness: float = CRISP,
) -> None:
    """Set target[y, x] to gain * source[(y, x) + shift] + offset in the cells that `modes` names.

    `shift_px` is (rows, columns, 2) as (x, y), at nodes from corner to corner; `modes` is (rows - 1, columns - 1).
    """
    if source.strides[1] != source.itemsize or source.strides[0] < 0:
        source = np.ascontiguousarray(source)
    # One flat, read-only view, whatever the row padding, so that the kernel is compiled once for each depth.
    stride = source.strides[0] // source.itemsize
    length = (source.shape[0] - 1) * stride + source.shape[1]
    flat = np.lib.stride_tricks.as_strided(source, (length,), (source.itemsize,), writeable=False)
    levels = np.float32(gain), np.float32(offset), np.float32(peak), np.float32(crispness)
    _paint(target, flat, stride, shift_px, modes, levels, feather_px)


@njit(cache=True, nogil=True, fastmath=True, error_model="numpy", inline="always")
def _cover(position: float, shift: float, size: int, feather_px: float) -> float:
    """How much of a pixel the source supplies along one axis: the fade is no wider than the gap beyond it."""
    there = position + shift
    inside = there + 0.5 if shift < 0 else size - 0.5 - there
    return min(max(inside / min(max(abs(shift), 0.5), feather_px), 0.0), 1.0)


@njit(cache=True, nogil=True, fastmath=True, error_model="numpy")
def _paint(
    target: Plane,
    source: Plane,
    stride: int,
    shift: NDArray[np.float32],
    modes: NDArray[np.uint8],
    levels: tuple[np.float32, ...],
    feather_px: float,
) -> None:
    height, width = target.shape
    rows, columns = modes.shape
    cell_width, cell_height = max(width - 1, 1) / columns, max(height - 1, 1) / rows
    line, patch = np.empty(width + LANES, target.dtype), np.empty(4 * PATCH, target.dtype)
    for y in range(height):
        row = min(int(y / cell_height), rows - 1)
        down = y / cell_height - row
        out = target[y]
        for column in range(columns):
            mode = modes[row, column]
            if mode == SKIP:
                continue
            left = column * cell_width
            first, end = math.ceil(left), width if column == columns - 1 else math.ceil((column + 1) * cell_width)
            u = shift[row, column, 0] * (1 - down) + shift[row + 1, column, 0] * down
            v = shift[row, column, 1] * (1 - down) + shift[row + 1, column, 1] * down
            du = (shift[row, column + 1, 0] * (1 - down) + shift[row + 1, column + 1, 0] * down - u) / cell_width
            dv = (shift[row, column + 1, 1] * (1 - down) + shift[row + 1, column + 1, 1] * down - v) / cell_width
            u, v = u - du * left, v - dv * left
            x = first
            while x < end:
                whole_u, whole_v = math.floor(u + du * x), math.floor(v + dv * x)
                part_u, part_v = u + du * x - whole_u, v + dv * x - whole_v
                terms = (np.float32(part_u), np.float32(du), np.float32(part_v), np.float32(dv), *levels)
                tap_x, tap_y = x + whole_u - 1, y + whole_v - 1
                direct = mode == REPLACE and x + LANES <= width
                if 0 <= tap_x <= width - PATCH and 0 <= tap_y <= height - 4:
                    at = tap_y * stride + tap_x
                    starts = (at, at + stride, at + 2 * stride, at + 3 * stride)
                    if direct and (end - x >= LANES or (column + 1 < columns and modes[row, column + 1] == REPLACE)):
                        bicubic(source, starts, terms, target, y * width + x)
                    else:
                        direct = False
                        bicubic(source, starts, terms, line, x)
                else:
                    direct = False
                    for j in range(4):
                        at = min(max(tap_y + j, 0), height - 1) * stride
                        for i in range(PATCH):
                            patch[np.uint64(j * PATCH + i)] = source[np.uint64(at + min(max(tap_x + i, 0), width - 1))]
                    bicubic(patch, (0, PATCH, 2 * PATCH, 3 * PATCH), terms, line, x)
                # The lanes past a change of whole offset are wrong, and the next step writes over them.
                count = min(LANES, end - x)
                while count > 1 and not (0 <= part_u + du * (count - 1) < 1 and 0 <= part_v + dv * (count - 1) < 1):
                    count -= 1
                if not direct:
                    for i in range(x, x + count):
                        share = 1.0
                        if mode == BLEND:
                            share = _cover(i, u + du * i, width, feather_px) * _cover(y, v + dv * i, height, feather_px)
                        out[np.uint64(i)] = out[np.uint64(i)] * (1 - share) + line[np.uint64(i)] * share + 0.5
                x += count
