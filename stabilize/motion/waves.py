"""Strong jello, as the regions' votes show it. No homography matches it, and it is beyond the network's reach."""

import cv2
import numpy as np

from stabilize.core.geometry import PX
from stabilize.core.homography import Matrix, to_pixels
from stabilize.motion.consensus import Consensus
from stabilize.motion.fixtures import Voted
from stabilize.motion.picture import Picture
from stabilize.motion.rows import Array, fitted, persists

STRONG = 0.7 * PX  # the votes' mean distance from the homography
LEFT = 0.45  # the most of that which rows may leave
BETTER, LEAST_MATCH = 1.05, 0.6  # times as well must the pictures then match, and with at least this correlation
LEAST_VOTES = 0.2  # the votes' mean weight


def waves(frame: Voted, earlier: Picture, warp: Matrix, trust: Array, consensus: Consensus) -> Array | None:
    """Return the flow at the regions' corners that comes before `warp`, if it is strong and goes row by row."""
    geometry = consensus.geometry
    shape, votes = geometry.regions[::-1], frame.votes
    centres = geometry.region_centres.view(np.float64).reshape(*shape, 2)
    flow = cv2.perspectiveTransform(centres + votes.moves.view(np.float64).reshape(centres.shape), cv2.invert(warp)[1])
    flow, weights = flow - centres, (votes.weights * trust).reshape(shape) + 1e-6
    size = np.vdot(np.abs(flow.view(np.complex128)), weights) / weights.sum()
    # Less its mean, a subject's misfit stays the same even as the warp goes over to it.
    mean = votes.weights @ flow.reshape(-1, 2) / (votes.weights.sum() + 1e-6)
    before, consensus.misfit = consensus.misfit, (flow - mean) * votes.weights.reshape(*shape, 1)
    if size < STRONG or votes.weights.mean() < LEAST_VOTES or persists(consensus.misfit, before):
        return None
    facing = votes.grain.real.reshape(shape).copy()
    fit = min((fitted(flow, weights, facing, centres, turned) for turned in (False, True)), key=lambda fit: fit.miss)
    if fit.miss > LEFT * size:
        return None
    # Votes can agree on rows and be wrong, as when a codec has left blocks standing.
    found, own, other = fit.at(geometry.nodes[::2, ::2]), frame.picture.levels[1], earlier.levels[1]
    pixels = geometry.centres(*own.shape)
    starts = pixels, pixels + geometry.sample(found.astype(np.float32), pixels)
    to_other = to_pixels(other.shape, geometry.extent) @ warp
    flat, wavy = (
        np.vdot(own, cv2.remap(other, np.float32(cv2.perspectiveTransform(start, to_other)), None, cv2.INTER_LINEAR))
        for start in starts
    )
    return found if wavy > max(BETTER * flat, LEAST_MATCH * np.vdot(own, own)) else None
