"""The refinement network (supplement, section 2): a ResNet with channel attention that restores interpolated frames.

It departs from the paper in three ways, all to be small enough for a CPU. The neighbours arrive already aligned. It
reads and corrects brightness, so it cannot tint a picture. And it paints no pixels: it decides, place by place, how
much to add of seven ingredients, which are what each neighbour has that the frame lacks, and their fine detail.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from stabilize.networks.refiner_cells import STRIDE
from stabilize.networks.stabilizer import luma

NEIGHBOURS = 4
INGREDIENTS = NEIGHBOURS + 3
MOST_OFFER = 0.125  # of the sample range; a neighbour that differs more shows something else
FAINT = 1e-3  # and anything fainter than this is rounding
# The ingredients whose likeness the ResNet is told. That makes 16 inputs, which ONNX Runtime has its fast path for.
COMPARED = ((0, 4), (1, 4), (2, 4), (3, 4), (0, 1), (1, 2), (2, 3), (4, 6), (5, 6))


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
        self.stem = nn.Conv2d(INGREDIENTS + len(COMPARED), width, 3, padding=1)
        self.blocks = nn.ModuleList(
            nn.Sequential(
                nn.Conv2d(width, width, 3, padding=1),
                nn.ReLU(),
                nn.Conv2d(width, width, 3, padding=1),
                ChannelAttention(width) if attention else nn.Identity(),
            )
            for _ in range(blocks)
        )
        self.head = nn.Conv2d(width, INGREDIENTS, 3, padding=1)
        with torch.no_grad():
            for values in self.head.parameters():
                values.mul_(0.1)

    def forward(self, degraded: Tensor, neighbours: Tensor) -> Tensor:
        """Take brightness (n, 1, h, w) and aligned brightness (n, 4, h, w), in whole cells. Return (n, 1, h, w)."""
        offers = (neighbours - degraded).clamp(-MOST_OFFER, MOST_OFFER)
        detail = _detail(degraded)
        ingredients = [*offers.split(1, 1), detail, _detail(detail), _detail(offers[:, 1:2] + offers[:, 2:3])]
        strengths = [torch.sqrt(F.avg_pool2d(one * one, STRIDE) + FAINT**2) for one in ingredients]
        likenesses = [
            F.avg_pool2d(ingredients[a] * ingredients[b], STRIDE) / (strengths[a] * strengths[b]) for a, b in COMPARED
        ]
        features = torch.cat([torch.log(torch.cat(strengths, 1) / FAINT) / 2 - 1, *likenesses], 1)
        hidden = F.relu(self.stem(features.to(self.stem.weight.dtype)))
        for block in self.blocks:
            hidden = hidden + block(hidden)
        amounts = F.interpolate(torch.tanh(self.head(hidden)).float(), scale_factor=STRIDE, mode="bilinear")
        return (amounts * torch.cat(ingredients, 1)).sum(1, keepdim=True)

    def restore(self, degraded: Tensor, neighbours: Tensor) -> Tensor:
        """Return RGB frames (n, 3, h, w), refined with the aligned brightness of their neighbours."""
        return degraded + self(luma(degraded), neighbours)


def _detail(planes: Tensor) -> Tensor:
    return planes - F.avg_pool2d(planes, 3, 1, 1, count_include_pad=False)
