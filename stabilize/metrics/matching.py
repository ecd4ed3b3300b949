"""Finding the same points in two pictures. Sparse features, so nothing is shared with the dense estimator of `run`."""

import cv2
import numpy as np
from numpy.typing import NDArray

from stabilize.metrics.prepared import Image

CORNERS = 160
CORNER_SPACING_SHARE = 1 / 36  # of the long side; spreads the corners over the picture
WINDOW_PX = 16  # around a point; a multiple of 8 is OpenCV's vectorised path
PYRAMID_LEVELS = 3
MIN_CORRELATION = 0.7  # between a point's two windows
MIN_MATCHES = 10
JUMP_SHARE = 0.5  # of the points; with fewer found, look for a long jump
TURN_SHARE = 0.4  # and with still fewer, for a zoom or a turn, which takes several times as long
KEYPOINTS = 400
DESCRIBED_SIDE_PX = 400

Homography = NDArray[np.floating]

Points = NDArray[np.float32]
"""(count, 2): x and y in working pixels."""


def corners(image: Image) -> Points:
    """Return well-spread points that can be followed in both directions."""
    half = cv2.pyrDown(image)
    found = cv2.goodFeaturesToTrack(half, CORNERS, 0.01, max(half.shape) * CORNER_SPACING_SHARE)
    points = np.empty((0, 2), np.float32) if found is None else np.asarray(found, np.float32).reshape(-1, 2) * 2
    return points[_inside(points, image)]


def transformed(points: Points, homography: Homography) -> Points:
    mapped = points @ homography[:, :2].T + homography[:, 2]
    return np.asarray(mapped[:, :2] / mapped[:, 2:], np.float32)


def follow(first: Image, second: Image, points: Points, guess: Homography | None = None) -> Points:
    """Return where each point of `first` lies in `second`, or NaN where the two do not look alike.

    `guess` takes `first` roughly to `second`. Undoing it beforehand keeps zoom and rotation from biasing the result.
    """
    if not len(points):
        return points
    target = second if guess is None else _undone(second, guess, first)
    found, status, _ = cv2.calcOpticalFlowPyrLK(
        first,
        target,
        points,
        points.copy(),
        winSize=(WINDOW_PX, WINDOW_PX),
        maxLevel=PYRAMID_LEVELS,
        criteria=(cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 12, 0.02),
    )
    moved = np.asarray(found, np.float32).reshape(-1, 2)
    alike = (_windows(first, points) * _windows(target, moved)).sum(axis=1) > MIN_CORRELATION
    good = alike & status.ravel().astype(bool) & _inside(moved, target)
    if guess is not None:
        moved = transformed(moved, guess)
    moved[~(good & _inside(moved, second))] = np.nan
    return moved


def matched(points: Points) -> NDArray[np.bool_]:
    """Tell which results of `follow` were found."""
    return np.asarray(np.isfinite(points[:, 0]))


def track(first: Image, second: Image, points: Points, guess: Homography | None = None) -> Points:
    """As `follow`, trying ever slower ways to find the start for as long as too few points are found."""
    best = follow(first, second, points, guess)
    searches = (JUMP_SHARE, lambda: _shifted(first, second, guess)), (TURN_SHARE, lambda: _described(first, second))
    for enough, search in searches:
        if len(points) < MIN_MATCHES or matched(best).mean() >= enough:
            break
        if (start := search()) is not None:
            best = max(best, follow(first, second, points, start), key=lambda found: matched(found).sum())
    return best


def _inside(points: Points, image: Image) -> NDArray[np.bool_]:
    """Tell which points have their whole window within the picture."""
    (x, y), (height, width), margin = points.T, image.shape, WINDOW_PX / 2
    return np.asarray((x >= margin) & (y >= margin) & (x <= width - 1 - margin) & (y <= height - 1 - margin))


def _undone(image: Image, homography: Homography, like: Image) -> Image:
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    return np.asarray(cv2.warpPerspective(image, homography, like.shape[::-1], flags=flags, borderValue=(128,)))


def _shifted(first: Image, second: Image, guess: Homography | None) -> Homography:
    """Return the guess after a jump of any length, found by phase correlation at a quarter of the size."""
    pair = first, second if guess is None else _undone(second, guess, first)
    a, b = (cv2.pyrDown(cv2.pyrDown(image)).astype(np.float32) - 128 for image in pair)
    (x, y), _ = cv2.phaseCorrelate(a, b)
    return np.asarray((np.eye(3) if guess is None else guess) @ [[1, 0, 4 * x], [0, 1, 4 * y], [0, 0, 1]])


def _described(first: Image, second: Image) -> Homography | None:
    """Return a rough similarity of any zoom and rotation, from ORB descriptors."""
    shrink = min(DESCRIBED_SIDE_PX / max(first.shape), 1)
    orb = cv2.ORB.create(KEYPOINTS, scaleFactor=1.25, nlevels=5, edgeThreshold=WINDOW_PX, fastThreshold=10)
    (keys_a, codes_a), (keys_b, codes_b) = (
        orb.detectAndCompute(cv2.resize(image, None, fx=shrink, fy=shrink), None) for image in (first, second)
    )
    if min(len(keys_a), len(keys_b)) < MIN_MATCHES:
        return None
    pairs = cv2.BFMatcher(cv2.NORM_HAMMING, crossCheck=True).match(codes_a, codes_b)
    if len(pairs) < MIN_MATCHES:
        return None
    source = np.array([keys_a[pair.queryIdx].pt for pair in pairs], np.float32) / shrink
    target = np.array([keys_b[pair.trainIdx].pt for pair in pairs], np.float32) / shrink
    similarity, inliers = cv2.estimateAffinePartial2D(source, target, ransacReprojThreshold=4 / shrink)
    if similarity is None or inliers.sum() < MIN_MATCHES or np.linalg.det(similarity[:, :2]) < 0.05:
        return None
    return np.vstack([similarity, [0, 0, 1]])


_OFFSETS = np.array([(x, y) for y in range(-7, 8, 2) for x in range(-7, 8, 2)], np.float32)


def _windows(image: Image, points: Points) -> NDArray[np.float32]:
    """Return samples around each point, with zero mean and unit length."""
    x, y = (points[:, axis, None] + _OFFSETS[:, axis] for axis in (0, 1))
    samples = cv2.remap(image, x, y, cv2.INTER_LINEAR).astype(np.float32)
    samples -= samples.mean(axis=1, keepdims=True)
    return np.asarray(samples / (np.linalg.norm(samples, axis=1, keepdims=True) + 1e-3))
