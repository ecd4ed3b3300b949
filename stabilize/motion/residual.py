"""What a homography leaves between two frames, parallax and rolling-shutter wobble, as the network sees it."""

from typing import NamedTuple

import cv2
import numpy as np

from stabilize.core.geometry import CELL_PX, Geometry
from stabilize.core.homography import to_pixels, transformed
from stabilize.core.pyramid import Image
from stabilize.core.resampling import BLEND, NEUTRAL, REPLACE, paint
from stabilize.motion.rows import Array
from stabilize.motion.shots import Link
from stabilize.networks.frozen import OnnxNetwork

LEVELS = 3  # the homography has taken out whatever would need more
LEAST_WEIGHT = 1e-4


class Cells(NamedTuple):
    """What is known of each cell of the mesh."""

    flow: Array  # (rows, columns, 2): the displacement that, followed by the transform, takes it to the earlier frame
    weights: Array  # from 0 to about 1: how well it was found there
    say: Array  # the same, but far less where it has not lately moved as the background does
    size: float  # the mean flow of those that have a say


def residual(network: OnnxNetwork, link: Link, geometry: Geometry) -> Cells | None:
    """Return the flow that the link's transform leaves, if its frame was seen to move."""
    if link.motion.kind != "moved" or link.match.trust is None:
        return None
    picture, earlier, warp = link.picture, link.earlier, link.motion.transform
    nodes = geometry.nodes[::2, ::2]
    waves = link.match.waves
    moved = transformed(warp, nodes if waves is None else nodes + waves)
    # Where the earlier frame has nothing, this one shows through, which reads as no motion rather than as an edge.
    outside = (np.abs(moved) > geometry.limit).any(axis=-1).astype(np.uint8)
    outside = cv2.dilate(outside, np.ones((2, 2)))[1:, 1:]
    modes = np.where(outside, BLEND, REPLACE).astype(np.uint8)
    aligned = [level.copy() for level in picture.levels[:LEVELS]]
    for target, source in zip(aligned, earlier.levels, strict=False):
        shift = (moved - nodes) * to_pixels(target.shape, geometry.extent).diagonal()[:2]
        paint(target, source, shift.astype(np.float32), modes, peak=1, feather_px=1.0, crispness=NEUTRAL)
    flow = network.between(picture.levels[:LEVELS], aligned, CELL_PX)
    size = flow.shape[1::-1]

    def at_cells(regions: Array) -> Image:
        return np.asarray(cv2.resize(np.float32(regions).reshape(geometry.regions[::-1]), size))

    seen = (np.abs(transformed(warp, geometry.centres(*flow.shape[:2]))) < geometry.limit).all(axis=-1)
    weights = _found(picture.levels[1], aligned[1], flow * np.float32(0.5)) * seen * at_cells(link.frame.free)
    weights, moves = weights.astype(np.float64) + LEAST_WEIGHT, flow * (2 * np.array(geometry.extent) / geometry.size)
    if waves is not None:
        moves += geometry.sample(waves.astype(np.float32), geometry.centres(*weights.shape) + moves)
    say = weights * at_cells(link.match.trust)
    return Cells(moves, weights, say, float(np.average(np.abs(moves.view(np.complex128)[..., 0]), weights=say)))


def _found(picture: Image, other: Image, flow_px: Image) -> Image:
    """Return each cell's contrast, times the cube of its correlation with where the flow leads."""
    moved = cv2.remap(other, cv2.resize(flow_px, picture.shape[::-1]), None, cv2.INTER_LINEAR | cv2.WARP_RELATIVE_MAP)
    product, contrast = (
        cv2.resize(values, flow_px.shape[1::-1], interpolation=cv2.INTER_AREA)
        for values in (picture * moved, (picture * picture + moved * moved) / 2)
    )
    return np.asarray(product.clip(0) ** 3 / (contrast**2 + 1e-9))
