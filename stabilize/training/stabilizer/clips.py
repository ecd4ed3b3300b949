"""A batch of training clips, and the supplement's augmentations (section 4)."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from stabilize.networks.stabilizer import WINDOW

MAX_BRIGHTNESS, MAX_CONTRAST, MAX_GAMMA = 1.2, 1.25, 1.3  # factors, either way
MAX_HUE_RADIANS = 0.3


@dataclass(frozen=True)
class Clips:
    """Views of the same moments, each (batch, frames, 3, h, w), RGB in 0..1.

    The last two have a frame for each whole window of the first two: two fewer at either end.
    """

    unstable: Tensor
    clean: Tensor  # `unstable` without the camera's flaws, as far as that is known
    target: Tensor  # what the network is to give
    anchor: Tensor  # stable footage that looks like `unstable`

    def map(self, change: Callable[[Tensor], Tensor]) -> Clips:
        """Return the clips with one change made to every view."""
        return Clips(*map(change, vars(self).values()))


def joined(batches: Sequence[Clips]) -> Clips:
    """Return several batches as one."""
    return Clips(*map(torch.cat, zip(*(vars(batch).values() for batch in batches), strict=True)))


def windows(clips: Tensor) -> Tensor:
    """Return every run of five frames in clips (batch, frames, ...), as (batch * (frames - 4), 5, ...)."""
    return clips.unfold(1, len(WINDOW), 1).movedim(-1, 2).flatten(0, 1)


def augmented(clips: Clips) -> Clips:
    """Flip, reverse and recolour each clip at random, all its views alike. Resizing is done where patches are cut."""
    count, device = len(clips.unstable), clips.unstable.device
    flips = torch.rand(3, count, 1, 1, 1, 1, device=device) < 0.5
    light, contrast, gamma, hue = 2 * torch.rand(4, count, 1, 1, 1, 1, device=device) - 1
    cosine, sine = torch.cos(MAX_HUE_RADIANS * hue), torch.sin(MAX_HUE_RADIANS * hue) / math.sqrt(3)
    level = clips.unstable.mean((1, 2, 3, 4), keepdim=True)

    def change(view: Tensor) -> Tensor:
        for axis, flip in zip((1, 3, 4), flips, strict=True):  # time, rows, columns
            view = torch.where(flip, view.flip(axis), view)
        grey = view.mean(2, keepdim=True)
        view = grey + cosine * (view - grey) + sine * (view.roll(1, 2) - view.roll(-1, 2))  # a turn about grey
        view = MAX_BRIGHTNESS**light * (level + MAX_CONTRAST**contrast * (view - level))
        return view.clamp(0, 1) ** (MAX_GAMMA**gamma)

    return clips.map(change)
