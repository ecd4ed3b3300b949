"""Choosing the corrections of one window of a shot, for the kind of path that was asked for."""

from collections.abc import Callable
from functools import partial

import numpy as np

from stabilize.core.rates import frames_in
from stabilize.motion.shake import around
from stabilize.options import SMOOTH_S, Options
from stabilize.path import limits
from stabilize.path.correction import COUNT, Array, Basis, enlargement, zoomed
from stabilize.path.lock import locked
from stabilize.path.need import jitter_left
from stabilize.path.quadratic import Limits
from stabilize.path.shot import Shot
from stabilize.path.smooth import TargetPath, solve_path

WEIGHED_ZOOM = 1.1  # beyond this, a lesser zoom is tried too:
ZOOM_STEP = 0.75  # this power of it,
WORTH_PX = 0.008  # which must leave this much less jitter,
WORTH_HELD = 4.0  # or so many times that if the zoom also serves a path that was asked to sway less than usual
HARM_SHARE = 0.2  # what a second that is worse than the input counts, beside the mean jitter
GIVE_UP_S = 0.5  # if no path is found, the correction fades out in this time


def chosen_path(
    shot: Shot,
    basis: Basis,
    options: Options,
    *,
    borders: Limits,
    leans: Array,
    settled: Array,
    need: Array,
    wanted: Array | None,
    turns: Array | None,
) -> tuple[Array, Array]:
    """Return the corrections, and for each frame how firmly its path is held, from 0 to 1.

    `wanted` are a method's own corrections, if it has any; the rest is as `solve_path` and `limits.rates` take it.
    """
    steps = basis.steps(np.zeros((shot.length, COUNT)), shot.transforms)
    bounds = [borders, *limits.bounds(shot, options)]
    rates = limits.rates(shot, steps, leans, holds_framing=options.holds_framing)
    is_free = options.zoom is None and not options.is_steered
    worth_px = WORTH_PX * (1 if options.path == "smooth" and options.smooth_s <= SMOOTH_S else WORTH_HELD)

    def solved(target: TargetPath | None = None) -> Array:
        solve = partial(solve_path, shot, basis, settled, options, need, target, turns)
        # What is settled can leave no slow way back within the borders.
        for tried in ([*bounds, *rates], bounds):
            if (corrections := solve(*tried)) is not None:
                lesser = partial(solve, *tried)
                return _least_enlarged(shot, basis, corrections, lesser, worth_px) if is_free else corrections
        return _given_up(settled, shot, zoomed(options.zoom or 1))

    target = None
    if wanted is not None:
        target = TargetPath(wanted, basis.steps(wanted, shot.transforms))
    elif options.path == "cinema":
        from stabilize.path.cinema import cinema  # SciPy's optimisers are slow to import

        target = cinema(shot, basis, bounds, solved(), len(settled), holds_framing=options.holds_framing)
    elif options.path == "lock":
        target = locked(shot, steps, basis, options.zoom_limit)
    return solved(target), np.ones(shot.length) if target is None or target.hold is None else target.hold


def _least_enlarged(
    shot: Shot, basis: Basis, corrections: Array, solve: Callable[[Limits], Array | None], worth_px: float
) -> Array:
    """Zoom less while that is steadier: a zoom enlarges the jitter that is left, which the solver cannot weigh."""
    before = jitter_left(shot, basis, 0 * corrections)

    def faults_px(corrections: Array) -> float:
        """The mean jitter, and a share of the most by which a second's exceeds the input's."""
        after = jitter_left(shot, basis, corrections)
        harm = around(after - before, frames_in(0.5, shot.fps)).mean(axis=-1).max(initial=0)
        return float(after.mean() + HARM_SHARE * harm)

    left_px = faults_px(corrections)
    while (zoom := enlargement(corrections).max()) > WEIGHED_ZOOM and left_px > worth_px:
        less = solve(limits.sizes(shot.length, zoom**ZOOM_STEP))
        if less is None or (then_px := faults_px(less)) > left_px - worth_px:
            break
        corrections, left_px = less, then_px
    return corrections


def _given_up(settled: Array, shot: Shot, rest: Array) -> Array:
    """Return corrections that ease from the settled ones to `rest`, which leaves the camera's path as it was."""
    later = np.arange(1, shot.length - len(settled) + 1) / frames_in(GIVE_UP_S, shot.fps)
    last = settled[-1] if len(settled) else rest
    return np.vstack([settled, rest + np.outer((1 + np.cos(np.pi * later.clip(max=1))) / 2, last - rest)])
