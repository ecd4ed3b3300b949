"""The L1-optimal camera path of Grundmann, Kwatra and Essa (CVPR 2011): still, constant-speed and eased segments.

We depart from the paper twice. The crop is not fixed but paid for, since borders can be filled; and the linear
programme is solved in overlapping windows (see `path.planner`), so that time is linear in the length.
"""

from collections.abc import Sequence

import numpy as np
from scipy import sparse
from scipy.optimize import linprog

from stabilize.path.correction import ACROSS, DOWN, ROTATION, SCALE, ZOOM, Array, Basis
from stabilize.path.quadratic import Limits
from stabilize.path.shot import Shot
from stabilize.path.smooth import TargetPath

FREE = [ACROSS, DOWN, ROTATION, SCALE, ZOOM]  # the picture's shape keeps the smooth path's correction
DERIVATIVE_COSTS = (10.0, 1.0, 100.0)  # the paper's, for speed, acceleration and jerk
PAPER_FRAME_S = 1 / 30  # the unit of time that those are for
SIZE_COSTS = np.array([0.02, 0.02, 0.02, 0.5, 1.0])  # of each free parameter, a pixel and a frame
FRAMED_SIZE_COSTS = np.array([0.02, 0.02, 0.02, 10.0, 1.0])  # or the scale would breathe in the zoom's place
SHARES = np.array([1.0, 1.0, 1.0, 1.0, 5.0])  # of the derivative costs: a changing zoom draws the eye


def cinema(
    shot: Shot, basis: Basis, bounds: Sequence[Limits], smooth: Array, pinned: int, *, holds_framing: bool
) -> TargetPath:
    """Return the L1-optimal path, linearised about the `smooth` corrections and equal to the first `pinned` of them."""
    length, gaps = shot.length, shot.gaps_s / PAPER_FRAME_S
    steps = basis.steps(smooth, shot.transforms)
    camera = (steps - np.diff(smooth, axis=0))[:, FREE] * (shot.confidences[1:, None] > 0) / gaps[:, None]
    sizes = FRAMED_SIZE_COSTS if holds_framing else SIZE_COSTS
    rows, offsets, costs = [sparse.eye_array(length)], [np.zeros((length, len(FREE)))], [np.tile(sizes, length)]
    for order, cost in enumerate(DERIVATIVE_COSTS[: length - 1]):
        count = length - order - 1
        gaps = (gaps[1:] + gaps[:-1]) / 2 if order else gaps
        rows.append(sparse.diags_array([-1 / gaps, 1 / gaps], offsets=[0, 1], shape=(count, count + 1)) @ rows[-1])
        offsets.append(np.diff(offsets[-1], axis=0) / gaps[:, None] if order else camera)
        costs.append(np.tile(cost * SHARES, count))
    # The unknown is the change from the smooth path, which is within bounds, so there is always a solution.
    stacked = sparse.vstack(rows)
    start = (stacked @ smooth[:, FREE] + np.vstack(offsets)).ravel()
    terms = sparse.kron(stacked, sparse.eye_array(len(FREE)), format="csr")[pinned * len(FREE) :]
    limits = sparse.vstack([bound._replace(rows=bound.rows[:, FREE]).matrix() for bound in bounds], format="csr")
    room = np.concatenate([np.maximum(bound.room - smooth @ bound.rows.T, 0).ravel() for bound in bounds])
    first = pinned * len(FREE)
    change = _least_absolute(terms[:, first:], start[first:], np.concatenate(costs)[first:], limits[:, first:], room)
    corrections = smooth.copy()
    corrections[pinned:, FREE] += change.reshape(-1, len(FREE))
    return TargetPath(corrections, steps + np.diff(corrections - smooth, axis=0), np.ones(length))


def _least_absolute(terms: sparse.sparray, start: Array, costs: Array, limits: sparse.sparray, room: Array) -> Array:
    """Return the x with the least costs @ |terms @ x + start| such that limits @ x <= room.

    The dual has one equation for each x and nothing else but bounds, so HiGHS solves it several times as fast.
    """
    lower, upper = np.append(-costs, np.zeros_like(room)), np.append(costs, np.full_like(room, np.inf))
    equations = sparse.vstack([terms, limits]).T
    zeros = np.zeros(equations.shape[0])
    found = linprog(np.append(-start, room), A_eq=equations, b_eq=zeros, bounds=np.column_stack([lower, upper]))
    return np.asarray(found.eqlin.marginals) if found.success else zeros
