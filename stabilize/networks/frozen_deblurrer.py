"""The trained deblurrer as `run` uses it: evidence in, each donor's share out. No torch is imported."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from stabilize.networks import runtime, store
from stabilize.networks.deblurrer_cells import DONORS, EVIDENCE

if TYPE_CHECKING:
    from stabilize.networks.deblurrer import Deblurrer

ARCHITECTURE = "band-mixer"

Mixer = Callable[[NDArray[np.float32]], NDArray[np.float32]]
"""Takes (DONORS, EVIDENCE, rows, columns) and returns (DONORS, OFFERS, rows, columns). Threads may call it at once."""


def load_deblurrer(weights: str | Path | None = None) -> Mixer:
    """Load the weights that a reference names (None: the shipped ones)."""
    path = store.locate(weights, "deblurrer")
    session = runtime.open_session(path, lambda: _graph(path))
    return lambda evidence: session.run(None, {"evidence": evidence})[0]


def load_module(weights: str | Path | None = None) -> Deblurrer:
    """Return the torch module that a reference names."""
    from stabilize.networks.deblurrer import Deblurrer

    return store.load(weights, "deblurrer", {ARCHITECTURE: Deblurrer})


def freeze(folder: Path) -> Path:
    """Write `deblurrer.onnx` beside a folder's `deblurrer.safetensors`."""
    path = store.path_in(folder, "deblurrer")
    return runtime.write_graph(path, _graph(path))


def _graph(path: Path) -> bytes:
    import torch

    return runtime.export(load_module(path), {"evidence": torch.zeros(DONORS, EVIDENCE, 16, 16)})
