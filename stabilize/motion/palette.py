"""The colours that tell a subject from what is around it. They last while its pose changes, as its look does not."""

import cv2
import numpy as np
from numpy.typing import NDArray

from stabilize.core.frames import Frame, Layout
from stabilize.core.pyramid import Image

LEVELS = (16, 32, 32)  # of each plane
COLOURS = int(np.prod(LEVELS))
SURROUND = 2.5  # times the subject's sides
OWN_RENEWAL, AROUND_RENEWAL = 0.01, 0.1  # shares of a usual frame: the subject's colours change only with the light
DISTINCT = (0.15, 0.4)  # the contrast with the surround at which the colours start to count, and count fully

Colours = NDArray[np.intp]


def colours(frame: Frame, layout: Layout, size: tuple[int, int]) -> Colours:
    """Return the number of each pixel's colour, at another size (width, height)."""
    numbers = np.zeros(size[::-1], np.intp)
    for plane, levels in zip(frame.planes[: len(frame.planes) - layout.alpha], LEVELS, strict=False):
        numbers = numbers * levels + (cv2.resize(plane, size).astype(np.intp) * levels >> layout.depth).clip(
            max=levels - 1
        )
    return numbers


class Palette:
    """The subject's colours, against those that have surrounded it lately."""

    def __init__(self, picture: Colours, centre: NDArray[np.float64], sides: NDArray[np.float64]) -> None:
        self._own, self._around = _counted(picture, centre, sides)

    def renew(self, picture: Colours, centre: NDArray[np.float64], sides: NDArray[np.float64], pace: float) -> None:
        """Take in the colours of a frame that lasts `pace` of a usual one."""
        own, around = _counted(picture, centre, sides)
        self._own += OWN_RENEWAL * pace * (own - self._own)
        self._around += AROUND_RENEWAL * pace * (around - self._around)

    def likeness(self, picture: Colours) -> tuple[Image, float]:
        """Return each pixel's likeness, on average 0 around the subject and 1 on it, and how far to believe that."""
        odds = self._own / (self._own + self._around + 1e-9)
        around, contrast = odds @ self._around, float(odds @ (self._own - self._around))
        table = ((odds - around) / max(contrast, DISTINCT[0])).astype(np.float32)
        return table[picture], float(np.interp(contrast, DISTINCT, (0, 1)))


def _counted(picture: Colours, centre: NDArray[np.float64], sides: NDArray[np.float64]) -> list[NDArray[np.float64]]:
    """Return the share of each colour in a box, and around it."""
    counts = []
    for reach in (sides / 2, sides * SURROUND / 2):
        (left, top), (right, bottom) = ((centre + side * reach).clip(0).astype(int) for side in (-1, 1))
        counts.append(np.bincount(picture[top : bottom + 1, left : right + 1].ravel(), minlength=COLOURS))
    return [some / (some.sum() or 1) for some in (counts[0], counts[1] - counts[0])]
