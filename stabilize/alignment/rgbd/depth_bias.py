"""A depth sensor's smooth error across its picture, found along with the motion.

Sensors that triangulate see a flat wall tilted and dished: their inverse depth is off by an amount that depends on the
place in the picture. That cancels while both views see a point in the same place. After a turn they do not, and the
whole scene seems to have come nearer, by an amount that grows with the square of its distance. The surfaces still meet,
so no verdict can tell. Only brightness, and the way in which the gap varies with depth, tell it from a true advance.
"""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from stabilize.alignment.rgbd.rigid import back_project
from stabilize.alignment.rgbd.surface import Sight, Surface, SurfaceLevel, Transforms, look, median
from stabilize.alignment.settings import Settings
from stabilize.alignment.views import Image
from stabilize.motion.solver import Normal, library, solve

Bias = NDArray[np.float64]
"""The error of inverse depth, in 1/m, as factors of x / z, of y / z and of the sum of their squares."""

NO_BIAS: Bias = np.zeros(3)
USUAL_BIAS = 0.02  # 1/m, of each factor: about 1 cm at the edge of the picture at 1 m, and 9 cm at 3 m
INDEPENDENT_POINTS = 25  # neighbours err alike, so against the usual bias all the points count as this many
LEAST_GAIN = 0.05  # of the cost; a bias that explains less may as well be noise
LEAST_EFFECT = 0.5  # of the depth's noise; a motion in which the usual bias would show less is left alone
MOST_CHANGE = 0.5  # of a depth: far enough away, any bias would be the whole of it
ITERATIONS = 8


def fitted(first: Surface, second: Surface, transform: Transforms, settings: Settings) -> tuple[Transforms, Bias]:
    """Refine a transform together with the views' bias. It stays as it is unless a bias clearly explains more."""
    level = _BiasedLevel(first, second, transform, settings)
    if level.effect >= LEAST_EFFECT:
        found = solve([level], (transform, NO_BIAS), iterations=ITERATIONS)
        if level.far_cost(found) < (1 - LEAST_GAIN) * level.far_cost((transform, NO_BIAS)):
            return found
    return transform, NO_BIAS


def corrected(depth: Any, camera: Any, bias: Any) -> Any:
    """Return depth maps (..., height, width), arrays or tensors, without their biases (..., 3)."""
    xp = library(depth)
    rays = back_project(xp.ones_like(depth), camera)
    shapes = _shapes(rays[..., 0, :, :], rays[..., 1, :, :])
    error = sum(bias[..., index, None, None] * shape for index, shape in enumerate(shapes))
    return depth / (1 - (error * depth).clip(-MOST_CHANGE, MOST_CHANGE))


def without_bias(surface: Surface, bias: Bias) -> Surface:
    """Return a surface with its depth corrected."""
    if not bias.any():
        return surface
    view = surface.view
    return Surface(replace(view, depth=corrected(view.depth, view.camera, bias).astype(np.float32)), surface.count)


def _shapes(across: Any, down: Any) -> tuple[Any, Any, Any]:
    return across, down, across * across + down * down


class _BiasedLevel:
    """A pair of surfaces as a level of the solver whose warp is a transform and a bias."""

    def __init__(self, first: Surface, second: Surface, start: Transforms, settings: Settings) -> None:
        self.first, self.second, self.plain = first, second, SurfaceLevel(first, second, settings)
        self.plain.normal(start)  # fixes the noise
        self.at_first = np.array(_shapes(*first.points[:2] / first.points[2]))
        self.stiffness = len(first.pixels) / INDEPENDENT_POINTS / USUAL_BIAS**2
        slopes = self._slopes(look(first, second, start))[:, self.plain.latest[1][1]]
        self.effect = USUAL_BIAS * median(np.linalg.norm(slopes, axis=0)) / self.plain.noise_now()[1, 0]

    def normal(self, warp: tuple[Transforms, Bias]) -> Normal:
        residuals, counted, slopes = self._residuals(*warp)
        weights, cost = self.plain.balanced(residuals, counted)
        rows = np.concatenate([self.first.jacobian, np.stack([np.zeros_like(slopes), slopes], 1)]).reshape(9, -1)
        prior = self.stiffness * (np.arange(9) >= 6)
        hessian = (rows * weights) @ rows.T + np.diag(prior)
        return Normal(hessian, rows @ (weights * residuals.ravel()) - prior * np.r_[np.zeros(6), warp[1]], cost)

    def moved(self, warp: tuple[Transforms, Bias], step: NDArray[np.float64]) -> tuple[Transforms, Bias]:
        return self.plain.moved(warp[0], step[:6]), warp[1] + step[6:]

    def settled(self, step: NDArray[np.float64]) -> bool:
        return self.plain.settled(step[:6])

    def far_cost(self, warp: tuple[Transforms, Bias]) -> float:
        """Return the cost of the farther half, where a true bias shows most. A near thing that moves can mimic one."""
        residuals, counted, _ = self._residuals(*warp)
        depths = self.first.points[2]
        return float(self.plain.balanced(residuals, counted & (depths >= median(depths[counted[0]])))[1])

    def _residuals(self, transform: Transforms, bias: Bias) -> tuple[Image, NDArray[np.bool_], Image]:
        sight = look(self.first, self.second, transform)
        (residuals, counted), slopes = self.plain.residuals(sight), self._slopes(sight)
        residuals[1] -= bias @ slopes
        return residuals, counted, slopes

    def _slopes(self, sight: Sight) -> Image:
        """Return the derivatives of each point's distance from its plane by the bias, (3, points)."""
        fx, fy, cx, cy = self.second.view.camera.astype(np.float32)
        at_second = np.array(_shapes((sight.x - cx) / fx * sight.inside, (sight.y - cy) / fy * sight.inside))
        return np.asarray((self.at_first - at_second) * self.first.points[2] * self.first.facing)
