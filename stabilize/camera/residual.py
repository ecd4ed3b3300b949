"""What a homography leaves between two frames, parallax and rolling-shutter wobble, as the network sees it."""

from typing import TYPE_CHECKING

import cv2
import numpy as np
from numpy.typing import NDArray

from stabilize.alignment.planar import Matrix, to_pixels
from stabilize.camera.pair import Picture
from stabilize.camera.view import View

if TYPE_CHECKING:
    from stabilize.networks.frozen import PairNetwork

LEVELS = 3
SPREAD_BLOCKS = 1.0  # sigma of the average that takes the network's blocks to the mesh
WIDE_SPREAD_BLOCKS = 10.0  # and of the one that fills in where there is no texture
WIDE_WEIGHT = 0.05


def residual(
    network: "PairNetwork", picture: Picture, earlier: Picture, warp: Matrix, view: View
) -> NDArray[np.float32]:
    """Return the displacement at each node that, followed by `warp`, takes `picture` to `earlier`."""
    pixels = to_pixels(picture.luma.shape, view.extent)
    matrix = pixels @ warp @ np.linalg.inv(pixels)
    flags = cv2.INTER_CUBIC | cv2.WARP_INVERSE_MAP
    # Where the earlier frame has nothing, this one shows through, which reads as no motion rather than as an edge.
    aligned = picture.luma.copy()
    cv2.warpPerspective(earlier.luma, matrix, view.size, aligned, flags, cv2.BORDER_TRANSPARENT)
    flow = network.flow(picture.luma, aligned, levels=LEVELS)
    rows, columns = flow.shape[:2]
    blocks = to_pixels((rows, columns), view.extent)
    inside = cv2.warpPerspective(
        np.ones((rows, columns), np.float32), blocks @ warp @ np.linalg.inv(blocks), (columns, rows), flags=flags & ~2
    )
    texture = cv2.resize(picture.levels[1] ** 2, (columns, rows), interpolation=cv2.INTER_AREA)
    weight = texture * cv2.erode(inside, None) + 1e-4
    near = cv2.GaussianBlur(np.dstack([flow * weight[..., None], weight]), (0, 0), SPREAD_BLOCKS)
    where = (view.nodes * blocks.diagonal()[:2] + blocks[:2, 2]).astype(np.float32)
    near = cv2.remap(near, where, None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
    sums = near + WIDE_WEIGHT * cv2.GaussianBlur(near, (0, 0), WIDE_SPREAD_BLOCKS / 4)
    return (sums[..., :2] / sums[..., 2:] / pixels.diagonal()[:2]).astype(np.float32)
