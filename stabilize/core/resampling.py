"""Resampling one plane through a mesh, cell by cell, over what is already there."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from stabilize.core.frames import Plane
from stabilize.core.kernels import inlined, kernel
from stabilize.core.vector_bicubic import bicubic
from stabilize.core.vectors import WIDEST

SKIP, REPLACE, BLEND = 0, 1, 2
"""What to do in a cell. REPLACE repeats the source's edge where the mesh leaves it; BLEND fades out towards it."""

CRISP = 0.45  # half-way between pixels this is Keys' cubic with a = -0.9, which loses as little detail as Lanczos
NEUTRAL = 1 / 4  # Lagrange's cubic: softer, but it amplifies no frequency, so it can be repeated

ZERO, HALF, ONE = np.float32(0), np.float32(0.5), np.float32(1)
PATCH = WIDEST + 3  # columns that the taps of one vector of pixels span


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

    Planes are uint8, uint16 or float32; whole samples are clipped to `peak`.
    `shift_px` is (rows, columns, 2) as (x, y), at nodes from corner to corner; `modes` is (rows - 1, columns - 1).
    """
    levels = np.float32(gain), np.float32(offset), np.float32(peak), np.float32(crispness)
    rounding = ZERO if target.dtype.kind == "f" else HALF
    _paint(target, *flat(source), shift_px, modes, levels, np.float32(feather_px), rounding)


def flat(plane: Plane) -> tuple[Plane, int]:
    """Return a plane's samples as one read-only run, and its row stride, so that a kernel is compiled once a depth."""
    if plane.strides[1] != plane.itemsize or plane.strides[0] < 0:
        plane = np.ascontiguousarray(plane)
    if plane.flags.c_contiguous:  # `as_strided` takes ten times as long
        samples = plane.reshape(-1)
        samples.flags.writeable = False
        return samples, plane.shape[1]
    stride = plane.strides[0] // plane.itemsize
    length = (plane.shape[0] - 1) * stride + plane.shape[1]
    return np.lib.stride_tricks.as_strided(plane, (length,), (plane.itemsize,), writeable=False), stride


@inlined
def _clamped(index: int, size: int) -> int:
    return min(max(index, 0), size - 1)


@inlined
def cover(position: Any, shift: Any, size: Any, feather_px: Any) -> Any:
    """How much of a pixel the source supplies along one axis: the fade is no wider than the gap beyond it."""
    inside = position + shift + HALF if shift < 0 else size - HALF - position - shift
    return min(max(inside / min(max(abs(shift), HALF), feather_px), ZERO), ONE)


@inlined
def _spread(nodes: NDArray[np.float32], edges: Any, first: int, end: int, cell_px: float, line: Any) -> None:
    """Interpolate a row of nodes to the pixels of some of its cells."""
    for column in range(first, end):
        slope = (nodes[column + 1] - nodes[column]) / cell_px
        for x in range(edges[column], edges[column + 1]):
            line[np.uint64(x)] = nodes[column] + slope * (x - column * cell_px)


@kernel
def _paint(
    target: Plane,
    source: Plane,
    stride: int,
    shift: NDArray[np.float32],
    modes: NDArray[np.uint8],
    levels: tuple[np.float32, ...],
    feather_px: np.float32,
    rounding: np.float32,
) -> None:
    height, width = target.shape
    rows, columns = modes.shape
    cell_width, cell_height = max(width - 1, 1) / columns, max(height - 1, 1) / rows
    line, patch = np.empty(width + WIDEST, target.dtype), np.empty(4 * PATCH, target.dtype)
    edges, ends = np.empty(columns + 1, np.int64), np.empty(columns + 1, np.int64)
    for column in range(columns + 1):
        edges[column] = width if column == columns else min(math.ceil(column * cell_width), width)
    lines = np.zeros((6, width + WIDEST), np.float32)
    u, v, u_above, v_above, u_below, v_below = lines[0], lines[1], lines[2], lines[3], lines[4], lines[5]
    for row in range(rows):
        # Neighbouring cells of one mode make a span, and `ends` leads from each span's first cell to the next span's.
        for column in range(columns - 1, -1, -1):
            joined = column + 1 < columns and modes[row, column] == modes[row, column + 1]
            ends[column] = ends[column + 1] if joined else column + 1
        column = 0
        while column < columns:
            mode, first, end = modes[row, column], edges[column], edges[ends[column]]
            for n in range(4 * (mode != SKIP)):
                _spread(shift[row + n // 2, :, n % 2], edges, column, ends[column], cell_width, lines[2 + n])
            column = ends[column]
            if mode == SKIP:
                continue
            span = range(np.uint64(first), np.uint64(end))
            bottom = height if row == rows - 1 else min(math.ceil((row + 1) * cell_height), height)
            for y in range(math.ceil(row * cell_height), bottom):
                down, out = np.float32(y / cell_height - row), target[y]
                for i in span:
                    u[i] = u_above[i] + (u_below[i] - u_above[i]) * down
                for i in span:
                    v[i] = v_above[i] + (v_below[i] - v_above[i]) * down
                x = first
                while x < end:
                    whole = np.floor(u[np.uint64(x)]), np.floor(v[np.uint64(x)])
                    tap_x, tap_y = x + int(whole[0]) - 1, y + int(whole[1]) - 1
                    starts = (
                        _clamped(tap_y, height) * stride + tap_x,
                        _clamped(tap_y + 1, height) * stride + tap_x,
                        _clamped(tap_y + 2, height) * stride + tap_x,
                        _clamped(tap_y + 3, height) * stride + tap_x,
                    )
                    if 0 <= tap_x <= width - PATCH:
                        count = min(end - x, width - PATCH - tap_x + 1)
                        x += bicubic(source, starts, u, v, whole, levels, line, x, count)
                        continue
                    for j in range(4):
                        for k in range(PATCH):
                            at = starts[j] - tap_x + _clamped(tap_x + k, width)
                            patch[np.uint64(j * PATCH + k)] = source[np.uint64(at)]
                    x += bicubic(patch, (0, PATCH, 2 * PATCH, 3 * PATCH), u, v, whole, levels, line, x, 1)
                if mode == REPLACE:
                    for i in span:
                        out[i] = line[i]
                    continue
                for i in span:
                    share = cover(np.float32(np.int32(i)), u[i], np.float32(width), feather_px)
                    share *= cover(np.float32(y), v[i], np.float32(height), feather_px)
                    out[i] = np.float32(out[i]) * (ONE - share) + np.float32(line[i]) * share + rounding
