"""The learned modules that the settings of `align` name, read once and kept."""

from functools import lru_cache
from pathlib import Path

import torch

from stabilize.alignment.learned.modules import ARCHITECTURE, Aligner
from stabilize.alignment.settings import Settings, module_letters
from stabilize.errors import WeightsError
from stabilize.networks import store


def network_for(settings: Settings, device: torch.device, dtype: torch.dtype) -> Aligner | None:
    """Return the modules of the learned method, or None for a classical one."""
    if settings.method != "learned":
        return None
    path = store.locate(settings.weights, "aligner")
    return _loaded(path, path.stat().st_mtime_ns, settings.modules, device, dtype)


@lru_cache(maxsize=4)
def _loaded(path: Path, _modified_ns: int, modules: str | None, device: torch.device, dtype: torch.dtype) -> Aligner:
    network = store.load(path, "aligner", {ARCHITECTURE: Aligner})
    if modules is not None:
        if missing := sorted(set(module_letters(modules)) - set(network.letters)):
            raise WeightsError(f"{path} holds no module {' or '.join(missing)}")
        network.keep(module_letters(modules))
    return network.to(device, dtype).requires_grad_(False)
