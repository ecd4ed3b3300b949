"""RGB-D alignment unrolled in torch: batched, differentiable, and with a place for each learned module.

Four levels of three iterations, as in the paper. Without modules it is the classical algorithm.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from stabilize.alignment.learned import modules
from stabilize.alignment.learned.modules import LEVELS, Aligner
from stabilize.alignment.rgbd.depth_bias import corrected
from stabilize.alignment.rgbd.rigid import back_project, from_twist, resize_camera, scale_translation
from stabilize.alignment.settings import Settings
from stabilize.motion.solver import FIRST_DAMPING, Normal, damped_step, descend

ITERATIONS = 3
LEVELS_AFTER_START = 2
HIDDEN_SHARE = 0.1  # at the finest level, a point this much behind the second view's surface is hidden by it
CAUCHY_WIDTH = 1.5  # in mean absolute residuals
NOISE_FLOORS = (1e-3, 1e-4)  # of brightness, and of distance as a share of depth
TRIAL_POINTS = 1200  # module C tries its proposals on about this many


class RgbdBatch(NamedTuple):
    """A batch of RGB-D pictures."""

    grey: Tensor  # (batch, height, width), 0 to 1
    depth: Tensor  # (batch, height, width), 0 where missing
    camera: Tensor  # (batch, 4)

    def resized(self, height: int, width: int) -> RgbdBatch:
        """Return the views averaged down. Holes take no part in the average."""
        maps = torch.stack([self.grey, self.depth, (self.depth > 0).to(self.depth.dtype)], 1)
        grey, depth, known = F.interpolate(maps, (height, width), mode="area").unbind(1)
        camera = resize_camera(self.camera, width / maps.shape[3], height / maps.shape[2])
        return RgbdBatch(grey, depth / known.clamp(min=1e-6), camera)

    def without_bias(self, bias: Tensor) -> RgbdBatch:
        """Return the views with their sensors' errors of depth, (batch, 3), taken out."""
        return self._replace(depth=corrected(self.depth, self.camera, bias))

    def halved(self) -> RgbdBatch:
        """Return the next level of the pyramid."""
        height, width = (side // 2 for side in self.grey.shape[1:])
        even = (..., slice(2 * height), slice(2 * width))
        return RgbdBatch(self.grey[even], self.depth[even], self.camera).resized(height, width)


class Estimate(NamedTuple):
    """The result of `unroll`."""

    transforms: list[Tensor]  # (batch, 4, 4) after each level, coarsest first
    weights: Tensor  # (batch, height, width), each pixel's last weight


def unroll(
    first: RgbdBatch, second: RgbdBatch, settings: Settings, network: Aligner | None = None, start: Tensor | None = None
) -> Estimate:
    """Find the transforms that take points from the first cameras to the second.

    From the identity all levels run. A `start` is taken to be near, and the coarse levels could only lose it.
    """
    network = network or Aligner("none")
    unit = first.depth.sum((1, 2)) / (first.depth > 0).sum((1, 2)).clamp(min=1) + 1e-6
    both = RgbdBatch(*map(torch.cat, zip(first, second, strict=True)))
    pyramid = [both._replace(depth=both.depth / unit.repeat(2)[:, None, None])]
    while len(pyramid) < LEVELS:
        pyramid.append(pyramid[-1].halved())
    features = network.encoder(*pyramid[0][:2]) if network.encoder else [views.grey[:, None] for views in pyramid]
    made: list[TensorLevel] = []
    depth = LEVELS if start is None else LEVELS_AFTER_START

    def levels() -> Iterator[TensorLevel]:
        for index in reversed(range(depth)):
            logits = made[-1].logits if made else unit.new_zeros(len(unit), 1, 1, 1)
            made.append(TensorLevel(pyramid[index], features[index], index, settings, *network.at(index), logits))
            yield made[-1]

    if start is None:
        start = torch.eye(4, dtype=unit.dtype, device=unit.device).expand(len(unit), 4, 4)
    damping = TensorLevel.learned_damping if network.trust_regions else FIRST_DAMPING * settings.robust
    found = descend(levels(), scale_translation(start, 1 / unit), iterations=ITERATIONS, damping=damping)
    return Estimate([scale_translation(transform, unit) for transform in found], made[-1].weights[..., 0])


class Sight(NamedTuple):
    """What the second view shows where the first view's points land: (batch, transforms, height, width, ...)."""

    features: Tensor
    residual: Tensor  # a row for each feature, then the distance from the plane if the depth term is on
    visible: Tensor  # 1 or 0 for each row
    behind: Tensor  # how far the point is behind the surface seen, as a share of its depth


class TensorLevel:
    """One size of a batch of pairs. `views` and `features` hold all first views, then all second ones."""

    def __init__(
        self,
        views: RgbdBatch,
        features: Tensor,
        index: int,
        settings: Settings,
        estimator: nn.Module | None,
        trust_region: nn.Module | None,
        logits: Tensor,
    ) -> None:
        self.settings, self.estimator, self.trust_region, self.logits = settings, estimator, trust_region, logits
        self.tolerance = HIDDEN_SHARE * 2**index
        (depth, far_depth), (camera, self.camera) = views.depth.chunk(2), views.camera.chunk(2)
        template, self.image = features.chunk(2)
        self.surface = torch.stack([far_depth, (far_depth > 0).to(depth.dtype)], 1)
        self.template = template.permute(0, 2, 3, 1)
        self.known = (depth > 0)[..., None]
        self.points = back_project(torch.where(depth > 0, depth, 1.0), camera).permute(0, 2, 3, 1)
        directions = _through_lens(_gradient(template).permute(0, 2, 3, 1, 4), self.points, camera)
        if settings.depth_term:
            self.planes = _planes(self.points, self.known)
            directions = torch.cat([directions, -self.planes[..., None, :]], 3)
        self.jacobian = self._rows(directions)
        self.noise: Tensor | None = None

    def normal(self, warp: Tensor) -> Normal:
        """Linearise at `warp`. The first call also fixes the level's noise scales and module B's weights."""
        sight = Sight(*(part[:, 0] for part in self.look(warp[:, None])))
        if self.noise is None:
            self._calibrate(sight)
        weights, cost = self._weigh(sight.residual, sight.visible * self.prior)
        self.weights = weights.detach()
        jacobian = self._forward_jacobian(warp) if self.settings.method == "lucas-kanade" else self.jacobian
        # A product for each row of pixels keeps a GPU busy; one long product for each pair does not.
        weighted = (jacobian * (weights * self.precision)[..., None]).flatten(2, 3).mT
        product = (weighted @ torch.cat([jacobian, sight.residual[..., None]], -1).flatten(2, 3)).sum(1)
        return Normal(product[..., :6], product[..., 6], cost)

    def moved(self, warp: Tensor, step: Tensor) -> Tensor:
        """Compose with the inverse of the increment."""
        return warp @ from_twist(-step)

    def settled(self, step: Tensor) -> bool:
        """An unrolled solver takes every step."""
        return False

    def learned_damping(self, warp: Tensor, normal: Normal) -> Tensor:
        """Try the proposed dampings on a grid of the points, and let module C choose."""
        assert self.trust_region is not None
        with torch.no_grad():
            lowest, highest = map(math.log10, modules.DAMPING_RANGE)
            proposals = torch.logspace(lowest, highest, modules.PROPOSALS, dtype=warp.dtype, device=warp.device)
            trials = self.moved(warp, damped_step(normal, proposals[:, None, None]))
            stride = math.ceil(math.sqrt(self.known[0].numel() / TRIAL_POINTS))
            sight = self.look(trials.transpose(0, 1), stride)
            residual, visible = sight.residual.transpose(0, 1), sight.visible.transpose(0, 1)
            weights, cost = self._weigh(residual, visible * self.prior[:, ::stride, ::stride])
            pulls = (weights * self.precision * residual).flatten(2).transpose(0, 1)
            gradients = pulls @ self.jacobian[:, ::stride, ::stride].flatten(1, 3)
        return self.trust_region(normal.hessian.detach(), Normal(None, gradients, cost.T))

    def look(self, warps: Tensor, stride: int = 1) -> Sight:
        """Sample the second views bilinearly under `warps`, (batch, transforms, 4, 4). Their depth is the z-buffer."""
        grid = (slice(None), None, slice(None, None, stride), slice(None, None, stride))
        moved = _transform(warps, self.points[grid])
        where = self._project(moved)
        features, (total, known) = _sample(self.image, where), _sample(self.surface, where).split(1, -1)
        measured = known > 0.5
        behind = torch.where(measured, 1 - total / known.clamp(min=0.5) / moved[..., 2:].clamp(min=1e-3), 0.0)
        inside = (where.abs() <= 1).all(-1, keepdim=True) & (moved[..., 2:] > 1e-3) & self.known[grid]
        visible = inside & (behind < self.tolerance)
        residual, rows = features - self.template[grid], visible.expand_as(features)
        if self.settings.depth_term:
            # The surface lies on the moved point's own ray, so its offset is the ray times `behind`.
            turned = _transform(warps, self.planes[grid], shift=False)
            residual = torch.cat([residual, -behind * (turned * moved).sum(-1, keepdim=True)], -1)
            flat = self.planes[grid].any(-1, keepdim=True)
            rows = torch.cat([rows, visible & flat & measured & (behind > -self.tolerance)], -1)
        return Sight(features, residual, rows.to(residual.dtype), behind)

    def _calibrate(self, sight: Sight) -> None:
        """Scale each term by its own noise, and ask module B which pixels to trust."""
        count = self.template.shape[-1]
        scales = []
        for rows, floor in zip((slice(count), slice(count, None)), NOISE_FLOORS, strict=True):
            residual, visible = sight.residual[..., rows], sight.visible[..., rows]
            pixels = visible[..., :1].sum((1, 2, 3), keepdim=True) + 1
            scale = ((residual * visible).norm(dim=-1, keepdim=True)).sum((1, 2), keepdim=True) / pixels + floor
            scales.append(scale.expand(-1, 1, 1, residual.shape[-1]))
        self.noise = torch.cat(scales, -1)
        self.precision = self.noise**-2 / self.known[0].numel()
        self.prior = torch.ones_like(sight.behind)
        if self.estimator is not None:
            seen = sight.visible[..., :1]
            spread = self.template.std((1, 2, 3), keepdim=True) + 1e-3
            residual = (sight.residual[..., :count].abs() * seen / scales[0]).log1p()
            pictures = [residual, self.template / spread, sight.features * seen / spread]
            cues = [seen, modules.nearness(self.points[..., 2:] * self.known), (20 * sight.behind * self.known).tanh()]
            pictures, cues = ([maps.permute(0, 3, 1, 2) for maps in group] for group in (pictures, cues))
            self.logits = self.estimator(pictures, cues, self.logits)
            self.prior = 2 * self.logits.sigmoid().permute(0, 2, 3, 1)

    def _weigh(self, residual: Tensor, prior: Tensor) -> tuple[Tensor, Tensor]:
        """Return the M-estimator's weights, Cauchy's for the robust methods, and the mean loss."""
        assert self.noise is not None
        square = (residual / (CAUCHY_WIDTH * self.noise)).square()
        robust = self.settings.robust
        with torch.no_grad():
            pixels = (-3, -2, -1)
            cost = ((square.log1p() if robust else square) * prior).sum(pixels) / (prior.sum(pixels) + 1e-6)
            cost = torch.where(prior.sum(pixels) > 0, cost, 1e3)  # losing sight of everything is no improvement
        return prior / (1 + square) if robust else prior, cost

    def _forward_jacobian(self, warp: Tensor) -> Tensor:
        """Return Lucas and Kanade's Jacobian, from the second picture's gradient where the points now land."""
        moved = _transform(warp[:, None], self.points[:, None])
        slopes = _sample(_gradient(self.image).permute(0, 1, 4, 2, 3).flatten(1, 2), self._project(moved))[:, 0]
        directions = _through_lens(slopes.unflatten(-1, (-1, 2)), moved[:, 0], self.camera)
        rows = self._rows(directions @ warp[:, None, None, :3, :3])
        return torch.cat([rows, self.jacobian[..., rows.shape[3] :, :]], 3)

    def _rows(self, directions: Tensor) -> Tensor:
        """Turn derivatives by a point's position into derivatives by a twist."""
        return torch.cat([directions, torch.linalg.cross(self.points[..., None, :], directions)], -1)

    def _project(self, points: Tensor) -> Tensor:
        """Return where points appear in the second views, from -1 to 1 between the outermost pixels."""
        camera = self.camera[:, None, None, None]
        across, down = (points[..., :2] / points[..., 2:].clamp(min=1e-3) * camera[..., :2] + camera[..., 2:]).unbind(
            -1
        )
        height, width = self.image.shape[2:]
        return torch.stack([across * (2 / (width - 1)), down * (2 / (height - 1))], -1) - 1


def _transform(warps: Tensor, points: Tensor, shift: bool = True) -> Tensor:
    """Apply (batch, transforms, 4, 4) to (batch, 1, height, width, 3)."""
    columns = warps[:, :, None, None, :3]
    turned = (columns[..., :3] * points[..., None, :]).sum(-1)
    return turned + columns[..., 3] if shift else turned


def _sample(maps: Tensor, where: Tensor) -> Tensor:
    values = F.grid_sample(maps, where.flatten(1, 2), padding_mode="border", align_corners=True)
    return values.permute(0, 2, 3, 1).unflatten(1, where.shape[1:3])


def _gradient(maps: Tensor) -> Tensor:
    """Return central differences, (batch, channels, height, width, 2)."""
    padded = F.pad(maps, (1, 1, 1, 1), mode="replicate")
    across, down = padded[..., 1:-1, 2:] - padded[..., 1:-1, :-2], padded[..., 2:, 1:-1] - padded[..., :-2, 1:-1]
    return torch.stack([across, down], -1) / 2


def _through_lens(slopes: Tensor, points: Tensor, camera: Tensor) -> Tensor:
    """Turn derivatives by pixel position, (batch, height, width, channels, 2), into derivatives by 3D position."""
    near = 1 / points[..., None, 2:].clamp(min=1e-3)
    sideways = slopes * camera[:, None, None, None, :2] * near
    return torch.cat([sideways, -(sideways * points[..., None, :2]).sum(-1, keepdim=True) * near], -1)


def _planes(points: Tensor, known: Tensor) -> Tensor:
    """Return each point's normal over its depth, since noise grows with depth; zero beside a hole or an edge."""
    across, down = _gradient(points.permute(0, 3, 1, 2)).permute(4, 0, 2, 3, 1)
    normals = F.normalize(torch.linalg.cross(across, down), dim=-1)
    whole = F.max_pool2d((~known).permute(0, 3, 1, 2).to(points.dtype), 3, 1, 1).permute(0, 2, 3, 1) == 0
    facing = (normals * F.normalize(points, dim=-1)).sum(-1, keepdim=True).abs() > 0.15
    return normals * (whole & facing) / points[..., 2:]
