"""Time the blind method beside the paper's architecture, on a generated 640x360 clip held in memory.

    python benchmarks/blind_speed.py [cpu|cuda|mps]

The paper's network has its published size and random weights, which take the same time as trained ones.
"""

import statistics
import sys
import time
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import cv2
import numpy as np
import torch

from stabilize.core.frames import Frame, Layout, small_luma
from stabilize.core.geometry import Geometry
from stabilize.core.progress import silent
from stabilize.core.pyramid import WIDE_CELL_PX
from stabilize.methods import stabilized
from stabilize.methods.blind import flow as blind_flow
from stabilize.networks import frozen
from stabilize.networks.synthesis import Synthesis
from stabilize.options import Device, Options
from stabilize.training.scenes.layers import Style, draw
from stabilize.training.scenes.photos import load_photos

WIDTH, HEIGHT, FPS = 640, 360, 30
RENDERED = 16  # frames, played back and forth
FRAMES = 300


@dataclass
class Looped:
    """A clip that plays its pictures back and forth."""

    pictures: list[tuple[np.ndarray, ...]]
    frame_count: int
    layout = Layout(WIDTH, HEIGHT)
    fps = FPS

    def frames(self) -> Iterator[Frame]:
        cycle = self.pictures + self.pictures[-2:0:-1]
        return (Frame(cycle[index % len(cycle)], index / FPS) for index in range(self.frame_count))


def planes(picture: torch.Tensor) -> tuple[np.ndarray, ...]:
    """Return RGB (3, h, w) as 4:2:0 planes."""
    packed = cv2.cvtColor((255 * picture).byte().permute(1, 2, 0).cpu().numpy(), cv2.COLOR_RGB2YUV_I420)
    return packed[:HEIGHT], *packed[HEIGHT:].reshape(2, HEIGHT // 2, WIDTH // 2)


def milliseconds(work: Callable[[], object], frames: int, repeats: int) -> float:
    """Return the median time a frame. The first of several runs warms up, and is left out."""
    spent = []
    for _ in range(repeats):
        started = time.perf_counter()
        work()
        spent.append(time.perf_counter() - started)
    return 1000 * statistics.median(spent[1:] or spent) / frames


@torch.inference_mode()
def main(device: Device = "cpu") -> None:
    """Print each figure, in milliseconds a frame."""
    style = Style(shake_px=(3, 3), cutouts=0, flaws=0)
    scene = draw(load_photos().to(device), count=1, frames=RENDERED, size=(WIDTH, HEIGHT), seed=0, style=style)
    pictures = scene.shaky()[0]
    clip = Looped([planes(picture) for picture in pictures], FRAMES)
    options, network = Options(method="blind", device=device), frozen.load_network(device=device)
    lumas = np.stack([small_luma(frame, clip.layout, Geometry(clip.layout).size) for frame in clip.frames()])
    first, second = lumas[: blind_flow.GPU_BATCH], lumas[1 : blind_flow.GPU_BATCH + 1]
    paper, quick = Synthesis().to(device), device != "cpu"

    def flows() -> object:
        return network.flow(first, second, levels=blind_flow.LEVELS, cell_px=WIDE_CELL_PX)

    ours = {
        "our network, copies to and from the device included": milliseconds(flows, len(first), 5),
        "the whole method, frames in to frames out": milliseconds(
            lambda: deque(stabilized(clip, options, silent), 0), FRAMES, 2
        ),
    }
    theirs = milliseconds(lambda: paper(pictures[None, :5]).cpu(), 1, 5 if quick else 1)
    print(f"{theirs:9.2f} ms  the paper's architecture, on {device}")
    for name, spent in ours.items():
        print(f"{spent:9.2f} ms  {name}: {theirs / spent:.0f}x faster")


if __name__ == "__main__":
    main(*sys.argv[1:])
