"""The refiner's training pairs (supplement, 2.1), for `train --model refiner` and `synth --kind refiner`.

A window moves steadily over stills. Alternate frames are interpolated an odd number of times, which lands the result
on a skipped frame: that frame is the truth.
"""

from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from stabilize.core.pyramid import CELL_PX
from stabilize.errors import InputError
from stabilize.methods.dgp.pair_folder import Pair
from stabilize.networks.refiner import NEIGHBOURS
from stabilize.networks.stabilizer import Stabilizer, luma, warp
from stabilize.training.scenes.layers import Style, draw

PASSES = (1, 3, 5)
MARGIN_PX = 16  # rendered around each pair and cut off, since the edges have no neighbour on one side
LEVELS = 4
FILES = {role: f"{role}.png" for role in ("degraded", "truth", *(f"neighbour{n}" for n in range(NEIGHBOURS)))}
STEADY = Style(
    shake_px=(0.01, 0.1), pan_px=(0.05, 1.5), travel_px=(0.05, 1.5), subject_px=(0.1, 5.0), rolling_shutter=0, flaws=0
)


class Examples(NamedTuple):
    """A batch of pairs, RGB in 0..1."""

    degraded: Tensor  # (n, 3, h, w)
    truth: Tensor
    neighbours: Tensor  # (n, 4, 3, h, w): the nearest of the alternate frames, in order


def make(photos: Tensor, network: Stabilizer, *, count: int, size: tuple[int, int], passes: int, seed: int) -> Examples:
    """Return `count` pairs of `size` (width, height), degraded by an odd number of `passes`."""
    kept = max(passes + 1, NEIGHBOURS)
    padded = [-(-side // (2 * CELL_PX)) * 2 * CELL_PX + 2 * MARGIN_PX for side in size]
    scenes = draw(photos, count=count, frames=2 * kept - 1, size=(padded[0], padded[1]), seed=seed, style=STEADY)
    alternate = _resampled(scenes.clean(slice(None, None, 2)))
    frames = _middle(alternate, passes + 1)
    for _ in range(passes):
        frames = midpoint(network, frames[:, :-1].flatten(0, 1), frames[:, 1:].flatten(0, 1)).unflatten(0, (count, -1))
    parts = frames[:, 0], scenes.clean(slice(kept - 1, kept))[:, 0], _middle(alternate, NEIGHBOURS)
    return Examples(*(part[..., MARGIN_PX:, MARGIN_PX:][..., : size[1], : size[0]].clamp(0, 1) for part in parts))


def read(folder: Path, pair: Pair, side: int) -> Examples:
    """Return a stored pair, cut into squares of `side` pixels."""
    pictures = []
    for role in FILES:
        path = pair.path(folder, role)
        data = np.fromfile(path, np.uint8) if path.is_file() else np.empty(0)
        picture = cv2.imdecode(data, cv2.IMREAD_COLOR_RGB) if data.size else None
        if picture is None or picture.shape[:2] != (pair.height, pair.width):
            raise InputError(f"{path} is not a readable picture of {pair.width}x{pair.height}")
        pictures.append(torch.from_numpy(picture).permute(2, 0, 1) / 255)
    squares = torch.stack(pictures).unfold(2, side, side).unfold(3, side, side).flatten(2, 3).movedim(2, 0)
    return Examples(squares[:, 0], squares[:, 1], squares[:, 2:])


def midpoint(network: Stabilizer, first: Tensor, second: Tensor) -> Tensor:
    """Return the frames (n, 3, h, w) halfway between two, by the pair network's flow."""
    flow = network.flow(luma(first), luma(second), LEVELS)
    half = warp(flow, -flow / (2 * CELL_PX)) / 2
    # A third of bilinear takes out bicubic's lift of fine detail, as the cycle's own kernel does.
    linear, cubic = (warp(first, -half, mode=mode) + warp(second, half, mode=mode) for mode in ("bilinear", "bicubic"))
    return (linear + 2 * cubic) / 6


def aligned(network: Stabilizer, frames: Tensor, neighbours: Tensor, *, shrink: int = 1) -> Tensor:
    """Return the brightness (n, 4, h, w) of neighbours moved onto frames, by flow found at 1 / `shrink` of the size."""
    others = luma(neighbours).flatten(0, 1)
    first, second = (F.avg_pool2d(x, shrink) for x in (luma(frames).repeat_interleave(NEIGHBOURS, 0), others))
    flow = shrink * network.flow(first, second, LEVELS)
    return warp(others, flow, mode="bicubic").view(len(frames), NEIGHBOURS, *frames.shape[2:])


def softened(frames: Tensor, offsets_px: Tensor) -> Tensor:
    """Return frames (n, c, h, w) resampled to offsets (n, 2, 1, 1) and back: softer, but where they were."""
    return warp(warp(frames, offsets_px, mode="bicubic"), -offsets_px, mode="bicubic")


def _resampled(frames: Tensor) -> Tensor:
    """The cycle starts from frames that were resampled once. Going there and back by half as far blurs as much."""
    flat = frames.flatten(0, 1)
    phases = torch.arange(2 * len(flat), device=flat.device).view(-1, 2, 1, 1) * 0.618 % 1
    return softened(flat, 0.25 * phases).view(frames.shape)


def _middle(frames: Tensor, count: int) -> Tensor:
    return frames[:, (frames.shape[1] - count) // 2 :][:, :count]
