"""The settings of `run`. Light enough for `--help` to import.

A field with a `Setting` is a keyword of the API and an option of the command, and is checked, with no more code.
"""

import math
import os
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, fields
from functools import partial
from numbers import Integral, Real
from typing import Annotated, Any, Literal, TypeVar, get_args, get_origin

from stabilize.errors import OptionError

Method = Literal["guided", "blind", "dgp"]
PathKind = Literal["smooth", "cinema", "lock"]
Borders = Literal["fill", "crop", "black"]
Device = Literal["auto", "cpu", "cuda", "mps"]
Fields = Literal["auto", "progressive", "top", "bottom"]

DEFAULT_ZOOM = {"fill": 1.05, "crop": 1.25, "black": 1.0}  # the limit, by borders
BLIND_ZOOM = 1.0  # with `fill`: the method keeps the full frame
DGP_ZOOM = 1.005  # with `fill`: a twin keeps the view of its original
MIN_BITRATE, MAX_BITRATE = 10_000, 1_000_000_000  # bits a second
_ZOOMS = ", ".join(f"{zoom:g} with {borders}" for borders, zoom in DEFAULT_ZOOM.items())


@dataclass(frozen=True)
class Setting:
    """What users are told of a field, and what they may give."""

    help: str | None = None  # None: for Python alone
    metavar: str | None = None
    limits: tuple[float, float] | None = None
    unset: str | None = None  # what happens when the value is None
    parse: Callable[[str], Any] | None = None  # reads text, or raises ValueError


def seconds(text: str) -> float:
    """Read 90, 1:30 or 0:01:30.0."""
    parts = [float(part) for part in text.split(":", 2)]
    if len(parts) > 1 and "-" in text:
        raise ValueError(text)
    return sum(part * 60**place for place, part in enumerate(reversed(parts)))


def bits_a_second(text: str) -> float:
    """Read 8M, 2.5M, 800k or 8000000."""
    match = re.fullmatch(r"(\d+(?:\.\d+)?)([km]?)", text, re.IGNORECASE)
    if not match:
        raise OptionError(f"bitrate is {text!r}; give bits a second, such as 8M or 800k")
    return float(match[1]) * {"": 1, "k": 1e3, "m": 1e6}[match[2].lower()]


_time = partial(Setting, metavar="TIME", limits=(0, math.inf), parse=seconds)


@dataclass(frozen=True, kw_only=True)
class Options:
    """How to stabilize. `docs/run.md` describes each setting."""

    method: Annotated[Method, Setting("How to stabilize.")] = "guided"
    smooth: Annotated[float, Setting("Longer is steadier.", "SECONDS", (0, 10))] = 0.55
    path: Annotated[PathKind, Setting("Follow the camera, move like a dolly, or hold still.")] = "smooth"
    borders: Annotated[Borders, Setting("Fill from other frames, zoom in, or leave black.")] = "fill"
    max_zoom: Annotated[float | None, Setting("Zoom in no further; 1 is not at all.", "FACTOR", (1, 3), _ZOOMS)] = None
    rigid: Annotated[bool, Setting("Only shift and rotate.")] = False
    weights: Annotated[str | None, Setting("A folder, hf://..., or no network.", "REF|none")] = None
    device: Annotated[Device, Setting("Where the network runs.")] = "auto"
    k: Annotated[int, Setting("For dgp: interpolation passes between refinements.", "N", (1, 32))] = 4
    m: Annotated[int, Setting("For dgp: cycles of k passes and one refinement.", "N", (1, 32))] = 5
    interpolator: Annotated[Callable[[Any, Any], Any] | None, Setting()] = None  # for dgp: the RGB frame between two

    def __post_init__(self) -> None:
        _check_fields(self)
        check_range("k times m", self.k * self.m, 1, 100)
        if self.interpolator and self.method != "dgp":
            raise OptionError("an interpolator is for the dgp method")

    @property
    def zoom_limit(self) -> float:
        """The most that any frame is enlarged: `max_zoom`, or else the default that the other settings imply."""
        if self.max_zoom is not None:
            return self.max_zoom
        if self.borders != "fill":
            return DEFAULT_ZOOM[self.borders]
        if self.method != "guided" and self.path == "smooth":
            return BLIND_ZOOM if self.method == "blind" else DGP_ZOOM
        return 1.0 if self.rigid else DEFAULT_ZOOM["fill"]


@dataclass(frozen=True, kw_only=True)
class Reading:
    """Which part of an input to read, in seconds as players show them, and what the file does not say of itself."""

    start: Annotated[float | None, _time("Begin here: seconds, or M:SS.")] = None
    end: Annotated[float | None, _time("Stop here.")] = None
    fps: Annotated[float | None, Setting("Of a folder of images.", "RATE", (0.01, 1000), "30")] = None
    fields: Annotated[Fields, Setting("Overrule the interlacing flag: none, or which field is first.")] = "auto"

    def __post_init__(self) -> None:
        _check_fields(self)
        if self.end is not None and self.end <= (self.start or 0):
            raise OptionError(f"end is {self.end:g}; it must be after the start, {self.start or 0:g}")

    @property
    def is_part(self) -> bool:
        """Whether anything is left out."""
        return bool(self.start) or self.end is not None


@dataclass(frozen=True, kw_only=True)
class Encoding:
    """How to encode. What is left at None follows the input and the output's container."""

    codec: Annotated[str | None, Setting("Any encoder.", "NAME", unset="the input's")] = None
    crf: Annotated[float | None, Setting("Quality; lower is better and larger.", "N", (0, 63))] = None
    bitrate: Annotated[
        float | None, Setting("In place of --crf: 8M, 800k.", "RATE", (0, math.inf), parse=bits_a_second)
    ] = None
    profile: Annotated[
        str | None, Setting("Of ProRes (proxy lt 422 hq 4444 xq) or DNxHR (lb sq hq hqx 444).", "NAME")
    ] = None
    preset: Annotated[str | None, Setting("The encoder's speed setting.", "NAME")] = None
    pix_fmt: Annotated[str | None, Setting("Depth and colour sampling, such as yuv422p10le.", "NAME")] = None
    keyframe_every: int | None = None  # frames, at most

    def __post_init__(self) -> None:
        _check_fields(self)
        if self.bitrate is not None and not MIN_BITRATE <= self.bitrate <= MAX_BITRATE:
            allowed = f"from {MIN_BITRATE // 1000}k to {MAX_BITRATE // 10**6}M"
            raise OptionError(f"bitrate is {self.bitrate:.0f} bits a second; it must be {allowed}, such as 8M")
        given = [name for name in ("crf", "bitrate", "profile") if getattr(self, name) is not None]
        if len(given) > 1:
            raise OptionError(f"{given[0]} and {given[1]} both set the quality; give one of them")


Group = TypeVar("Group", Options, Reading, Encoding)


def declared(group: type[Any]) -> Iterator[tuple[str, Any, Any, Setting]]:
    """Yield the name, type, default and `Setting` of each field that users may set."""
    for field in fields(group):
        if get_origin(field.type) is Annotated:
            kind, setting = get_args(field.type)
            yield field.name, kind, field.default, setting


def parse_settings(settings: Mapping[str, Any]) -> tuple[Options, Reading, Encoding]:
    """Return the settings, checked and sorted by the step that they are for."""
    check_known(settings, Options, Reading, Encoding)

    def take(group: type[Group]) -> Group:
        return group(**{name: settings[name] for name, *_ in declared(group) if name in settings})

    return take(Options), take(Reading), take(Encoding)


def check_known(settings: Mapping[str, Any], *groups: type[Any]) -> None:
    """Raise OptionError for a keyword that none of the groups declares."""
    known = [name for group in groups for name, *_ in declared(group)]
    for name in settings:
        if name not in known:
            raise OptionError(f"unknown setting {name!r}; the settings are {', '.join(known)}")


def check_range(name: str, value: float, low: float, high: float = math.inf) -> None:
    """Raise OptionError unless `value` is a finite number from `low` to `high`."""
    if not isinstance(value, Real):
        raise OptionError(f"{name} is {value!r}; it must be a number")
    if not low <= value <= high or value == math.inf:
        allowed = f"at least {low:g}" if math.isinf(high) else f"from {low:g} to {high:g}"
        shown = value if isinstance(value, int) else f"{float(value):g}"
        raise OptionError(f"{name} is {shown}; it must be {allowed}")


_PLAIN_TYPES: dict[Any, tuple[Any, str]] = {int: (Integral, "a whole number"), str: (str | os.PathLike, "text")}


def _check_fields(group: Options | Reading | Encoding) -> None:
    """Check each setting against its declaration, and read those that came as text."""
    for field, kind, default, setting in declared(type(group)):
        name, value = field.replace("_", "-"), getattr(group, field)
        if value is default:
            continue
        if setting.parse and isinstance(value, str):
            try:
                value = setting.parse(value)
            except ValueError:
                raise OptionError(f"{name} is {value!r}, which cannot be read as {setting.metavar}") from None
            object.__setattr__(group, field, value)
        if get_origin(kind) is Literal and value not in get_args(kind):
            raise OptionError(f"{name} is {value!r}; choose from {', '.join(get_args(kind))}")
        if kind is bool and value not in (True, False):
            raise OptionError(f"{name} is {value!r}; it must be True or False")
        for plain, (accepted, words) in _PLAIN_TYPES.items():
            if kind in (plain, plain | None) and not isinstance(value, accepted):
                raise OptionError(f"{name} is {value!r}; it must be {words}")
        if setting.limits:
            check_range(name, value, *setting.limits)
