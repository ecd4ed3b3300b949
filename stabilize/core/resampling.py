"""Resampling one plane through a mesh, cell by cell, over what is already there.

Each row takes two passes (Catmull and Smith 1980): down the source's columns to the curve that it shows, then along
that curve. That is half the work of sixteen taps a pixel.
"""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from stabilize.core.frames import Plane
from stabilize.core.kernels import inlined, kernel
from stabilize.core.vector_cubic import cubic
from stabilize.core.vectors import WIDEST

Floats = NDArray[np.float32]

SKIP, REPLACE, BLEND = 0, 1, 2
"""What to do in a cell. REPLACE repeats the source's edge where the mesh leaves it; BLEND fades out towards it."""

CRISP = 0.45  # half-way between pixels this is Keys' cubic with a = -0.9, which loses as little detail as Lanczos
NEUTRAL = 1 / 4  # Lagrange's cubic: softer, but it amplifies no frequency, so it can be repeated

ZERO, HALF, ONE = np.float32(0), np.float32(0.5), np.float32(1)
PAD = WIDEST + 3  # columns that the taps of one vector of pixels span


def paint(
    target: Plane,
    source: Plane,
    shift_px: Floats,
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
def _spread(knots: Floats, values: Floats, column: int, last: int, first: int, end: int, line: Floats) -> None:
    """Fill line[first:end] with the values at the knots from `column` to `last`, joined by straight lines."""
    for cell in range(column, last):
        slope = (values[cell + 1] - values[cell]) / max(knots[cell + 1] - knots[cell], HALF)
        stop = end if cell + 1 == last else min(max(math.ceil(knots[cell + 1]), first), end)
        for x in range(np.uint64(first), np.uint64(stop)):
            line[x] = values[cell] + slope * (np.float32(np.int32(x)) - knots[cell])
        first = stop


@inlined
def _down(
    source: Plane,
    stride: int,
    height: int,
    y: int,
    w: Floats,
    dw: Floats,
    down: Any,
    levels: Any,
    patch: Plane,
    curve: Floats,
    left: int,
    right: int,
) -> None:
    """Set curve[left:right] to the source's columns, each `w + dw * down` below row y."""
    x = left
    while x < right:
        whole = np.floor(w[np.uint64(x)] + dw[np.uint64(x)] * down)
        top, shifts = y + int(whole) - 1, (w, dw, down, whole)
        taps = (
            _clamped(top, height) * stride + x,
            _clamped(top + 1, height) * stride + x,
            _clamped(top + 2, height) * stride + x,
            _clamped(top + 3, height) * stride + x,
        )
        count = min(right - x, len(source) - WIDEST + 1 - taps[3])
        if count > 0:
            x += cubic(source, taps, shifts, levels, curve, x, count)
            continue
        for n in range(4 * WIDEST):  # A vector would reach past the end of the plane.
            patch[n] = source[min(taps[n // WIDEST] + n % WIDEST, len(source) - 1)]
        x += cubic(patch, (0, WIDEST, 2 * WIDEST, 3 * WIDEST), shifts, levels, curve, x, 1)


@inlined
def _along(padded: Floats, u: Floats, du: Floats, down: Any, levels: Any, line: Plane, first: int, end: int) -> None:
    """Set line[first:end] to a padded curve, each pixel from `u + du * down` further along."""
    x, last = first, len(padded) - PAD
    while x < end:
        whole = np.floor(u[np.uint64(x)] + du[np.uint64(x)] * down)
        wanted = x + int(whole) - 1 + PAD
        tap, count = min(max(wanted, 0), last), min(end - x, last - wanted) * (wanted >= 0)
        x += cubic(padded, (tap, tap + 1, tap + 2, tap + 3), (u, du, down, whole), levels, line, x, count)


@kernel
def _paint(
    target: Plane,
    source: Plane,
    stride: int,
    shift: Floats,
    modes: NDArray[np.uint8],
    levels: tuple[np.float32, ...],
    feather_px: np.float32,
    rounding: np.float32,
) -> None:
    (height, width), (rows, columns) = target.shape, modes.shape
    cell_width, cell_height = max(width - 1, 1) / columns, max(height - 1, 1) / rows
    line, patch = np.empty(width + WIDEST, target.dtype), np.empty(4 * WIDEST, target.dtype)
    padded = np.zeros(width + 2 * PAD, np.float32)
    curve, unchanged = padded[PAD:], (ONE, ZERO, ZERO, levels[3])
    # Each shift is a line along the top of the cells, and its change to their bottom. `w` is `v` by source column.
    lines = np.zeros((3, 2, width + WIDEST), np.float32)
    u, du, w, dw, v, dv = lines[0, 0], lines[0, 1], lines[1, 0], lines[1, 1], lines[2, 0], lines[2, 1]
    knots, edges = np.empty((3, columns + 1), np.float32), np.empty(columns + 1, np.int64)
    above, below, places = knots[0], knots[1], knots[2]  # the columns that a cell's nodes show, and their own
    for n in range(columns + 1):
        places[n], edges[n] = n * cell_width, width if n == columns else min(math.ceil(n * cell_width), width)
    for row in range(rows):
        for n in range(columns + 1):
            above[n], below[n] = places[n] + shift[row, n, 0], places[n] + shift[row + 1, n, 0]
        last = 0
        while last < columns:  # Neighbouring cells of one mode make a span.
            column, mode = last, modes[row, last]
            least, most = min(above[column], below[column]), max(above[column], below[column])
            while last < columns and modes[row, last] == mode:
                last += 1
                least, most = min(least, above[last], below[last]), max(most, above[last], below[last])
            if mode == SKIP:
                continue
            first, end = edges[column], edges[last]
            left, right = _clamped(int(least) - 2, width), _clamped(int(most) + 3, width) + 1
            for n in range(3 if mode == BLEND else 2):
                start, stop = (left, right) if n == 1 else (first, end)
                for side in range(2):
                    at, values = knots[side] if n == 1 else places, shift[row + side, :, min(n, 1)]
                    _spread(at, values, column, last, start, stop, lines[n, side])
                for i in range(np.uint64(start), np.uint64(stop)):
                    lines[n, 1, i] -= lines[n, 0, i]
            span = range(np.uint64(first), np.uint64(end))
            bottom = height if row == rows - 1 else min(math.ceil((row + 1) * cell_height), height)
            for y in range(math.ceil(row * cell_height), bottom):
                down, out = np.float32(y / cell_height - row), target[y]
                _down(source, stride, height, y, w, dw, down, unchanged, patch, curve, left, right)
                for i in range(np.uint64(PAD * (left == 0 or right == width))):
                    padded[i], curve[np.uint64(width) + i] = curve[0], curve[width - 1]
                _along(padded, u, du, down, levels, line, first, end)
                if mode == REPLACE:
                    for i in span:
                        out[i] = line[i]
                    continue
                for i in span:
                    share = cover(np.float32(np.int32(i)), u[i] + du[i] * down, np.float32(width), feather_px)
                    share *= cover(np.float32(y), v[i] + dv[i] * down, np.float32(height), feather_px)
                    out[i] = np.float32(out[i]) * (ONE - share) + np.float32(line[i]) * share + rounding
