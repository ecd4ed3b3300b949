"""The loss that teaches the stabilization network to align frames. It compares pictures, and needs no flow labels."""

import torch
from torch import Tensor

from stabilize.core.pyramid import CELL_PX, WIDE_CELL_PX
from stabilize.networks.stabilizer import Stabilizer, luma, neighbour_pairs, pyramid, warp

CHARBONNIER = 0.02  # of unit contrast: the size under which an error counts as squared
STEP_PX = 0.01  # the same for a difference of flow
SMOOTHNESS = 0.02  # the weight of the flow's differences between cells, in pixels


def pair_loss(model: Stabilizer, frames: Tensor, clean: Tensor | None = None, levels: int = 4) -> tuple[Tensor, Tensor]:
    """Return the loss on RGB windows (n, t, 3, h, w), and the flow from each middle frame to its neighbours.

    At every level, each neighbour is warped onto the middle frame and compared with it. Where `clean` holds the
    same frames without noise, blur or flicker, those are compared instead, so the network learns to see past flaws.
    The size of the cells is drawn from torch's generator, so that the network learns both.
    """
    cell_px = WIDE_CELL_PX if torch.rand(()) < 0.5 else CELL_PX
    with torch.autocast(frames.device.type, enabled=False):
        seen = _pyramids(frames, levels, cell_px)
        first, second = seen if clean is None else _pyramids(clean, levels, cell_px)
        flows = model.flows(*seen, cell_px)
        losses = []
        for level, flow in flows:
            moved, cover = warp(
                torch.cat((second[level], torch.ones_like(second[level])), 1), flow, padding="zeros"
            ).split(1, 1)
            inside = cover.detach() > 0.999
            error = (_charbonnier(moved - first[level], CHARBONNIER) * inside).sum() / inside.sum().clamp(min=1)
            roughness = sum(_charbonnier(flow.diff(dim=axis), STEP_PX).sum() for axis in (2, 3)) / flow.numel()
            losses.append((error + SMOOTHNESS * roughness) / 2**level)
        return torch.stack(losses).sum(), flows[-1][1]


def _pyramids(frames: Tensor, levels: int, cell_px: int) -> tuple[list[Tensor], list[Tensor]]:
    maps = pyramid(luma(frames.float()).flatten(0, 1), levels, cell_px)
    pairs = [neighbour_pairs(level.unflatten(0, frames.shape[:2])) for level in maps]
    return [first for first, _ in pairs], [second for _, second in pairs]


def _charbonnier(error: Tensor, scale: float) -> Tensor:
    return torch.sqrt(error * error + scale**2) - scale
