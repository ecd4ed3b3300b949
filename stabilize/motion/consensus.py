"""Telling the background from whatever else moves: the start and the region weights of the alignment.

A least-squares fit, however robust, settles between two motions when a subject is large. So regions vote, each with
the same weight however strong its contrast, and those that lately disagreed with the winner are trusted less.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from stabilize.core.geometry import PX, Geometry
from stabilize.core.homography import Matrix, increment, jacobian
from stabilize.core.kernels import kernel, weighted_median
from stabilize.core.pyramid import Image

Array = NDArray[np.float64]
Complex = NDArray[np.complex128]

TOLERANCE = 0.5 * PX  # of a region that agrees with a still camera
TOLERANCE_OF_SPEED = 0.06  # and more, as a share of the camera's own motion
CLOSE = 0.1 * PX  # the votes' own precision
CLOSE_SHARE = 0.5  # the extra support from a vote that close, which tells a slow subject from the background
HYPOTHESES = 48
REFITS = 2
SPREAD = 9.0  # squared misses within this many medians still agree: parallax spreads them, one subject does not
DOUBT, FORGIVENESS = 0.2, 0.06  # the share of a region's trust that a frame can take away, and give back
LEAST_TRUST = 0.05
CENTRE_TRUST = 0.5  # before anything is known: subjects are framed in the middle
STIFFNESS = np.diag([1e-9, 1e-9, 1e-4, 1e-4, 2e-3, 2e-3, 4e-3, 4e-3])  # keeps a warp rigid where texture is sparse


class Verdict(NamedTuple):
    """The outcome of one vote."""

    warp: Matrix
    support: float  # the share of the votes that agree with it
    prior: Image  # each region's weight in refining the warp
    agreement: Array  # each region's, from 0 to 1
    evidence: Array  # and how well its vote matched


class Consensus:
    """Follows the background through one shot, a pair of frames at a time."""

    def __init__(self, geometry: Geometry) -> None:
        self.geometry = geometry
        self.centres = geometry.centres(*geometry.regions[::-1])
        x, y = self.centres.reshape(-1, 2).T.copy()
        self.points = x + 1j * y
        one, zero = np.ones_like(x), np.zeros_like(x)
        self.design = np.stack([jacobian(x, y, one, zero), jacobian(x, y, zero, one)], axis=2).reshape(8, -1)
        self.to_unit = 4 * np.array(geometry.extent) / geometry.size  # from pixels at half size
        self.draws = np.random.default_rng(0).random((2, HYPOTHESES))
        self.last: Matrix = np.eye(3)  # the latest warp that matched
        self.forget()

    def forget(self) -> None:
        """Start a new shot."""
        outward = np.abs(self.centres / self.geometry.extent).max(axis=2).ravel()
        self.trust = CENTRE_TRUST + (1 - CENTRE_TRUST) * outward

    def verdict(self, votes: NDArray[np.float32]) -> Verdict:
        """Return the warp with most support among the votes of `camera.votes`."""
        moves = (votes[..., :2] * self.to_unit).ravel()
        evidence = np.square(votes[..., 2].ravel(), dtype=np.float64)
        weight = self.trust * evidence + 1e-6
        miss, tolerance = _best_similarity(self.points, moves.view(np.complex128), weight, self.draws)
        for _ in range(REFITS):
            step = np.linalg.solve(*_equations(self.design, moves, weight, _agreement(miss, weight, tolerance)))
            errors = (step @ self.design - moves).view(np.complex128)
            miss = errors.real**2 + errors.imag**2
        agreement = _agreement(miss, weight, 1.0)
        prior = (self.trust * agreement).reshape(self.centres.shape[:2]).astype(np.float32)
        support = float(weight @ (tolerance / (tolerance + miss)) ** 2 / weight.sum())
        return Verdict(increment(step), support, prior, agreement, evidence)

    def learn(self, verdict: Verdict) -> None:
        """Trust the regions that moved with the winner more, and the others less."""
        change = np.maximum(verdict.agreement, LEAST_TRUST) - self.trust
        trust = self.trust + np.where(change < 0, DOUBT, FORGIVENESS) * verdict.evidence * change
        # Trust belongs to the scene, so it moves with it.
        where = (self.centres + verdict.warp[:2, 2]) * (self.geometry.limit / self.centres[-1, -1])
        self.trust = (
            self.geometry.sample(trust.reshape(where.shape[:2]).astype(np.float32), where).ravel().astype(np.float64)
        )


@kernel
def _best_similarity(points: Complex, moves: Complex, weight: Array, draws: Array) -> tuple[Array, float]:
    """Of similarities through drawn pairs of votes, return the best one's squared misses, and what they may be."""
    best, misses, trial, below = -1.0, np.empty(len(points)), np.empty(len(points)), np.empty(len(points))
    for n in range(len(points)):
        trial[n], below[n] = abs(moves[n]), weight[n] + (below[n - 1] if n else 0)
    tolerance = (TOLERANCE + TOLERANCE_OF_SPEED * weighted_median(trial, weight)) ** 2
    for pair in range(draws.shape[1]):
        a = b = 0
        for n in range(len(points) - 1):
            a, b = a + (below[n] < draws[0, pair] * below[-1]), b + (below[n] < draws[1, pair] * below[-1])
        turn = (moves[a] - moves[b]) / (points[a] - points[b]) if a != b else 0j
        shift, support = moves[a] - turn * points[a], 0.0
        for n in range(len(points)):
            error = shift + turn * points[n] - moves[n]
            trial[n] = error.real**2 + error.imag**2
            near, close = tolerance / (tolerance + trial[n]), CLOSE**2 / (CLOSE**2 + trial[n])
            support += weight[n] * (near * near + CLOSE_SHARE * close)
        if support > best:
            best, misses, trial = support, trial, misses
    return misses, tolerance


@kernel
def _agreement(miss: Array, weight: Array, most: float) -> Array:
    scale, agreement = min(most, CLOSE**2 + SPREAD * weighted_median(miss, weight)), np.empty(len(miss))
    for n in range(len(miss)):
        agreement[n] = (scale / (scale + miss[n])) ** 2
    return agreement


def _equations(design: Array, moves: Array, weight: Array, agreement: Array) -> tuple[Array, Array]:
    both = (weight * agreement).repeat(2)
    weighted = design * both
    return weighted @ design.T + STIFFNESS * (both.sum() + 1e-6), weighted @ moves
