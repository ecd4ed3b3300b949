"""How a video moves, with no reference: jitter, its worst second, the camera's path and its stability."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, pairwise

import cv2
import numpy as np
from numpy.typing import NDArray

from stabilize.metrics.matching import MIN_MATCHES, Points, corners, matched, track
from stabilize.metrics.prepared import REPORTED_SIDE_PX, PreparedFrame

MIN_SHARE = 0.25  # of the corners; fewer can agree by chance, or be a logo that outlasts a cut
CONSENSUS_PX = 3.0  # parallax keeps real scenes from fitting a rigid motion more closely
MAX_AGE_FRAMES = 8  # corners are followed this far, which halves the work, and then chosen afresh
KEPT_SHARE = 0.85  # or sooner, once no more than this share of them is left
LOW_BINS = 5  # the supplement's components 2 to 6
MIN_STRETCH_FRAMES = 16  # a shorter path has hardly any other components, and would always score 1
STILL_PX = 0.01  # a path that stays this close to its mean is the tracker's rounding
MOMENT_S = 1.0  # what a viewer remembers as one bad moment
CLOCK_S = 0.002  # containers round times to a millisecond
MEASURED_SHARE = 0.5  # of a moment's frames; a mean of fewer says little of it

Similarity = NDArray[np.float64]
"""2x3."""


@dataclass(frozen=True)
class Step:
    """What was measured at one frame, in reported pixels. NaN stands for what could not be matched."""

    time_s: float
    move: tuple[float, float, float]  # since the frame before: x and y of the centre, and clockwise degrees
    acceleration_px: float


def measure_steps(frames: Iterable[PreparedFrame]) -> Iterator[tuple[Step, Points]]:
    """Yield each frame's step, and the corners in it that were followed."""
    before = arrival = None
    earlier = points = np.empty((0, 2), np.float32)
    age = found = 0
    for frame, after in pairwise(chain(frames, [None])):
        assert frame is not None
        if age >= MAX_AGE_FRAMES or len(points) <= KEPT_SHARE * found:
            points = corners(frame.texture)
            earlier, age, found = _track(frame, before, points)[0], 0, len(points)
        later, onward = _track(frame, after, points)
        yield _step(frame, arrival, earlier + later - 2 * points), points
        kept = matched(later)
        before, arrival, earlier, points, age = frame, onward, points[kept], later[kept], age + 1


def _step(frame: PreparedFrame, arrival: Similarity | None, accelerations: Points) -> Step:
    scale = REPORTED_SIDE_PX / max(frame.size)
    move = (np.nan, np.nan, np.nan)
    if arrival is not None:
        x, y = (arrival @ [*frame.centre, 1] - frame.centre) * scale
        move = (x, y, np.degrees(np.arctan2(arrival[1, 0], arrival[0, 0])))
    known = np.hypot(*accelerations[matched(accelerations)].T)
    measurable = arrival is not None and len(known) >= MIN_MATCHES
    return Step(frame.time_s, move, float(np.median(known)) * scale if measurable else np.nan)


def _track(frame: PreparedFrame, other: PreparedFrame | None, points: Points) -> tuple[Points, Similarity | None]:
    """Return the points' places in `other` and the similarity that most of them share, if there is one."""
    lost = np.full_like(points, np.nan), None
    if other is None or len(points) < MIN_MATCHES:
        return lost
    moved = track(frame.texture, other.texture, points)
    found = matched(moved)
    if found.sum() < max(MIN_MATCHES, MIN_SHARE * len(points)):
        return lost
    similarity, inliers = cv2.estimateAffinePartial2D(points[found], moved[found], ransacReprojThreshold=CONSENSUS_PX)
    if similarity is None or inliers.sum() < MIN_MATCHES:
        return lost
    return moved, np.asarray(similarity, np.float64)


def worst_second(steps: Sequence[Step]) -> tuple[int, float] | None:
    """Return the first frame and the jitter of the second that has most. A shorter clip counts as one second."""
    times_s, accelerations = np.array([(step.time_s, step.acceleration_px) for step in steps]).T
    if np.isnan(accelerations).all():
        return None
    end_s = 2 * times_s[-1] - times_s[-2]
    starts = np.arange(max(int((times_s + MOMENT_S <= end_s + CLOCK_S).sum()), 1))
    ends = np.searchsorted(times_s, times_s[starts] + MOMENT_S - CLOCK_S)
    running = np.cumsum([np.r_[0, np.nan_to_num(accelerations)], np.r_[0, np.isfinite(accelerations)]], axis=1)
    sums, counts = running[:, ends] - running[:, starts]
    shares = counts / (ends - starts)
    means = np.where(shares >= min(MEASURED_SHARE, shares.max()), sums / np.maximum(counts, 1), -1)
    return int(means.argmax()), float(means.max())


def stretches(moves: NDArray[np.float64]) -> list[NDArray[np.float64]]:
    """Add up (frames, 3) moves to paths that start at zero: a new one at every frame that was not matched."""
    starts = np.flatnonzero(np.isnan(moves[1:, 0])) + 1
    return [np.cumsum(part, axis=0) for part in np.split(np.nan_to_num(moves), starts)]


def stability(paths: list[NDArray[np.float64]]) -> tuple[float, float] | None:
    """Return the stability of translation and of rotation (the supplement's section 6), weighting paths by length."""
    usable = [path for path in paths if len(path) >= MIN_STRETCH_FRAMES]
    if not usable:
        return None
    edge_px_per_degree = np.radians(REPORTED_SIDE_PX / 2)
    shares = [(_slow_share(path[:, :2]), _slow_share(path[:, 2:] * edge_px_per_degree)) for path in usable]
    translation, rotation = np.average(shares, axis=0, weights=[len(path) for path in usable])
    return float(translation), float(rotation)


def _slow_share(path_px: NDArray[np.float64]) -> float:
    """Return the share of a (frames, axes) path's energy that lies in its lowest frequencies."""
    if path_px.std(axis=0).max() < STILL_PX:
        return 1.0
    energy = (np.abs(np.fft.rfft(path_px, axis=0)[1:]) ** 2).sum(axis=1)
    return float(energy[:LOW_BINS].sum() / energy.sum())
