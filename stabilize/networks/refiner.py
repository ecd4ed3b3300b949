"""The refinement network (supplement, section 2): a ResNet with channel attention that restores interpolated frames.

It departs from the paper in three ways, all to be small enough for a CPU. The neighbours arrive already aligned. It
reads brightness and corrects brightness, so it cannot tint a picture. And beside painting a residual it chooses how
much of each neighbour to take, which a few layers could not learn to do by painting.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from stabilize.networks.stabilizer import luma

NEIGHBOURS = 4
STRIDE = 2  # the trunk works at this fraction of the picture's size
MOST_OFFER = 0.125  # of the sample range; a neighbour that differs more shows something else
CONTRAST = 16.0  # brings differences of a few levels to about one


class ChannelAttention(nn.Module):
    """Scales each channel by a gate computed from the means of all of them."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.squeeze, self.excite = nn.Conv2d(width, width // 2, 1), nn.Conv2d(width // 2, width, 1)

    def forward(self, features: Tensor) -> Tensor:
        return features * torch.sigmoid(self.excite(F.relu(self.squeeze(F.adaptive_avg_pool2d(features, 1)))))


class Refiner(nn.Module):
    """A degraded frame and its four original neighbours in, the correction to its brightness out."""

    def __init__(self, width: int = 16, blocks: int = 2, attention: bool = True) -> None:
        super().__init__()
        self.config = {"width": width, "blocks": blocks, "attention": attention}
        self.stem = nn.Conv2d(1 + NEIGHBOURS, width, 2 * STRIDE, STRIDE, STRIDE // 2)
        self.blocks = nn.ModuleList(
            nn.Sequential(
                nn.Conv2d(width, width, 3, padding=1),
                nn.ReLU(),
                nn.Conv2d(width, width, 3, padding=1),
                ChannelAttention(width) if attention else nn.Identity(),
            )
            for _ in range(blocks)
        )
        self.head = nn.Conv2d(width, STRIDE**2 + NEIGHBOURS, 3, padding=1)
        with torch.no_grad():
            self.head.weight *= 0.1
            self.head.bias.zero_()

    def forward(self, degraded: Tensor, neighbours: Tensor) -> Tensor:
        """Take brightness (n, 1, h, w) and aligned brightness (n, 4, h, w), with even sides. Return (n, 1, h, w)."""
        detail = degraded - F.avg_pool2d(degraded, 3, 1, 1, count_include_pad=False)
        offers = (neighbours - degraded).clamp(-MOST_OFFER, MOST_OFFER)
        hidden = F.relu(self.stem((CONTRAST * torch.cat((detail, offers), 1)).to(self.stem.weight.dtype)))
        for block in self.blocks:
            hidden = hidden + block(hidden)
        residual, shares = self.head(hidden).float().split((STRIDE**2, NEIGHBOURS), 1)
        taken = F.interpolate(shares.clamp(-0.25, 1), scale_factor=STRIDE, mode="bilinear") * offers
        return F.pixel_shuffle(residual / CONTRAST, STRIDE) + taken.sum(1, keepdim=True)

    def restore(self, degraded: Tensor, neighbours: Tensor) -> Tensor:
        """Return RGB frames (n, 3, h, w), refined with the aligned brightness of their neighbours."""
        return degraded + self(luma(degraded), neighbours)
