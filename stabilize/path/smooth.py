"""Choosing the camera's path: each frame's correction, within what the borders allow.

The corrections are solved for directly, so no long product of homographies ever forms. They minimise their own size
plus the corrected camera's acceleration, on the frames' true times. A steady pan has no acceleration and is kept.
"""

from typing import NamedTuple

import cv2
import numpy as np

from stabilize.core.geometry import PX
from stabilize.path.correction import COUNT, SCALE, SHEAR, STRETCH, TILT_ACROSS, TILT_DOWN, ZOOM, Array, Basis
from stabilize.path.quadratic import Term, minimise
from stabilize.path.shot import Shot

SHAPE_PACE_S = 0.17  # stretch, shear and perspective follow the camera within this time, or the picture would deform
FAST_PAN = 400.0  # pixels a second: from here on the path gives way, or a whip pan would pull on it seconds ahead
PAN_WINDOW_S = 0.15
ZOOM_COST = 4.0  # against a correction of the same size
ZOOM_PACE_S = 2.0
MAX_STRETCH = 0.024  # half the relative difference between the most and the least stretched direction
MAX_TILT = 0.12  # of the two perspective terms
FIXED = 1e16  # a weight that nothing outweighs
TRACKING = 1e9  # the weight of a wanted speed, in pixels a frame


class Bounds(NamedTuple):
    """Linear limits on each frame's correction: corrections @ limits.T <= room."""

    limits: Array  # (count, 9)
    room: Array  # (frames, count)


class TargetPath(NamedTuple):
    """A path to stay near: its corrections (frames, 9), and its camera's steps (frames - 1, 9)."""

    corrections: Array
    steps: Array
    exact: bool  # hold its speed, rather than its acceleration


def locked(length: int) -> TargetPath:
    """Return the wish for a camera that does not move at all."""
    return TargetPath(np.zeros((length, COUNT)), np.zeros((length - 1, COUNT)), exact=True)


def bounded(border: Bounds, max_zoom: float) -> Bounds:
    """Add the limits on zoom and distortion to those of the border."""
    angles = np.arange(8) * np.pi / 4
    limits = np.zeros((len(angles) + 5, COUNT))
    limits[:8, STRETCH], limits[:8, SHEAR] = np.cos(angles), np.sin(angles)
    limits[8:12, TILT_ACROSS], limits[8:12, TILT_DOWN] = np.cos(angles[::2]), np.sin(angles[::2])
    limits[-1, [ZOOM, SCALE]] = 1, -1
    room = np.array([MAX_STRETCH] * 8 + [MAX_TILT] * 4 + [1 - 1 / max_zoom + 1e-5]) / PX
    return Bounds(np.vstack([border.limits, limits]), np.hstack([border.room, np.tile(room, (len(border.room), 1))]))


def solve_path(
    shot: Shot,
    basis: Basis,
    bounds: Bounds,
    pinned: Array,
    *,
    smooth_s: float,
    rigid: bool,
    wish: TargetPath | None = None,
) -> Array:
    """Return the corrections (frames, 9), the first of which are `pinned`. Without a wish, the smoothest path."""
    length, gaps, usual = shot.length, shot.gaps_s, shot.usual_s
    smooth_s = max(smooth_s, usual / 100)
    spans = np.concatenate([gaps[:1], (gaps[1:] + gaps[:-1]) / 2, gaps[-1:]]) / usual
    wish = wish or locked(length)._replace(exact=False)

    stiffness = np.ones(COUNT)
    stiffness[STRETCH:ZOOM] = max(smooth_s / SHAPE_PACE_S, 1) ** 4
    stiffness[ZOOM] = ZOOM_COST
    if rigid:
        stiffness[SCALE:ZOOM] = FIXED
    size = Term(np.ones((length, 1)), np.outer(spans, stiffness * basis.mass))
    size.weights[: len(pinned)] = FIXED
    centre = np.concatenate([pinned, wish.corrections[len(pinned) :]])

    speeds = np.where(np.arange(COUNT) == ZOOM, ZOOM_COST * ZOOM_PACE_S**2, 0) + wish.exact * TRACKING * usual**2
    speed = Term(np.column_stack([-1 / gaps, 1 / gaps]), np.outer(gaps / usual, speeds * basis.mass))

    before, after = 1 / gaps[:-1], 1 / gaps[1:]
    taps = np.column_stack([before, -before - after, after]) / (spans[1:-1, None] * usual)
    trust = np.minimum(shot.confidences[1:-1], shot.confidences[2:])[:, None]
    moves = basis.steps(np.zeros((length, COUNT)), shot.transforms) - wish.steps
    pan = np.hypot(*cv2.GaussianBlur(moves[:, :2] / gaps[:, None], (1, 0), PAN_WINDOW_S / usual).T) / FAST_PAN
    calm = 1 / (1 + (pan[1:] * pan[:-1]) ** 2)
    steadiness = TRACKING * (usual * smooth_s) ** 2 if wish.exact else calm * smooth_s**4
    acceleration = Term(taps, np.outer(spans[1:-1] * steadiness, basis.mass))

    def offsets(x: Array) -> list[Array]:
        """The camera's own share of each term. What could not be measured counts as none."""
        velocity = (basis.steps(x, shot.transforms) - wish.steps - np.diff(x, axis=0)) / gaps[:, None]
        change = np.diff(velocity, axis=0) / (spans[1:-1, None] * usual)
        return [-centre, velocity * (shot.confidences[1:, None] > 0), change * (trust > 0 if wish.exact else trust)]

    room = bounds.room.copy()
    room[: len(pinned)] = np.maximum(room[: len(pinned)], pinned @ bounds.limits.T + 1)
    return minimise([size, speed, acceleration], offsets, bounds.limits, room)
