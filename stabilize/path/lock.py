"""The locked path: a camera that does not move at all, for as long as the real one stays near."""

import numpy as np

from stabilize.core.rates import frames_in
from stabilize.motion.shake import around
from stabilize.path.correction import COUNT, STRETCH, ZOOM, Array, Basis, zoomed
from stabilize.path.shot import Shot
from stabilize.path.smooth import TargetPath

TRAVEL_S = 2.0  # each way
SWAY_S = 0.5  # each way: what comes back within this time is no travel
TRAVEL_PX = (35.0, 115.0)  # beyond the zoom's room: from which the lock loosens, and at which it has let go


def locked(shot: Shot, steps: Array, basis: Basis, max_zoom: float) -> TargetPath:
    """Return a path at rest. Where the camera travels, it is not held, and so follows as the smooth path does."""
    moves = np.pad(steps[:, :STRETCH] * np.sqrt(basis.mass[:STRETCH]), [(1, 0), (0, 0)])
    path = around(moves.cumsum(axis=0), frames_in(SWAY_S, shot.fps)).mean(axis=-1)
    travel = np.linalg.norm(np.ptp(around(path, frames_in(TRAVEL_S, shot.fps)), axis=-1), axis=1)
    return TargetPath(
        np.zeros((shot.length, COUNT)), 0 * steps, np.interp(travel - zoomed(max_zoom)[ZOOM], TRAVEL_PX, (1, 0))
    )
