"""Giving a donor the exposure and white balance of the frame whose border it fills."""

import numpy as np
from numpy.typing import NDArray

from stabilize.core.frames import Frame, Layout, Plane
from stabilize.core.kernels import kernel, weighted_median
from stabilize.core.resampling import flat
from stabilize.path.plan import MAX_GAIN

Floats = NDArray[np.float32]

MIN_SHARED_NODES = 12
SEAM_DEPTH = 0.05  # of the long side
DARK = 1 / 32  # of the sample range: the ratio of darker samples counts for less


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
        black, samples = layout.black[index], (*flat(frame.planes[index]), *flat(donor.planes[index]))
        if layout.family == "yuv" and index:
            gain, offset = levels[0][0], _difference(*samples, points, layout.steps[index], black, levels[0][0], 0.0)
        else:
            ratio = 1 + _difference(*samples, points, layout.steps[index], black, 1.0, DARK * layout.peak)
            gain, offset = min(max(ratio, 1 / MAX_GAIN), MAX_GAIN), 0.0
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
def _difference(
    ours: Plane,
    our_stride: int,
    theirs: Plane,
    their_stride: int,
    points: NDArray[np.int64],
    step: tuple[int, int],
    black: int,
    gain: float,
    floor: float,
) -> float:
    """Return how much our samples typically exceed theirs times `gain`; with a `floor`, as a share of theirs."""
    differences, misses, ones = np.empty(len(points)), np.empty(len(points)), np.ones(len(points))
    for n in range(len(points)):
        own = float(ours[points[n, 1] // step[1] * our_stride + points[n, 0] // step[0]]) - black
        other = float(theirs[points[n, 3] // step[1] * their_stride + points[n, 2] // step[0]]) - black
        differences[n] = (own - gain * other) / (max(other, floor) if floor else 1.0)
    # The mean of what lies near the median is as robust as the median, but not stuck on whole levels.
    middle = weighted_median(differences, ones)
    for n in range(len(points)):
        misses[n] = abs(differences[n] - middle)
    reach, total, count = 2 * weighted_median(misses, ones), 0.0, 0
    for n in range(len(points)):
        total, count = total + differences[n] * (misses[n] <= reach), count + (misses[n] <= reach)
    return total / count
