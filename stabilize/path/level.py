"""A level path: the camera's roll is held at its usual one, while the rest of the path is chosen as ever."""

import numpy as np

from stabilize.path.correction import Array
from stabilize.path.shot import Shot

USUAL_RATE = np.radians(0.1)  # a second: how quickly a long shot's usual roll may change, with the measurement's drift


def level_turns(shot: Shot, settled: Array) -> Array:
    """Return the angles (frames,) that turn each frame to the usual roll, going on from the `settled` ones."""
    rolls = np.arctan2(shot.transforms[:, 1, 0] - shot.transforms[:, 0, 1], shot.transforms[:, [0, 1], [0, 1]].sum(1))
    rolls = np.append(0, rolls[1:].cumsum())
    usual, last = np.median(rolls), len(settled) - 1
    if len(settled):
        so_far, most = rolls[last] + settled[last], USUAL_RATE * (shot.times_s - shot.times_s[last]).clip(0)
        usual = so_far + np.clip(usual - so_far, -most, most)
    return np.append(settled, (usual - rolls)[len(settled) :])
