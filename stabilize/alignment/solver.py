"""Damped Gauss-Newton, coarse to fine: the one solver behind video frames, plain images and RGB-D pairs.

Each kind of warp owns its residuals and normal equations, as a `Level` for each size of its pyramid.
"""

from collections.abc import Iterable
from typing import Any, NamedTuple, Protocol, TypeVar

import numpy as np

Warp = TypeVar("Warp")

FIRST_DAMPING = 1e-3
DAMPING_FACTOR = 10.0


class Normal(NamedTuple):
    """The weighted least-squares problem at one warp."""

    hessian: Any  # J'WJ, (parameters, parameters)
    gradient: Any  # J'Wr, (parameters,)
    cost: Any  # the mean robust loss


class Level(Protocol[Warp]):
    """One size of an alignment problem."""

    def normal(self, warp: Warp) -> Normal:
        """Linearise the residuals at `warp`."""

    def moved(self, warp: Warp, step: Any) -> Warp:
        """Return `warp` composed with the increment that `step` solves for."""

    def settled(self, step: Any) -> bool:
        """Say whether `step` is too small to matter at this size."""


def damped_step(normal: Normal, damping: Any) -> Any:
    """Solve (H + damping diag H) step = g."""
    diagonal = np.diag(damping * normal.hessian.diagonal() + 1e-9)
    return np.linalg.solve(normal.hessian + diagonal, normal.gradient)


def solve(levels: Iterable[Level[Warp]], warp: Warp, *, iterations: int, damping: float = FIRST_DAMPING) -> Warp:
    """Refine `warp` through the levels, coarsest first, by Levenberg-Marquardt. Zero damping is Gauss-Newton."""
    for level in levels:
        trust, normal = damping, level.normal(warp)
        for _ in range(iterations):
            step = damped_step(normal, trust)
            trial = level.moved(warp, step)
            if level.settled(step):
                warp = trial
                break
            after = level.normal(trial)
            if after.cost <= normal.cost or not damping:
                warp, normal, trust = trial, after, trust / DAMPING_FACTOR
            else:
                trust = max(trust, 0.1) * DAMPING_FACTOR
    return warp
