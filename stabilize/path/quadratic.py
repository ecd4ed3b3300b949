"""Least squares over a sequence, with linear limits on each of its members, in time linear in its length."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import cho_solve_banded, cholesky_banded

Array = NDArray[np.float64]

ITERATIONS = 40
RELINEARISED = 12  # the first iterations, in which the terms' offsets follow the solution
GAP = 1e-4  # mean product of slack and multiplier at which to stop
TO_BOUNDARY = 0.99


class Term(NamedTuple):
    """The sum over rows i of weights[i] * (offsets[i] + the sum over j of taps[i, j] * x[i + j]) ** 2."""

    taps: Array  # (rows, at most 3)
    weights: Array  # (rows, variables)

    def of(self, x: Array) -> Array:
        """Return the rows without their offsets."""
        rows = len(self.taps)
        return np.asarray(sum(tap[:, None] * x[j : j + rows] for j, tap in enumerate(self.taps.T)))


def minimise(
    terms: Sequence[Term], offsets: Callable[[Array], Sequence[Array | float]], limits: Array, room: Array
) -> Array:
    """Return the x (length, variables) with the least sum of terms, such that x @ limits.T <= room.

    `offsets` gives each term's offsets about an x, which lets the terms be slightly non-linear. This is Mehrotra's
    interior-point method; its Newton system is banded.
    """
    length, variables = len(room), limits.shape[1]
    bands = np.zeros((2 * variables + 1, length, variables))
    for taps, weights in terms:
        for j in range(taps.shape[1]):
            for k in range(j, taps.shape[1]):
                bands[(k - j) * variables, j : j + len(taps)] += (taps[:, j] * taps[:, k])[:, None] * weights
    below, right = np.tril_indices(variables)
    products = limits[:, below] * limits[:, right]
    x, slack, force = np.zeros((length, variables)), np.maximum(room, 1.0), np.full(room.shape, 10.0)
    for iteration in range(ITERATIONS):
        if iteration < RELINEARISED:
            constants = offsets(x)
        gradient = np.zeros_like(x)
        for term, constant in zip(terms, constants, strict=True):
            pull = term.weights * (term.of(x) + constant)
            for j, tap in enumerate(term.taps.T):
                gradient[j : j + len(tap)] += tap[:, None] * pull
        system = bands.copy()
        system[below - right, :, right] += ((force / slack) @ products).T
        system[0] *= 1 + 1e-13  # stays positive definite under rounding when a limit is very stiff
        factor = cholesky_banded(system.reshape(len(system), -1), lower=True, check_finite=False)
        excess, gap = x @ limits.T + slack - room, float((slack * force).mean())
        aim = np.zeros_like(slack)
        for predicting in (True, False):
            pushed = -gradient - ((aim + force * excess) / slack) @ limits
            dx = cho_solve_banded((factor, True), pushed.ravel(), check_finite=False).reshape(x.shape)
            d_slack = -excess - dx @ limits.T
            d_force = (aim - force * d_slack) / slack - force
            size = min(TO_BOUNDARY / max(-(d_slack / slack).min(), -(d_force / force).min(), 1e-9), 1.0)
            if predicting:
                after = float(((slack + size * d_slack) * (force + size * d_force)).mean())
                aim = max((after / gap) ** 3 * gap, GAP / 10) - size * d_slack * d_force
        x, slack, force = x + size * dx, slack + size * d_slack, force + size * d_force
        if gap < GAP and size * np.abs(dx).max() < 0.01:
            break
    return x
