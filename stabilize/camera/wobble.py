"""Taking out what no single warp can: each mesh node is moved onto the smoothed track of the point that it shows."""

import numpy as np
from numpy.typing import NDArray

from stabilize.camera.correction import Basis
from stabilize.camera.shot import Shot
from stabilize.camera.view import PX

SMOOTH_FRAMES = 2.0  # sigma of the Gaussian window
REACH_FRAMES = 5
MOST = 2.0 * PX  # a larger local correction would bend faces
MOST_OF_SHAKE = 1.0  # wobble comes from shake, so with a still camera whatever moves is a subject, and is left alone


def wobble(shot: Shot, basis: Basis) -> NDArray[np.float32]:
    """Return (frames, rows, columns, 2): at each node of each source frame, where to sample instead."""
    nodes = shot.view.nodes
    fields = np.zeros((shot.length, *nodes.shape), np.float32)
    if shot.length < 3 or not shot.residuals.any():
        return fields
    sigma_s = SMOOTH_FRAMES * float(np.median(shot.gaps_s))
    steps = basis.steps(np.zeros((shot.length, len(basis.mass))), shot.transforms)
    shake = np.pad(np.diff(steps, axis=0) ** 2 @ basis.mass, 1, mode="edge")
    for index in range(shot.length):
        first, last = max(index - REACH_FRAMES, 0), min(index + REACH_FRAMES, shot.length - 1)
        _, strayed = shot.follow(index, nodes.reshape(-1, 2), first, last)
        times = (shot.times_s[first : last + 1] - shot.times_s[index]) / sigma_s
        field = -(line_fit(times) @ strayed.reshape(len(times), -1)).reshape(-1, 2)
        most = min(MOST, MOST_OF_SHAKE * PX * np.sqrt(shake[first : last + 1].mean())) + 1e-9
        field /= np.sqrt(1 + (field * field).sum(axis=1, keepdims=True) / most**2)
        fields[index] = field.reshape(nodes.shape)
    return fields


def line_fit(times: NDArray[np.float64]) -> NDArray[np.float64]:
    """The weights that give a Gaussian-weighted line's value at time 0: steady drift is kept, even at a shot's end."""
    window = np.exp(-0.5 * times**2) + 1e-6
    weights = window * (window @ times**2 - times * (window @ times))
    return np.asarray(weights / weights.sum())
