"""A subject's past, as a check on its tracker: what was in the picture beside the subject is not the subject."""

from collections import deque

import cv2
import numpy as np
from numpy.typing import NDArray

from stabilize.core.pyramid import Image
from stabilize.core.rates import frames_in
from stabilize.motion.look import patch

Array = NDArray[np.float64]

SUBJECT_PX = 20  # in a view: the geometric mean of its sides
AROUND_PX = 60  # how far a view reaches beyond the subject
OWN_PX = 10  # a match this near the middle of a view is the subject
SHADING_PX = 3.0  # what is smoother is left out of a view: any dark blob is like any other
VIEWS, APART_S = 3, 0.4  # how many are kept, and how far apart
BESIDE, LEAD = 0.75, 0.25  # a match was beside the subject if it is so similar there, and so much more
RECOGNISED = (0.4, 0.85)  # the least similarity to the subject, after it was hidden briefly and for longest


class Past:
    """Small views of the subject and its surroundings, from the last frames in which it was seen."""

    def __init__(self, sides: Array, fps: float) -> None:
        self._step_px = float(np.sqrt(sides.prod())) / SUBJECT_PX
        self._sides = np.maximum(sides / self._step_px, 2).round()
        self._views: deque[tuple[Image, float]] = deque(maxlen=VIEWS)
        self._apart, self._count = frames_in(APART_S, fps), 0

    def add(self, luma: Image, centre: Array, scale: float) -> None:
        """Note a frame in which the subject was found."""
        if self._count % self._apart == 0:
            self._views.append((self._view(luma, centre, scale, AROUND_PX), scale))
        self._count += 1

    def admits(self, luma: Image, match: Array, doubt: float) -> bool:
        """Return whether a match can be the subject. `doubt` grows from 0 to 1 while that is hidden."""
        inner, own = slice(OWN_PX, -OWN_PX), slice(AROUND_PX - OWN_PX, AROUND_PX + OWN_PX + 1)
        pairs = ((view, self._view(luma, match, scale, OWN_PX)[inner, inner]) for view, scale in self._views)
        scores = np.array([_similarities(view, now) for view, now in pairs])
        anywhere, subject = scores.max(axis=(1, 2)), scores[:, own, own].max(axis=(1, 2))
        was_beside = (anywhere > np.maximum(BESIDE, subject + LEAD)).any()
        is_recognised = ((subject > np.interp(doubt, (0, 1), RECOGNISED)) & (subject == anywhere)).any()
        return not was_beside and (is_recognised or not doubt)

    def _view(self, luma: Image, centre: Array, scale: float, margin_px: int) -> Image:
        view = cv2.pyrDown(patch(luma, centre, 2 * (self._sides + 2 * margin_px), self._step_px * scale / 2))
        return np.asarray(view - cv2.GaussianBlur(view, (0, 0), SHADING_PX))


def _similarities(view: Image, part: Image) -> Image:
    """Return, for each place of a part in a view, a correlation that reaches 1 only if their contrast agrees too."""
    products = cv2.matchTemplate(view, part, cv2.TM_CCORR)
    powers = cv2.sqrBoxFilter(view, cv2.CV_32F, part.shape[::-1], anchor=(0, 0), normalize=False)
    return np.asarray(2 * products / (powers[: len(products), : products.shape[1]] + (part**2).sum() + 1e-4))
