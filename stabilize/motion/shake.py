"""Telling shake from a move that was meant. A pan, a zoom or a scroll goes one way; shake keeps turning back.

A running median passes whatever goes one way unchanged, however abruptly it starts and stops. What the median does
not pass is therefore shake.
"""

from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from stabilize.core.rates import USUAL_FPS, frames_in

Array = NDArray[np.float64]

QUICK_S = 0.2  # a move that turns back within this time is shake
LEAST_TURN_PX = 0.25
TURN_OF_TRAVEL = 0.02  # a pan that ends and comes back turns by less than this share of its travel in a second
LEAST_TREMOR_PX = 0.05  # a usual frame
TREMOR_OF_SPEED = 0.01
TREMOR_OF_NOISE = 0.25  # of one region's: the whole frame's measurement is far better
TREMOR_SHARE = 0.3  # of a second's frames


def turns_back(steps_px: Array, fps: float) -> NDArray[np.bool_]:
    """Return for each of the steps (frames, axes) whether the path turns back quickly there."""
    path = steps_px.cumsum(axis=0)
    turn = np.abs(path - np.median(around(path, frames_in(QUICK_S, fps)), axis=-1))
    travel = np.ptp(around(path, frames_in(0.5, fps)), axis=-1)
    return np.asarray((turn > LEAST_TURN_PX + TURN_OF_TRAVEL * travel).any(axis=1))


def trembles(steps_px: Array, noise_px: Array, fps: float) -> NDArray[np.bool_]:
    """Return for each step whether the speed is uneven all around it, as in a hand-held pan."""
    steps = steps_px * max(fps / USUAL_FPS, 1)
    tremor = np.abs(steps - np.median(around(steps, frames_in(QUICK_S / 2, fps)), axis=-1))
    uneven = tremor > LEAST_TREMOR_PX + TREMOR_OF_SPEED * np.abs(steps) + TREMOR_OF_NOISE * noise_px[:, None]
    return np.asarray(around(uneven.any(axis=1), frames_in(0.5, fps), "reflect").mean(axis=-1) > TREMOR_SHARE)


def around(values: NDArray[Any], reach: int, ends: Any = "edge") -> NDArray[Any]:
    """Return each entry of the first axis with its neighbours within `reach`, along a new last axis."""
    padded = np.pad(values, [(reach, reach)] + [(0, 0)] * (values.ndim - 1), mode=ends)
    return sliding_window_view(padded, 2 * reach + 1, axis=0)
