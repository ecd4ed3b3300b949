"""The trained refiner as the cycle uses it: arrays in, corrections out. No torch is imported on a CPU."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from stabilize.networks import runtime, store
from stabilize.networks.refiner_cells import STRIDE
from stabilize.options import Device

if TYPE_CHECKING:
    from stabilize.networks.refiner import Refiner

ARCHITECTURE = "attention-resnet"
Array = NDArray[np.float32]

Restorer = Callable[[Array], Array]
"""Takes brightness (n, 5, h, w) in 0..1, the degraded frame and then its aligned neighbours. Returns what to add to
the first, (n, h, w). Several threads may call it at once."""


def load_refiner(weights: str | None = None, device: Device = "auto") -> Restorer:
    """Load the weights that a reference names (None: the shipped ones) onto a device."""
    path, chosen = store.locate(weights, "refiner"), runtime.choose_device(device)
    run = _on_cpu(path) if chosen == "cpu" else _on_gpu(path, chosen)

    def restore(stacks: Array) -> Array:
        height, width = stacks.shape[2:]
        if height % STRIDE or width % STRIDE:
            stacks = np.pad(stacks, ((0, 0), (0, 0), (0, -height % STRIDE), (0, -width % STRIDE)), mode="edge")
        return run(stacks)[:, :height, :width]

    return restore


def load_module(weights: str | Path | None = None) -> Refiner:
    """Return the torch module that a reference names."""
    from stabilize.networks.refiner import Refiner

    return store.load(weights, "refiner", {ARCHITECTURE: Refiner})


def freeze(folder: Path) -> Path:
    """Write `refiner.onnx` beside a folder's `refiner.safetensors`."""
    path = store.path_in(folder, "refiner")
    return runtime.write_graph(path, _graph(path))


def _graph(path: Path) -> bytes:
    import torch

    return runtime.export(
        load_module(path), {"degraded": torch.zeros(1, 1, 8, 8), "neighbours": torch.zeros(1, 4, 8, 8)}
    )


def _on_cpu(path: Path) -> Restorer:
    session = runtime.open_session(path, lambda: _graph(path))

    def run(stacks: Array) -> Array:
        return np.stack(
            [session.run(None, {"degraded": s[None, :1], "neighbours": s[None, 1:]})[0][0, 0] for s in stacks]
        )

    return run


def _on_gpu(path: Path, device: str) -> Restorer:
    import torch

    # Only the layers are in half precision. They see differences, which are taken at full precision.
    module = load_module(path).to(device).half()

    def run(stacks: Array) -> Array:
        with torch.inference_mode():
            inputs = torch.from_numpy(stacks).to(device)
            return module(inputs[:, :1], inputs[:, 1:])[:, 0].cpu().numpy()  # type: ignore[no-any-return]

    return run
