"""Choosing the camera's path: each frame's correction, within what the borders allow.

The corrections are solved for directly, so no long product of homographies ever forms. They minimise their own size
plus the corrected camera's acceleration, on the frames' true times. A steady pan has no acceleration and is kept.
"""

from typing import NamedTuple

import cv2
import numpy as np

from stabilize.core.geometry import PX
from stabilize.options import Options
from stabilize.path.correction import (
    COUNT,
    ROTATION,
    SCALE,
    ZOOM,
    Array,
    Basis,
    in_source_axes,
    similarity,
    zoomed,
)
from stabilize.path.quadratic import Limits, Term, minimise
from stabilize.path.shot import Shot

MOST_SMOOTH_FRAMES = 600  # the fourth power of more would use up a float's precision
MOST_WEIGHT = 1e12
SHAPE_PACE_S = 0.22  # stretch and shear follow the camera within this time, or the picture would deform
TILT_PACE_S = 0.4  # and perspective within this
FAST_PAN = 500.0  # pixels a second: any more speed is followed, or a whip pan would pull on the path seconds ahead
PAN_WINDOW_S = 0.3
ZOOM_COST = 6.0  # against a correction of the same size
SCALE_COST = 3.0  # or the scale would do the zoom's work, at a lower price
CROP_ZOOM_COST = 0.3  # it is all the room that the path has
LEVEL_ZOOM_COST = 0.001  # or the zoom would be saved by leaving the picture askew
ZOOM_PACE_S, FRAMING_PACE_S = 2.0, 60.0  # of a slight zoom, and of one that must not be seen to change
HOLD_S = 40.0  # a held path gives in to the camera only over this time
JOLT_S = 0.15  # sigma: what changes more slowly is no jolt
JOLT_PX = 1.0  # and what moves the detail much less is noise
DAMPING = 64.0  # of the solver's rounds, which swing under a violent roll
EASE = 0.5  # and changes its speed over this share of the smoothing time


class TargetPath(NamedTuple):
    """A path to stay near, in place of the camera's own."""

    corrections: Array  # (frames, 9)
    steps: Array  # (frames - 1, 9): how its camera moves
    hold: Array | None = None  # (frames,): how firmly to keep its speed, from 0 to 1; None keeps its acceleration


def solve_path(
    shot: Shot,
    basis: Basis,
    settled: Array,
    options: Options,
    need: Array,
    target: TargetPath | None,
    turns: Array | None,
    *limits: Limits,
) -> Array | None:
    """Return the corrections (frames, 9), the first of which are `settled`, or None if the solver fails.

    `need` is the share of the camera's acceleration to take out at each frame. `turns` are the angles by which a level
    path turns each frame, whatever the target's.
    """
    length, gaps = shot.length, shot.gaps_s / shot.usual_s
    smooth = float(np.clip(options.smooth_s * shot.fps, 0.01, MOST_SMOOTH_FRAMES))
    spans = np.concatenate([gaps[:1], (gaps[1:] + gaps[:-1]) / 2, gaps[-1:]])
    centre, pace, hold = target or TargetPath(np.zeros((length, COUNT)), np.zeros((length - 1, COUNT)))
    followed = pace if hold is None else 0 * pace
    hold = np.zeros(length) if hold is None else hold

    stiffness = np.ones((length, COUNT))
    paces_s = np.array([SHAPE_PACE_S] * 3 + [SHAPE_PACE_S if options.holds_framing else TILT_PACE_S] * 2)
    stiffness[:, SCALE:ZOOM] = np.maximum(smooth / (paces_s * shot.fps), 1) ** (4 * (1 - hold[:, None]))
    if not options.holds_framing:  # There the scale and the perspective would stand in for the zoom.
        stiffness[:, SCALE] = SCALE_COST
    zoom_cost = CROP_ZOOM_COST if options.borders == "crop" else ZOOM_COST
    stiffness[:, ZOOM] = zoom_cost if turns is None else LEVEL_ZOOM_COST
    size = Term(np.ones((length, 1)), spans[:, None] * stiffness * basis.mass)

    firmness = (HOLD_S * shot.fps) ** (2 * hold) - 1
    speeds = np.tile(firmness[1:, None], COUNT)
    speeds[:, ZOOM] += zoom_cost * ((FRAMING_PACE_S if options.holds_framing else ZOOM_PACE_S) * shot.fps) ** 2
    speed = Term(np.column_stack([-1 / gaps, 1 / gaps]), gaps[:, None] * speeds * basis.mass)

    before, after = 1 / gaps[:-1], 1 / gaps[1:]
    taps = np.column_stack([before, -before - after, after]) / spans[1:-1, None]
    whip_pans = _whip_pans(basis.steps(np.zeros((length, COUNT)), shot.transforms) - followed, shot)
    followed = followed + whip_pans * (1 - hold[1:, None])
    if turns is not None:
        pace, followed = (np.where(np.arange(COUNT) == ROTATION, 0, steps) for steps in (pace, followed))
    steadiness = smooth**4 + firmness[1:-1] * (EASE * smooth) ** 2
    acceleration = Term(taps, np.outer(spans[1:-1] * np.minimum(steadiness, MOST_WEIGHT), basis.mass))

    known = ((shot.confidences > 0) * need)[1:, None]
    counted = (np.minimum(shot.confidences[1:-1], shot.confidences[2:]) * need[1:-1])[:, None]
    if turns is not None:  # They follow every measured turn in full, however unsure.
        is_measured = np.minimum(shot.confidences[1:-1], shot.confidences[2:]) > 0
        counted = np.where(np.isin(np.arange(COUNT), (SCALE, ROTATION)), is_measured[:, None], counted)
    missed = shot.missed[1:-1] * (before * after)[:, None]

    def accelerations(steps: Array) -> Array:
        return np.asarray(np.diff(steps / gaps[:, None], axis=0) / spans[1:-1, None])

    def offsets(x: Array) -> list[Array]:
        """The camera's own share of each term. What could not be measured counts as none."""
        steps, own, wanted = basis.steps(x, shot.transforms), np.diff(x, axis=0), centre.copy()
        change = in_source_axes(accelerations(steps - followed), x[1:-1]) - accelerations(own)
        speeds = (in_source_axes(steps - pace, x[1:]) - own) / gaps[:, None]
        if turns is not None:  # So large a turn would otherwise shrink the picture as well.
            size = 1 / PX - x[:, ZOOM]
            wanted[:, ROTATION], wanted[:, SCALE] = size * np.sin(turns), size * (np.cos(np.angle(similarity(x))) - 1)
        change = (change + missed) * counted
        # Where detail is off centre, a jolt of shape that had to be left moves it, and the shift makes up for that.
        if length > 2 and not np.array_equal(x, start):
            left = change + accelerations(own)
            left -= cv2.GaussianBlur(left, (1, 0), JOLT_S * shot.fps)
            shifts = basis.shifts_at(left, shot.focus[1:-1])
            squares = np.square(shifts).sum(axis=1, keepdims=True)
            change[:, :2] += shifts * squares / (squares + JOLT_PX**2)
        return [-wanted, speeds * known, change]

    start, free = np.tile(zoomed(options.zoom or 1), (length, 1)), np.ones((length, COUNT), bool)
    start[: len(settled)], free[: len(settled)] = settled, False
    free[:, SCALE + (turns is not None) : ZOOM] &= not options.rigid
    free[:, ZOOM] &= options.zoom is None
    damping = DAMPING if turns is None else 1.0  # A steep bank takes several long rounds to level.
    terms = [size, speed, acceleration][: 2 + (length > 2)]
    return minimise(terms, lambda x: offsets(x)[: len(terms)], limits, start, free, damping)


def _whip_pans(steps: Array, shot: Shot) -> Array:
    """Return the part of the camera's steps that is too fast to resist, without its shake."""
    speeds = cv2.GaussianBlur(shot.without_handovers(steps) / shot.gaps_s[:, None], (1, 0), PAN_WINDOW_S * shot.fps)
    excess = 1 - FAST_PAN / np.maximum(np.hypot(*speeds[:, :2].T), FAST_PAN)
    return np.asarray(speeds * (excess * shot.gaps_s)[:, None])
