"""The camera's motion between two frames, by robust inverse compositional alignment."""

from collections.abc import Iterator
from typing import NamedTuple

import cv2
import numpy as np

from stabilize.core.geometry import PX, REGION_PX
from stabilize.core.homography import Matrix, increment, to_pixels
from stabilize.core.pyramid import Image, halved
from stabilize.motion.consensus import Consensus
from stabilize.motion.fixtures import Voted
from stabilize.motion.picture import BLOCK_PX, Picture
from stabilize.motion.planar import PlanarLevel, Template, align_images
from stabilize.motion.solver import solve
from stabilize.motion.votes import Array
from stabilize.motion.waves import waves

ITERATIONS = 5
NO_MATCH, FULL_MATCH = 0.25, 0.5  # correlations at which the confidence is 0 and 1
SEARCH_FROM = 0.7  # under this correlation, other starts are tried too
DECISIVE = 0.3  # unless this share of the regions' votes agree
BETTER = 0.05  # one of them must gain this much, since they cannot tell a subject from the background
CLEARLY_BETTER = 0.25  # and this much, to overrule a decisive vote
VOTE_ERROR = (0.5 * PX, 2.0 * PX)  # the expected errors at which a decisive vote is worth all, and nothing
MOST_DEFORMATION = 0.5  # no camera changes the picture's shape by more in one step


class Match(NamedTuple):
    """How one picture lies on another."""

    warp: Matrix
    confidence: float  # from 0 to 1
    prior: Image | None = None  # the regions' weights, if their vote decided
    parameters: int = 8
    trust: Array | None = None  # each region's say in the motion of its row
    waves: Array | None = None


NOTHING = Match(np.eye(3), 0.0)


def align(frame: Voted, earlier: Picture, consensus: Consensus) -> Match:
    """Return the warp from the frame's picture to `earlier`, against which its regions have voted."""
    picture, votes, verdict = frame.picture, frame.votes, consensus.verdict(frame.votes, frame.scene)
    # Subjects, captions and a blank sky lower the correlation, but not the worth of a clear vote.
    clear = float(np.interp(verdict.error, VOTE_ERROR, (1, 0))) * (verdict.support >= DECISIVE)
    # What voted and lost has been heard. A search that counted it again would settle between a lorry and the street.
    heeded = frame._replace(free=frame.free * (1 - clear * votes.weights * (1 - verdict.agreement)))
    warp, correlation = voted = refined(heeded, earlier, verdict.warp, verdict.prior, verdict.parameters)
    doubtful = correlation < (SEARCH_FROM if clear < 1 else NO_MATCH + CLEARLY_BETTER)
    for start in _far_starts(picture, earlier, consensus.last) if doubtful else ():
        found = refined(heeded, earlier, start, None)
        if found[1] > max(correlation + BETTER, voted[1] + clear * CLEARLY_BETTER):
            warp, correlation = found
        if correlation >= SEARCH_FROM or voted[1] > FULL_MATCH:
            break
    if clear and warp is voted[0]:
        consensus.hand_over(votes, verdict)
    trust = consensus.say(frame.scene)
    jello = waves(frame, earlier, warp, trust, consensus)
    if correlation <= NO_MATCH and jello is None:
        return NOTHING
    consensus.last = warp
    if jello is not None:  # The regions that disagree with the warp are background too, so nothing is learnt.
        return Match(warp, 1.0, trust=trust, waves=jello)
    if warp is not voted[0]:
        return Match(warp, confidence(correlation), trust=trust)
    consensus.learn(votes, verdict)
    return Match(warp, max(clear, confidence(correlation)), verdict.prior, verdict.parameters, trust)


def refined(
    frame: Voted, other: Picture, start: Matrix, prior: Image | None, parameters: int = 8
) -> tuple[Matrix, float]:
    """Return the warp from the frame to `other` that is nearest `start`, and their correlation under it."""
    picture, free = frame.picture, frame.free.reshape(-1, frame.picture.luma.shape[1] // REGION_PX).astype(np.float32)
    levels = [
        PlanarLevel(template, other.levels[level], prior=free if prior is None else prior, parameters=parameters)
        for template, (level, _) in zip(picture.templates, BLOCK_PX, strict=True)
    ]
    # Without the regions' votes, the start is only roughly right.
    coarse = [_coarse(picture, other, free)] if prior is None else []
    warp = solve(coarse + levels, start, iterations=ITERATIONS)
    if not np.abs(warp[:, :2] - np.eye(3, 2)).max() < MOST_DEFORMATION:
        return np.eye(3), 0.0
    correlation = levels[0].correlation(warp, free)
    if correlation < SEARCH_FROM:  # Blur and moving subjects spoil fine detail first; a cut spoils the coarse too.
        correlation = (correlation + _coarse(picture, other, free).correlation(warp, free)) / 2
    return warp, correlation


def confidence(correlation: float) -> float:
    """Return a correlation as a confidence from 0 to 1."""
    return min(max((correlation - NO_MATCH) / (FULL_MATCH - NO_MATCH), 0.0), 1.0)


def _coarse(picture: Picture, other: Picture, prior: Image) -> PlanarLevel:
    return PlanarLevel(Template(picture.levels[2], picture.extent, 2), other.levels[2], prior=prior)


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
