"""What the training loop is given: the user's settings, and a task that says what to learn."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from stabilize.core.progress import Progress, silent
from stabilize.errors import OptionError
from stabilize.options import check_range

Say = Callable[[str], object]
"""Tells the user one line."""


def quiet(line: str) -> None:
    """Tell nobody."""


@dataclass(frozen=True, kw_only=True)
class Config:
    """The options of `stabilize train`. None leaves a choice to the task."""

    model: str = "stabilizer"
    stage: int = 1
    arch: str | None = None
    data: Path | None = None
    stable: Path | None = None
    photos: Path | None = None
    backbone: str | None = None
    video_backbone: Path | None = None
    init: str | None = None  # weights to start from; "none": random ones
    steps: int | None = None
    minutes: float | None = None
    batch: int | None = None  # for each process
    rate: float | None = None
    seed: int = 0
    device: torch.device = field(default_factory=lambda: torch.device("cpu"))
    output: Path = Path("runs")
    overwrite: bool = False
    settings: Mapping[str, Any] = field(default_factory=dict)  # from --set NAME=VALUE
    progress: Progress = silent
    say: Say = quiet

    def __post_init__(self) -> None:
        check_range("stage", self.stage, 1, 3)
        check_range("seed", self.seed, 0)
        for name, low in (("steps", 1), ("batch", 1), ("minutes", 0.01), ("rate", 1e-12)):
            if getattr(self, name) is not None:
                check_range(name, getattr(self, name), low)

    @property
    def folder(self) -> Path:
        """Where the run is kept."""
        staged = {"stabilizer": f"stage{self.stage}", "deblurrer": f"deblurrer{self.stage}"}
        return self.output / staged.get(self.model, self.model)

    def chosen(self, **defaults: Any) -> dict[str, Any]:
        """Return a task's settings: its defaults, with whatever `--set` changed."""
        for name, value in self.settings.items():
            if name not in defaults:
                raise OptionError(f"--set {name} is unknown here; choose from {', '.join(defaults)}")
            kind = type(defaults[name])
            if type(value) is not kind and (kind, type(value)) != (float, int):
                raise OptionError(f"--set {name} is {value!r}; it must be like its default, {defaults[name]!r}")
        return {**defaults, **self.settings}


@dataclass(frozen=True)
class Validation:
    """How the network does on held-out data."""

    scores: dict[str, float]
    samples: Tensor | None = None  # (rows, columns, 1 or 3, height, width), 0..1


@dataclass(frozen=True, kw_only=True)
class Task:
    """One thing to learn. The loop moves the modules to the device, and seeds torch before every `sample`."""

    network: nn.Module
    architecture: str
    settings: dict[str, Any]  # the keyword arguments that build `network`
    sample: Callable[[int, int], Any]  # (seed, size) -> a batch on the device; it must depend on nothing else
    losses: Callable[[Any], dict[str, Tensor]]  # a batch -> weighted terms, whose sum is minimised
    validate: Callable[[nn.Module], Validation]  # given the averaged network, without gradients
    steps: int  # these three are defaults, which the config overrides
    batch: int
    rate: float
    provenance: dict[str, Any] = field(default_factory=dict)  # data and starting point; no paths
    inputs: tuple[Path, ...] = ()  # the weights that it starts from, which the run must not replace
    notes: tuple[str, ...] = ()  # what the user is told at the start
    critics: nn.Module | None = None  # trained beside the network, by terms of `losses`, and not published
    mixed_precision: bool = False  # whether `losses` may run in bfloat16 on a GPU
    export: Callable[[Path], object] | None = None  # given the folder, once the final weights are in it
