"""How far a correction may zoom and deform the picture, and how quickly that may change."""

from functools import partial

import numpy as np

from stabilize.core.geometry import PX
from stabilize.core.rates import USUAL_FPS
from stabilize.options import Options
from stabilize.path.correction import (
    COUNT,
    ROTATION,
    SCALE,
    SHEAR,
    STRETCH,
    TILT_ACROSS,
    TILT_DOWN,
    ZOOM,
    Array,
    enlargement,
    similarity,
    zoomed,
)
from stabilize.path.need import solid
from stabilize.path.quadratic import Limits
from stabilize.path.shot import Shot

MAX_STRETCH = 0.024  # half the relative difference between the most and the least stretched direction
MAX_TILT = 0.12  # of the two perspective terms
SHAPE_RATE = 0.008  # the share by which the picture's width, height, shear or tilt may change in a usual frame
SOLID_S = 0.15  # each way, over which a scene is judged
CROP_ZOOM_RATE = 0.003  # a second
PERSPECTIVE = 0.7  # the most tilt that turning the camera gives, as a share of the shift: a view of 80 degrees
FRAMING_PLAY = 0.005  # the share by which a cropped picture's size may differ from its zoom's
READOUT = 1.0  # the longest that a rolling shutter takes, as a share of a frame's time


def bounds(shot: Shot, options: Options) -> list[Limits]:
    """Return all that the options ask of each frame's correction, the borders apart."""
    if options.zoom is not None:  # The scale has the play of `_framing`, which `sizes` would deny it.
        framing = [_framing(shot)] * (options.level is None)
        return [sizes(shot.length, np.inf), _fixed_zoom(shot.length, options.zoom), *framing]
    is_framed = options.borders == "crop" and options.path != "lock" and not options.is_steered
    return [sizes(shot.length, options.zoom_limit), *[_framing(shot)] * is_framed]


def sizes(length: int, max_zoom: float) -> Limits:
    """Return the limits on zoom and distortion."""
    angles = np.arange(8) * np.pi / 4
    rows = np.zeros((len(angles) + 5, COUNT))
    rows[:8, STRETCH], rows[:8, SHEAR] = np.cos(angles), np.sin(angles)
    rows[8:12, TILT_ACROSS], rows[8:12, TILT_DOWN] = np.cos(angles[::2]), np.sin(angles[::2])
    rows[-1, [ZOOM, SCALE]] = 1, -1
    room = np.array([MAX_STRETCH] * 8 + [MAX_TILT] * 4 + [1 - 1 / max_zoom + 1e-5]) / PX

    def true_sides(x: Array) -> Array:
        return np.column_stack([x @ rows[:-1].T, (1 - 1 / enlargement(x)) / PX])

    return Limits(rows, np.tile(room, (length, 1)), true_sides=true_sides)


def _fixed_zoom(length: int, zoom: float) -> Limits:
    """Return the limits that leave the zoom one value."""
    return Limits(np.outer([1, -1], np.eye(COUNT)[ZOOM]), np.tile([1, -1], (length, 1)) * zoomed(zoom)[ZOOM])


def _framing(shot: Shot) -> Limits:
    """Return the limits that keep the scale from breathing in the place of a steady zoom.

    They are on the picture's length along its rows, which a rolling shutter leaves alone.
    """
    row = np.zeros(COUNT)
    row[[SCALE, STRETCH]] = 1, -1 if shot.geometry.is_portrait else 1
    return Limits(np.array([row, -row]), np.full((shot.length, 2), FRAMING_PLAY / PX))


def rates(shot: Shot, steps: Array, leans: Array, *, holds_framing: bool) -> list[Limits]:
    """Return the limits on the change of shape over one frame and over two, given the camera's steps.

    A face that narrows within a frame or two is seen at once. Only a rolling shutter truly deforms the picture so
    quickly, as far as the camera's speed changes, and never along its rows. A lens that is jolted does change the
    scale and change it back, so a solid scene may take two frames' allowance in one. Any other scene gets half the
    allowance, and none for the perspective of a turning camera. `leans` are as `_true_sizes` takes them.
    """
    rows, trust = np.zeros((6, COUNT)), solid(shot, SOLID_S)[1:, None]
    rows[:2, SCALE], rows[:2, ZOOM], rows[:2, STRETCH] = 1, -1, (1, -1)  # width and height
    rows[np.arange(2, 6), [SHEAR, TILT_ACROSS, TILT_DOWN, ZOOM]] = 1
    usual = np.minimum(shot.gaps_s * USUAL_FPS, 1)[:, None] * SHAPE_RATE / PX * (1 + trust) / 2
    room = np.tile(usual, len(rows))
    jolts = np.abs(np.diff(np.pad(steps[:, :3], [(1, 1), (0, 0)], mode="edge"), axis=0))
    skews = READOUT * np.maximum(jolts[:-1], jolts[1:]) / (2 * min(shot.geometry.extent))
    if shot.geometry.is_portrait:
        room[:, 2] += skews[:, 1] / 2
    else:
        room[:, 1] += skews[:, 1]
        room[:, 2] += skews[:, 0] / 2
    room[:, 3:5] += trust * (skews[:, 2:] + PERSPECTIVE * np.abs(steps[:, :2]))
    if holds_framing:
        room[:, -1] = shot.gaps_s * CROP_ZOOM_RATE / PX
    in_two = (room[1:] + room[:-1])[:, :2]
    room[:, :2] += trust * usual
    each = Limits(np.vstack([rows, -rows]), np.hstack([room, room]), 1)
    pairs = Limits(np.vstack([rows[:2], -rows[:2]]), np.hstack([in_two, in_two]), 2, partial(_true_sizes, leans))
    return [each, pairs][: shot.length - 1]


def _true_sizes(leans: Array, x: Array) -> Array:
    """Return the width and the height, and their negatives. A turn changes them too, most of all with a shear.

    `leans` (frames, 2) are the shears that the local correction adds: across for each unit down, and the reverse.
    """
    stretch = (x[:, STRETCH] + 1j * x[:, SHEAR]) * PX
    sizes = np.abs(np.column_stack([similarity(x) + stretch, similarity(x) - stretch])) / PX
    sizes += leans * np.outer(x[:, ROTATION], (1, -1))
    return np.hstack([sizes, -sizes])
