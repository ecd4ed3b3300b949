"""Frame rates: turning times into frames, and uneven timestamps into the gaps that they stand for."""

import numpy as np
from numpy.typing import NDArray

CLOCK_ERROR = 0.1  # of a frame's duration: less is a rounded or jittery timestamp, not a change of rate
SHORTEST_GAP = 0.25  # of the usual duration
USUAL_FPS = 30.0  # the rate that constants "a frame" are for


def frames_in(seconds: float, fps: float) -> int:
    """Return the frames in a span. A slow clip gets as many as at the usual rate, since evidence comes in frames."""
    return max(round(seconds * max(fps, USUAL_FPS)), 1)


def frame_share(fps: float) -> float:
    """Return a frame's duration as a share of the usual one, and 1 at most."""
    return min(USUAL_FPS / fps, 1.0)


def regular_gaps(gaps_s: NDArray[np.float64]) -> NDArray[np.float64]:
    """Return the gaps between frames without their clock's error."""
    median = np.median(gaps_s)
    near = np.abs(gaps_s / median - 1) < CLOCK_ERROR
    usual = gaps_s[near].mean() if near.any() else median
    frames = gaps_s / usual
    frames = np.where(np.abs(frames - frames.round()) < CLOCK_ERROR, frames.round(), frames)
    return np.asarray(np.maximum(frames, SHORTEST_GAP) * usual)
