"""The weights that a stage starts from: the previous stage's, else the shipped ones."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from inspect import signature
from pathlib import Path
from typing import Any

from torch import nn

from stabilize.errors import OptionError
from stabilize.networks import frozen, store, synthesis
from stabilize.networks.stabilizer import Stabilizer
from stabilize.options import check_range
from stabilize.training.task import Config

ARCHITECTURES: dict[str, Callable[..., nn.Module]] = {
    frozen.ARCHITECTURE: Stabilizer,
    synthesis.ARCHITECTURE: synthesis.Synthesis,
}
MAX_SIZES = {"width": 512, "depth": 8, "blocks": 256}


@dataclass(frozen=True)
class Start:
    """A network, ready to train."""

    network: nn.Module
    architecture: str
    settings: dict[str, Any]
    note: str
    lineage: dict[str, Any] | None = None  # where its weights come from; None if they are random
    files: tuple[Path, ...] = ()  # that they were read from


def start(config: Config) -> Start:
    """Return what `--init` names, else the latest earlier stage, else the shipped weights if they fit the options."""
    if config.init == "none":
        return _random(config, "as --init asks")
    earlier = (replace(config, stage=stage).folder for stage in reversed(range(1, config.stage)))
    reference = config.init or next((run for run in earlier if store.path_in(run, "stabilizer").exists()), None)
    if reference is not None:
        loaded = _loaded(reference, f"starting from {reference}")
        if misfit := _misfit(config, loaded):
            raise OptionError(f"{reference} has {misfit}; choose another -o, or start afresh with --init none")
        return loaded
    absent = f"there is no earlier stage in {config.output}/, so " if config.stage > 1 else ""
    shipped = _loaded(None, f"{absent}starting from the shipped weights")
    if misfit := _misfit(config, shipped):
        return _random(config, f"since the shipped ones have {misfit}")
    return shipped


def _loaded(reference: str | Path | None, note: str) -> Start:
    path = store.locate(reference, "stabilizer")
    header, arrays = store.read(path, "stabilizer")
    if header.provenance.get("finished") is False:
        note += ", a run that has not finished"
    lineage = {"sha256": store.checksum(arrays), **header.provenance}
    return Start(
        store.load(path, "stabilizer", ARCHITECTURES), header.architecture, header.settings, note, lineage, (path,)
    )


def _misfit(config: Config, found: Start) -> str | None:
    asked = {"architecture": config.arch or found.architecture, **config.settings}
    for name, value in {"architecture": found.architecture, **found.settings}.items():
        if asked.get(name, value) != value:
            return f"{name} {value}, not {asked[name]}"
    return None


def _random(config: Config, reason: str) -> Start:
    architecture = config.arch or frozen.ARCHITECTURE
    defaults = {name: value.default for name, value in signature(ARCHITECTURES[architecture]).parameters.items()}
    sizes = {name: value for name, value in config.settings.items() if name in defaults}
    settings = replace(config, settings=sizes).chosen(**defaults)
    for name, value in settings.items():
        check_range(name, value, 3 if name == "width" else 1, MAX_SIZES[name])
    network = ARCHITECTURES[architecture](**settings)
    return Start(network, architecture, settings, f"starting from random weights, {reason}")
