"""Starts from matched keypoints, for motions that no direct search reaches, such as a camera turned on its side."""

from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from stabilize.alignment.rgbd.rigid import back_project
from stabilize.alignment.views import Image, RgbdFrame
from stabilize.motion.warp_models import Model

KEYPOINTS = 2000
FAINTEST = 0.02  # SIFT's contrast threshold: half its default, for small and blurred pictures
MATCH_RATIO = 0.85  # of the best match's distance to the second best's
FEWEST_MATCHES = 4
TRIPLES = 200  # drawn from the matches, each giving a rigid motion
AGREEMENT = 0.04  # a match fits a motion to this share of its depth
BEST_TRIPLES = 6


def planar_start(first: Image, second: Image, warp: Model) -> NDArray[np.float64] | None:
    """Return the warp of pixels that most matches agree on, if there are enough."""
    here, there = _matches(first, second)
    if len(here) < FEWEST_MATCHES:
        return None
    if warp == "translation":
        found: Any = np.column_stack([np.eye(2), np.median(there - here, axis=0)])
    elif warp == "homography":
        found = cv2.findHomography(here, there, cv2.RANSAC)[0]
    else:
        found = (cv2.estimateAffine2D if warp == "affine" else cv2.estimateAffinePartial2D)(here, there)[0]
    return None if found is None else np.vstack([found, [0, 0, 1]])[:3]


def rigid_starts(first: RgbdFrame, second: RgbdFrame) -> NDArray[np.float64]:
    """Return the few rigid motions, (count, 4, 4), that most matches agree on. There may be none."""
    ends = zip((first, second), _matches(first.grey, second.grey), strict=True)
    here, there = (_points(view, pixels) for view, pixels in ends)
    known = (here[:, 2] > 0) & (there[:, 2] > 0)
    here, there = here[known], there[known]
    if len(here) < FEWEST_MATCHES:
        return np.empty((0, 4, 4))
    draws = np.random.default_rng(0).random((TRIPLES, len(here)))
    fitted = _fit(here, there, draws <= np.partition(draws, 2)[:, 2:3])
    moved = here @ fitted[:, :3, :3].mT + fitted[:, None, :3, 3]
    agreeing = np.linalg.norm(moved - there, axis=-1) < AGREEMENT * there[:, 2]
    best = agreeing[np.argsort(-agreeing.sum(1), kind="stable")[:BEST_TRIPLES]]
    return _fit(here, there, best[best.sum(1) >= 3])


def _matches(first: Image, second: Image) -> NDArray[np.float64]:
    """Return matched pixels, (2, count, 2): x and y in the first picture, then in the second."""
    sift = cv2.SIFT.create(KEYPOINTS, contrastThreshold=FAINTEST)
    stretched = ((each * (255 / max(each.max(), 1e-6))).clip(0, 255).astype(np.uint8) for each in (first, second))
    (ours, our_features), (theirs, their_features) = (sift.detectAndCompute(each, None) for each in stretched)
    nearest = cv2.BFMatcher().knnMatch(our_features, their_features, 2) if len(ours) and len(theirs) > 1 else []
    clear = [best for best, runner_up in nearest if best.distance < MATCH_RATIO * runner_up.distance]
    pixels = np.array([(ours[each.queryIdx].pt, theirs[each.trainIdx].pt) for each in clear])
    return np.ascontiguousarray(pixels.reshape(-1, 2, 2).swapaxes(0, 1))


def _points(view: RgbdFrame, pixels: NDArray[np.float64]) -> NDArray[Any]:
    x, y = np.rint(pixels).astype(np.intp).T
    return np.asarray(back_project(view.followed_depth, view.camera)[:, y, x].T)


def _fit(here: NDArray[Any], there: NDArray[Any], chosen: NDArray[np.bool_]) -> NDArray[np.float64]:
    """Return for each row of `chosen` the rigid motion that best takes those points here to there (Kabsch)."""
    shares = chosen / chosen.sum(1, keepdims=True)
    our_centres, their_centres = shares @ here, shares @ there
    left, _, right = np.linalg.svd((there.T * shares[:, None]) @ (here - our_centres[:, None]))
    left[..., 2] *= np.linalg.det(left @ right)[:, None]
    transforms = np.tile(np.eye(4), (len(chosen), 1, 1))
    transforms[:, :3, :3] = left @ right
    transforms[:, :3, 3] = their_centres - (transforms[:, :3, :3] @ our_centres[..., None])[..., 0]
    return transforms
