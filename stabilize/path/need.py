"""Where to leave the picture alone: where there is no shake, and where correcting it would not lower the jitter."""

import numpy as np

from stabilize.core.geometry import PX
from stabilize.core.rates import frames_in
from stabilize.motion.shake import around, trembles, turns_back
from stabilize.path.correction import STRETCH, Array, Basis, enlargement
from stabilize.path.shot import Shot

SHAKE_REACH_S = 1.5  # the path is smoothed this far to either side of any shake
FADE_S = 0.3
JUDGED_S = 0.25  # each way
JITTER_FLOOR_PX = 0.1
BLURRING = 0.1  # of the jitter, is left even of a solid scene
LOOSE_PX = (0.5, 1.0)  # with so much more left, parts of the picture begin to go their own ways, and clearly do
SHOWN = 0.9  # in such a picture, the most of the jitter that undoing a real shake leaves
STRONG_WAVES = 1.5 * PX
VIBRATING = (0.5, 0.8)  # the shares of frames with those at which a vibration begins to be believed, and is
BREAK = 2.5  # times the jitter that is seen
HARM = (0.0, 0.3)  # the shares of added jitter at which a method's correction starts to fade, and is gone


def shaking(shot: Shot, steps: Array, basis: Basis) -> Array:
    """Return for each frame, from 0 to 1, whether the camera shakes near it."""
    known = np.flatnonzero(shot.confidences[1:])
    if len(known) < 3:
        return np.ones(shot.length)
    moves = steps[known, :STRETCH] * np.sqrt(basis.mass[:STRETCH]) * (shot.usual_s / shot.gaps_s[known])[:, None]
    noise = np.median(around(_jitters(shot)[known, 1], frames_in(JUDGED_S, shot.fps)), axis=-1)
    shaken = np.zeros(shot.length)
    shaken[known] = turns_back(moves, shot.fps) | trembles(moves, noise, shot.fps)
    # A measurement that drifts with snow, or hops between two layers, turns back too. But the regions do not show it.
    before, after = _usual_jitters(shot)
    shaken *= (after < np.maximum(SHOWN * before, LOOSE_PX[0])) & (helping(shot) > 0.5)
    return _faded(around(shaken, frames_in(SHAKE_REACH_S, shot.fps)).max(axis=-1), shot)


def helping(shot: Shot) -> Array:
    """Return for each frame, from 0 to 1, whether undoing the transforms lowers the jitter that the regions show."""
    before, after = _usual_jitters(shot)
    helps = np.interp((after - before) / (before + JITTER_FLOOR_PX), HARM, (1, 0))
    return _faded(around(helps, frames_in(FADE_S, shot.fps)).min(axis=-1), shot)


def unbroken(shot: Shot) -> Array:
    """Return for each frame, from 0 to 1, whether no frame near it has a jolt that only the transforms show."""
    before, after = _jitters(shot).T
    whole = after < BREAK * (np.maximum(_usual_jitters(shot)[0], before) + JITTER_FLOOR_PX)
    return _faded(around(whole, frames_in(FADE_S, shot.fps)).min(axis=-1), shot)


def solid(shot: Shot, reach_s: float) -> Array:
    """Return for each frame, from 0 to 1, whether the picture moves as one body in most frames within reach."""
    left = around(_jitters(shot) @ [-BLURRING, 1], frames_in(reach_s, shot.fps), "reflect")
    return _faded(np.interp(np.median(left, axis=-1), LOOSE_PX, (1, 0)), shot)


def vibrating(shot: Shot, reach_s: float) -> Array:
    """Return for each frame, from 0 to 1, whether nearly all frames within reach have strong jello.

    That shears every region, so a solid scene does not seem to be one.
    """
    strong = np.array([motion.waves is not None and motion.waves[0] > STRONG_WAVES for motion in shot.motions])
    return np.interp(around(strong, frames_in(reach_s, shot.fps), "reflect").mean(axis=-1), VIBRATING, (0, 1))


def jitter_left(shot: Shot, basis: Basis, corrections: Array) -> Array:
    """Return the jitter that each frame is expected to show once corrected, in pixels; 0 where that is not known."""
    return np.asarray(np.hypot(path_jitter(shot, basis, corrections), _jitters(shot)[:, 1]) * enlargement(corrections))


def path_jitter(shot: Shot, basis: Basis, corrections: Array) -> Array:
    """Return for each frame the corrected camera's acceleration, in pixels of the source."""
    speeds = basis.steps(corrections, shot.transforms) * (shot.usual_s / shot.gaps_s)[:, None]
    measured = np.minimum(shot.confidences[1:-1], shot.confidences[2:]) > 0
    return np.pad(np.sqrt((np.diff(speeds, axis=0) + shot.missed[1:-1]) ** 2 @ basis.mass) * measured, 1)


def _jitters(shot: Shot) -> Array:
    return np.array([np.zeros(2) if motion.jitter_px is None else motion.jitter_px for motion in shot.motions])


def _usual_jitters(shot: Shot) -> Array:
    """Return (2, frames): the regions' mean jitter around each frame, as it is and less the transforms'."""
    return np.asarray(around(_jitters(shot), frames_in(JUDGED_S, shot.fps), "reflect").mean(axis=-1).T)


def _faded(shares: Array, shot: Shot) -> Array:
    window = np.hanning(2 * frames_in(FADE_S, shot.fps) + 1)
    return np.asarray(around(shares, len(window) // 2) @ window / window.sum())
