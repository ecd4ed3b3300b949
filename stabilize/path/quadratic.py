"""Least squares over a sequence, within linear limits, in time linear in its length.

Without the limits the problem is a banded system, which is solved exactly. PIQP then finds only the change that the
limits force. That keeps the problem well scaled: its cost is that of the limits alone, not that of the shake.
"""

from collections.abc import Callable, Sequence
from functools import cache
from typing import NamedTuple

import numpy as np
import piqp
from numpy.typing import NDArray
from scipy import sparse
from scipy.linalg import cho_solve_banded, cholesky_banded

Array = NDArray[np.float64]

ROUNDS = 8  # at most
LIMIT_ROUNDS = 3  # more, in which only the limits follow the solution, if none has kept to the true ones
SETTLED = 1.0  # a round that changes the solution by less is the last
SWINGING = 0.4  # if it changes by this share of the round before, the next is asked about half of the way
SLACK = 1e-3  # by which a limit may be passed
TRUE_SLACK = 0.2  # and a non-linear one
NEAR = 1.0  # a limit with less room than this may come to bind
ITERATIONS = 150


class Term(NamedTuple):
    """The sum over rows i of weights[i] * (offsets[i] + the sum over j of taps[i, j] * x[i + j]) ** 2."""

    taps: Array  # (rows, at most 3)
    weights: Array  # (rows, variables)


class Limits(NamedTuple):
    """That x @ rows.T <= room; or, for a `lag`, the same of the change in x over that many members."""

    rows: Array  # (count, variables)
    room: Array  # (length - lag, count)
    lag: int = 0
    true_sides: Callable[[Array], Array] | None = None  # of an x, where x @ rows.T only comes near them

    def room_about(self, x: Array) -> Array:
        """Return the room with which the linear limits agree with the true ones at x."""
        if not self.true_sides:
            return self.room
        excess = x @ self.rows.T - self.true_sides(x)
        return self.room + (excess[self.lag :] - excess[: -self.lag] if self.lag else excess)

    def matrix(self) -> sparse.csr_array:
        """Return the left side for x as one column."""
        taps = np.tile([-1.0, *[0.0] * (self.lag - 1), 1.0] if self.lag else [1.0], (len(self.room), 1))
        return sparse.csr_array(sparse.kron(_banded(taps), sparse.csr_array(self.rows), format="csr"))


def minimise(
    terms: Sequence[Term],
    offsets: Callable[[Array], Sequence[Array]],
    limits: Sequence[Limits],
    start: Array,
    free: NDArray[np.bool_],
    damping: float = 1.0,
) -> Array | None:
    """Return the x (length, variables) with the least sum of terms within the limits, or None if none was found.

    Where it is not `free`, x stays at `start`. `offsets` gives each term's offsets about an x, which lets the terms be
    slightly non-linear. It is asked only about solutions within the limits: far beyond them the rounds would diverge.
    Of the rounds that keep to the true limits, the one with the least true sum is returned. Each round that swings
    holds the later ones near it, `damping` times as firmly as the first term did; they settle sooner, and go less far.
    """
    columns, x = np.flatnonzero(free), start.copy()
    rows = sparse.kron(
        sparse.vstack([_banded(term.taps) for term in terms]), sparse.eye_array(x.shape[1]), format="csr"
    )
    weights = np.concatenate([term.weights.ravel() for term in terms])
    pulled = rows[:, columns].T @ sparse.diags_array(weights)
    hessian = sparse.csc_array(pulled @ rows[:, columns])
    held = rows @ np.where(free, 0, start).ravel()
    sides = sparse.vstack([limit.matrix() for limit in limits], format="csr")
    taken = sides @ np.where(free, 0, start).ravel()
    binding = np.diff(sides[:, columns].indptr) > 0
    sides = sides[binding][:, columns]

    def about(x: Array) -> tuple[Array, Array]:
        room = np.concatenate([limit.room_about(x).ravel() for limit in limits]) - taken
        return np.concatenate(offsets(x)).ravel(), room[binding]

    @cache
    def damped(stiffer: float) -> tuple[Array, Array, sparse.csc_matrix]:
        """Return the added pull towards the last round, the Hessian's factor with it, and that Hessian for PIQP."""
        added = (stiffer - 1) * terms[0].weights.ravel()[columns]
        whole = sparse.csc_array(hessian + sparse.diags_array(added))
        # Costs are stated midway, as a ratio, between those of the slowest change and of the quickest.
        scaled = sparse.csc_matrix(whole / np.sqrt(whole.diagonal().max() * terms[0].weights.min() * stiffer))
        return added, cholesky_banded(_bands(whole), lower=True, check_finite=False), scaled.sorted_indices()

    (constants, room), found, least = about(x), None, (np.inf, np.inf)
    at, stiffer, change, watched = x.copy(), 1.0, np.inf, np.zeros(len(room), bool)
    for done in range(ROUNDS + LIMIT_ROUNDS):
        if done < ROUNDS:
            added, factor, scaled = damped(stiffer)
            pull = added * at.flat[columns] - pulled @ (held + constants)
            best = cho_solve_banded((factor, True), pull, check_finite=False)
        forced = _least_change(scaled, sides, room - sides @ best, watched)
        if forced is None:
            break
        x.flat[columns] = best + forced
        before, change = change, np.abs(x - at).max()
        constants, room = about(x)
        passed = (sides @ x.flat[columns] - room).max(initial=TRUE_SLACK)
        if (faults := (passed, weights @ (rows @ x.ravel() + constants) ** 2)) < least:
            found, least = x.copy(), faults
        if least[0] == TRUE_SLACK and (change < SETTLED or done + 1 >= ROUNDS):
            break
        if change > SWINGING * before and done + 1 < ROUNDS:
            at, stiffer = (at + x) / 2, stiffer * damping
            constants, room = about(at)
        else:
            at = x.copy()
    return found


def _least_change(
    hessian: sparse.csc_matrix, sides: sparse.csr_array, room: Array, watched: NDArray[np.bool_]
) -> Array | None:
    """Return the d with the least d @ hessian @ d such that sides @ d <= room.

    Few limits bind. The solver is given only those that have come near to it, which are added to `watched`.
    """
    if not np.isfinite(room).all():
        return None
    change, left = np.zeros(hessian.shape[0]), room
    while left.min() < -SLACK:
        watched |= left < NEAR
        found = _solved(hessian, sides[watched], room[watched])
        if found is not None:
            change, left = found, np.where(watched, np.inf, room - sides @ found)
        elif watched.all():
            return None
        else:  # With some limits alone, the solution can lie too far out to be found.
            watched[:] = True
    return change


def _solved(hessian: sparse.csc_matrix, sides: sparse.csr_array, room: Array) -> Array | None:
    solver = piqp.SparseSolver()
    solver.settings.kkt_solver = piqp.KKTSolver.sparse_multistage
    solver.settings.max_iter = ITERATIONS
    solver.settings.eps_abs, solver.settings.eps_rel = 1e-5, 1e-8
    solver.settings.eps_duality_gap_abs, solver.settings.eps_duality_gap_rel = 1e-4, 1e-6
    solver.setup(hessian, np.zeros(hessian.shape[0]), None, None, sparse.csc_matrix(sides), None, room)
    return np.array(solver.result.x) if solver.solve() == piqp.PIQP_SOLVED else None


def _banded(taps: Array) -> sparse.dia_array:
    count, width = taps.shape
    return sparse.diags_array(list(taps.T), offsets=list(range(width)), shape=(count, count + width - 1))


def _bands(matrix: sparse.csc_array) -> Array:
    lower = sparse.tril(matrix, format="coo")
    bands = np.zeros(((lower.row - lower.col).max() + 1, matrix.shape[0]))
    bands[lower.row - lower.col, lower.col] = lower.data
    return bands
