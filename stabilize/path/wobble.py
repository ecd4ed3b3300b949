"""Taking out what no single warp can: each mesh node is moved onto the smoothed track of the point that it shows."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from stabilize.core.geometry import PX, Geometry
from stabilize.core.rates import USUAL_FPS
from stabilize.motion.tracks import INVERSIONS, Floats
from stabilize.path.correction import Array, Basis
from stabilize.path.optics import Optics
from stabilize.path.shot import Shot

SMOOTH_S = 0.053  # sigma of the Gaussian window, at the usual rate or above
ROWS_SMOOTH_S = 0.14  # and of the one for a rolling shutter's part
SHUTTER = (0.2, 0.6)  # the rows' jitter over that of the rest, at which they are freed of the limits below, and fully
ROWS_MOST = 1.5 * PX  # a row's largest correction, beyond what the camera's shake explains by its lens and readout,
MOST_OF_JITTER = 2.0  # and beyond so many of the rows' usual accelerations
ROW_STEP = 4  # nodes: a row moves as one, so few of its points need following
REACH = 2.5  # sigmas
MOST_PX = 2.0  # a larger local correction would bend faces
MOST_OVERALL = (0.75 * PX, 1.0 * PX)  # and so would a larger RMS over the frame; in a solid scene, the second
MOST_WIDENING = 0.002  # of the whole picture, or faces would pump


def shake(shot: Shot, steps: Array, basis: Basis) -> Array:
    """Return for each frame the mean square of the camera's acceleration, in pixels a usual frame, squared."""
    if shot.length < 3:
        return np.zeros(shot.length)
    return np.pad(np.diff(steps, axis=0) ** 2 @ basis.mass, 1, mode="edge") * max(shot.fps / USUAL_FPS, 1) ** 2


def wobble(shot: Shot, index: int, shaken: Array, optics: Optics, number: int, solid: float) -> Floats:
    """Return (rows, columns, 2): at each node of a source frame, the shot's `number`th, where to sample instead.

    The rows are corrected only as far as the scene is `solid`: a subject that fills them is no shutter.
    """
    geometry, (first, last, shares) = shot.geometry, window(shot, index, SMOOTH_S)
    nodes, (start, end, wide) = geometry.nodes, window(shot, index, ROWS_SMOOTH_S)
    strayed, shaken = _strayed(shot, index, nodes, first, last), shaken[first : last + 1]
    field, rows = -_mixed(shares, strayed), np.zeros(nodes.shape, np.float32)
    is_curved = any(motion.curve is not None for motion in shot.motions[start + 1 : end + 1])
    if optics.readout or (solid and is_curved):
        along = -3 if shot.turned[start : end + 1].mean() > 0.5 else -2  # the axis that a row runs along
        few = np.arange(0, nodes.shape[along], ROW_STEP)
        stiff = _strayed(shot, index, nodes.take(few, along), start, end, stiff=True)
        near, smoothed = stiff[first - start : last + 1 - start], _mixed(wide, stiff)
        share = float(min(_shutter_share(near, strayed.take(few, along) - near), solid))
        explained = np.sqrt(shaken.max()) * PX * ((optics.readout or 0) + bool(optics.lens))
        most = float(ROWS_MOST + explained + MOST_OF_JITTER * _usual_jolt(stiff, along))
        each = np.minimum(most / (np.abs(smoothed.view(np.complex64)).max(axis=along, keepdims=True) + 1e-9), share)
        field += geometry.at_nodes(each * _mixed(shares, near))
        rows, centre = geometry.at_nodes(each * -smoothed), np.zeros(2)
        if optics.readout or optics.lens:
            centre, speed = _camera(shot, index, start, wide)
            rows += optics.lean(number, speed)
        rows = _inverted(rows, geometry) - optics.bend(number, -share * centre)  # The planner adds the lens's part.
    return rows + _gentle(limited(field, float(np.sqrt(shaken.mean())), PX), nodes[0, :, 0], solid)


def _gentle(field: Floats, x: Array, solid: float) -> Floats:
    """Return a field that neither widens the whole picture, nor bends much of it."""
    widening = float((field[..., 0] @ x).sum() / len(field) / (x @ x))
    field[..., 0] -= x * (widening - min(max(widening, -MOST_WIDENING), MOST_WIDENING))
    overall = np.sqrt(2 * np.vdot(field, field) / field.size) + 1e-12
    return field * np.float32(min(np.interp(solid, (0, 1), MOST_OVERALL) / overall, 1))


def _strayed(shot: Shot, index: int, points: Array, first: int, last: int, *, stiff: bool = False) -> Floats:
    return shot.follow(index, points.reshape(-1, 2), first, last, stiff=stiff)[1].reshape(-1, *points.shape)


def _mixed(shares: Array, fields: Floats) -> Floats:
    return np.asarray(shares.astype(np.float32) @ fields.reshape(len(shares), -1)).reshape(fields.shape[1:])


def _camera(shot: Shot, index: int, first: int, shares: Array) -> tuple[Array, Array]:
    """Return where the transforms alone take the centre on average over a window, and its move in a usual frame."""
    last = first + len(shares) - 1
    track = np.subtract(*shot.follow(index, np.zeros((1, 2)), first, last))[:, 0]
    steps = track[1:] - track[:-1]
    speeds = np.concatenate([steps[:1], (steps[1:] + steps[:-1]) / 2, steps[-1:]])
    return shares @ track, -shares @ speeds * len(steps) / ((shot.times_s[last] - shot.times_s[first]) * shot.fps)


def _inverted(onward: Floats, geometry: Geometry) -> Floats:
    """Turn a field at the corrected points into one at the nodes of the source."""
    field = onward
    for _ in range(INVERSIONS):
        field = geometry.sample(onward, geometry.nodes + field)
    return field


def _shutter_share(rows: Floats, rest: Floats) -> float:
    """Return how far to believe that the rows' tracks are a shutter's. A subject leaves as much that fits no row."""
    if len(rows) < 3:
        return 0.0
    return float(np.interp(np.abs(_jolts(rows)).sum() / (np.abs(_jolts(rest)).sum() + 1e-9), SHUTTER, (0, 1)))


def _usual_jolt(tracks: Floats, along: int) -> float:
    """Return the acceleration of a usual row in a usual frame.

    Jello is in every row and every frame. Rows that alone start or stop moving have been taken over by a subject.
    """
    if len(tracks) < 3:
        return 0.0
    rows = np.sort(np.abs(_jolts(tracks).view(np.complex64)).sum(axis=along), axis=None)
    return float(rows[len(rows) // 2]) / tracks.shape[along]


def _jolts(tracks: Floats) -> Floats:
    steps = tracks[1:] - tracks[:-1]
    return steps[1:] - steps[:-1]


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
    most = float(min(MOST_PX, shake_px)) * pixel + 1e-9
    moves = field.view(np.result_type(field, 1j))
    return np.asarray(moves * (most / np.sqrt(most**2 + np.abs(moves) ** 2))).view(field.dtype)


def line_fit(times: Array) -> Array:
    """The weights that give a Gaussian-weighted line's value at time 0: steady drift is kept, even at a shot's end."""
    window = np.exp(-0.5 * times**2) + 1e-6
    weights = window * (window @ times**2 - times * (window @ times))
    return np.asarray(weights / weights.sum())
