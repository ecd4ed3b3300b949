"""Damped Gauss-Newton, coarse to fine: the one solver behind video frames, plain images and RGB-D pairs.

Each kind of warp owns its residuals and normal equations, as a `Level` for each size of its pyramid. Arrays are NumPy's
or torch's, for one problem or for a batch of them along leading axes. With tensors every step is differentiable.
"""

import sys
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple, Protocol

import numpy as np

FIRST_DAMPING = 1e-3
DAMPING_FACTOR = 10.0
RETRY_DAMPING = 0.1  # a step that failed is tried again with at least this, times the factor
RIDGE = 1e-9  # keeps the equations of a blank picture solvable


class Normal(NamedTuple):
    """The weighted least-squares problem at one warp."""

    hessian: Any  # J'WJ, (..., parameters, parameters)
    gradient: Any  # J'Wr, (..., parameters)
    cost: Any  # the mean robust loss, (...)


class Level[Warp](Protocol):
    """One size of an alignment problem."""

    def normal(self, warp: Warp) -> Normal:
        """Linearise the residuals at `warp`."""

    def moved(self, warp: Warp, step: Any) -> Warp:
        """Return `warp` composed with the increment that `step` solves for."""

    def settled(self, step: Any) -> bool:
        """Say whether `step` is too small to matter at this size."""


DampingRule = Callable[[Any, Any, Normal], Any]
"""Chooses a step's damping, (..., parameters), from the level, the warp and its equations."""


def library(array: Any) -> Any:
    """Return the module, numpy or torch, that `array` belongs to, without importing torch."""
    return np if isinstance(array, np.ndarray | np.generic) else sys.modules["torch"]


def left_divide(matrix: Any, columns: Any) -> Any:
    """Solve matrix @ x = columns."""
    xp = library(matrix)
    # torch's plain solve stalls the GPU to check for errors.
    return np.linalg.solve(matrix, columns) if xp is np else xp.linalg.solve_ex(matrix, columns).result


def damped_step(normal: Normal, damping: Any) -> Any:
    """Solve (H + damping diag H) step = g. `damping` is a number, or broadcasts against the gradient."""
    hessian = normal.hessian
    identity = library(hessian).eye(hessian.shape[-1], dtype=hessian.dtype, device=hessian.device)
    added = damping * hessian.diagonal(0, -2, -1) + RIDGE
    return left_divide(hessian + identity * added[..., None], normal.gradient[..., None])[..., 0]


def descend[Warp](
    levels: Iterable[Level[Warp]], warp: Warp, *, iterations: int, damping: float | DampingRule = FIRST_DAMPING
) -> Iterator[Warp]:
    """Refine `warp` through the levels, coarsest first, and yield it after each.

    A positive `damping` starts Levenberg-Marquardt, which takes back a step that raises the cost. Zero is Gauss-Newton.
    A rule chooses the damping of each step, which then always stands.
    """
    checked = not callable(damping) and damping > 0
    for level in levels:
        trust: Any = damping
        normal = level.normal(warp)
        for remaining in reversed(range(iterations)):
            step = damped_step(normal, damping(level, warp, normal) if callable(damping) else trust)
            trial = level.moved(warp, step)
            if level.settled(step) or not (checked or remaining):
                warp = trial
                break
            after = level.normal(trial)
            if checked:
                warp, normal, trust = _better((warp, normal), (trial, after), trust)
            else:
                warp, normal = trial, after
        yield warp


def solve[Warp](
    levels: Iterable[Level[Warp]], warp: Warp, *, iterations: int, damping: float | DampingRule = FIRST_DAMPING
) -> Warp:
    """Return the warp that `descend` ends on."""
    return [warp, *descend(levels, warp, iterations=iterations, damping=damping)][-1]


def _better(old: tuple[Any, Normal], new: tuple[Any, Normal], trust: Any) -> tuple[Any, Normal, Any]:
    """Keep for each problem the warp and equations of lower cost, and relax or stiffen its damping to match."""
    improved = new[1].cost <= old[1].cost
    if not getattr(improved, "ndim", 0):
        return (*new, trust / DAMPING_FACTOR) if improved else (*old, max(trust, RETRY_DAMPING) * DAMPING_FACTOR)
    xp = library(improved)

    def pick(kept: Any, taken: Any) -> Any:
        return xp.where(improved[(...,) + (None,) * (taken.ndim - improved.ndim)], taken, kept)

    trust = trust * xp.ones_like(new[1].cost)[..., None]
    trust = pick(trust.clip(RETRY_DAMPING, None) * DAMPING_FACTOR, trust / DAMPING_FACTOR)
    return pick(old[0], new[0]), Normal(*map(pick, old[1], new[1], strict=False)), trust
