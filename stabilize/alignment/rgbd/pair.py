"""One RGB-D pair, from start to verdict. Only the learned method imports torch."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from stabilize.alignment.result import Alignment
from stabilize.alignment.rgbd import depth_bias, search
from stabilize.alignment.rgbd.depth_bias import NO_BIAS, Bias
from stabilize.alignment.rgbd.surface import Surface, SurfaceLevel, Transforms
from stabilize.alignment.settings import Settings
from stabilize.alignment.verdict import judge
from stabilize.motion.solver import FIRST_DAMPING, solve

ITERATIONS = 8  # at most, a round
ROUNDS = 3
NOISE_FALL = 0.85  # a round that ends with less than this share of its noise earns another
STRICTNESS = 0.3  # of the noise, to tell a close fit to most points from a loose fit to all
CLEARLY_BETTER = 0.99  # as a ratio of costs


def align_pyramids(first: list[Surface], second: list[Surface], settings: Settings) -> Alignment:
    """Return the transform that takes points from the first view's camera to the second's."""
    pairs = search.paired(first, second)
    starts, weights = starts_for(pairs, settings), None
    if settings.method == "learned":
        from stabilize.alignment.learned.arrays import refine_views

        start, bias = refined(pairs, starts[0], Settings()) if settings.start == "search" else (None, NO_BIAS)
        transform, weights = refine_views(first[0].view, second[0].view, settings, start, bias)
    else:
        transform, bias = refined(pairs, starts[0], settings)
    return Alignment(transform, partial(judge, search.judging(pairs), transform, starts, bias), weights)


def starts_for(pairs: list[search.Pair], settings: Settings) -> Transforms:
    """Return where to start, and after it the search's other finalists."""
    return search.starts(pairs) if settings.start == "search" else np.eye(4)[None]


def refined(pairs: list[search.Pair], start: Transforms, settings: Settings) -> tuple[Transforms, Bias]:
    """Run a classical method over the sizes that the search has not. The robust one also finds the depth's bias."""
    whole_scene = settings.robust and pairs[0][0].view.mask is None
    if settings.start == "search":
        pairs = pairs[: max(1, len(pairs) - search.SEARCH_LEVELS)]
        if whole_scene:
            start, pairs = _on_the_background(pairs[-1], start, settings), pairs[:-1] or pairs
    transform = _solved(pairs, start, settings)
    if whole_scene and settings.depth_term:
        return depth_bias.fitted(*pairs[0], transform, settings)
    return transform, NO_BIAS


def _on_the_background(pair: search.Pair, start: Transforms, settings: Settings) -> Transforms:
    """Refine on all points and on the farther half alone, and return the one that fits all points more tightly.

    Near things have the most pull on the translation, so one that moves can hold the solver at a compromise.
    """
    first, second = pair
    farther = Surface(replace(first.view, mask=first.view.depth >= first.distance), first.count // 3)
    whole, far = (_solved([(surface, second)], start, settings) for surface in (first, farther))
    level = SurfaceLevel(first, second, settings)
    level.normal(whole)
    strict = SurfaceLevel(first, second, settings, level.noise_now() * STRICTNESS)
    return far if strict.normal(far).cost < CLEARLY_BETTER * strict.normal(whole).cost else whole


def _solved(pairs: list[search.Pair], start: Transforms, settings: Settings) -> Transforms:
    return solve(_levels(pairs, settings), start, iterations=ITERATIONS, damping=FIRST_DAMPING * settings.robust)


def _levels(pairs: list[search.Pair], settings: Settings) -> Iterator[SurfaceLevel]:
    """Yield the sizes from coarse to fine, each again while its noise keeps falling.

    The noise measured at a rough transform is too large, and lets a slowly moving object pass for the background.
    """
    for pair in reversed(pairs):
        for _ in range(ROUNDS if settings.robust else 1):
            level = SurfaceLevel(*pair, settings)
            yield level
            assert level.noise is not None
            if (level.noise_now() > NOISE_FALL * level.noise).all():
                break
