"""Random rooms of boxes and balls, some of them moving, ray-cast in batches on any torch device.

Lengths are metres and time is counted in frames. Shape 0 is the room, seen from inside; shape 1, the subject, always
moves and starts near the middle of the view, for the task of following one object.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from stabilize.alignment.rgbd.rigid import back_project, between, from_twist

SHAPES = 10
SUBJECT = 1
MOVERS = 3  # the subject and the shapes after it
PHOTO_PX = 256
TEXTURE_PX = 2 * PHOTO_PX
CAMERA_SPEED = (0.014, 0.016)  # metres and radians a frame along each axis, at most
OBJECT_SPEED = (0.022, 0.035)
FAR = 1e3


class Shot(NamedTuple):
    """What a batch of cameras saw at one time."""

    rgb: Tensor  # (scenes, 3, height, width), 0 to 1
    depth: Tensor  # (scenes, height, width), 0 in holes
    subject: Tensor  # (scenes, height, width), true on the subject
    camera_pose: Tensor  # (scenes, 4, 4), camera to world
    subject_pose: Tensor  # (scenes, 4, 4), subject to world


class World:
    """A batch of scenes. `photos`, (n, 3, PHOTO_PX, PHOTO_PX) from 0 to 1, give half of the textures."""

    def __init__(self, count: int, size: tuple[int, int], generator: torch.Generator, photos: Tensor):
        self.count, self.size, self.generator = count, size, generator
        width, height = size
        focal = self._uniform(0.7, 1.1, count) * width
        centre = [(side - 1) / 2 + self._uniform(-0.02, 0.02, count) * side for side in size]
        self.camera = torch.stack([focal, focal, *centre], -1)
        self._furnish()
        self._set_in_motion()
        self.texture = self._texture(photos)
        self.grain = self._uniform(0.25, 0.8, count, SHAPES, 1) / self.distance[..., None]
        self.offset = self._uniform(-1, 1, count, SHAPES, 2)
        self.tint = self._uniform(0.25, 0.8, count, SHAPES, 1) + self._uniform(-0.15, 0.15, count, SHAPES, 3)
        self.contrast = self._uniform(0.15, 1.2, count, SHAPES, 1) * self._uniform(0.4, 1, count, 1, 1)
        self.light = self._uniform(-1, 1, count, 3)
        self.flicker = self._uniform(0, 1, count, 1, 1, 1) ** 2
        self.rays = back_project(focal.new_ones(count, height, width), self.camera).flatten(2)

    def shoot(self, time: Tensor) -> Shot:
        """Render each scene at its own `time`, (scenes,), with a sensor's noise and holes."""
        swing = torch.sin(self.rate * time[:, None, None] + self.phase) - torch.sin(self.phase)
        moves = from_twist(self.speed / self.rate * swing)
        camera_pose, poses = moves[:, 0], torch.cat([self.rest[:, :1], self.rest[:, 1:] @ moves[:, 1:]], 1)
        to_shape = between(camera_pose[:, None], poses)
        depth, shape = self._cast(to_shape).min(1)

        def of_hit(values: Tensor) -> Tensor:
            """Look up a value for each shape, (scenes, shapes, ...), at each pixel: (scenes, pixels, ...)."""
            return values[torch.arange(self.count, device=shape.device)[:, None], shape]

        point = (self.rays * depth[:, None]).mT
        rotation = of_hit(to_shape[..., :3, :3])
        local = (rotation * point[..., None, :]).sum(-1) + of_hit(to_shape[..., :3, 3])
        unit = local / of_hit(self.half_size)
        axis = unit.abs().argmax(-1, keepdim=True)
        face = torch.zeros_like(unit).scatter(-1, axis, 1.0)
        outward = torch.where(of_hit(self.is_ball)[..., None], unit / of_hit(self.half_size), face)
        normal = F.normalize((rotation * outward[..., None]).sum(-2), dim=-1)
        on_face = local.gather(-1, torch.cat([axis + 1, axis + 2], -1) % 3)
        where = on_face * of_hit(self.grain) + of_hit(self.offset) + 0.4 * axis
        pattern = F.grid_sample(self.texture, where[None], padding_mode="reflection", align_corners=False)
        albedo = of_hit(self.tint) + of_hit(self.contrast) * pattern[0].permute(1, 2, 0)
        lamp = self.light + self.flicker.view(-1, 1) * self._normal(self.count, 3) * 0.4
        shading = 0.55 + 0.6 * (F.normalize(lamp[:, None] - point, dim=-1) * normal).sum(-1, keepdim=True).abs()
        facing = (F.normalize(point, dim=-1) * normal).sum(-1).abs()
        image = (self.count, self.size[1], self.size[0])
        rgb = (albedo * shading).mT.reshape(self.count, 3, *image[1:])
        depth = self._sense_depth(depth.view(image), facing.view(image))
        return Shot(self._expose(rgb), depth, shape.view(image) == SUBJECT, camera_pose, poses[:, SUBJECT])

    def _furnish(self) -> None:
        """Size and place the shapes, in front of a camera that starts at the origin."""
        each = (self.count, SHAPES)
        self.distance = self._uniform(1.2, 3.4, *each)
        self.distance[:, 1 : 1 + MOVERS] = self._uniform(1.1, 2.2, self.count, MOVERS)
        self.distance[:, SUBJECT] = self._uniform(1.0, 1.5, self.count)
        bearing = self._uniform(-0.55, 0.55, *each, 2)
        bearing[:, SUBJECT] *= 0.4
        position = torch.cat([bearing, torch.ones_like(bearing[..., :1])], -1) * self.distance[..., None]
        self.half_size = self._uniform(0.06, 0.2, *each, 3) * self.distance[..., None]
        self.half_size[:, SUBJECT] = self._uniform(0.11, 0.22, self.count, 3) * self.distance[:, SUBJECT, None]
        self.is_ball = self._uniform(0, 1, *each) < 0.35
        turn = self._normal(*each, 3)

        self.distance[:, 0], self.is_ball[:, 0] = 3.0, False
        self.half_size[:, 0] = self._uniform(2.0, 3.5, self.count, 3)
        self.half_size[:, 0, 1] *= 0.6
        position[:, 0] = self._uniform(-0.4, 0.4, self.count, 3)
        position[:, 0, 2] += 0.6
        turn[:, 0] *= 0.3
        self.rest = from_twist(F.pad(turn, (3, 0)))
        self.rest[..., :3, 3] = position

    def _set_in_motion(self) -> None:
        """Give each mover a sway along each of its axes. The room stands still, so its place holds the camera's."""
        each = (self.count, SHAPES, 6)
        self.rate, self.phase = self._uniform(0.07, 0.15, *each), self._uniform(0, 2 * math.pi, *each)
        self.speed = self._uniform(-1, 1, *each)
        for shapes, (linear, angular) in ((slice(0, 1), CAMERA_SPEED), (slice(1, None), OBJECT_SPEED)):
            self.speed[:, shapes, :3] *= linear
            self.speed[:, shapes, 3:] *= angular
        self.speed[:, 0] *= self._uniform(0.5, 2, self.count, 1)
        self.speed[:, 1 + MOVERS :] = 0

    def _cast(self, to_shape: Tensor) -> Tensor:
        """Return the depth at which each ray meets each shape, (scenes, shapes, pixels), or FAR."""
        to_unit = to_shape[..., :3, :] / self.half_size[..., None]
        origin, ray = to_unit[..., 3:], to_unit[..., :3] @ self.rays[:, None]
        inverse = 1 / torch.where(ray == 0, 1e-9, ray)
        middle, reach = -origin * inverse, inverse.abs()
        enter, leave = (middle - reach).amax(2), (middle + reach).amin(2)
        length, along = ray.square().sum(2), (ray * origin).sum(2)
        root = along.square() - length * (origin.square().sum(2) - 1)
        ball = self.is_ball[..., None]
        depth = torch.where(ball, (-along - root.clamp(min=0).sqrt()) / length, enter)
        depth = torch.where(torch.where(ball, root > 0, enter < leave) & (depth > 0.1), depth, FAR)
        depth[:, 0] = leave[:, 0]
        return depth

    def _texture(self, photos: Tensor) -> Tensor:
        """Return one sheet, (1, 3, side, side) about zero, of blotches and tiles at every scale."""
        sheet = torch.zeros(1, 3, TEXTURE_PX, TEXTURE_PX, device=self.generator.device)
        for cells in (6, 13, 27, 56, 120):
            for mode in ("nearest", "bicubic"):
                noise = self._normal(1, 1, cells, cells) + 0.4 * self._normal(1, 3, cells, cells)
                presence = (self._smooth_noise(1, 12, sheet.shape[2:]) + 0.4).clamp(0, 1)
                sheet += 0.12 * presence * F.interpolate(noise, TEXTURE_PX, mode=mode)
        for corner, photo in zip((0, PHOTO_PX), photos[self._uniform(0, len(photos) - 1e-3, 2).long()], strict=True):
            sheet[..., corner : corner + PHOTO_PX, corner : corner + PHOTO_PX] = 1.5 * (photo - photo.mean())
        return F.avg_pool2d(sheet, 2, 1)

    def _expose(self, rgb: Tensor) -> Tensor:
        """Add what changes between a real camera's frames: exposure, uneven light, blur and noise."""
        one = (self.count, 1, 1, 1)
        light = 0.2 * self._normal(*one) + 0.12 * self._smooth_noise(self.count, 3, rgb.shape[2:])
        rgb = rgb * torch.exp(self.flicker * light)
        blurred = F.avg_pool2d(rgb, 3, 1, 1, count_include_pad=False)
        rgb = torch.lerp(rgb, blurred, self._uniform(0.4, 1, *one))
        return (rgb + self._uniform(0.002, 0.015, *one) * self._normal(*rgb.shape)).clamp(0, 1)

    def _sense_depth(self, depth: Tensor, facing: Tensor) -> Tensor:
        """Add noise that grows with distance, and holes: on grazed surfaces, in patches and scattered."""
        one = (self.count, 1, 1)
        patches = self._smooth_noise(self.count, 12, depth.shape[1:])[:, 0] > self._uniform(0.8, 2.5, *one)
        scattered = self._uniform(0, 1, *depth.shape) < self._uniform(-0.3, 0.2, *one)
        noisy = depth + self._uniform(0.0003, 0.002, *one) * depth.square() * self._normal(*depth.shape)
        return noisy * ~(patches | scattered | (facing < self._uniform(0.05, 0.25, *one)))

    def _smooth_noise(self, count: int, cells: int, shape: Sequence[int]) -> Tensor:
        return F.interpolate(self._normal(count, 1, cells, cells), tuple(shape), mode="bilinear")

    def _uniform(self, low: float, high: float, *shape: int) -> Tensor:
        return low + (high - low) * torch.rand(shape, generator=self.generator, device=self.generator.device)

    def _normal(self, *shape: int) -> Tensor:
        return torch.randn(shape, generator=self.generator, device=self.generator.device)
