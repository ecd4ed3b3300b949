"""All that the network is told about a frame and its donors. Training and `run` both get it here."""

from collections.abc import Sequence

import cv2
import numpy as np
from numpy.typing import NDArray

from stabilize.networks.deblurrer_cells import BANDS, EVIDENCE, MISFITS
from stabilize.render.deblur import bands
from stabilize.render.deblur.align import HALVED_CELL_PX, Alignment, cell_means, covered

STRAY_PX, BEND_PX = 200.0, 20.0  # the move, and the bend over a cell, that count as a difference of the whole range
WORST_WITHIN = np.ones((HALVED_CELL_PX + 1,) * 2, np.uint8)


def evidence(levels: bands.Levels, alignments: Sequence[Alignment]) -> NDArray[np.float32]:
    """Return (donors, EVIDENCE, rows, columns), from the levels of a frame and of its aligned donors."""
    powers = bands.powers(levels)
    rows, columns = powers.shape[-2:]
    found = np.empty((len(alignments), EVIDENCE, rows, columns), np.float32)
    found[:, : 3 * BANDS] = powers.reshape(len(powers), -1, rows, columns)

    for planes, (shift, strayed_px, misfit) in zip(found[:, 3 * BANDS :], alignments, strict=True):
        smoothed = np.square(cv2.GaussianBlur(misfit, (5, 5), 1))
        planes[:MISFITS] = [
            cell_means(one) for one in (np.square(misfit), smoothed, cv2.dilate(smoothed, WORST_WITHIN))
        ]
        flow = cv2.split(strayed_px)
        planes[-3] = sum(np.square(part) for part in flow) / STRAY_PX**2
        planes[-2] = sum(np.square(cv2.Laplacian(part, -1)) for part in flow) / BEND_PX**2
        planes[-1] = covered(shift, columns, rows)
    return found
