"""The camera's motion between two frames, by robust inverse compositional alignment."""

from collections.abc import Iterator
from functools import cached_property

import cv2
import numpy as np

from stabilize.core import pyramid
from stabilize.core.geometry import CELL_PX, Geometry
from stabilize.core.homography import Matrix, increment, to_pixels
from stabilize.core.pyramid import Image, halved
from stabilize.motion.consensus import Consensus
from stabilize.motion.planar import PlanarLevel, Template, align_images
from stabilize.motion.solver import solve
from stabilize.motion.votes import votes

LEVELS = 3
BLOCK_PX = ((1, 4), (0, 8))  # the levels that are aligned, and the block of each that gives one point
ITERATIONS = 5
NO_MATCH, FULL_MATCH = 0.25, 0.5  # correlations at which the confidence is 0 and 1
SEARCH_FROM = 0.7  # under this correlation, other starts are tried too
DECISIVE = 0.3  # unless this share of the regions' votes agree
BETTER = 0.05  # one of them must gain this much, since they cannot tell a subject from the background


class Picture:
    """A frame, prepared for alignment."""

    def __init__(self, luma: Image, time_s: float, geometry: Geometry) -> None:
        self.time_s, self.extent = time_s, geometry.extent
        self.half = halved(luma)
        self.levels = pyramid.build(luma, LEVELS, CELL_PX)
        """Finest first, at unit local contrast. The network sees the same ones."""
        self.templates = [Template(self.levels[level], geometry.extent, px) for level, px in BLOCK_PX]
        self.thumbnail = cv2.convertScaleAbs(self.half, alpha=255)

    @cached_property
    def texture(self) -> float:
        """How much there is to align, from 0 to about 1."""
        return float(np.square(self.levels[1]).mean())


def align(picture: Picture, earlier: Picture, consensus: Consensus) -> tuple[Matrix, float]:
    """Return the warp from `picture` to `earlier`, and a confidence from 0 to 1."""
    verdict = consensus.verdict(votes(picture.levels, earlier.levels))
    warp, correlation = voted = refined(picture, earlier, verdict.warp, verdict.prior)
    doubtful = correlation < SEARCH_FROM and verdict.support < DECISIVE
    for start in _far_starts(picture, earlier, consensus.last) if doubtful else ():
        found = refined(picture, earlier, start, None)
        if found[1] > correlation + BETTER:
            warp, correlation = found
        if correlation >= SEARCH_FROM or voted[1] > FULL_MATCH:
            break
    if correlation <= NO_MATCH:
        return warp, 0.0
    consensus.last = warp
    if warp is voted[0]:
        consensus.learn(verdict)
    # Subjects and captions lower the correlation, but not the worth of a clear vote.
    return warp, 1.0 if warp is voted[0] and verdict.support >= DECISIVE else confidence(correlation)


def refined(picture: Picture, other: Picture, start: Matrix, prior: Image | None) -> tuple[Matrix, float]:
    """Return the warp from `picture` to `other` that is nearest `start`, and their correlation under it."""
    pairs = zip(picture.templates, BLOCK_PX, strict=True)
    levels = [PlanarLevel(template, other.levels[level], prior=prior) for template, (level, _) in pairs]
    # Without the regions' votes, the start is only roughly right.
    coarse = [_coarse(picture, other)] if prior is None else []
    warp = solve(coarse + levels, start, iterations=ITERATIONS)
    # No camera changes the picture's shape by half in one step.
    plausible = np.abs(warp[:, :2] - np.eye(3, 2)).max() < 0.5
    if not plausible:
        return np.eye(3), 0.0
    correlation = levels[0].correlation(warp)
    if correlation < SEARCH_FROM:  # Blur and moving subjects spoil fine detail first; a cut spoils the coarse too.
        correlation = (correlation + _coarse(picture, other).correlation(warp)) / 2
    return warp, correlation


def confidence(correlation: float) -> float:
    """Return a correlation as a confidence from 0 to 1."""
    return min(max((correlation - NO_MATCH) / (FULL_MATCH - NO_MATCH), 0.0), 1.0)


def _coarse(picture: Picture, other: Picture) -> PlanarLevel:
    return PlanarLevel(Template(picture.levels[2], picture.extent, 2), other.levels[2])


def _far_starts(picture: Picture, earlier: Picture, last: Matrix) -> Iterator[Matrix]:
    """A jolt or a whip pan goes beyond the regions' search. Yield other places to start from, likeliest first."""
    first, second = halved(picture.half), halved(earlier.half)
    pixels = to_pixels(first.shape, picture.extent)
    warp = np.linalg.solve(pixels, align_images(first, second, model="affine", iterations=8)[0] @ pixels)
    yield warp / warp[2, 2]
    window = cv2.createHanningWindow(first.shape[::-1], cv2.CV_32F) ** 0.25
    shift_px, _ = cv2.phaseCorrelate(picture.levels[2] * window, earlier.levels[2] * window)
    yield increment(np.nan_to_num(shift_px) / pixels.diagonal()[:2])
    yield last
