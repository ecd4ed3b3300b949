"""Taking out the dark bands that flickering lamps leave under a rolling shutter, before motion is measured.

The bands roll over the picture, and would be taken for the scene. Unlike the scene they brighten a whole row by one
factor, so they show as a ripple in the logarithm that all columns share.
"""

import cv2
import numpy as np

from stabilize.core.pyramid import Image

# The columns that are looked at, as shares of the width. Even steps could fall in with those of a fence.
PROBES = np.sort(np.modf(np.arange(1, 26) ** 2 * 0.618034)[0])
RIPPLE_PX = 31  # rows: slower changes of light do not disturb the alignment
DARK = 0.02  # of the sample range, added before the logarithm
SHARED = (0.45, 0.8)  # the shared ripple over the columns' own, at which removal begins and is complete
FAINT = 0.005  # a ripple too small to matter


def without_bands(luma: Image, black: float) -> tuple[Image, tuple[float, float]]:
    """Return the picture with its rows, or its columns if it was turned, evened out; usually the picture itself.

    With it comes how surely, from 0 to 1, bands roll across it and down it.
    """
    floor = np.float32(black - DARK)
    for turned in (False, True):
        rows = luma.T if turned else luma
        logs = np.log(np.maximum(rows[:, (PROBES * rows.shape[1]).astype(np.intp)] - floor, np.float32(DARK)))
        ripples = np.sort(cv2.blur(logs, (1, 3)) - cv2.blur(logs, (1, RIPPLE_PX)), axis=1)
        low, middle, high = ripples[:, [len(PROBES) * tenths // 10 for tenths in (2, 5, 8)]].T
        # A band moves a row's darker and brighter columns alike, which a pattern in the scene seldom does.
        together = max(_median((low - low.sum() / len(low)) * (high - high.sum() / len(high))), 0) ** 0.5
        if (ratio := together / (_median(high - low) / 2 + FAINT)) > SHARED[0]:
            share = float(np.interp(ratio, SHARED, (0, 1)))
            even = (rows - floor) * np.exp(-np.float32(share) * middle)[:, None] + floor
            return (np.ascontiguousarray(even.T), (share, 0.0)) if turned else (even, (0.0, share))
    return luma, (0.0, 0.0)


def _median(values: Image) -> float:
    """NumPy's own takes ten times as long on so few."""
    ordered = np.sort(values)
    return float(ordered[len(values) // 2] + ordered[(len(values) - 1) // 2]) / 2
