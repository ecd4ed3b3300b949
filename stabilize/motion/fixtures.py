"""What stands still in the picture: the scene before a still camera, or something that is fixed to a shaking one.

A bonnet, the rim of an endoscope or a logo votes for no motion, and does so more clearly than any scene. It is told
from a background behind a subject by the rest of the picture: shake is quick, turns back, and moves all of it alike.
"""

from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from stabilize.core.geometry import PX, Geometry
from stabilize.core.kernels import weighted_median
from stabilize.core.pyramid import Image
from stabilize.core.rates import frame_share, frames_in
from stabilize.motion.picture import Picture
from stabilize.motion.shake import turns_back
from stabilize.motion.votes import Array, Complex, Votes, searched, squared_misses

STRETCH_S = 0.5  # is judged at a time, together with the stretches before and after it
LIKELY_PACE = 0.25  # the share of the likely move that each frame renews
LOST = 0.5  # with a smaller share of the votes of the frame before, as at a cut, no move is likely any more
AT_REST = 0.25 * PX  # a usual frame
STILL_SHARE = 0.75  # of the time that the rest of the picture moves, for a region to stand still
MIXED_SHARE = 0.3  # and for it to show something still at times, so that it says nothing of the rest
LEAST_TURNS = 0.1  # the share of the frames in which a shaking scene turns back
ABRUPT = (0.95, 0.6)  # its acceleration changes by this share in a usual frame, while a dancer's changes less:
MOVING_EXTENT = (1.0, 6.0)  # if what always moves makes so many times as much of a background as the rest
ALIKE = 0.8  # its regions' accelerations differ from the common one by less than this share of it
LEAST_BACKGROUND = 0.15  # of the votes, for what stands still to be a background
FIXTURE_WEIGHT, NEAR_FIXTURE_WEIGHT, SUBJECT_WEIGHT = 0.002, 0.02, 0.1
IGNORED_SHARE, IGNORED_WEIGHT = 0.2, 1e-4  # a region with this much of it under the user's mask counts for so little


class Voted(NamedTuple):
    """A picture, with its votes against the one before it."""

    picture: Picture
    votes: Votes
    scene: Array  # for each region, from 0 to 1: how likely it is to show the background
    free: Array  # for each region, from 0 if it is fixed to the camera to 1


def voted(pictures: Iterable[Picture], geometry: Geometry, fps: float, ignored: Image | None) -> Iterator[Voted]:
    """Yield each picture with its votes, and with what the second around it says of its regions."""
    covered = (
        np.zeros(geometry.regions[::-1])
        if ignored is None
        else cv2.resize(ignored, geometry.regions, interpolation=cv2.INTER_AREA)
    )
    heeded = np.interp(covered.ravel(), (0, IGNORED_SHARE), (1, IGNORED_WEIGHT))
    pairs, length = _with_votes(pictures, heeded), frames_in(STRETCH_S, fps)
    before: list[Votes] = []
    stretch = list(islice(pairs, length))
    while stretch:
        coming = list(islice(pairs, length))
        own = [votes for _, votes in stretch]
        weights = heeded * _weights(before + own + [votes for _, votes in coming], geometry, fps)
        yield from (Voted(picture, votes, *weights) for picture, votes in stretch)
        before, stretch = own, coming


def _with_votes(pictures: Iterable[Picture], heeded: Array) -> Iterator[tuple[Picture, Votes]]:
    earlier, likely, matched = None, 0j, 0.0
    for picture in pictures:
        votes = searched(picture, earlier or picture, likely)
        votes = votes._replace(weights=votes.weights * heeded)
        likely += LIKELY_PACE * (_middle(votes.moves, votes.weights) - likely)
        if votes.weights.sum() < LOST * matched:
            likely = 0j
        yield picture, votes
        earlier, matched = picture, votes.weights.sum()


def _weights(window: Sequence[Votes], geometry: Geometry, fps: float) -> tuple[Array, Array]:
    """Return `scene` and `free` of `Voted`."""
    moves, weights = np.array([votes.moves for votes in window]), np.array([votes.weights for votes in window])
    sizes = np.array([squared_misses(votes.moves, votes.grain) for votes in window])
    resting, ones = sizes < AT_REST**2 * frame_share(fps), np.ones(moves.shape[1])
    # A frame in which nothing moves, such as a repeat, tells no region from another.
    telling = weights * ((weights * ~resting).sum(axis=1) / (weights.sum(axis=1) + 1e-9))[:, None]
    rested = (telling * resting).sum(axis=0) / (telling.sum(axis=0) + 1e-9)
    still = rested > STILL_SHARE
    if not still.any():
        return ones, ones
    usual = weights.mean(axis=0)
    # An outline alone, as a mask has, makes no background.
    corners = (weights * (1 - np.abs([votes.grain for votes in window]))).mean(axis=0)
    wider, clearly = (_wider(geometry.region_centres, corners, part) for part in (~still, rested < MIXED_SHARE))
    abrupt = float(np.interp(clearly, MOVING_EXTENT, ABRUPT))
    if wider > 1 and _shakes(moves, weights * np.interp(rested, (0, MIXED_SHARE), (1, 0)), abrupt, fps):
        # The regions beside a fixture hold a part of it.
        near = cv2.dilate(np.uint8(still & (usual > 0.01)).reshape(geometry.regions[::-1]), np.ones((3, 3))).ravel()
        free = np.where(still, FIXTURE_WEIGHT, np.where(near, NEAR_FIXTURE_WEIGHT, 1.0))
        return free, free
    if usual @ still > LEAST_BACKGROUND * usual.sum():
        return np.where(still, 1.0, SUBJECT_WEIGHT), ones
    return ones, ones


def _shakes(moves: Complex, weights: Array, abrupt: float, fps: float) -> bool:
    """Whether the regions, given as (frames, regions), shake together."""
    common = np.array([_middle(*frame) for frame in zip(moves, weights, strict=True)])
    if turns_back(common.view(np.float64).reshape(-1, 2) / PX, fps).mean() < LEAST_TURNS:
        return False
    lag = min(frames_in(1 / 30, fps), len(moves) - 1)
    changes, both = moves[lag:] - moves[:-lag], weights[lag:] * weights[:-lag]
    shared = np.array([_middle(*frame) for frame in zip(changes, both, strict=True)])  # `common` hops between walkers.
    if np.abs(shared[lag:] - shared[:-lag]).sum() < abrupt * np.abs(shared[lag:]).sum():
        return False
    differences = [
        weighted_median(*frame) for frame in zip(np.abs(changes - shared[:, None]), both + 1e-9, strict=True)
    ]
    return bool(np.median(differences) < ALIKE * np.abs(shared).mean())


def _wider(points: Complex, weights: Array, part: NDArray[np.bool_]) -> float:
    """Return how many times as much of a background a part of the regions makes as the rest."""
    return _extent(points, weights * part) / (_extent(points, weights * ~part) + 1e-12)


def _extent(points: Complex, weights: Array) -> float:
    """Return how much of a background some regions make. How far they are spread counts more than their number."""
    spread = np.cov(points.real, points.imag, aweights=weights + 1e-9, bias=True)
    return float(np.sqrt(abs(np.linalg.det(spread)) * weights.sum()))


def _middle(moves: Complex, weights: Array) -> complex:
    if weights.sum() < 0.5:
        return 0j
    return complex(weighted_median(moves.real.copy(), weights), weighted_median(moves.imag.copy(), weights))
