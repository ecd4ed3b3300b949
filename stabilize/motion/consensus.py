"""Telling the background from whatever else moves: the start and the region weights of the alignment.

A least-squares fit, however robust, settles between two motions when a subject is large. So regions vote, each with
the same weight however strong its contrast, and those that lately disagreed with the winner are trusted less.
"""

from typing import NamedTuple

import numpy as np

from stabilize.core.geometry import PX, Geometry
from stabilize.core.homography import Matrix, increment, jacobian
from stabilize.core.kernels import eliminate, inlined, kernel, weighted_median
from stabilize.core.pyramid import Image
from stabilize.core.rates import frame_share
from stabilize.motion.planar import PARAMETERS
from stabilize.motion.votes import Array, Complex, Votes, squared_miss

TOLERANCE = 0.5 * PX  # of a region that agrees with a still camera
TOLERANCE_OF_SPEED = 0.06  # and more, as a share of the camera's own motion
CLOSE = 0.1 * PX  # the votes' own precision
CLOSE_SHARE = 0.5  # the extra support from a vote that close, which tells a slow subject from the background
SUDDEN_ZOOM = 6 * PX  # far more than this from the last frame's needs twice the support: it may span two layers
HYPOTHESES = 48
REFITS = 2
SPREAD = 9.0  # squared misses within this many medians still agree: parallax spreads them, one subject does not
DOUBT, FORGIVENESS = 0.2, 0.06  # the share of a region's trust that a usual frame can take away, and give back
EXCUSED = 0.5  # of the camera's own motion: a wide lens or near ground strays so far with it, and keeps its trust
LEAST_TRUST = 0.05
OVERTURNED = 0.5  # of the losers' mean trust: winners with less are another layer of the scene
NO_SAY = 0.15  # of the most trusted region's trust
CENTRE_TRUST = 0.5  # before anything is known: subjects are framed in the middle
CENTRE_SAY = 0.1  # and until trust is learnt, this much of that in choosing a layer: a subject may have most regions
STIFFNESS = (1e-4, 1e-4, 1e-4, 1e-4, 2e-3, 2e-3, 4e-3, 4e-3)  # keeps a warp rigid where texture is sparse
MOST_ERROR = 0.3 * PX  # the RMS error over the frame that a kind of warp may be expected to have,
ERROR_OF_SPEED = 0.05  # and more, as a share of the motion
COUNTS = tuple(sorted(PARAMETERS.values(), reverse=True))
UNMATCHED_WEIGHT = 0.1  # in the alignment, of a region that agrees but is too faint or blurred to vote


class Verdict(NamedTuple):
    """The outcome of one vote."""

    warp: Matrix
    parameters: int  # as many as the votes can fix
    error: float  # the warp's expected RMS error over the frame, in unit coordinates
    support: float  # the share of the votes that agree with it
    prior: Image  # each region's weight in refining the warp
    agreement: Array  # each region's, from 0 to 1


class Consensus:
    """Follows the background through one shot, a pair of frames at a time."""

    def __init__(self, geometry: Geometry, fps: float) -> None:
        self.geometry, self.pace = geometry, frame_share(fps)
        self.points = geometry.region_centres
        x, y = self.points.real.copy(), self.points.imag.copy()
        one, zero = np.ones_like(x), np.zeros_like(x)
        self.design = np.ascontiguousarray((jacobian(x, y, one, zero) + 1j * jacobian(x, y, zero, one)).T)
        self.mass = (self.design.conj().T @ self.design).real.copy() / len(x)
        self.draws = np.random.default_rng(0).random((2, HYPOTHESES))
        self.last: Matrix = np.eye(3)  # the latest warp that matched
        self.misfit = np.zeros((*geometry.regions[::-1], 2))  # and how far each region's vote was from it
        self.forget()

    def forget(self) -> None:
        """Start a new shot."""
        across, down = self.geometry.extent
        outward = np.maximum(np.abs(self.points.real) / across, np.abs(self.points.imag) / down)
        self.trust = CENTRE_TRUST + (1 - CENTRE_TRUST) * outward
        self.suspicion = (1 - CENTRE_SAY) * (1 - np.square(np.abs(self.points) / np.hypot(across, down)))

    def verdict(self, votes: Votes, scene: Array) -> Verdict:
        """Return the warp with most support. `scene` says how likely each region is to show the background."""
        trust = self.trust * scene
        weight = trust * votes.weights + 1e-6
        moves, grain = votes.moves, votes.grain
        say, zoom = weight * (1 - self.suspicion), self.last[:2, :2].trace() / 2 - 1
        miss, bound, speed = _best_similarity(self.points, moves, grain, say, zoom, self.draws)
        step, error, support, agreement = _refitted(self.design, self.mass, moves, grain, weight, miss, bound, speed)
        prior = trust * agreement * np.minimum(UNMATCHED_WEIGHT + 4 * votes.weights, 1)
        image = prior.reshape(self.geometry.regions[::-1]).astype(np.float32)
        excused = (EXCUSED * speed) ** 2 + 1e-12
        agreement = np.maximum(agreement, (excused / (excused + miss)) ** 2)
        return Verdict(increment(step), len(step), error, support, image, agreement)

    def hand_over(self, votes: Votes, verdict: Verdict) -> None:
        """Trust at once regions that won by their number alone, as when a lorry fills the picture."""
        won, lost = votes.weights * verdict.agreement, votes.weights * (1 - verdict.agreement)
        if (self.trust @ won) * lost.sum() < OVERTURNED * (self.trust @ lost) * won.sum():
            self.trust += np.sqrt(votes.weights) * (np.maximum(verdict.agreement, LEAST_TRUST) - self.trust)

    def say(self, scene: Array) -> Array:
        """Return each region's say in its row's motion. A bus can fill whole rows, so the distrusted have none."""
        trust = self.trust * scene
        return np.asarray(np.maximum(trust / trust.max() - NO_SAY, 0.01) ** 2)

    def learn(self, votes: Votes, verdict: Verdict) -> None:
        """Trust the regions that moved with the winner more, and the others less."""
        change = np.maximum(verdict.agreement, LEAST_TRUST) - self.trust
        trust = self.trust + self.pace * np.where(change < 0, DOUBT, FORGIVENESS) * np.sqrt(votes.weights) * change
        self.suspicion *= 1 - self.pace * FORGIVENESS
        # Trust belongs to the scene, so it moves with it.
        centres = self.points.view(np.float64).reshape(*self.geometry.regions[::-1], 2)
        where = (centres + verdict.warp[:2, 2]) * (self.geometry.limit / centres[-1, -1])
        self.trust = self.geometry.sample(np.float32(trust).reshape(where.shape[:2]), where).ravel().astype(np.float64)


@kernel
def _best_similarity(
    points: Complex, moves: Complex, grain: Complex, weight: Array, zoom: float, draws: Array
) -> tuple[Array, float, float]:
    """Of similarities through drawn pairs of votes, return the best one's squared misses, their bound and the speed."""
    best, misses, trial, below = -1.0, np.empty(len(points)), np.empty(len(points)), np.empty(len(points))
    for n in range(len(points)):
        trial[n], below[n] = abs(moves[n]), weight[n] + (below[n - 1] if n else 0)
    speed = weighted_median(trial, weight)
    tolerance = (TOLERANCE + TOLERANCE_OF_SPEED * speed) ** 2
    for pair in range(draws.shape[1]):
        a = b = 0
        for n in range(len(points) - 1):
            a, b = a + (below[n] < draws[0, pair] * below[-1]), b + (below[n] < draws[1, pair] * below[-1])
        turn = (moves[a] - moves[b]) / (points[a] - points[b]) if a != b else 0j
        shift, support = moves[a] - turn * points[a], 0.0
        for n in range(len(points)):
            trial[n] = squared_miss(shift + turn * points[n] - moves[n], grain[n])
            near, close = tolerance / (tolerance + trial[n]), CLOSE**2 / (CLOSE**2 + trial[n])
            support += weight[n] * (near * near + CLOSE_SHARE * close)
        support *= 1 + SUDDEN_ZOOM**2 / (SUDDEN_ZOOM**2 + (turn.real - zoom) ** 2)
        if support > best:
            best, misses, trial = support, trial, misses
    return misses, tolerance, speed


@kernel
def _refitted(
    design: Complex, mass: Array, moves: Complex, grain: Complex, weight: Array, miss: Array, bound: float, speed: float
) -> tuple[Array, float, float, Array]:
    """Fit as many parameters as the votes that agree can fix. Return them, and the rest of a `Verdict`.

    The squared misses, which start as the similarity's, end as this fit's.
    """
    agreement, normal, system = np.empty(len(miss)), np.empty((8, 9)), np.empty((8, 16))
    count, error = 8, 0.0
    for refit in range(REFITS + 1):
        scale = min(bound if refit < REFITS else 1.0, CLOSE**2 + SPREAD * weighted_median(miss, weight))
        total = missed = 0.0
        for n in range(len(miss)):
            agreement[n] = (scale / (scale + miss[n])) ** 2
            total, missed = total + weight[n] * agreement[n], missed + weight[n] * agreement[n] * miss[n]
        if refit == REFITS:
            break
        _set_equations(normal, design, moves, grain, weight, agreement)
        for count in COUNTS:  # The votes' covariance gives the error to expect.
            for a in range(8):
                for b in range(8):
                    system[a, b], system[a, 8 + b] = normal[a, b] + 1e-9 * (a == b), mass[a, b]
            eliminate(system, count)
            spread = 0.0
            for a in range(count):
                spread += system[a, 8 + a]
            error = np.sqrt((CLOSE**2 + missed / total) * abs(spread))
            if error < MOST_ERROR + ERROR_OF_SPEED * speed:
                break
        for a in range(8):
            normal[a, a] += STIFFNESS[a] * total
        eliminate(normal, count)
        for n in range(len(miss)):
            fit = -moves[n]
            for a in range(count):
                fit += design[n, a] * normal[a, 8]
            miss[n] = squared_miss(fit, grain[n])
    support = whole = 0.0
    for n in range(len(miss)):
        support, whole = support + weight[n] * (bound / (bound + miss[n])) ** 2, whole + weight[n]
    return normal[:count, 8], error, support / whole, agreement


@inlined
def _set_equations(normal: Array, design: Complex, moves: Complex, grain: Complex, weight: Array, more: Array) -> None:
    """Set the normal equations of the least weighted sum of `squared_miss`, with their right side as a last column."""
    for a in range(8):
        for b in range(9):
            normal[a, b] = 0.0
    for n in range(len(moves)):
        share = weight[n] * more[n] / (1 + np.sqrt(grain[n].real ** 2 + grain[n].imag ** 2))
        for a in range(8):
            seen = share * (design[n, a].conjugate() + design[n, a] * grain[n].conjugate())
            normal[a, 8] += (seen * moves[n]).real
            for b in range(8):
                normal[a, b] += (seen * design[n, b]).real
