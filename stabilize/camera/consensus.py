"""Telling the background from whatever else moves: the start and the region weights of the alignment.

A least-squares fit, however robust, settles between two motions when a subject is large. So regions vote, each with
the same weight however strong its contrast, and those that lately disagreed with the winner are trusted less.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from stabilize.alignment.planar import Image, Matrix, increment, jacobian, weighted_median
from stabilize.camera.view import PX, View
from stabilize.kernels import kernel

Array = NDArray[np.float64]

TOLERANCE = 0.5 * PX  # of a region that agrees with a still camera
TOLERANCE_OF_SPEED = 0.06  # and more, as a share of the camera's own motion
CLOSE = 0.1 * PX  # the votes' own precision
CLOSE_SHARE = 0.5  # the extra support from a vote that close, which tells a slow subject from the background
HYPOTHESES = 48
REFITS = 3
SPREAD = 9.0  # squared misses within this many medians still agree: parallax spreads them, one subject does not
DOUBT, FORGIVENESS = 0.2, 0.06  # the share of a region's trust that a frame can take away, and give back
LEAST_TRUST = 0.05
CENTRE_TRUST = 0.5  # before anything is known: subjects are framed in the middle
STIFFNESS = np.array([0, 0, 1e-4, 1e-4, 2e-3, 2e-3, 4e-3, 4e-3])  # holds the warp rigid where texture leaves it free


class Verdict(NamedTuple):
    """The outcome of one vote."""

    warp: Matrix
    support: float  # the share of the votes that agree with it
    prior: Image  # each region's weight in refining the warp
    agreement: Array  # each region's, from 0 to 1
    evidence: Array  # and how well its vote matched


class Consensus:
    """Follows the background through one shot, a pair of frames at a time."""

    def __init__(self, view: View) -> None:
        self.view = view
        self.centres = view.centres(*view.regions[::-1])
        x, y = self.centres.reshape(-1, 2).T
        self.points = x + 1j * y
        one, zero = np.ones_like(x), np.zeros_like(x)
        self.design = np.stack([jacobian(x, y, one, zero), jacobian(x, y, zero, one)], axis=2).reshape(8, -1)
        self.draws = np.random.default_rng(0).random((2, HYPOTHESES))
        self.last: Matrix = np.eye(3)  # the latest warp that matched
        self.forget()

    def forget(self) -> None:
        """Start a new shot."""
        outward = np.abs(self.centres / self.view.extent).max(axis=2).ravel()
        self.trust = CENTRE_TRUST + (1 - CENTRE_TRUST) * outward

    def verdict(self, votes: NDArray[np.float32]) -> Verdict:
        """Return the warp with most support among the votes of `camera.votes`."""
        moves = (votes[..., :2] * (4 * np.array(self.view.extent) / self.view.size)).ravel()
        evidence = votes[..., 2].ravel().astype(np.float64) ** 2
        weight = self.trust * evidence + 1e-6
        shifts = moves.view(np.complex128)
        tolerance = (TOLERANCE + TOLERANCE_OF_SPEED * weighted_median(np.abs(shifts), weight)) ** 2
        below = weight.cumsum()
        miss = _best_similarity(self.points, shifts, weight, below.searchsorted(self.draws * below[-1]), tolerance)
        for _ in range(REFITS):
            scale = min(tolerance, CLOSE**2 + SPREAD * weighted_median(miss, weight))
            both = (weight * (scale / (scale + miss)) ** 2).repeat(2)
            weighted = self.design * both
            step = np.linalg.solve(weighted @ self.design.T + np.diag(STIFFNESS * both.sum() + 1e-12), weighted @ moves)
            miss = np.abs((step @ self.design - moves).view(np.complex128)) ** 2
        scale = CLOSE**2 + SPREAD * weighted_median(miss, weight)
        agreement = (scale / (scale + miss)) ** 2
        prior = (self.trust * agreement).reshape(self.centres.shape[:2]).astype(np.float32)
        support = float(weight @ (tolerance / (tolerance + miss)) ** 2 / weight.sum())
        return Verdict(increment(step), support, prior, agreement, evidence)

    def learn(self, verdict: Verdict) -> None:
        """Trust the regions that moved with the winner more, and the others less."""
        change = np.maximum(verdict.agreement, LEAST_TRUST) - self.trust
        trust = self.trust + np.where(change < 0, DOUBT, FORGIVENESS) * verdict.evidence * change
        # Trust belongs to the scene, so it moves with it.
        where = (self.centres + verdict.warp[:2, 2]) * (self.view.limit / self.centres[-1, -1])
        self.trust = (
            self.view.sample(trust.reshape(where.shape[:2]).astype(np.float32), where).ravel().astype(np.float64)
        )


@kernel
def _best_similarity(
    points: NDArray[np.complex128],
    moves: NDArray[np.complex128],
    weight: Array,
    pairs: NDArray[np.intp],
    tolerance: float,
) -> Array:
    """Of the similarities through each pair of votes, return the squared misses of the best supported."""
    best, misses, trial = -1.0, np.empty(len(points)), np.empty(len(points))
    for pair in range(pairs.shape[1]):
        a, b = pairs[0, pair], pairs[1, pair]
        turn = (moves[a] - moves[b]) / (points[a] - points[b]) if a != b else 0j
        support = 0.0
        for n in range(len(points)):
            error = moves[a] + turn * (points[n] - points[a]) - moves[n]
            trial[n] = error.real**2 + error.imag**2
            near, close = tolerance / (tolerance + trial[n]), CLOSE**2 / (CLOSE**2 + trial[n])
            support += weight[n] * (near * near + CLOSE_SHARE * close)
        if support > best:
            best, misses, trial = support, trial, misses
    return misses
