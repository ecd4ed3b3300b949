"""The learned modules of "Taking a Deeper Look at the Inverse Compositional Algorithm" (Lv et al., CVPR 2019).

Each adds a correction, nearly zero at first, to what the classical algorithm would do. Depth is in units of the first
view's mean depth, so that a desk and a hall look alike.
"""

import math
from collections.abc import Sequence
from itertools import pairwise

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from stabilize.alignment.settings import module_letters
from stabilize.errors import WeightsError
from stabilize.motion.solver import Normal

ARCHITECTURE = "inverse-compositional"
LEVELS = 4
FEATURES = 4
PROPOSALS = 10  # dampings that module C tries, log-spaced over the range
DAMPING_RANGE = (1e-5, 1e5)
UNTRAINED_DAMPING = 1e-2


def _convolution(inputs: int, outputs: int, dilation: int = 1) -> nn.Sequential:
    layer = nn.Conv2d(inputs, outputs, 3, padding=dilation, dilation=dilation)
    nn.init.kaiming_normal_(layer.weight, a=0.1)
    return nn.Sequential(layer, nn.LeakyReLU(0.1, inplace=True))


def _quiet(layer: nn.Conv2d | nn.Linear, spread: float = 0.0) -> nn.Module:
    """Start a module's last layer at about zero, which leaves the classical behaviour."""
    nn.init.normal_(layer.weight, std=spread)
    nn.init.zeros_(layer.get_parameter("bias"))
    return layer


def enlarge(maps: Tensor, like: Tensor) -> Tensor:
    """Return `maps` at the size of `like`."""
    return F.interpolate(maps, like.shape[-2:], mode="bilinear")


def nearness(depth: Tensor) -> Tensor:
    """Return inverse depth, bounded, and 0 in holes."""
    return (depth > 0) / depth.clamp(min=0.25)


class Encoder(nn.Module):
    """Module A: features of each view, given both.

    The paper's has one feature a level and no path from coarse to fine. A small U-Net with four lets fine levels see
    the whole picture. The first feature starts as the grey picture and the others near zero.
    """

    def __init__(self, width: int) -> None:
        super().__init__()
        widths = [width * step // 2 for step in (2, 3, 4, 6)]
        self.down = nn.ModuleList(
            nn.Sequential(_convolution(inputs, outputs), *(_convolution(outputs, outputs, d) for d in dilations))
            for inputs, outputs, dilations in zip([8, *widths], widths, ((), (2,), (1, 2), (2, 4, 1)), strict=False)
        )
        self.up = nn.ModuleList(nn.Conv2d(coarse, fine, 1) for fine, coarse in pairwise(widths))
        self.heads = nn.ModuleList(_quiet(nn.Conv2d(inputs, FEATURES, 3, padding=1), 3e-4) for inputs in widths)

    def forward(self, grey: Tensor, depth: Tensor) -> list[Tensor]:
        """Return the features at each level, finest first. The batch holds all first views, then all second ones."""
        grey, depth = grey[:, None], depth[:, None]
        detail = grey - F.avg_pool2d(grey, 7, 1, 3, count_include_pad=False)
        detail = detail / (F.avg_pool2d(detail.abs(), 7, 1, 3) + 0.02)
        standard = (grey - grey.mean((2, 3), keepdim=True)) / (grey.std((2, 3), keepdim=True) + 0.02)
        view = torch.cat([standard, detail / 2, nearness(depth), (depth > 0).to(depth.dtype)], 1)
        hidden = [self.down[0](torch.cat([view, view.roll(len(view) // 2, 0)], 1))]
        for stage in self.down[1:]:
            hidden.append(stage(F.avg_pool2d(hidden[-1], 2)))
        for level in reversed(range(LEVELS - 1)):
            hidden[level] = F.leaky_relu(hidden[level] + enlarge(self.up[level](hidden[level + 1]), hidden[level]), 0.1)
        plain = F.pad(grey, (0, 0, 0, 0, 0, FEATURES - 1))
        return [F.avg_pool2d(plain, 2**level) + head(hidden[level]) for level, head in enumerate(self.heads)]


class Estimator(nn.Module):
    """Module B: a factor on each pixel's weight, from 0 to 2. Unlike the paper's, it can reject a pixel outright."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.layers = nn.Sequential(
            _convolution(3 * FEATURES + 4, width),
            _convolution(width, width, 2),
            _convolution(width, width, 4),
            _quiet(nn.Conv2d(width, 1, 3, padding=1)),
        )

    def forward(self, pictures: Sequence[Tensor], cues: Sequence[Tensor], coarser: Tensor) -> Tensor:
        """Take the residual and both views' features, three one-channel cues, and the coarser level's logits."""
        padded = [F.pad(maps, (0, 0, 0, 0, 0, FEATURES - maps.shape[1])) for maps in pictures]
        coarser = enlarge(coarser, padded[0])
        return coarser / 2 + self.layers(torch.cat([*padded, *cues, coarser.sigmoid()], 1))


class TrustRegion(nn.Module):
    """Module C: six dampings, from the Hessian and from what each proposed damping would leave of the gradient."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.layers = nn.Sequential(
            nn.Linear(36 + 6 + 7 * PROPOSALS, width),
            nn.LeakyReLU(0.1),
            nn.Linear(width, width),
            nn.LeakyReLU(0.1),
            _quiet(nn.Linear(width, 6)),
        )

    def forward(self, hessian: Tensor, trials: Normal) -> Tensor:
        """`trials` has the gradient and cost after each proposal; the last, damped the most, stands for no step."""
        scale = (hessian.diagonal(0, 1, 2) + 1e-12).rsqrt()
        gradients = trials.gradient * scale[:, None]
        inputs = [
            (hessian * scale[:, None] * scale[..., None]).flatten(1),
            scale.log() - scale.log().mean(1, keepdim=True),
            (gradients / (gradients[:, -1:].norm(dim=2, keepdim=True) + 1e-9)).asinh().flatten(1),
            (10 * (trials.cost / (trials.cost[:, -1:] + 1e-9) - 1)).asinh(),
        ]
        logarithm = math.log(UNTRAINED_DAMPING) + 2 * self.layers(torch.cat(inputs, 1))
        return logarithm.clamp(*map(math.log, DAMPING_RANGE)).exp()


class Aligner(nn.Module):
    """Any of the modules A, B and C. With `shared`, one B and one C serve every level."""

    def __init__(self, modules: str = "ABC", shared: bool = True, width: int = 16) -> None:
        super().__init__()
        self.letters = module_letters(modules)
        copies = 1 if shared else LEVELS
        self.encoder = Encoder(width) if "A" in self.letters else None
        self.estimators = nn.ModuleList(Estimator(width) for _ in range(copies * ("B" in self.letters)))
        self.trust_regions = nn.ModuleList(TrustRegion(4 * width) for _ in range(copies * ("C" in self.letters)))

    def keep(self, letters: str) -> Aligner:
        """Switch off the modules that `letters` does not name."""
        self.letters = "".join(letter for letter in self.letters if letter in letters)
        self.encoder = self.encoder if "A" in letters else None
        self.estimators = self.estimators if "B" in letters else nn.ModuleList()
        self.trust_regions = self.trust_regions if "C" in letters else nn.ModuleList()
        return self

    def start_from(self, other: Aligner) -> None:
        """Copy the modules that both have. A shared module is copied to every level."""
        pairs: list[tuple[nn.Module | None, nn.Module | None]] = [(self.encoder, other.encoder)]
        pairs += [pair for level in range(LEVELS) for pair in zip(self.at(level), other.at(level), strict=True)]
        try:
            for mine, theirs in pairs:
                if mine is not None and theirs is not None:
                    mine.load_state_dict(theirs.state_dict())
        except RuntimeError as error:
            raise WeightsError("the weights to start from have another width") from error

    def at(self, level: int) -> tuple[nn.Module | None, nn.Module | None]:
        """Return a level's B and C."""
        estimator, trust = (each[level % len(each)] if each else None for each in (self.estimators, self.trust_regions))
        return estimator, trust
