"""What a stabilizer did to each frame of its input: cropping, distortion and loss of detail."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import cv2
import numpy as np

from stabilize.core.frames import Plane
from stabilize.metrics.matching import MIN_MATCHES, Homography, Points, matched, track, transformed
from stabilize.metrics.prepared import PreparedFrame

MIN_SHARE = 0.2  # of the corners, on one homography
CONSENSUS_PX = 2.0
SETTLED = 0.03  # a fit whose 2x2 part is further than this from its start is biased, and is repeated
MAX_STRETCH_ERROR = 0.01  # standard error; the worst frame sets the distortion, so a loose fit must not count
SHARPNESS_EVERY = 8  # frames; it is the only measure taken at full size
SHARPNESS_MARGIN = 0.02  # of each side, left out so that the edge of a black border is not taken for detail

Pair = tuple[PreparedFrame | None, PreparedFrame | None]
"""A frame and its reference frame. Either clip may end first."""


@dataclass(frozen=True)
class Change:
    """One frame against its reference frame."""

    cropping: float
    distortion: float
    sharpness: float  # NaN for the frames between samples


@dataclass(frozen=True)
class _Fit:
    homography: Homography  # from the video to the reference
    share: float  # of the corners that agree with it
    stretch_error: float


class Comparison:
    """Compares frames in order: each fit starts from the one before, because a zoom changes slowly."""

    def __init__(self) -> None:
        self._guess: Homography | None = None
        self._matched = 0

    def measure(self, frame: PreparedFrame, reference: PreparedFrame, points: Points) -> Change | None:
        """Return how `frame`, whose corners are `points`, differs from `reference`; or None if they do not match."""
        if self._guess is None:
            self._guess = np.diag([*np.divide(reference.size, frame.size), 1])
        fit = _fit(frame, reference, points, self._guess)
        if not fit or fit.share < MIN_SHARE or fit.stretch_error > MAX_STRETCH_ERROR:
            return None
        self._guess = fit.homography
        larger, smaller = np.linalg.svd(_linear_part(fit.homography, frame), compute_uv=False)
        shown = np.sqrt(larger * smaller * frame.texture.size / reference.texture.size)
        sharpness = np.nan if self._matched % SHARPNESS_EVERY else _sharpness(frame, reference, fit.homography)
        self._matched += 1
        return Change(min(float(shown), 1.0), float(smaller / larger), sharpness)


def paired_by_time(frames: Iterable[PreparedFrame], references: Iterable[PreparedFrame]) -> Iterator[Pair]:
    """Give each frame the reference shown at the same moment, counting from each one's first frame.

    Frames after the reference's end have no partner; if the reference is longer, one last pair has no frame.
    """
    upcoming = iter(references)
    current, following = next(upcoming, None), next(upcoming, None)
    offset_s, duration_s = None, 1e-3
    for frame in frames:
        if current is None:
            yield frame, None
            continue
        offset_s = current.time_s - frame.time_s if offset_s is None else offset_s
        moment_s = frame.time_s + offset_s
        while following and following.time_s - moment_s < moment_s - current.time_s:
            duration_s = following.time_s - current.time_s
            current, following = following, next(upcoming, None)
        yield frame, current if following or moment_s - current.time_s < 0.75 * duration_s else None
    if following:
        yield None, following


def _fit(
    frame: PreparedFrame, reference: PreparedFrame, points: Points, guess: Homography, again: bool = True
) -> _Fit | None:
    moved = track(frame.texture, reference.texture, points, guess)
    source, target = points[matched(moved)], moved[matched(moved)]
    if len(source) < MIN_MATCHES:
        return None
    found, mask = cv2.findHomography(source, target, cv2.RANSAC, CONSENSUS_PX, maxIters=200)
    if found is None or mask.sum() < MIN_MATCHES:
        return None
    homography, agree = np.asarray(found, np.float64), mask.ravel().astype(bool)
    if again and np.abs(_linear_part(homography, frame) - _linear_part(guess, frame)).max() > SETTLED:
        return _fit(frame, reference, points, homography, again=False)
    noise_px = np.sqrt(np.mean((transformed(source[agree], homography) - target[agree]) ** 2))
    return _Fit(homography, agree.sum() / len(points), noise_px * _leverage(source[agree] - frame.centre))


def _leverage(points: np.ndarray) -> float:
    """Return the standard error of a homography's 2x2 part at the origin, for 1 px of noise on these points."""
    x, y = points.T
    one, zero = np.ones_like(x), np.zeros_like(x)
    rows = np.hstack([[x, y, zero, zero, one, zero, -x * x, -x * y], [zero, zero, x, y, zero, one, -x * y, -y * y]])
    return float(np.sqrt(np.abs(np.diag(np.linalg.inv(rows @ rows.T + 1e-6 * np.eye(8)))[:4]).max()))


def _linear_part(homography: Homography, frame: PreparedFrame) -> np.ndarray:
    """Return the 2x2 part with the origins at the picture's centre, where perspective does not leak into it."""
    x, y, w = homography @ [*frame.centre, 1]
    return np.asarray((homography[:2, :2] - np.outer([x / w, y / w], homography[2, :2])) / w)


def _sharpness(frame: PreparedFrame, reference: PreparedFrame, homography: Homography) -> float:
    """Return the ratio of fine detail over the part of the scene that both show. Warping either would blur it."""
    luma = np.ascontiguousarray(frame.luma)
    if luma.shape != reference.luma.shape:
        scale = np.divide(reference.luma.shape[::-1], reference.size)
        if min(np.abs(np.subtract(luma.shape, reference.luma.shape))) > 1:  # else cropped or padded, but not scaled
            size = np.rint(scale * frame.size).astype(int).tolist()
            luma = cv2.resize(luma, size, interpolation=cv2.INTER_AREA if size[0] < luma.shape[1] else cv2.INTER_CUBIC)
    area, shared = cv2.intersectConvexConvex(transformed(_outline(frame), homography), _outline(reference))
    if area <= 0:
        return np.nan
    polygon = np.asarray(shared, np.float32).reshape(-1, 2)
    original = _detail(np.ascontiguousarray(reference.luma), reference, polygon)
    return _detail(luma, frame, transformed(polygon, np.linalg.inv(homography))) / original if original else np.nan


def _outline(frame: PreparedFrame) -> Points:
    low, high = SHARPNESS_MARGIN, 1 - SHARPNESS_MARGIN
    return np.asarray(np.array([[low, low], [high, low], [high, high], [low, high]]) * frame.size, np.float32)


def _detail(luma: Plane, frame: PreparedFrame, polygon: Points) -> float:
    """Return the RMS Laplacian within a polygon of working pixels, as a share of white."""
    mask = np.zeros(luma.shape, np.uint8)
    cv2.fillConvexPoly(mask, np.rint(polygon * luma.shape[::-1] / frame.size).astype(np.int32), (1,))
    laplacian = cv2.Laplacian(luma, cv2.CV_16S if luma.dtype == np.uint8 else cv2.CV_32F)
    return float(cv2.norm(laplacian, cv2.NORM_L2, mask) / np.sqrt(max(cv2.countNonZero(mask), 1)) / frame.white)
