"""Fitting a flow row by row. Under a rolling shutter each row has its own time, and so its own shift and roll."""

from functools import lru_cache
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from stabilize.core.geometry import PX
from stabilize.core.kernels import kernel

Array = NDArray[np.float64]

REFITS = 3
PERSISTENT = 0.6  # the correlation of two frames' flows
NOISE = 0.15 * PX  # of one cell's flow
# What these cost, as shares of a usual row's weight: any flow, its slope between rows, its bend, and a shared term.
SIZE_COST, SLOPE_COST, BEND_COST, SHARED_COST = 0.02, 0.0005, 0.02, 0.003
# From four rows to a node between them. It overshoots by what a mesh's straight lines will cut off each wave.
MIDWAY = np.array([-0.17, 0.67, 0.67, -0.17])


class RowFit(NamedTuple):
    """The flow (across + scale * x + tilts @ (x * x, x * y), down + roll * x + bow * x * x).

    Each row has its own `across`, `down` and `roll`. The other terms are shared, and stand for zoom and the lens.
    """

    rows: Array  # (rows, 3)
    shared: Array  # (4,): scale, the two tilts and bow
    miss: float  # the cells' mean distance from it
    turned: bool  # whether its rows are the picture's columns

    def at(self, nodes: Array) -> Array:
        """Return the flow at the corners of the cells."""
        padded = np.pad(self.rows, [(2, 2), (0, 0)], "reflect", reflect_type="odd")
        rows = np.lib.stride_tricks.sliding_window_view(padded, len(MIDWAY), axis=0) @ MIDWAY
        return turned_if(self.turned, _flow(rows, self.shared, *_axes(nodes, self.turned)))


def fitted(flow: Array, weights: Array, centres: Array, turned: bool) -> RowFit:
    """Return the fit with about the least weighted sum of distances. `flow` and `centres` are (rows, columns, 2)."""
    flow, weights = turned_if(turned, flow), weights.T.copy() if turned else weights
    (x, y), count, misses = _axes(centres, turned), len(flow), np.zeros(weights.shape)
    for _ in range(REFITS):
        *systems, total = _equations(flow, weights / (misses + NOISE), x, y)
        across, down = (
            cv2.solve(system[:, :-1] + total / count * stiffness, system[:, -1:], flags=cv2.DECOMP_CHOLESKY)[1].ravel()
            for system, stiffness in zip(systems, _stiffness(count), strict=True)
        )
        rows, shared = np.column_stack([across[:count], down[:-1].reshape(count, 2)]), np.r_[across[count:], down[-1]]
        misses = np.abs((flow - _flow(rows, shared, x, y)).view(np.complex128)[..., 0])
    return RowFit(rows, shared, float(np.average(misses, weights=weights)), turned)


def persists(flow: Array, before: Array) -> bool:
    """Whether a flow is much like the frame before's. A subject's is; jello changes from frame to frame."""
    return bool(np.vdot(flow, before) > PERSISTENT * (np.vdot(flow, flow) + np.vdot(before, before)) / 2)


def turned_if(turned: bool, field: Array) -> Array:
    """Return a field (rows, columns, 2) with across and down changing places, or as it is."""
    return np.ascontiguousarray(field.transpose(1, 0, 2)[..., ::-1]) if turned else field


def _axes(grid: Array, turned: bool) -> tuple[Array, Array]:
    x, y = grid[0, :, 0].copy(), grid[:, 0, 1].copy()
    return (y, x) if turned else (x, y)


@lru_cache
def _stiffness(count: int) -> tuple[Array, Array]:
    slope, bend = (np.diff(np.eye(count), order, axis=0) for order in (1, 2))
    smooth = SLOPE_COST * slope.T @ slope + BEND_COST * bend.T @ bend + SIZE_COST * np.eye(count)
    across, down = SHARED_COST * np.eye(count + 3), SHARED_COST * np.eye(2 * count + 1)
    across[:count, :count], down[:-1, :-1] = smooth, np.kron(smooth, np.eye(2))
    return across, down


@kernel
def _equations(flow: Array, weights: Array, x: Array, y: Array) -> tuple[Array, Array, float]:
    """Return the normal equations across and down, each with its right side as a last column, and all the weight."""
    n = len(y)
    across, down, total = np.zeros((n + 3, n + 4)), np.zeros((2 * n + 1, 2 * n + 2)), 0.0
    for j in range(n):
        firsts, seconds = (j, n, n + 1, n + 2, n + 3), (2 * j, 2 * j + 1, 2 * n, 2 * n + 1)
        for i in range(len(x)):
            weight, total = weights[j, i], total + weights[j, i]
            first, second = (1.0, x[i], x[i] ** 2, x[i] * y[j], flow[j, i, 0]), (1.0, x[i], x[i] ** 2, flow[j, i, 1])
            for a in range(4):
                for b in range(5):
                    across[firsts[a], firsts[b]] += weight * first[a] * first[b]
            for a in range(3):
                for b in range(4):
                    down[seconds[a], seconds[b]] += weight * second[a] * second[b]
    return across, down, total


@kernel
def _flow(rows: Array, shared: Array, x: Array, y: Array) -> Array:
    flow = np.empty((len(y), len(x), 2))
    for j in range(len(y)):
        for i in range(len(x)):
            flow[j, i, 0] = rows[j, 0] + x[i] * (shared[0] + shared[1] * x[i] + shared[2] * y[j])
            flow[j, i, 1] = rows[j, 1] + x[i] * (rows[j, 2] + shared[3] * x[i])
    return flow
