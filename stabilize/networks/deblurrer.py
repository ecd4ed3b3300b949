"""The network that takes out motion blur: the supplement's refiner (section 2), remade for large frames on a CPU.

Like that one it restores a frame from its original neighbours, and moves nothing. But it paints no pixels. For each
cell and each band of detail it weighs the frame and its aligned donors against each other, and may up to double a
donor's share, for what resampling took from it. Where the donors show what the frame shows, nothing changes.
Every donor passes through the same layers.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from stabilize.networks.deblurrer_cells import BANDS, DONORS, EVIDENCE, MISFITS, OFFERS

FAINT = 3e-4  # of the range: anything fainter is rounding
USUAL_LOG, LOG_SPREAD = -11.0, 3.0  # of a power
MOST_STRENGTH = 1.08  # of a band, over its strength in the sharpest frame: resampling takes about that from a donor
MOST_MISFIT, SLIGHT_MISFIT = 2.0, 3e-4  # a share of the frame's coarse power, and a power: they halve the shares
SHUT = 12.0  # taken from the score of a donor that does not hold the place


class Deblurrer(nn.Module):
    """Evidence in, each donor's share of each band out."""

    def __init__(self, width: int = 32) -> None:
        super().__init__()
        self.config = {"width": width}
        slim = width // 2
        self.stem, self.squeeze = nn.Conv2d(EVIDENCE, width, 1), nn.Conv2d(width, slim, 1)
        self.down = nn.Conv2d(slim, width, 3, 2, 1)
        self.others = nn.ModuleList(nn.Conv2d(width, width, 1) for _ in range(2))
        self.wide = nn.ModuleList(nn.Conv2d(width, width, 3, padding=1) for _ in range(2))
        self.up, self.near = nn.Conv2d(width, slim, 1), nn.Conv2d(slim, width, 3, padding=1)
        self.last, self.head = nn.Conv2d(width, width, 1), nn.Conv2d(width, 2 * OFFERS, 1)
        self.liking = nn.Parameter(torch.ones(BANDS, 1, 1))  # for a donor that is stronger than the frame

    def forward(self, evidence: Tensor) -> Tensor:
        """Take (frames * DONORS, EVIDENCE, rows, columns). Return (frames * DONORS, OFFERS, rows, columns)."""
        described = features(evidence)
        return _limited(self.shares(described), described[:, :BANDS]) * _explained(evidence)

    def shares(self, features: Tensor) -> Tensor:
        """Return the shares for evidence that `features` has prepared."""
        first = F.relu(self.stem(features))
        fine = self.squeeze(first)
        coarse = F.relu(self.down(fine))
        for others, wide in zip(self.others, self.wide, strict=True):
            together = _by_frame(coarse) + others(_by_frame(coarse).mean(1))[:, None]
            coarse = coarse + F.relu(wide(together.flatten(0, 1)))
        fine = fine + F.interpolate(self.up(coarse), fine.shape[2:], mode="bilinear")
        scores, gains = self.head(F.relu(self.last(F.relu(self.near(fine) + first)))).split(OFFERS, 1)
        scores = scores + F.pad(self.liking * features[:, :BANDS], (0, 0, 0, 0, 0, 1)) - SHUT * (1 - features[:, -1:])
        odds = _by_frame(torch.exp(scores.clamp(max=SHUT)))
        return (odds / (1 + odds.sum(1, keepdim=True))).flatten(0, 1) * (1 + torch.tanh(gains))


def features(evidence: Tensor) -> Tensor:
    """Return the frame's powers as logarithms of about unit size, and the other powers as ratios to them."""
    both, apart, misfits, moves, inside = evidence.split((2 * BANDS, BANDS, MISFITS, 2, 1), 1)
    own, other = _log(both).split(BANDS, 1)
    usual = own.mean(1, keepdim=True)
    levels = (torch.cat((own, _log(moves)), 1) - USUAL_LOG) / LOG_SPREAD
    return torch.cat((other - own, (_log(apart) - own) / 2, (_log(misfits) - usual) / 2, levels, inside), 1)


def _limited(shares: Tensor, log_ratios: Tensor) -> Tensor:
    """Cut the shares where they would make a band stronger than any frame has it.

    Training leaves this out. Its truth is sharper than every donor, but a frame must not outdo those around it.
    """
    more = _by_frame(torch.exp(log_ratios / 2)) - 1  # how much stronger each donor is
    bands, misfits = _by_frame(shares).split((BANDS, 1), 2)
    room = MOST_STRENGTH * (1 + F.relu(more.amax(1, keepdim=True))) - 1
    bands = bands * (room / torch.maximum((bands * more).sum(1, keepdim=True), room))
    return torch.cat((bands, misfits), 2).flatten(0, 1)


def _explained(evidence: Tensor) -> Tensor:
    """Return 1 where a donor fits, falling to 0 where its misfit rivals the frame's own detail.

    A small, fast subject is too rare to weigh in training, and would be dimmed by donors that do not show it.
    """
    coarse = F.avg_pool2d(evidence[:, BANDS - 2 : BANDS].sum(1, keepdim=True), 3, 1, 1)
    ratio = evidence[:, 3 * BANDS + 2 : 3 * BANDS + 3] / (MOST_MISFIT * coarse + SLIGHT_MISFIT)
    return 1 / (1 + ratio.square().square())


def _log(powers: Tensor) -> Tensor:
    return torch.log(powers + FAINT**2)


def _by_frame(planes: Tensor) -> Tensor:
    return planes.reshape(-1, DONORS, *planes.shape[1:])
