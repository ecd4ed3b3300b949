"""Resampling a plane through a mesh to another size, still in one step.

A source that is to shrink is first low-passed where it lies, which moves no sample. Together the two are one kernel,
as wide as the output's pixels.
"""

from dataclasses import replace
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from stabilize.core.frames import Frame, Layout, Plane
from stabilize.core.kernels import inlined, kernel
from stabilize.core.resampling import HALF, ONE, REPLACE, SKIP, ZERO, cover, flat

LOBES = 3  # of Lanczos' window


def plane_shapes(layout: Layout) -> list[tuple[int, int]]:
    """Return the height and width of each plane."""
    return [(-(-layout.height // down), -(-layout.width // across)) for across, down in layout.steps]


def low_passed(frame: Frame, layout: Layout, output: Layout, zoom: float = 1.0) -> Frame:
    """Return a frame without the detail that the output, zoomed in so far, could hold only as aliasing."""
    across, down = _lanczos(layout.width / output.width / zoom), _lanczos(layout.height / output.height / zoom)
    if len(across) == len(down) == 1:
        return frame
    planes = (cv2.sepFilter2D(plane, -1, across, down, borderType=cv2.BORDER_REPLICATE) for plane in frame.planes)
    return replace(frame, planes=tuple(planes))


def paint_scaled(
    target: Plane,
    source: Plane,
    shift_px: NDArray[np.float32],
    modes: NDArray[np.uint8],
    *,
    peak: int,
    feather_px: float,
    gain: float,
    offset: float,
) -> None:
    """As `resampling.paint`, whose result is taken to the size of `target`. Lengths are in the source's pixels."""
    levels = np.float32(gain), np.float32(offset), np.float32(peak), np.float32(feather_px)
    _paint(target, *flat(source), source.shape, shift_px, modes, levels)


def _lanczos(ratio: float) -> NDArray[np.float64]:
    reach = int(LOBES * ratio) if ratio > 1 else 0
    places = np.arange(-reach, reach + 1) / ratio
    taps = np.sinc(places) * np.sinc(places / LOBES)
    return np.asarray(taps / taps.sum())


@inlined
def _cubic(t: Any, a: Any, b: Any, c: Any, d: Any) -> Any:
    """Catmull and Rom's, at t of the way from b to c."""
    inner, outer = b - c, d - a
    cube = inner + inner + inner + outer
    return b + HALF * t * (c - a + t * (a + c - b - b - cube + t * cube))


@inlined
def _row(source: Plane, at: int, columns: Any, t: Any) -> Any:
    a, b = np.float32(source[np.uint64(at + columns[0])]), np.float32(source[np.uint64(at + columns[1])])
    c, d = np.float32(source[np.uint64(at + columns[2])]), np.float32(source[np.uint64(at + columns[3])])
    return _cubic(t, a, b, c, d)


@inlined
def _taps(first: int, count: int) -> Any:
    last = count - 1
    return (
        min(max(first - 1, 0), last),
        min(max(first, 0), last),
        min(max(first + 1, 0), last),
        min(max(first + 2, 0), last),
    )


@inlined
def _places(count: int, size: int, cells: int) -> Any:
    """Return where each of the output's pixels lies in the source's, and in which cell and how far along it."""
    places, numbers, shares = np.empty(count, np.float32), np.empty(count, np.int64), np.empty(count, np.float32)
    for n in range(count):
        places[n] = (n + 0.5) * size / count - 0.5
        along = places[n] * cells / max(size - 1, 1)
        numbers[n] = min(max(int(along), 0), cells - 1)
        shares[n] = along - numbers[n]
    return places, numbers, shares


@kernel
def _paint(
    target: Plane,
    source: Plane,
    stride: int,
    shape: tuple[int, int],
    shift: NDArray[np.float32],
    modes: NDArray[np.uint8],
    levels: tuple[np.float32, ...],
) -> None:
    (height, width), (gain, offset, peak, feather_px) = shape, levels
    ys, rows, downs = _places(target.shape[0], height, modes.shape[0])
    xs, columns, alongs = _places(target.shape[1], width, modes.shape[1])
    us, vs = np.empty(shift.shape[1], np.float32), np.empty(shift.shape[1], np.float32)
    for j in range(len(ys)):
        above, below, kinds, out = shift[rows[j]], shift[rows[j] + 1], modes[rows[j]], target[j]
        for k in range(len(us)):
            us[k] = above[k, 0] + (below[k, 0] - above[k, 0]) * downs[j]
            vs[k] = above[k, 1] + (below[k, 1] - above[k, 1]) * downs[j]
        for i in range(np.uint64(len(xs))):
            n, after = np.uint64(columns[i]), np.uint64(columns[i] + 1)
            if kinds[n] == SKIP:
                continue
            u, v = us[n] + (us[after] - us[n]) * alongs[i], vs[n] + (vs[after] - vs[n]) * alongs[i]
            x, y = np.floor(xs[i] + u), np.floor(ys[j] + v)
            across, down, t = _taps(int(x), width), _taps(int(y), height), xs[i] + u - x
            a, b = _row(source, down[0] * stride, across, t), _row(source, down[1] * stride, across, t)
            c, d = _row(source, down[2] * stride, across, t), _row(source, down[3] * stride, across, t)
            value = min(max(_cubic(ys[j] + v - y, a, b, c, d) * gain + offset, ZERO), peak)
            if kinds[n] != REPLACE:
                share = cover(xs[i], u, np.float32(width), feather_px) * cover(ys[j], v, np.float32(height), feather_px)
                value = np.float32(out[i]) * (ONE - share) + value * share
            out[i] = value + HALF
