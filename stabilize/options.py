"""The settings of `run`, with their defaults and limits. Light enough for `--help` to import."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, fields
from typing import Any, Literal, TypedDict, TypeVar, get_args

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


Fields = Literal["auto", "progressive", "top", "bottom"]


@dataclass(frozen=True, kw_only=True)
class Reading:
    """Which part of an input to read, and what the file does not say of itself."""

    start: float | None = None  # seconds, as players show them
    end: float | None = None
    fps: float | None = None  # of a folder of images
    fields: Fields = "auto"

    def __post_init__(self) -> None:
        for name, seconds in (("start", self.start), ("end", self.end)):
            if seconds is not None:
                check_range(name, seconds, 0)
        if self.end is not None and self.end <= (self.start or 0):
            raise OptionError(f"end is {self.end:g}; it must be after the start, {self.start or 0:g}")
        if self.fps is not None:
            check_range("fps", self.fps, 0.01, 1000)
        if self.fields not in get_args(Fields):
            raise OptionError(f"fields is {self.fields!r}; choose from {', '.join(get_args(Fields))}")

    @property
    def is_part(self) -> bool:
        """Whether anything is left out."""
        return bool(self.start) or self.end is not None


@dataclass(frozen=True, kw_only=True)
class Encoding:
    """How to encode. What is left at None follows the input and the output's container."""

    codec: str | None = None
    crf: float | None = None
    preset: str | None = None
    pix_fmt: str | None = None
    keyframe_every: int | None = None  # frames, at most

    def __post_init__(self) -> None:
        if self.crf is not None:
            check_range("crf", self.crf, 0, 63)


T = TypeVar("T", Options, Reading, Encoding)


class MethodSettings(TypedDict, total=False):
    """The fields of `Options`, as keywords."""

    method: Method
    smooth: float
    path: PathKind
    borders: Borders
    max_zoom: float | None
    rigid: bool
    weights: str | None
    device: Device
    k: int
    m: int
    interpolator: Callable[[Any, Any], Any] | None


class Settings(MethodSettings, total=False):
    """Those, and the fields of `Reading` and `Encoding`."""

    start: float | None
    end: float | None
    fps: float | None
    fields: Fields
    codec: str | None
    crf: float | None
    preset: str | None
    pix_fmt: str | None


def parse_settings(settings: Settings) -> tuple[Options, Reading, Encoding]:
    """Return the settings, checked and sorted by the step that they are for."""
    check_known(settings, Settings.__annotations__)
    given: Mapping[str, Any] = settings

    def take(kind: type[T]) -> T:
        return kind(**{field.name: given[field.name] for field in fields(kind) if field.name in given})

    return take(Options), take(Reading), take(Encoding)


def check_known(settings: Mapping[str, object], known: Mapping[str, object]) -> None:
    """Raise OptionError for a keyword that is not among the known ones."""
    for name in settings.keys() - known.keys():
        raise OptionError(f"unknown setting {name!r}; the settings are {', '.join(known)}")
