"""The camera's motion between two frames, by robust inverse compositional alignment."""

import cv2
import numpy as np

from stabilize.alignment.planar import Image, Matrix, PlanarLevel, Template, halved
from stabilize.alignment.solver import solve
from stabilize.camera.consensus import Consensus
from stabilize.camera.view import CELL_PX, View
from stabilize.networks import pyramid

LEVELS = 3
BLOCK_PX = ((1, 4), (0, 8))  # the levels that are aligned, and the block of each that gives one point
ITERATIONS = 5
NO_MATCH, FULL_MATCH = 0.25, 0.5  # correlations at which the confidence is 0 and 1
SEARCH_FROM = 0.7  # under this correlation, a start from a search of every shift is tried too


class Picture:
    """A frame, prepared for alignment."""

    def __init__(self, luma: Image, time_s: float, view: View) -> None:
        self.time_s, self.extent = time_s, view.extent
        self.half = halved(luma)
        self.levels = pyramid.build(luma, LEVELS, CELL_PX)
        """Finest first, at unit local contrast. The network sees the same ones."""
        self.templates = [Template(self.levels[level], view.extent, px) for level, px in BLOCK_PX]
        self.thumbnail = cv2.convertScaleAbs(self.half, alpha=255)
        self.texture = np.asarray(
            cv2.resize(self.levels[1] ** 2, view.regions, interpolation=cv2.INTER_AREA), np.float32
        )
        self.texture /= self.texture + 0.25


def align(picture: Picture, earlier: Picture, consensus: Consensus) -> tuple[Matrix, float]:
    """Return the warp from `picture` to `earlier`, and a confidence from 0 to 1."""
    votes = consensus.votes(picture.thumbnail, earlier.thumbnail)
    warp, correlation = refined(picture, earlier, *consensus.winner(votes, picture.texture))
    if correlation < SEARCH_FROM:
        searched = refined(picture, earlier, _best_shift(picture, earlier), None)
        if searched[1] > correlation + 0.1:
            return searched[0], confidence(searched[1])
    if correlation > NO_MATCH:
        consensus.learn(votes, picture.texture, warp)
    return warp, confidence(correlation)


def refined(picture: Picture, other: Picture, start: Matrix, prior: Image | None) -> tuple[Matrix, float]:
    """Return the warp from `picture` to `other` that is nearest `start`, and their correlation under it."""
    pairs = zip(picture.templates, BLOCK_PX, strict=True)
    levels = [PlanarLevel(template, other.levels[level], prior=prior) for template, (level, _) in pairs]
    warp = solve(levels, start, iterations=ITERATIONS)
    # No camera changes the picture's shape by half in one step.
    plausible = np.abs(warp[:, :2] - np.eye(3, 2)).max() < 0.5
    if not plausible:
        return np.eye(3), 0.0
    correlation = levels[0].correlation(warp)
    if correlation < SEARCH_FROM:  # Blur and moving subjects spoil fine detail first; a cut spoils the coarse too.
        coarse = PlanarLevel(Template(picture.levels[2], picture.extent, 2), other.levels[2])
        correlation = (correlation + coarse.correlation(warp)) / 2
    return warp, correlation


def confidence(correlation: float) -> float:
    """Return a correlation as a confidence from 0 to 1."""
    return min(max((correlation - NO_MATCH) / (FULL_MATCH - NO_MATCH), 0.0), 1.0)


def _best_shift(picture: Picture, earlier: Picture) -> Matrix:
    """Patches lose a jolt or a whip pan; phase correlation finds any shift under half the frame."""
    first, second = picture.levels[2].copy(), earlier.levels[2].copy()
    shift_px, _ = cv2.phaseCorrelate(first, second)
    warp = np.eye(3)
    warp[:2, 2] = np.nan_to_num(shift_px) * 2 * np.array(picture.extent) / first.shape[::-1]
    return warp
