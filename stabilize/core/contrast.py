"""Local contrast normalisation, which plain images and RGB-D views share."""

import cv2
import numpy as np
from numpy.typing import NDArray

CONTRAST_WINDOW_PX = 9
CONTRAST_FLOOR = 0.008  # of the sample range: fainter texture is not raised to full contrast


def normalised(image: NDArray[np.float32]) -> NDArray[np.float32]:
    """Take out local brightness and contrast, so that exposure does not matter and all texture has a like vote."""
    window = (CONTRAST_WINDOW_PX, CONTRAST_WINDOW_PX)
    detail = cv2.GaussianBlur(image, (3, 3), 0) - cv2.blur(image, window)
    return np.asarray(detail / np.sqrt(cv2.blur(detail * detail, window) + np.float32(CONTRAST_FLOOR**2)))
