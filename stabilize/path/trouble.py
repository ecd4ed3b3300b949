"""Where planning had to give way, for the report."""

import numpy as np
from numpy.typing import NDArray

from stabilize.core.rates import frames_in
from stabilize.motion.shake import around
from stabilize.path.correction import Array, Basis, similarity
from stabilize.path.need import path_jitter
from stabilize.path.plan import Reason
from stabilize.path.quadratic import Limits
from stabilize.path.shot import Shot

TOUCHING_PX = 0.3  # of the limits
PRESSED_S = 0.25  # each way: the path is bent this far from where it touches them
VISIBLE_PX = 0.5  # of the path's own jitter
VISIBLE_TURN = np.radians(1)


def first_reasons(reasons: dict[Reason, NDArray[np.bool_]]) -> list[Reason | None]:
    """Return for each frame the first of the reasons that holds there, if any does."""
    names = [*reasons, None]
    return [names[[*holding, True].index(True)] for holding in zip(*reasons.values(), strict=True)]


def askew(corrections: Array, turns: Array | None) -> NDArray[np.bool_]:
    """Return for each frame whether it falls visibly short of the turn that would level it, if there is one."""
    if turns is None:
        return np.zeros(len(corrections), bool)
    return np.asarray(np.abs(np.angle(similarity(corrections)) - turns) > VISIBLE_TURN)


def pressed(shot: Shot, basis: Basis, corrections: Array, borders: Limits) -> NDArray[np.bool_]:
    """Return for each frame whether the borders have kept visible shake in the path."""
    touching = (borders.room_about(corrections) - corrections @ borders.rows.T).min(axis=1) < TOUCHING_PX
    reach = frames_in(PRESSED_S, shot.fps)
    shaken = around(path_jitter(shot, basis, corrections), reach).mean(axis=-1) > VISIBLE_PX
    return np.asarray(around(touching, reach).any(axis=-1) & shaken)
