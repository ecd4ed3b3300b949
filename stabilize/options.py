"""The settings of `run`, with their defaults and limits. Light enough for `--help` to import."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal, get_args

from stabilize.errors import OptionError

Method = Literal["guided", "blind", "dgp"]
PathKind = Literal["smooth", "cinema", "lock"]
Borders = Literal["fill", "crop", "black"]
Device = Literal["auto", "cpu", "cuda", "mps"]


@dataclass(frozen=True, kw_only=True)
class Options:
    """How to stabilize. `docs/run.md` describes each setting."""

    method: Method = "guided"
    smooth: float = 0.55  # seconds
    path: PathKind = "smooth"
    borders: Borders = "fill"
    max_zoom: float | None = None  # None: the default of the chosen borders
    rigid: bool = False
    weights: str | None = None  # None: the shipped ones; "none": no network
    device: Device = "auto"
    k: int = 4
    m: int = 5
    interpolator: Callable[[Any, Any], Any] | None = None  # for dgp, from Python: the RGB frame between two others

    def __post_init__(self) -> None:
        for name, choices in (("method", Method), ("path", PathKind), ("borders", Borders), ("device", Device)):
            if getattr(self, name) not in get_args(choices):
                raise OptionError(f"{name} is {getattr(self, name)!r}; choose from {', '.join(get_args(choices))}")
        check_range("smooth", self.smooth, 0, 10)
        check_range("k", self.k, 1, 32)
        check_range("m", self.m, 1, 32)
        check_range("k times m", self.k * self.m, 1, 100)
        if self.interpolator and self.method != "dgp":
            raise OptionError("an interpolator is for the dgp method")
        if self.max_zoom is not None:
            check_range("max-zoom", self.max_zoom, 1, 3)


def check_range(name: str, value: float, low: float, high: float = math.inf) -> None:
    """Raise OptionError unless `value` is a finite number from `low` to `high`."""
    if not (low <= value <= high and math.isfinite(value)):
        allowed = f"at least {low:g}" if math.isinf(high) else f"from {low:g} to {high:g}"
        raise OptionError(f"{name} is {value:g}; it must be {allowed}")
