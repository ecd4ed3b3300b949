"""The blind method's one assumption: most of a picture moves as a stiff surface, and what does not is a subject."""

import numpy as np
from numpy.typing import NDArray

from stabilize.core.geometry import PX
from stabilize.core.kernels import weighted_median

Field = NDArray[np.complexfloating]  # positions or displacements x + iy, in the unit coordinates of `Geometry`
Weights = NDArray[np.float64]

STIFFNESS = np.array(
    [0, 1e-4, 1e-4, 2e-3, 2e-3, 2e-3]
)  # of each term: it decides where texture leaves the surface free
TOLERANCE = 0.4 * PX  # how far a cell may be from a surface at rest, and still belong to it
TOLERANCE_OF_SPEED = 0.05  # and more, as a share of the surface's own motion, since parallax grows with that
TIGHTENING = (8.0, 4.0, 2.0, 1.0, 1.0)  # the tolerance of successive fits, as a multiple of the last
AT_REST = 0.15 * PX  # a cell that moved less stood still
REST_SHARE = 0.6  # of the moving surface's support: enough for the picture to count as at rest, behind large subjects
MEMORY = 0.1  # the share of a cell's trust that each frame renews
LEAST_TRUST = 0.1


def terms(points: Field) -> NDArray[np.float64]:
    """Return (..., 6): the shapes that a surface is made of, at these points. The first three are flat."""
    x, y = points.real, points.imag
    return np.stack([np.ones_like(x), x, y, x * x - 1 / 3, x * y, y * y - 1 / 3], axis=-1)


class StiffSurface:
    """Fits the flows of one shot in turn, and trusts least the cells that lately went their own way."""

    def __init__(self, cells: Field) -> None:
        self._terms = terms(cells)
        self._trust = np.ones(len(cells))

    def fit(self, flow: Field, evidence: Weights) -> tuple[Field, Weights]:
        """Return the coefficients of `terms` for the cells' flow, and how well each cell agrees, from 0 to 1."""
        weight = self._trust * evidence + 1e-9
        shift = weighted_median(flow.real, weight) + 1j * weighted_median(flow.imag, weight)
        tolerance = TOLERANCE + TOLERANCE_OF_SPEED * weighted_median(np.abs(flow), weight)
        miss = flow - shift
        for factor in TIGHTENING:
            coefficients = self._solve(flow, weight * agreement(miss, factor * tolerance))
            miss = flow - self._terms @ coefficients
        resting = weight * agreement(flow, AT_REST)
        if resting.sum() > REST_SHARE * (weight @ agreement(miss, tolerance)):
            coefficients = self._solve(flow, resting)
            miss = flow - self._terms @ coefficients
        agreeing = agreement(miss, 3 * tolerance)
        self._trust += MEMORY * evidence * (np.maximum(agreeing, LEAST_TRUST) - self._trust)
        return coefficients, agreeing

    def _solve(self, flow: Field, weight: Weights) -> Field:
        weighted = self._terms.T * weight
        return np.linalg.solve(weighted @ self._terms + np.diag(STIFFNESS * weight.sum() + 1e-30), weighted @ flow)


def agreement(miss: Field, tolerance: float) -> Weights:
    """Return Geman and McClure's weight: 1 for no miss, and a quarter at the tolerance."""
    return 1 / (1 + (miss.real**2 + miss.imag**2) / tolerance**2) ** 2
