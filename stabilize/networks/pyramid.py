"""What the stabilization network sees: a pyramid of pictures at unit local contrast. This side needs no torch."""

import cv2
import numpy as np
from numpy.typing import NDArray

CELL_PX = 4  # the side of the block of pixels that shares one flow vector
SURROUND_PX = 7  # the side of the square whose mean and contrast are taken out
CONTRAST_FLOOR = 0.01  # of the sample range; fainter detail is not amplified to full strength

_BINOMIAL = np.array([0.25, 0.5, 0.25], np.float32)


def level_order(levels: int) -> list[int]:
    """Return the levels in the order they are visited. The coarsest, which starts from nothing, is visited twice."""
    return [levels - 1, *reversed(range(levels))]


def build(picture: NDArray[np.float32], levels: int) -> list[NDArray[np.float32]]:
    """Return luma (h, w) band-passed and at unit local contrast, finest level first, each a whole number of cells."""

    def surround(values: NDArray[np.float32]) -> NDArray[np.float32]:
        return np.asarray(cv2.blur(values, (SURROUND_PX, SURROUND_PX), borderType=cv2.BORDER_REPLICATE))

    found: list[NDArray[np.float32]] = []
    for _ in range(levels):
        if found:
            picture = np.asarray(cv2.resize(picture, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA))
        bottom, right = (-side % CELL_PX for side in picture.shape)
        padded = cv2.copyMakeBorder(picture, 0, bottom, 0, right, cv2.BORDER_REPLICATE)
        picture = np.asarray(cv2.sepFilter2D(padded, -1, _BINOMIAL, _BINOMIAL, borderType=cv2.BORDER_REPLICATE))
        detail = picture - surround(picture)
        found.append(detail / np.sqrt(surround(detail * detail) + np.float32(CONTRAST_FLOOR**2)))
    return found
