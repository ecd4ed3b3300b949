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
def _weights(t: Any) -> Any:
    """Catmull and Rom's, for the four samples around a point t of the way from the second to the third."""
    edge = -HALF * t * (ONE - t)
    first, last = edge * (ONE - t), edge * t
    return first, ONE - t - first - first + last, t + first - last - last, last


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
    u, v, line = np.empty(len(xs), np.float32), np.empty(len(xs), np.float32), np.empty(len(xs), np.float32)
    left, top, taps = np.empty(len(xs), np.int32), np.empty(len(xs), np.int32), np.zeros((len(xs), 16), source.dtype)
    pixels = range(np.uint64(len(xs)))
    for j in range(len(ys)):
        above, below, kinds, out = shift[rows[j]], shift[rows[j] + 1], modes[rows[j]], target[j]
        for k in range(len(us)):
            us[k] = above[k, 0] + (below[k, 0] - above[k, 0]) * downs[j]
            vs[k] = above[k, 1] + (below[k, 1] - above[k, 1]) * downs[j]
        for i in pixels:
            n, after = np.uint64(columns[i]), np.uint64(columns[i] + 1)
            u[i], v[i] = us[n] + (us[after] - us[n]) * alongs[i], vs[n] + (vs[after] - vs[n]) * alongs[i]
        # Only the gathering of each pixel's 16 samples is not done by vector instructions.
        for i in pixels:
            left[i], top[i] = np.int32(np.floor(xs[i] + u[i])) - 1, np.int32(np.floor(ys[j] + v[i])) - 1
        for i in pixels:
            if kinds[np.uint64(columns[i])] == SKIP:
                continue
            x, y = left[i], top[i]
            if 0 <= x < width - 3 and 0 <= y < height - 3:
                for row in range(4):
                    at = np.uint64((y + row) * stride + x)
                    for k in range(4):
                        taps[i, 4 * row + k] = source[at + np.uint64(k)]
                continue
            for k in range(16):
                taps[i, k] = source[min(max(y + k // 4, 0), height - 1) * stride + min(max(x + k % 4, 0), width - 1)]
        for i in pixels:
            across = _weights(xs[i] + u[i] - np.float32(left[i] + 1))
            down, value = _weights(ys[j] + v[i] - np.float32(top[i] + 1)), ZERO
            for row in range(4):
                one = across[0] * np.float32(taps[i, 4 * row]) + across[1] * np.float32(taps[i, 4 * row + 1])
                other = across[2] * np.float32(taps[i, 4 * row + 2]) + across[3] * np.float32(taps[i, 4 * row + 3])
                value += down[row] * (one + other)
            line[i] = min(max(value * gain + offset, ZERO), peak)
        for i in pixels:
            kind = kinds[np.uint64(columns[i])]
            if kind == REPLACE:
                out[i] = line[i] + HALF
            elif kind != SKIP:
                share = cover(xs[i], u[i], np.float32(width), feather_px)
                share *= cover(ys[j], v[i], np.float32(height), feather_px)
                out[i] = np.float32(out[i]) * (ONE - share) + line[i] * share + HALF
