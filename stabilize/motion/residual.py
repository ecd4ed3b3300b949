"""What a homography leaves between two frames, parallax and rolling-shutter wobble, as the network sees it."""

import cv2
import numpy as np

from stabilize.core.geometry import CELL_PX, Geometry
from stabilize.core.homography import to_pixels, transformed
from stabilize.core.resampling import BLEND, NEUTRAL, REPLACE, paint
from stabilize.motion.record import Field
from stabilize.motion.shots import Link
from stabilize.networks.frozen import OnnxNetwork

LEVELS = 2  # the homography has taken out whatever would need more
WIDE_SPREAD_CELLS = 4.0  # sigma of the average that fills in where there is no texture
WIDE_WEIGHT = 0.02


def residual(network: OnnxNetwork, link: Link, geometry: Geometry) -> Field:
    """Return the displacement at each node that, followed by the link's transform, takes it to the earlier frame."""
    picture, earlier, warp = link.picture, link.earlier, link.motion.transform
    nodes = geometry.nodes[::2, ::2]
    moved = transformed(warp, nodes)
    # Where the earlier frame has nothing, this one shows through, which reads as no motion rather than as an edge.
    outside = (np.abs(moved) > geometry.limit).any(axis=-1).astype(np.uint8)
    modes = np.where(cv2.dilate(outside, np.ones((2, 2)))[1:, 1:], BLEND, REPLACE).astype(np.uint8)
    aligned = [level.copy() for level in picture.levels[:LEVELS]]
    for target, source in zip(aligned, earlier.levels, strict=False):
        shift = (moved - nodes) * to_pixels(target.shape, geometry.extent).diagonal()[:2]
        paint(target, source, shift.astype(np.float32), modes, peak=1, feather_px=1.0, crispness=NEUTRAL)
    flow = network.between(picture.levels[:LEVELS], aligned, CELL_PX)
    weight = cv2.resize(picture.levels[0] * aligned[0], flow.shape[1::-1], interpolation=cv2.INTER_AREA).clip(0)
    weight = weight * cv2.resize(np.float32(link.frame.free).reshape(geometry.regions[::-1]), weight.shape[::-1]) + 1e-4
    # Each node lies between four cells.
    cells = cv2.copyMakeBorder(np.dstack([flow * weight[..., None], weight]), 0, 1, 0, 1, cv2.BORDER_REPLICATE)
    near = cv2.blur(cells, (2, 2), borderType=cv2.BORDER_REPLICATE)
    sums = near + WIDE_WEIGHT * cv2.GaussianBlur(near, (0, 0), WIDE_SPREAD_CELLS)
    return (sums[..., :2] / sums[..., 2:] / to_pixels(aligned[0].shape, geometry.extent).diagonal()[:2]).astype(
        np.float16
    )
