"""The trained stabilization network as the methods use it: arrays in, flow out. No torch is imported on a CPU."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Protocol

import cv2
import numpy as np

from stabilize.core import pyramid
from stabilize.core.pyramid import CELL_PX, EVIDENCE, Image
from stabilize.errors import WeightsError
from stabilize.networks import runtime, store
from stabilize.options import Device

if TYPE_CHECKING:
    from stabilize.networks.stabilizer import Stabilizer

ARCHITECTURE = "warp"


class PairNetwork(Protocol):
    """Finds one picture in another. Several threads may call it at once."""

    device: str

    def flow(self, first: Image, second: Image, *, levels: int, cell_px: int = CELL_PX) -> Image:
        """Return where each cell of `first` lies in `second`, as an (x, y) displacement in pixels.

        Pictures are luma in 0..1, (h, w) or a batch (n, h, w), with sides that are multiples of `cell_px`,
        which is 4 or 8. The result is (h / cell_px, w / cell_px, 2), or a batch of those.
        Motion up to about 1.5 * 2**(levels - 1) pixels is within reach.
        """


def load_network(weights: str | None = None, device: Device = "auto") -> PairNetwork:
    """Load the weights that a reference names (None: the shipped ones) onto a device."""
    path, chosen = locate_warp(weights), runtime.choose_device(device)
    return OnnxNetwork(path) if chosen == "cpu" else TorchNetwork(path, chosen)


def locate_warp(weights: str | None) -> Path:
    """Return the file that a reference names, if it holds this architecture."""
    path = store.locate(weights, "stabilizer")
    architecture = store.read_header(path, "stabilizer").architecture
    if architecture != ARCHITECTURE:
        raise WeightsError(f"{path} has the architecture {architecture!r}, which finds no flow; use --method blind")
    return path


def load_module(weights: str | Path | None = None) -> Stabilizer:
    """Return the torch module that a reference names."""
    from stabilize.networks.stabilizer import Stabilizer

    return store.load(weights, "stabilizer", {ARCHITECTURE: Stabilizer})


def freeze(folder: Path) -> Path:
    """Write `stabilizer.onnx` beside a folder's `stabilizer.safetensors`."""
    path = store.path_in(folder, "stabilizer")
    return runtime.write_graph(path, _graph(path))


def _graph(path: Path) -> bytes:
    import torch

    examples = {"cells": torch.zeros(1, EVIDENCE, 8, 8), "flow": torch.zeros(1, 2, 8, 8)}
    return runtime.export(load_module(path).block, examples)


class OnnxNetwork:
    """The learned block in ONNX Runtime. OpenCV builds the pyramid and warps, several times faster than ONNX does."""

    device = "cpu"

    def __init__(self, path: Path) -> None:
        self._session = runtime.open_session(path, lambda: _graph(path))

    def flow(self, first: Image, second: Image, *, levels: int, cell_px: int = CELL_PX) -> Image:
        if first.ndim == 3:
            pairs = zip(first, second, strict=True)
            return np.stack([self.flow(a, b, levels=levels, cell_px=cell_px) for a, b in pairs])
        firsts, seconds = (pyramid.build(picture, levels, cell_px) for picture in (first, second))
        return self.between(firsts, seconds, cell_px, pyramid.level_order(levels))

    def between(self, firsts: list[Image], seconds: list[Image], cell_px: int, order: Sequence[int]) -> Image:
        """Return the flow between two pyramids that are already built, visiting their levels in this order."""
        flow = None
        for level in order:
            moved = seconds[level]
            rows, columns = (side // cell_px for side in moved.shape)
            if flow is None:
                flow = np.zeros((rows, columns, 2), np.float32)
            else:
                if level < order[0]:
                    flow = 2 * cv2.resize(flow, None, fx=2, fy=2)[:rows, :columns]
                where = cv2.resize(flow, moved.shape[::-1])
                moved = np.asarray(cv2.remap(moved, where, None, cv2.INTER_LINEAR | cv2.WARP_RELATIVE_MAP))  # type: ignore[call-overload]
            cells = pyramid.evidence(firsts[level], moved, cell_px)
            inputs = {"cells": cells[None], "flow": np.ascontiguousarray(flow.transpose(2, 0, 1))[None]}
            flow = cv2.merge(list(self._session.run(None, inputs)[0][0]))
        return np.asarray(flow)


class TorchNetwork:
    """The whole network in torch, for a GPU. Give it batches: one small pair leaves the device idle."""

    def __init__(self, path: Path, device: str) -> None:
        self.device = device
        self._module = load_module(path).to(device)

    def flow(self, first: Image, second: Image, *, levels: int, cell_px: int = CELL_PX) -> Image:
        import torch

        with torch.inference_mode():
            a, b = (torch.tensor(x, device=self.device).view(-1, 1, *x.shape[-2:]) for x in (first, second))
            flow = self._module.flow(a, b, levels, cell_px).permute(0, 2, 3, 1).contiguous().cpu().numpy()
        return flow if first.ndim == 3 else flow[0]
