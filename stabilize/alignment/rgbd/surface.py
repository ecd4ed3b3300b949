"""The classical RGB-D level, in NumPy and OpenCV: brightness and point-to-plane residuals under rigid motions.

It takes one transform or a batch of them, so that many starts are refined at once. `unrolled` has the differentiable
form, which is several times slower on a CPU.
"""

from functools import cached_property
from typing import Any, NamedTuple

import cv2
import numpy as np
from numpy.typing import ArrayLike, NDArray

from stabilize.alignment.rgbd.rigid import from_twist, turn_deg
from stabilize.alignment.settings import Settings
from stabilize.alignment.views import Image, RgbdFrame
from stabilize.core.contrast import normalised
from stabilize.motion.solver import Normal

Transforms = NDArray[Any]  # float64, (..., 4, 4)

OUTLIER_SCALE = 3.0  # the M-estimator's, in median absolute residuals
NOISE_FLOORS = (2e-3, 2e-4)  # of brightness, and of distance as a share of depth
STEEPEST_SHARE = 0.3  # of the points give the noise of brightness: flat ones would make every edge an outlier
# Brightness's weight beside depth's, at rest and for each radian of turn. A sensor's distortions of depth cancel only
# while both views see a point in the same place.
BRIGHTNESS_WEIGHT = (0.2, 10.0)
HIDDEN_PX = 8.0  # a point this many pixel widths behind the second view's surface is hidden by it
MIN_FACING = 0.15  # cosine; a surface more oblique than this is an edge, and has no plane
SETTLED_PX = 0.03
SOFTENING_PX = 0.5
FINEST_POINTS_A_PIXEL = 30  # of the longer side
MAX_POINTS = 30_000  # cv2.remap takes fewer than 32,768 in a row
COARSEST_POINTS = 120
COARSEST_PIXELS = 300
COARSEST_SIDE_PX = 6


class Surface:
    """One size of a view: about `count` of its points, to be moved, and maps in which another view's are looked up."""

    def __init__(self, view: RgbdFrame, count: int) -> None:
        self.view, self.count = view, count
        self.grey = cv2.GaussianBlur(view.grey, (3, 3), SOFTENING_PX)
        known = (view.depth > 0).astype(np.float32)
        # Inverse depth, unlike depth, interpolates exactly across a plane.
        self.nearness = known / np.maximum(view.depth, np.float32(1e-6))
        self.maps = cv2.merge([self.grey, self.nearness, known, normalised(view.grey)])
        fx, fy, cx, cy = view.camera
        self.projection = np.array([[fx, 0, cx], [0, fy, cy], [0, 0, 1]])
        self.focal_px = float(fx + fy) / 2

    @cached_property
    def pixels(self) -> NDArray[np.intp]:
        """The flat indices of the points: evenly spread over those with depth, in no pattern that could alias."""
        known = np.flatnonzero(self.view.followed_depth > 0)
        return known[known * (5**0.5 - 1) / 2 % 1 * len(known) < self.count]

    @cached_property
    def points(self) -> Image:
        """Their positions, (4, points), with ones in the last row."""
        fx, fy, cx, cy = self.view.camera
        rows, columns = np.divmod(self.pixels, self.grey.shape[1])
        z = self.view.depth.take(self.pixels)
        return np.array([(columns - cx) / fx * z, (rows - cy) / fy * z, z, np.ones_like(z)], np.float32)

    @cached_property
    def brightness(self) -> Image:
        """Their brightness."""
        return np.asarray(self.grey.take(self.pixels), np.float32)

    @cached_property
    def texture(self) -> Image:
        """Their brightness with local exposure and contrast taken out."""
        return np.asarray(self.maps.reshape(-1, 4)[self.pixels, 3], np.float32)

    @cached_property
    def distance(self) -> float:
        """Their median depth."""
        return median(self.points[2])

    @cached_property
    def normals(self) -> Image:
        """Their unit normals, (3, points), pointing away from the camera; zero at an edge."""
        weight = cv2.blur(self.maps[..., 2], (3, 3))
        smooth = cv2.blur(self.nearness, (3, 3)) / np.where(weight > 0.3, weight, np.nan)
        across, down = (slope.take(self.pixels) for slope in self.slopes(smooth))
        x, y, z, _ = self.points
        normals = np.array([across, down, (1 - across * x - down * y) / z])
        length = np.sqrt((normals * normals).sum(0))
        return np.where(length * np.sqrt(x * x + y * y + z * z) < 1 / MIN_FACING, normals / length, np.float32(0))

    @cached_property
    def facing(self) -> Image:
        """The share of a change in each point's depth that takes it off its plane."""
        return np.asarray((self.normals * self.points[:3]).sum(0) / self.points[2])

    @cached_property
    def gradient(self) -> list[Image]:
        """The derivatives of their brightness by x / z and by y / z."""
        return [slope.take(self.pixels) for slope in self.slopes(self.grey)]

    @cached_property
    def steep(self) -> NDArray[np.bool_]:
        """Which of them lie on the picture's edges."""
        steepness, rank = np.hypot(*self.gradient), int(len(self.pixels) * (1 - STEEPEST_SHARE))
        return np.asarray(steepness >= np.partition(steepness, rank)[rank])

    @cached_property
    def jacobian(self) -> Image:
        """The derivatives of brightness and of plane distance by a twist, (6, 2, points)."""
        across, down = self.gradient
        directions = through_lens(across, down, self.points), -self.normals / self.points[2]
        return np.stack([self.by_twist(each) for each in directions], 1)

    @cached_property
    def products(self) -> Image:
        """Each residual's own Hessian, flattened, with which one product serves a whole batch of transforms."""
        rows = self.jacobian.reshape(6, -1)
        return np.asarray((rows[:, None] * rows).reshape(36, -1).T)

    def slopes(self, image: NDArray[Any]) -> list[Image]:
        """Return an image's derivatives by x / z and by y / z."""
        orders = zip(((1, 0), (0, 1)), self.view.camera, strict=False)
        border = cv2.BORDER_REPLICATE
        return [cv2.Sobel(image, -1, *order, ksize=1, scale=focal / 2, borderType=border) for order, focal in orders]

    def by_twist(self, directions: Image) -> Image:
        """Turn derivatives by the points' positions, (3, points), into derivatives by a twist."""
        (x, y, z, _), (a, b, c) = self.points, directions
        return np.array([a, b, c, y * c - z * b, z * a - x * c, x * b - y * a])


def pyramid(view: RgbdFrame) -> list[Surface]:
    """Return a view at every size, finest first. A sequence uses each frame's in two pairs."""
    levels = [Surface(view, min(FINEST_POINTS_A_PIXEL * max(view.grey.shape), MAX_POINTS))]
    while view.grey.size > 2 * COARSEST_PIXELS and min(view.grey.shape) >= 2 * COARSEST_SIDE_PX:
        view = view.halved()
        levels.append(Surface(view, max(levels[-1].count * 3 // 10, COARSEST_POINTS)))
    return levels


class Sight(NamedTuple):
    """What a second view shows where a first view's points land. Each array is (..., points)."""

    x: Image
    y: Image
    brightness: Image
    texture: Image
    behind: Image  # how far the point is behind the surface seen, as a share of its depth; 0 where not measured
    inside: NDArray[np.bool_]
    measured: NDArray[np.bool_]  # inside, and the second view has a depth there


def look(first: Surface, second: Surface, transforms: Transforms) -> Sight:
    """Sample `second` bilinearly at the points of `first`, moved by one transform or by each of several."""
    matrices = (second.projection @ transforms[..., :3, :]).astype(np.float32)
    x, y, z = (matrices.reshape(-1, 3, 4).swapaxes(0, 1).reshape(-1, 4) @ first.points).reshape(
        3, -1, len(first.pixels)
    )
    ahead = np.maximum(z, np.float32(1e-4))
    x, y = x / ahead, y / ahead
    shape = (*transforms.shape[:-2], -1)
    brightness, nearness, known, texture = cv2.split(cv2.remap(second.maps, x, y, cv2.INTER_LINEAR))
    height, width = second.grey.shape
    inside = (x >= 0) & (x <= width - 1) & (y >= 0) & (y <= height - 1) & (z > 1e-4)
    measured = inside & (known > 0.5)
    behind = (1 - known / np.maximum(nearness * ahead, np.float32(1e-6))) * measured
    return Sight._make(each.reshape(shape) for each in (x, y, brightness, texture, behind, inside, measured))


def median(values: Image) -> float:
    """Return the middle value, or 0 of none. NumPy's own median takes several times as long on so few."""
    return float(np.partition(values, len(values) // 2)[len(values) // 2]) if len(values) else 0.0


def through_lens(across: Image, down: Image, points: Image) -> Image:
    """Turn derivatives by x / z and y / z into derivatives by position."""
    x, y, z = points[:3]
    return np.asarray(np.array([across, down, -(across * x + down * y) / z]) / z)


class SurfaceLevel:
    """A pair of surfaces as a level of the solver.

    The noise of each term, and their balance, are fixed at the first transform tried, so that costs compare. A batch
    of transforms must be given its `noise`, and weighs both terms alike.
    """

    def __init__(self, first: Surface, second: Surface, settings: Settings, noise: ArrayLike | None = None) -> None:
        self.first, self.second, self.settings = first, second, settings
        self.noise = None if noise is None else np.array(noise, np.float32).reshape(2, 1)
        self.shares = np.ones(2, np.float32)
        self.tolerance = HIDDEN_PX / first.focal_px

    def residuals(self, sight: Sight) -> tuple[Image, NDArray[np.bool_]]:
        """Return the residuals of brightness and of plane distance, (..., 2, points), and which of them count."""
        visible = sight.inside & (sight.behind < self.tolerance)  # the second view's depth is the z-buffer
        near = visible & sight.measured & (sight.behind > -self.tolerance) & (self.first.facing > 0)
        brightness = sight.brightness
        if self.settings.robust:  # exposure may have changed
            shown = visible.astype(np.float32)
            gain = (shown @ self.first.brightness + 1e-3) / (np.vecdot(shown, brightness) + 1e-3)
            brightness = brightness * gain[..., None].clip(0.5, 2)
        residuals = np.stack([brightness - self.first.brightness, -sight.behind * self.first.facing], -2)
        return residuals, np.stack([visible, near & self.settings.depth_term], -2)

    def weighed(self, residuals: Image, counted: NDArray[np.bool_]) -> tuple[Image, Image]:
        """Return the M-estimator's weights, Geman and McClure's for the robust method, and each residual's loss."""
        self.latest = residuals, counted
        if self.noise is None:
            self.noise = self.noise_now()
        square = np.square(residuals * (1 / (OUTLIER_SCALE * self.noise)))
        agreement = counted / (1 + square) if self.settings.robust else counted.astype(np.float32)
        return agreement * agreement, square * agreement

    def balanced(self, residuals: Image, counted: NDArray[np.bool_]) -> tuple[Image, Any]:
        """Return the weights of both terms' residuals in one row, (..., 2 * points), and the cost."""
        weights, losses = self.weighed(residuals, counted)
        assert self.noise is not None
        total = np.count_nonzero(counted, -1) @ self.shares
        cost = np.where(total > 6, losses.sum(-1) @ self.shares / np.maximum(total, 1), np.inf)
        return (weights * (self.shares[:, None] / self.noise**2)).reshape(*residuals.shape[:-2], -1), cost

    def noise_now(self) -> Image:
        """Return the noise of each term, (2, 1), in the residuals that were last weighed."""
        residuals, counted = self.latest
        used = counted[0] & self.first.steep, counted[1]
        medians = [median(np.abs(row[use])) for row, use in zip(residuals, used, strict=True)]
        return np.add(medians, NOISE_FLOORS, dtype=np.float32)[:, None]

    def normal(self, warp: Transforms) -> Normal:
        if self.noise is None:
            self.shares[0] = BRIGHTNESS_WEIGHT[0] + BRIGHTNESS_WEIGHT[1] * np.radians(turn_deg(warp))
        sight = look(self.first, self.second, warp)
        residuals, counted = self.residuals(sight)
        weights, cost = self.balanced(residuals, counted)
        rows = self.first.jacobian if self.settings.method != "lucas-kanade" else self._forward_jacobian(warp, sight)
        rows = rows.reshape(6, -1)
        hessian = (rows * weights) @ rows.T if warp.ndim == 2 else (weights @ self.first.products).reshape(-1, 6, 6)
        gradient = (weights * residuals.reshape(weights.shape)) @ rows.T
        return Normal(hessian.astype(np.float64), gradient.astype(np.float64), cost)

    def moved(self, warp: Transforms, step: NDArray[np.float64]) -> Transforms:
        return np.asarray(warp @ from_twist(-step))

    def settled(self, step: NDArray[np.float64]) -> bool:
        angle = max(np.abs(step[..., :3]).max() / self.first.distance, np.abs(step[..., 3:]).max())
        return bool(angle * self.first.focal_px < SETTLED_PX)

    def _forward_jacobian(self, warp: Transforms, sight: Sight) -> Image:
        """Lucas and Kanade take the second picture's gradient where the points now land, at every step."""
        slopes = self.second.slopes(self.second.grey)
        across, down = (cv2.remap(each, sight.x[None], sight.y[None], cv2.INTER_LINEAR)[0] for each in slopes)
        moved = warp.astype(np.float32) @ self.first.points
        moved[2] = np.maximum(moved[2], 1e-4)
        directions = warp[:3, :3].T.astype(np.float32) @ through_lens(across, down, moved)
        return np.stack([self.first.by_twist(directions), self.first.jacobian[:, 1]], 1)
