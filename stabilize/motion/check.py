"""Checking the measured motion against what a viewer would see: the acceleration of each region.

Clouds, traffic, moving light and near ground all move in ways of their own, so their speeds disagree with the camera's.
But they move smoothly, so their accelerations agree. When the measurement leaves one of them for another it invents a
jolt, which the regions then do not show.
"""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import lru_cache

import cv2
import numpy as np
from numpy.typing import NDArray

from stabilize.core.geometry import PX, Geometry
from stabilize.core.kernels import kernel, weighted_median
from stabilize.core.rates import regular_gaps
from stabilize.motion.record import Motion, with_followers
from stabilize.motion.shots import Link
from stabilize.motion.tracks import tracks
from stabilize.motion.votes import Array, Complex, followed, squared_miss, squared_misses

LEAST_WEIGHT = 1.0  # of all regions together, to say anything
NOISE_PX = 0.1  # of one region's acceleration
REFITS = 6
STIFFNESS = 2.0  # against rotation and scale, in regions at the frame's edge: a few regions can fix only a shift
GAIN = (0.1, 0.3)  # the shares of the jitter that a refit must save to count at all, and fully
SHARED = (0.2, 0.5)  # and the shares of it that the votes' winners must show: else it is a large subject's own


def checked(links: Iterable[Link], geometry: Geometry) -> Iterator[Link]:
    """Yield the links, those between two measured steps with their `jitter_px`, `missed_px` and `focus`."""
    waiting: list[Link] = []
    for link, hidden in with_followers(links, lambda link: link.motion.kind == "hidden"):
        if waiting and waiting[0].motion.confidence and link.motion.confidence:
            waiting[0] = _checked(waiting[0], link, geometry)
        yield from waiting
        waiting = [link, *hidden]
    yield from waiting


def _checked(link: Link, later: Link, geometry: Geometry) -> Link:
    points = geometry.region_centres
    fitted_back, fitted_on = _fitted(link.motion, later.motion, geometry)
    back = followed(link.picture, link.earlier, fitted_back, link.frame.votes.moves)
    theirs = -later.frame.votes.moves[geometry.region_at(points + fitted_on)]
    on = followed(link.picture, later.picture, fitted_on, theirs)
    weights = np.sqrt(back.weights * on.weights) * link.frame.free
    if weights.sum() < LEAST_WEIGHT:
        return link
    shares = _shares(link.picture.time_s - link.earlier.time_s, later.picture.time_s - link.picture.time_s)
    seen, fitted = (shares[0] * a + shares[1] * b for a, b in ((back.moves, on.moves), (fitted_back, fitted_on)))
    errors, trusted = seen - fitted, weights if link.match.trust is None else weights * link.match.trust
    shift, turn = _similarity(points, errors, back.grain, weights, _middle(errors, back.grain, trusted))
    left, refitted = (_jitter(errors - more, back.grain, weights) for more in (0, shift + turn * points))
    share = np.interp((left - refitted) / (left + NOISE_PX), GAIN, (0, 1))
    if link.match.prior is not None and later.match.prior is not None:
        priors = link.match.prior, later.match.prior
        shown = max(_jitter(errors, back.grain, weights * prior.ravel()) for prior in priors)
        share *= np.interp((shown + NOISE_PX) / (left + NOISE_PX), SHARED, (0, 1))
    jitter = np.array([_jitter(seen, back.grain, weights), left])
    # The planner counts accelerations as the camera's, which are opposite to the picture's.
    missed = -share * np.array([shift.real, shift.imag, turn.imag, turn.real])
    focus = _focus(link.picture.thumbnail, geometry)
    return replace(link, motion=replace(link.motion, jitter_px=jitter, missed_px=missed, focus=focus))


def _fitted(motion: Motion, later: Motion, geometry: Geometry) -> Complex:
    """Return how the transforms and curves move each region to the frame before, and to the one after."""
    points = geometry.region_centres.view(np.float64).reshape(-1, 2).astype(np.float32)
    transforms = np.array([motion.transform, motion.transform, later.transform])
    curves = np.zeros((3, *geometry.nodes.shape), np.float32)
    for curve, known in zip(curves[1:], (motion.curve, later.curve), strict=True):
        if known is not None:
            curve[:] = cv2.blur(known.astype(np.float32), (3, 3))  # as a region sees it, which spans so many nodes
    where = tracks(points, 1, 0, 2, transforms, np.linalg.inv(transforms), curves, geometry.limit)[0]
    return np.asarray((where[::2] - points).astype(np.float64).view(np.complex128)[..., 0])


def _focus(thumbnail: NDArray[np.uint8], geometry: Geometry) -> Array:
    energy = np.square(cv2.Laplacian(thumbnail, cv2.CV_32F)) + np.float32(1e-6)
    across, down = (energy.sum(axis=axis) for axis in (0, 1))
    return np.array([np.linspace(-1, 1, len(line)) @ line / line.sum() for line in (across, down)]) * geometry.extent


@lru_cache
def _shares(before_s: float, after_s: float) -> Array:
    """Return what the moves back and on each count for in an acceleration, in pixels."""
    gaps = regular_gaps(np.array([after_s, before_s]))
    return np.asarray(gaps * 2 / gaps.sum() / PX)


def _jitter(accelerations: Complex, grain: Complex, weights: Array) -> float:
    return float(np.sqrt(weighted_median(squared_misses(accelerations, grain), weights)))


def _middle(errors: Complex, grain: Complex, weights: Array) -> complex:
    """Return the median error, each way by the regions that show a move that way."""
    across, down = weights * np.minimum(1 + grain.real, 1), weights * np.minimum(1 - grain.real, 1)
    return complex(weighted_median(errors.real.copy(), across), weighted_median(errors.imag.copy(), down))


@kernel
def _similarity(
    points: Complex, errors: Complex, grain: Complex, weights: Array, shift: complex
) -> tuple[complex, complex]:
    """Return the shift, and the rotation and scale, with about the least sum of distances from the errors.

    Edges hold the fit back, so `shift` must start near.
    """
    turn = 0j
    for _ in range(REFITS):
        total, spread, count, centre, mean, moment = 1e-12, 0.0, 1e-12, 0j, 0j, 0j
        for n in range(len(points)):
            miss = errors[n] - shift - turn * points[n]
            weight = weights[n] / np.sqrt(squared_miss(miss, grain[n]) + NOISE_PX**2)
            # Along an edge the region goes wherever the fit does.
            error = errors[n] - miss + (miss + miss.conjugate() * grain[n]) / (1 + abs(grain[n]))
            total, count, centre, mean = (
                total + weight,
                count + weights[n],
                centre + weight * points[n],
                mean + weight * error,
            )
            spread += weight * (points[n].real ** 2 + points[n].imag ** 2)
            moment += weight * error * points[n].conjugate()
        centre, mean = centre / total, mean / total
        turn = (moment / total - mean * centre.conjugate()) / (spread / total - abs(centre) ** 2 + STIFFNESS / count)
        shift = mean - turn * centre
    return shift, turn
