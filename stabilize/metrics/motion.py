"""How a video moves, with no reference: jitter, the camera's path and its stability."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

from stabilize.metrics.matching import MIN_MATCHES, matched, track
from stabilize.metrics.views import REPORTED_SIDE_PX, Points, View

MIN_SHARE = 0.25  # of the corners; fewer can agree by chance, or be a logo that outlasts a cut
CONSENSUS_PX = 3.0  # parallax keeps real scenes from fitting a rigid motion more closely
LOW_BINS = 5  # the supplement's components 2 to 6
MIN_STRETCH_FRAMES = 16  # a shorter path has hardly any other components, and would always score 1
STILL_PX = 0.01  # a path that stays this close to its mean is the tracker's rounding

Neighbours = tuple[View | None, View, View | None]


@dataclass(frozen=True)
class Step:
    """What was measured at one frame, in reported pixels. NaN stands for what could not be matched."""

    time_s: float
    move: tuple[float, float, float]  # since the frame before: x and y of the centre, and clockwise degrees
    acceleration_px: float


def with_neighbours(views: Iterable[View]) -> Iterator[Neighbours]:
    """Yield each view between the one before and the one after."""
    before = middle = None
    for after in views:
        if middle:
            yield before, middle, after
        before, middle = middle, after
    if middle:
        yield before, middle, None


def measure_step(neighbours: Neighbours) -> Step:
    """Follow a frame's corners one frame back and one frame on."""
    before, view, after = neighbours
    points = view.corners
    scale = REPORTED_SIDE_PX / max(view.size)
    earlier, back = _track(view, before, points)
    later, _ = _track(view, after, points)
    acceleration = np.linalg.norm(earlier + later - 2 * points, axis=1)[matched(earlier + later)]
    move = (np.nan, np.nan, np.nan)
    if back is not None:
        x, y = (view.centre - back @ [*view.centre, 1]) * scale
        move = (x, y, np.degrees(np.arctan2(back[0, 1], back[0, 0])))
    return Step(
        view.time_s, move, float(np.median(acceleration)) * scale if len(acceleration) >= MIN_MATCHES else np.nan
    )


def _track(view: View, other: View | None, points: Points) -> tuple[Points, NDArray[np.float64] | None]:
    """Return the points' places in `other` and the 2x3 similarity that most of them share, if there is one."""
    lost = np.full_like(points, np.nan), None
    if other is None or len(points) < MIN_MATCHES:
        return lost
    moved = track(view.texture, other.texture, points)
    found = matched(moved)
    if found.sum() < max(MIN_MATCHES, MIN_SHARE * len(points)):
        return lost
    similarity, inliers = cv2.estimateAffinePartial2D(points[found], moved[found], ransacReprojThreshold=CONSENSUS_PX)
    if similarity is None or inliers.sum() < MIN_MATCHES:
        return lost
    return moved, np.asarray(similarity, np.float64)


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
