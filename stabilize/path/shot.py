"""A stretch of one shot as arrays, and following points of the scene through it."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from stabilize.core.geometry import Geometry
from stabilize.core.rates import regular_gaps
from stabilize.motion.record import Motion
from stabilize.motion.shake import around
from stabilize.motion.tracks import tracks
from stabilize.path.correction import COUNT

FOCUS_S = 0.07  # sigma of its smoothing
GAP_NEIGHBOURS = 4  # each way
GAP_DOUBT = 1.5  # times the shake of those neighbours, for a move to overrule a timestamp after a shot's start
HANDOVER = 1.5  # times the jitter that the regions show, for a jolt that they do not show to be one
SLOWEST_FPS = 15.0  # a slower clip, such as a timelapse, is planned as if it played at this rate


class Shot:
    """Consecutive frames that are not hidden, at least two. The first one's motion is not used."""

    def __init__(self, motions: Sequence[Motion], geometry: Geometry) -> None:
        self.geometry, self.length = geometry, len(motions)
        self.transforms = np.array([motion.transform for motion in motions])
        self.inverses = np.linalg.inv(self.transforms)
        self.confidences = np.array([motion.confidence for motion in motions])
        self.motions = motions
        self.residuals = self.stacked([motion.residual for motion in motions])
        self.gaps_s = _borne_out(
            regular_gaps(np.diff([motion.time_s for motion in motions])),
            self.transforms[1:, :2, 2],
            motions[0].kind == "first",
        )
        self.gaps_s /= max(float(np.median(self.gaps_s)) * SLOWEST_FPS, 1)
        self.usual_s = float(np.median(self.gaps_s))
        self.fps = 1 / self.usual_s
        self.times_s = np.concatenate([[0], self.gaps_s.cumsum()])

    @cached_property
    def missed(self) -> NDArray[np.float64]:
        """(frames, 9): the acceleration that the regions show beyond that of the transforms."""
        missed = np.zeros((self.length, COUNT))
        for row, motion in zip(missed, self.motions, strict=True):
            if motion.missed_px is not None:
                row[: len(motion.missed_px)] = motion.missed_px
        return missed

    def without_handovers(self, steps: NDArray[np.float64]) -> NDArray[np.float64]:
        """Return steps (frames - 1, 9) less the jolts by which measuring went over to a passing lorry, and back."""
        seen = np.array([0 if motion.jitter_px is None else motion.jitter_px[0] for motion in self.motions])
        jolts = self.missed * (np.hypot(*self.missed[:, :2].T) > HANDOVER * seen)[:, None]
        return steps + jolts[:-1].cumsum(axis=0)

    @cached_property
    def focus(self) -> NDArray[np.float64]:
        """(frames, 2): the middle of the detail by which a viewer sees motion."""
        found = np.array([np.zeros(2) if motion.focus is None else motion.focus for motion in self.motions])
        return np.asarray(cv2.GaussianBlur(found, (1, 0), FOCUS_S * self.fps), np.float64)

    @cached_property
    def curves(self) -> NDArray[np.float32]:
        return self.stacked([motion.curve for motion in self.motions])

    @cached_property
    def turned(self) -> NDArray[np.bool_]:
        """(frames,): whether each one's curve goes column by column, and not row by row."""
        return np.asarray((self.curves[:, :, 0, 0] != self.curves[:, :, -1, 0]).any(axis=1))

    @cached_property
    def thumbnails(self) -> NDArray[np.uint8]:
        return np.array([motion.thumbnail for motion in self.motions])

    def follow(
        self, index: int, points: NDArray[Any], first: int, last: int, *, stiff: bool = False
    ) -> tuple[NDArray[Any], NDArray[Any]]:
        """Follow (count, 2) points of frame `index` through frames `first` to `last`.

        Returns two arrays (frames, count, 2): where they are, and how much of the way there was residual motion.
        If `stiff`, only the residuals' curves count.
        """
        points, fields = np.ascontiguousarray(points, np.float32), self.curves if stiff else self.residuals
        return tracks(points, index, first, last, self.transforms, self.inverses, fields, self.geometry.limit)

    def stacked(self, fields: Sequence[NDArray[np.floating] | None]) -> NDArray[np.float32]:
        """Return fields at the nodes as one array, with zeros for those that are missing."""
        none = np.zeros(self.geometry.nodes.shape, np.float32)
        return np.array([none if field is None else field for field in fields], np.float32)


def _borne_out(gaps_s: NDArray[np.float64], moves: NDArray[np.float64], is_start: bool) -> NDArray[np.float64]:
    """Return the gaps, less each lone long one across which the picture moved no further than usual.

    A camera that is starting up stamps frames late without having dropped any. Keeping to its clock would add a jump.
    """
    usual_s = np.median(around(gaps_s, GAP_NEIGHBOURS, "reflect"), axis=-1)
    speed = np.median(around(moves / gaps_s[:, None], GAP_NEIGHBOURS, "reflect"), axis=-1)
    stamped, usual = (np.linalg.norm(moves - speed * span[:, None], axis=1) for span in (gaps_s, usual_s))
    scatter = np.median(around(stamped, GAP_NEIGHBOURS, "reflect"), axis=-1)
    scatter[: GAP_NEIGHBOURS * is_start] = 0
    return np.where((usual_s < gaps_s) & (usual + GAP_DOUBT * scatter < stamped), usual_s, gaps_s)
