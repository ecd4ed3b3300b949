"""What planning hands to rendering."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from stabilize.core.frames import Layout
from stabilize.core.homography import Matrix
from stabilize.core.rates import frames_in
from stabilize.motion.record import Motion
from stabilize.options import Options

DONOR_REACH_S = 0.5
MOST_DONOR_FRAMES = 60
MAX_GAIN = 1.6  # either way, by which a donor's exposure is matched
FILL_BYTES = 500e6  # the most that the frames held as donors may take

Reason = Literal["lost track", "lost subject", "left alone", "no shake", "lock let go", "corrected less"]
Mesh = NDArray[np.float64]
"""At each of `Geometry.nodes`, where to sample a frame, in unit coordinates."""


@dataclass(frozen=True)
class Plan:
    """How to render one frame."""

    motion: Motion
    correction: Matrix  # the homography within `mesh`
    mesh: Mesh
    donors: tuple[tuple[int, Mesh], ...] = ()  # how many frames later each one is, and its mesh
    zoom: float = 1.0
    jitter_px: tuple[float, float] = (0.0, 0.0)  # as it was, and as it is expected to be
    trouble: Reason | None = None
    lens_degrees: float | None = None  # the field of view of the fisheye that it allows for
    readout: float | None = None  # and the share of a frame's time that a rolling shutter takes

    @property
    def is_left_alone(self) -> bool:
        """Whether the frame has no shake, or none that could be corrected."""
        return self.trouble in ("left alone", "no shake")


def donor_reach(layout: Layout, fps: float, options: Options) -> int:
    """Return how many frames away a donor may be."""
    if options.borders != "fill":
        return 0
    affordable = int(FILL_BYTES / layout.frame_bytes / 2)
    return min(frames_in(DONOR_REACH_S, fps), MOST_DONOR_FRAMES, affordable)
