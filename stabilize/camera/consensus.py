"""Telling the background from whatever else moves: the start and the region weights of the alignment.

A least-squares fit, however robust, settles between two motions when a subject is large. So coarse patches vote, each
with the same weight however strong its contrast, and regions that lately disagreed with the winner are trusted less.
"""

import cv2
import numpy as np
from numpy.typing import NDArray

from stabilize.alignment.planar import Image, Matrix, increment, jacobian, transformed, weighted_median
from stabilize.camera.view import PX, View

TOLERANCE = 0.5 * PX  # of a patch that agrees with a still camera
TOLERANCE_OF_SPEED = 0.06  # and more, as a share of the camera's own motion
HYPOTHESES = 32
REFITS = 3
MEMORY = 0.12  # the share of a region's trust that each frame renews
LEAST_TRUST = 0.05
CENTRE_TRUST = 0.5  # before anything is known: subjects are framed in the middle
STIFFNESS = np.array([0, 0, 1e-4, 1e-4, 2e-3, 2e-3, 4e-3, 4e-3])  # holds the warp rigid where texture leaves it free


class Consensus:
    """Follows the background through one shot, a pair of frames at a time."""

    def __init__(self, view: View) -> None:
        self.view = view
        self.shape = view.regions[::-1]
        self.points = view.centres(*self.shape).reshape(-1, 2)
        x, y = self.points.T
        one, zero = np.ones_like(x), np.zeros_like(x)
        self.design = np.concatenate([jacobian(x, y, one, zero), jacobian(x, y, zero, one)], axis=1)
        self.draws = np.random.default_rng(0).random((2, HYPOTHESES))
        self.patches = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_ULTRAFAST)
        self.patches.setFinestScale(0)
        self.patches.setPatchStride(8)
        self.forget()

    def forget(self) -> None:
        """Start a new shot."""
        outward = np.abs(self.points / self.view.extent).max(axis=1)
        self.trust = CENTRE_TRUST + (1 - CENTRE_TRUST) * outward

    def votes(self, first: NDArray[np.uint8], second: NDArray[np.uint8]) -> NDArray[np.float64]:
        """Return how far each region of `first` moves to reach `second`."""
        flow = self.patches.calc(first, second, None)  # type: ignore[call-overload]
        cells = cv2.resize(flow, self.shape[::-1], interpolation=cv2.INTER_AREA).reshape(-1, 2)
        return np.asarray(cells * (2 * np.array(self.view.extent) / first.shape[::-1]))

    def winner(self, votes: NDArray[np.float64], texture: Image) -> tuple[Matrix, Image]:
        """Return the warp with most support, and each region's weight in refining it."""
        weight = self.trust * texture.ravel() + 1e-6
        points, moves = (np.ascontiguousarray(a).view(np.complex128)[:, 0] for a in (self.points, votes))
        below = weight.cumsum()
        a, b = below.searchsorted(self.draws * below[-1])
        turn = (moves[a] - moves[b]) / np.where(a == b, 1, points[a] - points[b])
        errors = np.outer(turn, points) + (moves[a] - turn * points[a])[:, None] - moves
        misses = errors.real**2 + errors.imag**2
        tolerance = (TOLERANCE + TOLERANCE_OF_SPEED * weighted_median(np.abs(moves), weight)) ** 2
        miss = misses[((tolerance / (tolerance + misses)) ** 2 @ weight).argmax()]
        for _ in range(REFITS):
            both = np.tile(weight * (tolerance / (tolerance + miss)) ** 2, 2)
            weighted = self.design * both
            step = np.linalg.solve(
                weighted @ self.design.T + np.diag(STIFFNESS * both.sum() + 1e-12), weighted @ votes.T.ravel()
            )
            miss = ((step @ self.design - votes.T.ravel()).reshape(2, -1) ** 2).sum(axis=0)
        prior = self.trust * self._agreement(miss, weight)
        return increment(step), prior.reshape(self.shape).astype(np.float32)

    def learn(self, votes: NDArray[np.float64], texture: Image, warp: Matrix) -> None:
        """Trust the regions that moved with `warp` more, and the others less."""
        miss = ((transformed(warp, self.points) - self.points - votes) ** 2).sum(axis=1)
        agreement = self._agreement(miss, self.trust * texture.ravel() + 1e-6)
        self.trust += MEMORY * (np.maximum(agreement, LEAST_TRUST) - self.trust)
        # Trust belongs to the scene, so it moves with it.
        where = transformed(warp, self.points).reshape(*self.shape, 2)
        moved = self.view.sample(self.trust.reshape(self.shape).astype(np.float32), where * self._stretch)
        self.trust = moved.ravel().astype(np.float64)

    @property
    def _stretch(self) -> NDArray[np.float64]:
        """From cell centres to a corner-to-corner grid of the same shape."""
        return np.asarray(self.view.limit / self.points[-1])

    @staticmethod
    def _agreement(miss: NDArray[np.float64], weight: NDArray[np.float64]) -> NDArray[np.float64]:
        """Parallax spreads the misses, and widens what counts as agreeing; one large subject does not."""
        scale = TOLERANCE**2 + 9 * weighted_median(miss, weight)
        return (scale / (scale + miss)) ** 2
