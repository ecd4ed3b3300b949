"""One RGB-D pair, from start to verdict. Only the learned method imports torch."""

from functools import partial

import numpy as np

from stabilize.alignment import search
from stabilize.alignment.result import Alignment
from stabilize.alignment.settings import Settings
from stabilize.alignment.solver import FIRST_DAMPING, solve
from stabilize.alignment.surface import Surface, SurfaceLevel, Transforms
from stabilize.alignment.verdict import judge

ITERATIONS = 8  # at most, a level


def align_pyramids(first: list[Surface], second: list[Surface], settings: Settings) -> Alignment:
    """Return the transform that takes points from the first view's camera to the second's."""
    pairs = search.paired(first, second)
    starts, weights = starts_for(pairs, settings), None
    if settings.method == "learned":
        from stabilize.alignment.tensors import refine_views

        start = refined(pairs, starts[0], Settings()) if settings.start == "search" else None
        transform, weights = refine_views(first[0].view, second[0].view, settings, start)
    else:
        transform = refined(pairs, starts[0], settings)
    return Alignment(transform, partial(judge, search.judging(pairs), transform, starts), weights)


def starts_for(pairs: list[search.Pair], settings: Settings) -> Transforms:
    """Return where to start, and after it the search's other finalists."""
    return search.starts(pairs) if settings.start == "search" else np.eye(4)[None]


def refined(pairs: list[search.Pair], start: Transforms, settings: Settings) -> Transforms:
    """Run a classical method over the sizes that the search has not."""
    remaining = pairs[: max(1, len(pairs) - search.SEARCH_LEVELS)] if settings.start == "search" else pairs
    levels = [SurfaceLevel(*pair, settings) for pair in reversed(remaining)]
    return solve(levels, start, iterations=ITERATIONS, damping=FIRST_DAMPING * settings.robust)
