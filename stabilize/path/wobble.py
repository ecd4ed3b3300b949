"""Taking out what no single warp can: each mesh node is moved onto the smoothed track of the point that it shows."""

import numpy as np
from numpy.typing import NDArray

from stabilize.core.geometry import PX
from stabilize.path.correction import Basis
from stabilize.path.shot import Shot

SMOOTH_FRAMES = 1.6  # sigma of the Gaussian window
REACH_FRAMES = 4
MOST = 2.0 * PX  # a larger local correction would bend faces
MOST_OVERALL = 0.75 * PX  # and so would a larger RMS over the frame
MOST_OF_SHAKE = 1.0  # wobble comes from shake, so with a still camera whatever moves is a subject, and is left alone


def shake(shot: Shot, basis: Basis) -> NDArray[np.float64]:
    """Return for each frame the mean square of the camera's acceleration, in pixels a frame a frame."""
    if shot.length < 3:
        return np.zeros(shot.length)
    steps = basis.steps(np.zeros((shot.length, len(basis.mass))), shot.transforms)
    return np.pad(np.diff(steps, axis=0) ** 2 @ basis.mass, 1, mode="edge")


def wobble(shot: Shot, index: int, shaken: NDArray[np.float64]) -> NDArray[np.float32]:
    """Return (rows, columns, 2): at each node of one source frame, where to sample instead."""
    nodes = shot.geometry.nodes
    first, last = max(index - REACH_FRAMES, 0), min(index + REACH_FRAMES, shot.length - 1)
    _, strayed = shot.follow(index, nodes.reshape(-1, 2), first, last)
    times = (shot.times_s[first : last + 1] - shot.times_s[index]) / (SMOOTH_FRAMES * shot.usual_s)
    field = -(line_fit(times) @ strayed.reshape(len(times), -1)).view(np.complex128)
    most = min(MOST, MOST_OF_SHAKE * PX * np.sqrt(shaken[first : last + 1].mean())) + 1e-9
    field /= np.sqrt(1 + (field.real**2 + field.imag**2) / most**2)
    field *= min(MOST_OVERALL / (np.linalg.norm(field) / np.sqrt(len(field)) + 1e-12), 1)
    return np.asarray(field.view(np.float64).reshape(nodes.shape), np.float32)


def line_fit(times: NDArray[np.float64]) -> NDArray[np.float64]:
    """The weights that give a Gaussian-weighted line's value at time 0: steady drift is kept, even at a shot's end."""
    window = np.exp(-0.5 * times**2) + 1e-6
    weights = window * (window @ times**2 - times * (window @ times))
    return np.asarray(weights / weights.sum())
