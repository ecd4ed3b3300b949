"""Finding the same points in two pictures. Sparse features, so nothing is shared with the dense estimator of `run`."""

import cv2
import numpy as np
from numpy.typing import NDArray

from stabilize.metrics.views import Image

CORNERS = 160
CORNER_SPACING_SHARE = 1 / 36  # of the long side; spreads the corners over the picture
WINDOW_PX = 16  # a multiple of 8 is OpenCV's vectorised path
PYRAMID_LEVELS = 3
MIN_CORRELATION = 0.7  # between a point's two windows
MIN_MATCHES = 10
KEYPOINTS = 700

Points = NDArray[np.float32]
"""(count, 2): x and y in working pixels."""

Homography = NDArray[np.float64]


def corners(image: Image) -> Points:
    """Return well-spread points that can be followed in both directions."""
    half = cv2.pyrDown(image)
    found = cv2.goodFeaturesToTrack(half, CORNERS, 0.01, max(half.shape) * CORNER_SPACING_SHARE)
    points = np.empty((0, 2), np.float32) if found is None else np.asarray(found, np.float32).reshape(-1, 2) * 2
    return points[inside(points, image)]


def inside(points: Points, image: Image) -> NDArray[np.bool_]:
    """Tell which points have their whole window within the picture."""
    margin = WINDOW_PX / 2
    return np.asarray(((points >= margin) & (points <= np.array(image.shape[::-1]) - 1 - margin)).all(axis=1))


def transformed(points: Points, homography: Homography) -> Points:
    mapped = points @ homography[:, :2].T + homography[:, 2]
    return np.asarray(mapped[:, :2] / mapped[:, 2:], np.float32)


def follow(first: Image, second: Image, points: Points, guess: Homography | None = None) -> Points:
    """Return where each point of `first` lies in `second`, or NaN where the two do not look alike.

    `guess` takes `first` roughly to `second`. Undoing it beforehand keeps zoom and rotation from biasing the result.
    """
    if not len(points):
        return points
    target = second
    if guess is not None:
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        target = np.asarray(cv2.warpPerspective(second, guess, first.shape[::-1], flags=flags, borderValue=(128,)))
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
    good = alike & status.ravel().astype(bool) & inside(moved, target)
    if guess is not None:
        moved = transformed(moved, guess)
    moved[~(good & inside(moved, second))] = np.nan
    return moved


def matched(points: Points) -> NDArray[np.bool_]:
    """Tell which results of `follow` were found."""
    return np.asarray(np.isfinite(points[:, 0]))


def search(first: Image, second: Image) -> Homography | None:
    """Return a rough homography between pictures that are too far apart to follow, from ORB descriptors."""
    if min(*first.shape, *second.shape) < 4 * WINDOW_PX:
        return None
    orb = cv2.ORB.create(KEYPOINTS, scaleFactor=1.25, nlevels=5, edgeThreshold=WINDOW_PX, fastThreshold=10)
    (keys_a, codes_a), (keys_b, codes_b) = (orb.detectAndCompute(image, None) for image in (first, second))
    if min(len(keys_a), len(keys_b)) < MIN_MATCHES:
        return None
    pairs = cv2.BFMatcher(cv2.NORM_HAMMING, crossCheck=True).match(codes_a, codes_b)
    if len(pairs) < MIN_MATCHES:
        return None
    source = np.array([keys_a[pair.queryIdx].pt for pair in pairs], np.float32)
    target = np.array([keys_b[pair.trainIdx].pt for pair in pairs], np.float32)
    affine, inliers = cv2.estimateAffine2D(source, target, ransacReprojThreshold=4)
    if affine is None or inliers.sum() < MIN_MATCHES or np.linalg.det(affine[:, :2]) < 0.05:
        return None
    return np.vstack([affine, [0, 0, 1]])


_OFFSETS = np.array([(x, y) for y in range(-7, 8, 2) for x in range(-7, 8, 2)], np.float32)


def _windows(image: Image, points: Points) -> NDArray[np.float32]:
    """Return samples around each point, with zero mean and unit length."""
    x, y = (points[:, axis, None] + _OFFSETS[:, axis] for axis in (0, 1))
    samples = cv2.remap(image, x, y, cv2.INTER_LINEAR).astype(np.float32)
    samples -= samples.mean(axis=1, keepdims=True)
    return np.asarray(samples / (np.linalg.norm(samples, axis=1, keepdims=True) + 1e-3))
