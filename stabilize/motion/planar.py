"""Aligning two plain images by a translation, a similarity, an affine map or a homography."""

from typing import Any, Literal

import cv2
import numpy as np
from numpy.typing import NDArray

from stabilize.core.contrast import normalised
from stabilize.core.homography import Matrix, increment, jacobian, to_pixels, transformed
from stabilize.core.pyramid import Image, halved
from stabilize.motion import planar_sums
from stabilize.motion.solver import FIRST_DAMPING, Normal, solve
from stabilize.motion.warp_models import Model

Algorithm = Literal["lk", "ic", "robust"]

PARAMETERS: dict[Model, int] = {"translation": 2, "similarity": 4, "affine": 6, "homography": 8}

SETTLED_PX = 0.02  # a smaller step ends a level
COARSEST_PX = 24  # on the short side
MAX_POINTS = 20_000  # at a level of `align_images`


class Template:
    """The steepest point of each block of an image, with what the inverse compositional algorithm precomputes."""

    def __init__(self, image: Image, extent: tuple[float, float], block_px: int, model: Model = "homography") -> None:
        self.to_pixels = to_pixels(image.shape, extent)
        columns, rows = self.blocks = tuple(max((side - 2) // block_px, 0) for side in image.shape[::-1])
        found = planar_sums.steepest(np.ascontiguousarray(image), block_px, columns, rows, self.to_pixels)
        self.points, self.values = found[:2], found[2]
        self.parameters = PARAMETERS[model]
        self.jacobian = jacobian(found[0], found[1], found[3], found[4])[: self.parameters]

    def at_points(self, weights: Image | None) -> Image:
        """Return each point's weight, from an image of any size; without one, all are 1."""
        return np.ones_like(self.values) if weights is None else np.asarray(cv2.resize(weights, self.blocks).ravel())


class PlanarLevel:
    """A template against an image of its size. `prior` weighs regions, as an image of any size.

    Of the template's parameters, only the first few move, if that is all that `parameters` allows.
    """

    def __init__(
        self,
        template: Template,
        image: Image,
        algorithm: Algorithm = "robust",
        prior: Image | None = None,
        parameters: int = 8,
    ) -> None:
        self.parameters = parameters
        self.template, self.image, self.algorithm = template, np.ascontiguousarray(image), algorithm
        self.prior = template.at_points(prior)
        self.scale = (
            0.0 if algorithm == "robust" else 1e30
        )  # set at the first step and then kept, so that costs compare

    def sampled(self, warp: Matrix) -> tuple[Image, Image]:
        """Return the image at the template's warped points, and 1 for those that fall inside it, else 0."""
        return planar_sums.sampled(self.image, self.template.to_pixels @ warp, self.template.points)

    def normal(self, warp: Matrix) -> Normal:
        template = self.template
        rows = self._forward_jacobian(warp) if self.algorithm == "lk" else template.jacobian
        *normal, self.scale = planar_sums.equations(
            rows[: self.parameters], template.values, *self.sampled(warp), self.prior, self.scale
        )
        return Normal(*normal)

    def moved(self, warp: Matrix, step: NDArray[np.float64]) -> Matrix:
        warp = warp @ (increment(-step) if self.algorithm == "lk" else cv2.invert(increment(step))[1])
        return np.asarray(warp / warp[2, 2])

    def settled(self, step: NDArray[np.float64]) -> bool:
        return bool(max(map(abs, step.tolist())) * self.template.to_pixels[0, 0] < SETTLED_PX)

    def correlation(self, warp: Matrix, counted: Image | None = None) -> float:
        """Return how well the template's points match under `warp`, from -1 to 1. `counted` stands for the prior."""
        values, inside = self.sampled(warp)
        return planar_sums.correlation(self.template.values, values, inside * self.template.at_points(counted))

    def _forward_jacobian(self, warp: Matrix) -> Image:
        """Lucas-Kanade linearises the warped image, so it has to do this again at every step."""
        pixels = self.template.to_pixels
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        matrix, size = pixels @ warp @ np.linalg.inv(pixels), self.image.shape[::-1]
        slopes = _slopes(cv2.warpPerspective(self.image, matrix, size, flags=flags, borderMode=cv2.BORDER_REPLICATE))
        x, y = np.rint(transformed(pixels, self.template.points.T).T).astype(np.intp)
        along = (slope[y, x] * np.float32(pixels[axis, axis]) for axis, slope in enumerate(slopes))
        return jacobian(*self.template.points, *along)[: self.template.parameters]


def align_images(
    template: Image,
    image: Image,
    *,
    model: Model = "homography",
    algorithm: Algorithm = "robust",
    iterations: int = 30,
    start: Matrix | None = None,
) -> tuple[Matrix, float]:
    """Return the matrix from `template`'s pixels to `image`'s, and their correlation under it.

    Both are float32 brightness from 0 to 1, of one size, at least 8 pixels each way. `lk` and `ic` are plain
    Gauss-Newton on the brightness; `robust` adds contrast normalisation, M-estimator weights and damping.
    """
    extent = (template.shape[1] / max(template.shape), template.shape[0] / max(template.shape))
    pyramid = [(template, image)]
    while min(pyramid[-1][0].shape) >= 2 * COARSEST_PX:
        pyramid.append((halved(pyramid[-1][0]), halved(pyramid[-1][1])))

    def level(pair: tuple[Image, Image], kind: Algorithm, warps: Model) -> PlanarLevel:
        first, second = (normalised(i) if kind == "robust" else cv2.GaussianBlur(i, (3, 3), 0) for i in pair)
        block_px = int(np.ceil(np.sqrt(first.size / MAX_POINTS)))
        return PlanarLevel(Template(first, extent, block_px, warps), second, kind)

    pixels = to_pixels(template.shape, extent)
    levels = [level(pair, algorithm, model) for pair in reversed(pyramid)]
    if start is None:  # plain brightness and a shift alone converge from farthest away
        levels.insert(0, level(pyramid[-1], "lk" if algorithm == "lk" else "ic", "translation"))
    warp = np.eye(3) if start is None else np.linalg.inv(pixels) @ start @ pixels
    warp = solve(levels, warp, iterations=iterations, damping=FIRST_DAMPING if algorithm == "robust" else 0)
    matrix = pixels @ warp @ np.linalg.inv(pixels)
    return matrix / matrix[2, 2], level(pyramid[0], "robust", model).correlation(warp)


def _slopes(image: Any) -> tuple[Image, Image]:
    across, down = (cv2.Sobel(image, cv2.CV_32F, *order, ksize=1, scale=0.5) for order in ((1, 0), (0, 1)))
    return np.asarray(across, np.float32), np.asarray(down, np.float32)
