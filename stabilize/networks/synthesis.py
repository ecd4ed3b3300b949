"""The authors' stabilization network, which paints each output pixel, and its runner for `run --method blind`."""

from collections import deque
from collections.abc import Iterable, Iterator
from itertools import chain, product
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from stabilize.networks import store

ARCHITECTURE = "synthesis"
WINDOW = 5  # frames
TILE_PX = 640  # with its margins, a tile of the full-size network needs under 1 GB
START_GAIN = 0.02  # of the random part of the first weights


def _convolution(inputs: int, outputs: int) -> nn.Conv2d:
    return nn.Conv2d(inputs, outputs, 3, padding=1)


class Synthesis(nn.Module):
    """A plain ResNet at full resolution, from five stacked frames to one. The defaults are the authors' sizes."""

    def __init__(self, width: int = 64, blocks: int = 64) -> None:
        super().__init__()
        head = _convolution(3 * WINDOW, width), _convolution(width, width)
        tail = _convolution(width, 3 * WINDOW), _convolution(3 * WINDOW, 3)
        bodies = [(_convolution(width, width), _convolution(width, width)) for _ in range(blocks)]
        self.head = nn.Sequential(head[0], nn.ReLU(), head[1], nn.ReLU())
        self.blocks = nn.ModuleList(nn.Sequential(first, nn.ReLU(), second) for first, second in bodies)
        self.tail = nn.Sequential(tail[0], nn.ReLU(), tail[1])
        self.reach_px = 2 * blocks + 4

        # The authors train for days. Starting as a copy of the middle frame, a short run gives pictures too.
        with torch.no_grad():
            for layer in (*head, *tail, *(second for _, second in bodies)):
                for parameter in layer.parameters():
                    parameter[:3] *= START_GAIN
            for layer, first in zip((*head, *tail), (3 * (WINDOW // 2), 0, 0, 0), strict=True):
                layer.weight[:3, first : first + 3, 1, 1] += torch.eye(3)

    def forward(self, window: Tensor) -> Tensor:
        """Return the stabilized middle frame (batch, 3, h, w) of RGB frames (batch, 5, 3, h, w) in 0..1."""
        features = self.head(window.flatten(1, 2).contiguous(memory_format=torch.channels_last))
        for block in self.blocks:
            features = features + block(features)
        return self.tail(features)

    def tiled(self, window: Tensor, tile_px: int = TILE_PX) -> Tensor:
        """Return what `forward` does, in bounded memory. Tiles overlap by the network's reach, so no seam shows."""
        height, width = window.shape[-2:]
        painted = window.new_empty(len(window), 3, height, width)
        reach = self.reach_px
        for y, x in product(range(0, height, tile_px), range(0, width, tile_px)):
            top, left = min(y, reach), min(x, reach)
            tile = self(window[..., y - top : y + tile_px + reach, x - left : x + tile_px + reach])
            painted[..., y : y + tile_px, x : x + tile_px] = tile[..., top : top + tile_px, left : left + tile_px]
        return painted


def paint(frames: Iterable[NDArray[np.uint8]], weights: str | Path, device: str = "cpu") -> Iterator[NDArray[np.uint8]]:
    """Yield a stabilized frame for each RGB frame (h, w, 3) of one shot. The end frames stand in for missing ones."""
    network = store.load(weights, "stabilizer", {ARCHITECTURE: Synthesis}).requires_grad_(False).to(device)
    window: deque[NDArray[np.uint8]] = deque(maxlen=WINDOW)
    for frame in chain(frames, [None] * (WINDOW // 2)):
        if frame is not None:
            window.extend([frame] * (1 if window else WINDOW // 2 + 1))
        elif window:
            window.append(window[-1])
        if len(window) == WINDOW:
            stack = torch.from_numpy(np.stack(window)).to(device).permute(0, 3, 1, 2)[None] / 255
            yield (network.tiled(stack)[0].permute(1, 2, 0).clamp(0, 1) * 255).round().byte().contiguous().cpu().numpy()
