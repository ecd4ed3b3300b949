"""Strong jello, as the regions' votes show it. No homography matches it, and it is beyond the network's reach."""

import cv2
import numpy as np

from stabilize.core.geometry import PX, Geometry
from stabilize.core.homography import Matrix
from stabilize.motion.fixtures import Voted
from stabilize.motion.rows import Array, fitted

STRONG = 2 * PX  # the votes' mean distance from the homography
LEFT = 0.45  # the most of that which rows may leave
LEAST_VOTES = 0.2  # the votes' mean weight


def waves(frame: Voted, warp: Matrix, geometry: Geometry) -> Array | None:
    """Return the flow at the regions' corners that comes before `warp`, if it is strong and goes row by row."""
    shape, votes = geometry.regions[::-1], frame.votes
    centres = geometry.region_centres.view(np.float64).reshape(*shape, 2)
    flow = cv2.perspectiveTransform(centres + votes.moves.view(np.float64).reshape(centres.shape), np.linalg.inv(warp))
    flow, weights = flow - centres, (votes.weights * frame.scene).reshape(shape) + 1e-4
    size = np.average(np.linalg.norm(flow, axis=-1), weights=weights)
    if size < STRONG or weights.mean() < LEAST_VOTES:
        return None
    fit = min((fitted(flow, weights, centres, turned) for turned in (False, True)), key=lambda fit: fit.miss)
    return fit.at(geometry.nodes[::2, ::2]) if fit.miss < LEFT * size else None
