"""What a homography leaves between two frames, parallax and rolling-shutter wobble, as the network sees it."""

from typing import NamedTuple

import cv2
import numpy as np

from stabilize.core.geometry import CELL_PX, PX, Geometry
from stabilize.core.kernels import weighted_median
from stabilize.core.pyramid import Image, evidence, level_order
from stabilize.core.resampling import BLEND, NEUTRAL, REPLACE, paint
from stabilize.motion.consensus import EXCUSED
from stabilize.motion.rows import Array
from stabilize.motion.shots import Link
from stabilize.motion.votes import Complex, squared_misses
from stabilize.networks.frozen import OnnxNetwork

LEVELS = 3  # the homography has taken out whatever would need more
ORDERS = (([0], 1.0 * PX), ([1, 0], 2.5 * PX))  # shorter visits, and how far they reach
BEYOND = 0.05  # the share of the votes that may lie further
LEAST_VOTES = 0.2  # the votes' mean weight, for them to tell
BANDED = (0.6, 1.0)  # how sure bands must be to begin to count against the flow, and to rule it out
LEAST_WEIGHT = 1e-4
STRAY, STRAY_OF_USUAL = 3 * PX, 4.0  # a flow that leaves a cell a quarter of its say, and more for the usual flow


class Cells(NamedTuple):
    """What is known of each cell of the mesh."""

    flow: Array  # (rows, columns, 2): the displacement that, followed by the transform, takes it to the earlier frame
    weights: Array  # from 0 to about 1: how well it was found there
    say: Array  # the same, but far less where it has not lately moved as the background does
    grain: Complex  # as that of the votes
    size: float  # the mean flow of those that have a say
    waves: Array | None  # the jello that the votes proved, which is part of the flow


def residual(network: OnnxNetwork, link: Link, geometry: Geometry) -> Cells | None:
    """Return the flow that the link's transform leaves, if its frame was seen to move."""
    if link.motion.kind != "moved" or link.match.trust is None:
        return None
    picture, warp, waves = link.picture, link.motion.transform, link.match.waves
    order = _order(link, geometry)
    aligned = _aligned(link, geometry, max(order[0], 1) + 1)
    flow = network.between(picture.levels, aligned, CELL_PX, order)
    centres, size = geometry.centres(*flow.shape[:2]), flow.shape[1::-1]

    def at_cells(regions: Array) -> Image:
        return np.asarray(cv2.resize(np.float32(regions).reshape(geometry.regions[::-1]), size))

    seen = geometry.holds(cv2.perspectiveTransform(centres, warp))
    found, grain = _found(picture.levels[1], aligned[1], flow * np.float32(0.5))
    weights = (found * seen * at_cells(link.frame.free)).astype(np.float64) + LEAST_WEIGHT
    # What is left of a lamp's bands would pass for jello, along the way that they roll.
    believed = 1 - np.interp(picture.bands, BANDED, (0, 1))
    moves = cv2.multiply(flow, (*(believed * 2 * geometry.extent / geometry.size), 1, 1), dtype=cv2.CV_64F)
    if waves is not None:
        moves += geometry.sample(waves.astype(np.float32), centres + moves)
    sizes, say = np.abs(moves.view(np.complex128))[..., 0], weights * at_cells(link.match.trust)
    # Trust is lost slowly, and a passing car keeps moving onto regions that still have it.
    usual = min(weighted_median(sizes[::2, ::2].ravel(), some[::2, ::2].ravel()) for some in (say, weights))
    say /= np.square(1 + np.square(sizes / (STRAY + STRAY_OF_USUAL * usual + EXCUSED * np.hypot(*warp[:2, 2]))))
    return Cells(moves, weights, say, grain, float(np.vdot(sizes, say) / say.sum()), waves)


def _order(link: Link, geometry: Geometry) -> list[int]:
    """Return the levels that the network must visit to reach as far as the regions' votes lie from the transform."""
    votes, centres = link.frame.votes, geometry.region_centres
    fitted = cv2.perspectiveTransform(centres.view(np.float64).reshape(1, -1, 2), link.motion.transform)
    misses = squared_misses(fitted.view(np.complex128).ravel() - centres - votes.moves, votes.grain)
    total = votes.weights.sum()
    if link.match.waves is None and total > LEAST_VOTES * len(misses):
        for order, reach in ORDERS:
            if votes.weights @ (misses > reach**2) < BEYOND * total:
                return order
    return level_order(LEVELS)


def _aligned(link: Link, geometry: Geometry, levels: int) -> list[Image]:
    """Return some levels of the earlier picture, moved onto this one."""
    nodes, waves = geometry.nodes[::2, ::2].copy(), link.match.waves
    moved = cv2.perspectiveTransform(nodes if waves is None else nodes + waves, link.motion.transform)
    # Where the earlier frame has nothing, this one shows through, which reads as no motion rather than as an edge.
    inside = geometry.holds(moved)
    inside = inside[1:] & inside[:-1]
    modes = np.where(inside[:, 1:] & inside[:, :-1], np.uint8(REPLACE), np.uint8(BLEND))
    shift = ((moved - nodes) * (np.array(geometry.size) / 2 / geometry.extent)).astype(np.float32)
    aligned = [level.copy() for level in link.picture.levels[:levels]]
    for number, (target, source) in enumerate(zip(aligned, link.earlier.levels, strict=False)):
        paint(target, source, shift / 2**number, modes, peak=1, feather_px=1.0, crispness=NEUTRAL)
    return aligned


def _found(picture: Image, other: Image, flow_px: Image) -> tuple[Image, Complex]:
    """Return each cell's contrast, times the cube of its correlation with where the flow leads; and its grain."""
    moved = cv2.remap(other, cv2.resize(flow_px, picture.shape[::-1]), None, cv2.INTER_LINEAR | cv2.WARP_RELATIVE_MAP)
    across, down, both, _, _, error, product, _ = evidence(picture, moved, CELL_PX // 2)
    contrast = error / 2 + product
    found = np.maximum(product, 0) * product * product / (contrast * contrast + np.float32(1e-9))
    return found, (across - down + 2j * both) * (1 / (across + down + np.float32(1e-9)))
