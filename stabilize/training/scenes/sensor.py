"""The flaws of the camera that films generated scenes: poor light, blur, flicker, noise and compression."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional as F

BLUR_REACH_PX = 4
FAINTEST_TAP = 1e-4  # of a blur's weights: a fortieth of an 8-bit step
BLOCK_PX = 8


class Dice:
    """Seeded random tensors on one device."""

    def __init__(self, seed: int, device: torch.device) -> None:
        self.seed, self.device = seed, device
        self._generator = torch.Generator(device).manual_seed(seed % 2**63)

    def uniform(self, *shape: int) -> Tensor:
        return torch.rand(shape, generator=self._generator, device=self.device)

    def normal(self, *shape: int) -> Tensor:
        return torch.randn(shape, generator=self._generator, device=self.device)

    def log_uniform(self, limits: tuple[float, float], *shape: int) -> Tensor:
        low, high = limits
        return low * (high / low) ** self.uniform(*shape) if low else high * self.uniform(*shape)


@dataclass(frozen=True)
class Sensor:
    """Each of n scenes' flaws, in shapes that broadcast over pictures (n, t, 3, h, w)."""

    seed: int
    brightness: Tensor
    softness_px: Tensor  # (n, 1), the sigma of the lens
    smear_px: Tensor  # (n, t, 2), the sigma of motion blur, as a vector
    flicker: Tensor  # (n, t, 3): gain, its slope down the picture, and offset
    noise: Tensor  # RMS, of the sample range
    quantum: Tensor  # the step of the block transform's coefficients

    def light(self, pictures: Tensor) -> Tensor:
        """Dim the scenes that are dark, in the shaky and the stable view alike."""
        return pictures * self.brightness

    def record(self, pictures: Tensor, frames: slice = slice(None)) -> Tensor:
        """Add the flaws to clean pictures, which are the given frames of the scenes. Results have 8-bit steps."""
        count, _, _, height, width = pictures.shape
        pictures = _blurred(pictures, self.softness_px, self.smear_px[:, frames])
        gain, slope, offset = self.flicker[:, frames, :, None, None, None].unbind(2)
        rows = torch.linspace(-1, 1, height, device=pictures.device)[:, None]
        # Seeded by frame, so that a clip is the same however it is cut into chunks.
        indices = range(self.flicker.shape[1])[frames]
        dice = [Dice(self.seed * 1_000_003 + index + 1, pictures.device) for index in indices]
        grain = torch.stack([one.normal(count, 1, height, width) for one in dice], 1)
        pictures = (offset + self.noise * grain).addcmul(pictures, 1 + gain + slope * rows)
        if self.quantum.any():
            pictures = _compressed(pictures, self.quantum)
        return pictures.clamp_(0, 1).mul_(255).round_().div_(255)


def draw_sensor(dice: Dice, speed_px: Tensor, flaws: float) -> Sensor:
    """Draw the flaws of cameras that move by `speed_px` (n, t, 2) during each frame."""
    count, frames, _ = speed_px.shape

    def sometimes(chance: float, limits: tuple[float, float], dimensions: int, otherwise: float = 0.0) -> Tensor:
        shape = (count,) + (1,) * (dimensions - 1)
        return torch.where(dice.uniform(*shape) < chance * flaws, dice.log_uniform(limits, *shape), otherwise)

    return Sensor(
        seed=dice.seed,
        brightness=sometimes(0.2, (0.1, 0.7), 5, otherwise=1.0),
        softness_px=sometimes(0.3, (0.4, 2.0), 2),
        smear_px=sometimes(0.4, (0.05, 0.3), 3) * speed_px,
        flicker=sometimes(0.5, (0.003, 0.1), 3) * dice.normal(count, frames, 3) * speed_px.new_tensor((1, 0.3, 0.1)),
        noise=sometimes(0.8, (0.001, 0.02), 5),
        quantum=sometimes(0.5, (0.005, 0.06), 5),
    )


def _blurred(pictures: Tensor, softness_px: Tensor, smear_px: Tensor) -> Tensor:
    """Blur each frame by a Gaussian that is stretched along its smear."""
    offsets = torch.arange(-BLUR_REACH_PX, BLUR_REACH_PX + 1, device=pictures.device)
    x, y = offsets[None, :], offsets[:, None]
    u, v = smear_px[..., None, None].unbind(2)
    variance = softness_px[..., None, None] ** 2 + 0.05 + 0.02 * (u * u + v * v)
    distance = (x * x + y * y - (x * u + y * v) ** 2 / (variance + u * u + v * v)) / variance
    kernels = torch.softmax(-0.5 * distance.flatten(2), -1).view(-1, 1, len(offsets), len(offsets))
    reach = int((torch.maximum(x.abs(), y.abs()) * (kernels > FAINTEST_TAP)).max())
    if not reach:
        return pictures
    kernels = F.pad(kernels, (reach - BLUR_REACH_PX,) * 4)
    kernels = kernels / kernels.sum((2, 3), keepdim=True)
    padded = F.pad(pictures.flatten(0, 2)[None], (reach,) * 4, mode="replicate")
    return F.conv2d(padded, kernels.repeat_interleave(3, 0), groups=padded.shape[1]).view(pictures.shape)


def _compressed(pictures: Tensor, quantum: Tensor) -> Tensor:
    """Round the cosine transform of each block, as a video codec does."""
    height, width = pictures.shape[-2:]
    index = torch.arange(BLOCK_PX, device=pictures.device)
    basis = F.normalize(torch.cos(math.pi / BLOCK_PX * index[:, None] * (index + 0.5)), dim=1)
    transform = torch.kron(basis, basis)
    padded = F.pad(pictures.flatten(0, 1), (0, -width % BLOCK_PX, 0, -height % BLOCK_PX), mode="replicate")
    blocks = F.pixel_unshuffle(padded, BLOCK_PX).unflatten(1, (3, BLOCK_PX**2))
    step = quantum.expand(-1, pictures.shape[1], 1, 1, 1).reshape(-1, 1, 1, 1) + 1e-6
    coefficients = transform @ blocks.flatten(3)
    error = transform.T @ ((coefficients / step).round() * step - coefficients)
    return pictures + F.pixel_shuffle(error.view(blocks.shape).flatten(1, 2), BLOCK_PX)[..., :height, :width].reshape(
        pictures.shape
    )
