"""Giving a donor the exposure and white balance of the frame whose border it fills."""

import numpy as np
from numpy.typing import NDArray

from stabilize.core.frames import Frame, Layout, Plane
from stabilize.core.kernels import kernel, weighted_median
from stabilize.core.resampling import flat
from stabilize.path.plan import MAX_GAIN

Floats = NDArray[np.float32]
Array = NDArray[np.float64]

MIN_SHARED_NODES = 12
SEAM_DEPTH = 0.05  # of the long side
SPREAD = 0.15  # of the sample range: darker and brighter samples this far apart half decide the gain
DARK = 0.2  # of that: the ratio of darker samples counts for less


def matched(frame: Frame, donor: Frame, mesh: Floats, donor_mesh: Floats, layout: Layout) -> list[tuple[float, float]]:
    """Return for each plane the gain and offset that give `donor` the levels of `frame` where both show the scene."""
    levels = [(1.0, 0.0)] * len(frame.planes)
    if donor is frame:
        return levels
    # A lens darkens its corners, so the frames must agree at the seam above all.
    for depth in (SEAM_DEPTH, 1.0):
        points = _shared(mesh, donor_mesh, layout.width, layout.height, depth * max(layout.width, layout.height))
        if len(points) >= MIN_SHARED_NODES:
            break
    else:
        return levels
    for index in range(len(levels) - layout.alpha):
        black, step = layout.black[index], layout.steps[index]
        ours, theirs = _samples(*flat(frame.planes[index]), *flat(donor.planes[index]), points, step, black)
        if layout.family == "yuv" and index:
            gain = levels[0][0]
            offset = _typical(ours - gain * theirs)
        else:
            gain, offset = _line(ours, theirs, SPREAD * layout.peak)
        levels[index] = gain, offset + black * (1 - gain)
    return levels


@kernel
def _shared(mesh: Floats, other: Floats, width: int, height: int, depth_px: float) -> NDArray[np.int64]:
    """Return (count, 4), x and y in each frame, for nodes near the first's edge that lie further inside the other."""
    points, count = np.empty((mesh.size // 2, 4), np.int64), 0
    for j in range(mesh.shape[0]):
        for i in range(mesh.shape[1]):
            x, y, u, v = mesh[j, i, 0] + 0.5, mesh[j, i, 1] + 0.5, other[j, i, 0] + 0.5, other[j, i, 1] + 0.5
            points[count, 0], points[count, 1], points[count, 2], points[count, 3] = x, y, u, v
            ours, theirs = min(x, y, width - x, height - y), min(u, v, width - u, height - v)
            count += 0 < ours < min(depth_px, theirs)
    return points[:count]


@kernel
def _samples(
    ours: Plane,
    our_stride: int,
    theirs: Plane,
    their_stride: int,
    points: NDArray[np.int64],
    step: tuple[int, int],
    black: int,
) -> tuple[Array, Array]:
    """Return each plane's samples at the points, above black."""
    own, other = np.empty(len(points)), np.empty(len(points))
    for n in range(len(points)):
        own[n] = float(ours[points[n, 1] // step[1] * our_stride + points[n, 0] // step[0]]) - black
        other[n] = float(theirs[points[n, 3] // step[1] * their_stride + points[n, 2] // step[0]]) - black
    return own, other


@kernel
def _line(ours: Array, theirs: Array, spread: float) -> tuple[float, float]:
    """Return the gain and offset that suit both the darker samples and the brighter.

    A camera's tone curve lifts shadows more than sky, so no one gain does. Where the two hardly differ, one must do.
    """
    middle, levels, changes, shares = 0.0, np.empty(2), np.empty(2), np.empty(len(ours))
    for n in range(len(ours)):
        middle += (ours[n] + theirs[n]) / len(ours)
    for half in range(2):
        count, total = 0, 0.0
        for n in range(len(ours)):
            if (2 * half - 1) * (ours[n] + theirs[n] - middle) > -1e-6:
                base = max(theirs[n], DARK * spread)
                shares[count], count, total = (ours[n] - theirs[n]) / base, count + 1, total + base
        levels[half], changes[half] = total / count, total / count * _typical(shares[:count])
    span, ratio = levels[1] - levels[0], (changes[0] + changes[1]) / (levels[0] + levels[1])
    slope = ((changes[1] - changes[0]) * span + ratio * spread**2) / (span**2 + spread**2)
    gain = min(max(1 + slope, 1 / MAX_GAIN), MAX_GAIN)
    return gain, (changes[0] + changes[1] - (gain - 1) * (levels[0] + levels[1])) / 2


@kernel
def _typical(values: Array) -> float:
    """Return the mean of what lies near the median: as robust as that, but not stuck on whole levels."""
    misses, ones = np.empty(len(values)), np.empty(len(values))
    for n in range(len(values)):
        ones[n] = 1.0
    middle = weighted_median(values, ones)
    for n in range(len(values)):
        misses[n] = abs(values[n] - middle)
    reach, total, count = 2 * weighted_median(misses, ones), 0.0, 0
    for n in range(len(values)):
        total, count = total + values[n] * (misses[n] <= reach), count + (misses[n] <= reach)
    return total / count
