"""Fitting a flow row by row. Under a rolling shutter each row has its own time, and so its own shift and roll."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from stabilize.core.geometry import PX
from stabilize.core.kernels import eliminate, inlined, kernel

Array = NDArray[np.float64]

REFITS = 3
PERSISTENT = 0.6  # the correlation of two frames' flows
NOISE = 0.15 * PX  # of one cell's flow
# What these cost, as shares of a usual row's weight: any flow, its slope between rows, its bend, and a shared term.
SIZE_COST, SLOPE_COST, BEND_COST, SHARED_COST = 0.003, 0.0005, 0.02, 0.003
# From four rows to a node between them. It overshoots by what the cells have averaged off each wave.
MIDWAY = np.array([-0.17, 0.67, 0.67, -0.17])


class RowFit(NamedTuple):
    """The flow (across + scale * x + tilts @ (x * x, x * y), down + roll * x + bow * x * x).

    Each row has its own `across`, `down` and `roll`. The other terms are shared, and stand for zoom and the lens.
    """

    across: Array  # each row's, then scale and the two tilts
    down: Array  # each row's and its roll in turn, then bow
    miss: float  # the cells' mean distance from it
    turned: bool  # whether its rows are the picture's columns

    def at(self, nodes: Array) -> Array:
        """Return the flow at the corners of the cells."""
        (x, y), count = _axes(nodes, self.turned), len(self.down) // 2
        (scale, *tilts), midway = self.across[count:], _midway(count)
        terms = np.zeros((count + 1, 3, 2))  # of 1, x and x * x in each row
        terms[:, 0, 0], terms[:, 1, 0], terms[:, 2] = (
            midway @ self.across[:count],
            scale + tilts[1] * y,
            (tilts[0], self.down[-1]),
        )
        terms[:, :2, 1] = midway @ self.down[:-1].reshape(count, 2)
        return turned_if(self.turned, np.vander(x, 3, increasing=True) @ terms)


def fitted(flow: Array, weights: Array, facing: Array, centres: Array, turned: bool) -> RowFit:
    """Return the fit with about the least weighted sum of distances. `flow` and `centres` are (rows, columns, 2).

    `facing` is 1 where a cell shows only moves across, as an upright edge does, -1 for only those down, and 0 for both.
    """
    if turned:
        flow, weights, facing = turned_if(turned, flow), weights.T.copy(), -facing.T.copy()
    return RowFit(*_fitted(flow, weights, facing, *_axes(centres, turned), *_stiffness(len(flow))), turned)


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
def _midway(count: int) -> Array:
    padded = np.pad(np.eye(count), [(2, 2), (0, 0)], "reflect", reflect_type="odd")
    return np.asarray(np.lib.stride_tricks.sliding_window_view(padded, len(MIDWAY), axis=0) @ MIDWAY)


@lru_cache
def _stiffness(count: int) -> tuple[Array, Array]:
    """Return the equations of the costs alone, across and down, each with its right side as a last column."""
    slope, bend = (np.diff(np.eye(count), order, axis=0) for order in (1, 2))
    smooth = SLOPE_COST * slope.T @ slope + BEND_COST * bend.T @ bend + SIZE_COST * np.eye(count)
    across, down = (SHARED_COST * np.eye(size, size + 1) for size in (count + 3, 2 * count + 1))
    across[:count, :count], down[:-1, :-2] = smooth, np.kron(smooth, np.eye(2))
    return across, down


@kernel
def _fitted(
    flow: Array, weights: Array, facing: Array, x: Array, y: Array, stiff_across: Array, stiff_down: Array
) -> tuple[Array, Array, float]:
    n, counted = len(y), np.empty(weights.shape)
    across, down = np.empty(stiff_across.shape), np.empty(stiff_down.shape)
    total = missed = whole = 0.0
    for refit in range(REFITS + 1):
        total = missed = whole = 0.0
        for j in range(n):
            for i in range(len(x)):
                miss = 0.0
                if refit:
                    scale = across[n, n + 3] + across[n + 1, n + 3] * x[i] + across[n + 2, n + 3] * y[j]
                    roll = down[2 * j + 1, 2 * n + 1] + down[2 * n, 2 * n + 1] * x[i]
                    dx, dy = across[j, n + 3] + scale * x[i], down[2 * j, 2 * n + 1] + roll * x[i]
                    dx, dy = flow[j, i, 0] - dx, flow[j, i, 1] - dy
                    miss = np.sqrt(dx * dx * min(1 + facing[j, i], 1) + dy * dy * min(1 - facing[j, i], 1))
                counted[j, i] = weights[j, i] / (miss + NOISE)
                total, missed, whole = total + counted[j, i], missed + miss * weights[j, i], whole + weights[j, i]
        if refit == REFITS:
            break
        for system, stiffness in ((across, stiff_across), (down, stiff_down)):
            for a in range(len(system)):
                for b in range(len(system) + 1):
                    system[a, b] = stiffness[a, b] * total / n
        for j in range(n):
            _add_row(across, down, j, counted[j], facing[j], flow[j], x, y[j])
        eliminate(across, n + 3)
        eliminate(down, 2 * n + 1)
    return across[:, n + 3], down[:, 2 * n + 1], missed / whole


@inlined
def _add_row(
    across: Array, down: Array, row: int, weights: Array, facing: Array, flow: Array, x: Array, y: float
) -> None:
    """Add a row's cells to the normal equations. Each term is a power of x, so a few moments give them all."""
    n, moments = len(down) // 2, np.zeros((2, 2, 5))  # across and down: of the weights alone, and with the flow
    for i in range(len(x)):
        for axis in range(2):
            term = weights[i] * min(1 + (1 - 2 * axis) * facing[i], 1)
            for power in range(5):
                moments[axis, 0, power] += term
                moments[axis, 1, power] += term * flow[i, axis]
                term *= x[i]
    places, powers, factors = (row, n, n + 1, n + 2), (0, 1, 2, 1), (1.0, 1.0, 1.0, y)
    for a in range(4):
        across[places[a], n + 3] += factors[a] * moments[0, 1, powers[a]]
        for b in range(4):
            across[places[a], places[b]] += factors[a] * factors[b] * moments[0, 0, powers[a] + powers[b]]
    others = 2 * row, 2 * row + 1, 2 * n
    for a in range(3):
        down[others[a], 2 * n + 1] += moments[1, 1, a]
        for b in range(3):
            down[others[a], others[b]] += moments[1, 0, a + b]
