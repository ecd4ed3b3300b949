"""The image and temporal discriminators (the supplement's equations 6 and 4), which judge local patches."""

import torch
from torch import Tensor, nn
from torch.func import functional_call
from torch.nn import functional as F

WIDTHS = (32, 64, 128)
SLOPE = 0.2
CHANGE_GAIN = 4.0  # brings differences between frames to about the contrast of a picture


def _layers(kind: type, inputs: int, kernel: object, stride: object) -> nn.Sequential:
    layers = nn.Sequential()
    for width in WIDTHS:
        layers.extend(nn.Sequential(kind(inputs, width, kernel, stride, padding=1), nn.LeakyReLU(SLOPE)))
        inputs = width
    return layers.append(kind(inputs, 1, 3, padding=1))


class ImageDiscriminator(nn.Module):
    """Tells real frames from stabilized ones, one at a time."""

    def __init__(self) -> None:
        super().__init__()
        self.layers = _layers(nn.Conv2d, 3, 4, 2)

    def forward(self, clips: Tensor) -> Tensor:
        """Return logits of being real for clips (batch, frames, 3, h, w)."""
        return self.layers(2 * clips.flatten(0, 1) - 1)


class TemporalDiscriminator(nn.Module):
    """Tells stable clips from stabilized ones. It sees only what changes, so that it judges motion, not content."""

    def __init__(self) -> None:
        super().__init__()
        self.layers = _layers(nn.Conv3d, 3, (3, 4, 4), 2)

    def forward(self, clips: Tensor) -> Tensor:
        """Return logits of being real for clips (batch, frames, 3, h, w)."""
        return self.layers(CHANGE_GAIN * clips.diff(dim=1).transpose(1, 2))


def adversarial(discriminator: nn.Module, output: Tensor, real: Tensor) -> tuple[Tensor, Tensor]:
    """Return the network's loss and the discriminator's. The gradient of each reaches only its owner.

    The network's is the non-saturating form, which still has a gradient when the discriminator is sure.
    """
    frozen = {name: value.detach() for name, value in discriminator.named_parameters()}
    fooling = F.softplus(-functional_call(discriminator, frozen, (output,)).float()).mean()
    on_real, on_output = discriminator(torch.cat([real, output.detach()])).float().chunk(2)
    return fooling, F.softplus(-on_real).mean() + F.softplus(on_output).mean()
