"""Taking out what no single warp can: each mesh node is moved onto the smoothed track of the point that it shows."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from stabilize.core.geometry import PX
from stabilize.core.rates import USUAL_FPS
from stabilize.path.correction import Array, Basis
from stabilize.path.optics import Optics
from stabilize.path.shot import INVERSIONS, Shot

SMOOTH_S = 0.053  # sigma of the Gaussian window, at the usual rate or above
ROWS_SMOOTH_S = 0.12  # and of the one for a rolling shutter's part
SHUTTER = (0.3, 0.8)  # the rows' jitter over that of the rest, at which they are freed of the limits below, and fully
MOST_OF_JITTER = 4.0  # the rows' largest correction, in their usual accelerations
JUDGED_STEP = 5  # nodes
REACH = 2.5  # sigmas
MOST_PX = 2.0  # a larger local correction would bend faces
MOST_OVERALL = 0.75 * PX  # and so would a larger RMS over the frame
MOST_WIDENING = 0.002  # of the whole picture, or faces would pump


def shake(shot: Shot, steps: Array, basis: Basis) -> Array:
    """Return for each frame the mean square of the camera's acceleration, in pixels a usual frame, squared."""
    if shot.length < 3:
        return np.zeros(shot.length)
    return np.pad(np.diff(steps, axis=0) ** 2 @ basis.mass, 1, mode="edge") * max(shot.fps / USUAL_FPS, 1) ** 2


def wobble(shot: Shot, index: int, shaken: Array, optics: Optics, number: int) -> NDArray[np.float32]:
    """Return (rows, columns, 2): at each node of a source frame, the shot's `number`th, where to sample instead."""
    nodes, (first, last, shares) = shot.geometry.nodes, window(shot, index, SMOOTH_S)
    points, (start, end, wide) = nodes.reshape(-1, 2), window(shot, index, ROWS_SMOOTH_S)
    strayed = shot.follow(index, points, first, last)[1]
    rows: NDArray[np.float32] = np.zeros(nodes.shape, np.float32)
    if optics.readout or any(motion.curve is not None for motion in shot.motions[start + 1 : end + 1]):
        stiff = shot.follow(index, points, start, end, stiff=True)[1]
        near = stiff[first - start : last + 1 - start]
        smoothed = np.tensordot(wide, stiff, 1)
        share = min(_shutter_share(near, strayed - near), _lasting_share(stiff, smoothed))
        strayed -= share * near
        centre = np.subtract(*shot.follow(index, np.zeros((1, 2)), start, end))[:, 0]
        speed = -wide @ np.gradient(centre, axis=0) / np.mean(shot.gaps_s[start:end] * shot.fps)
        rows = onward = optics.lean(number, speed) - (share * smoothed).reshape(nodes.shape).astype(np.float32)
        for _ in range(INVERSIONS):
            rows = shot.geometry.sample(onward, nodes + rows)
        rows -= optics.bend(number, -share * wide @ centre)  # The planner adds all of the lens's part.
    field = limited(-np.tensordot(shares, strayed, 1), float(np.sqrt(shaken[first : last + 1].mean())), PX)
    widening = points[:, 0] @ field[:, 0] / (points[:, 0] @ points[:, 0])
    field[:, 0] -= points[:, 0] * (widening - np.clip(widening, -MOST_WIDENING, MOST_WIDENING))
    field *= min(MOST_OVERALL / (np.linalg.norm(field) / np.sqrt(len(field)) + 1e-12), 1)
    return np.asarray(rows + field.reshape(nodes.shape), np.float32)


def _shutter_share(rows: Array, rest: Array) -> float:
    """Return how far to believe that the rows' tracks are a shutter's. A subject leaves as much that fits no row."""
    if len(rows) < 3:
        return 0.0
    own, other = (np.abs(np.diff(tracks[:, ::JUDGED_STEP], 2, axis=0)).mean() for tracks in (rows, rest))
    return float(np.interp(own / (other + 1e-9), SHUTTER, (0, 1)))


def _lasting_share(tracks: Array, correction: Array) -> float:
    """Return the share of the rows' correction that their usual jitter accounts for.

    Jello goes on from frame to frame. Rows that start or stop moving once have been taken over by a subject.
    """
    if len(tracks) < 3:
        return 0.0
    usual = np.median(np.abs(np.diff(tracks[:, ::JUDGED_STEP], 2, axis=0)).max(axis=(1, 2)))
    return float(min((MOST_PX * PX + MOST_OF_JITTER * usual) / (np.abs(correction).max() + 1e-9), 1))


def window(shot: Shot, index: int, sigma_s: float = SMOOTH_S) -> tuple[int, int, Array]:
    """Return the first and last of the frames that smooth a frame's local motion, and each one's share."""
    sigma_s *= max(USUAL_FPS / shot.fps, 1)
    reach = round(REACH * sigma_s * shot.fps)
    first, last = max(index - reach, 0), min(index + reach, shot.length - 1)
    return first, last, line_fit((shot.times_s[first : last + 1] - shot.times_s[index]) / sigma_s)


def limited(field: NDArray[Any], shake_px: float, pixel: float) -> NDArray[Any]:
    """Return local corrections (..., 2), eased down to what bends no face. `pixel` is one of 640, in their units.

    Wobble comes from shake. With a still camera whatever moves is a subject, and is left alone.
    """
    most = min(MOST_PX, shake_px) * pixel + 1e-9
    return np.asarray(field / np.sqrt(1 + (field[..., :1] ** 2 + field[..., 1:] ** 2) / most**2))


def line_fit(times: Array) -> Array:
    """The weights that give a Gaussian-weighted line's value at time 0: steady drift is kept, even at a shot's end."""
    window = np.exp(-0.5 * times**2) + 1e-6
    weights = window * (window @ times**2 - times * (window @ times))
    return np.asarray(weights / weights.sum())
