"""The settings of `run`. Light enough for `--help` to import.

A field with a `Setting` is a keyword of the API and an option of the command, and is checked, with no more code.
"""

import json
import math
import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, fields
from functools import partial
from numbers import Integral, Real
from pathlib import Path
from typing import Annotated, Any, Literal, get_args, get_origin

from stabilize.errors import OptionError

Method = Literal["guided", "blind", "dgp"]
PathKind = Literal["smooth", "cinema", "lock"]
Borders = Literal["fill", "crop", "black"]
Device = Literal["auto", "cpu", "cuda", "mps"]
Fields = Literal["auto", "progressive", "top", "bottom"]

DEFAULT_ZOOM = {"fill": 1.05, "crop": 1.25, "black": 1.0}  # the limit, by borders
BLIND_ZOOM = 1.0  # with `fill`: the method keeps the full frame
DGP_ZOOM = 1.005  # with `fill`: a twin keeps the view of its original
FOLLOW_ZOOM, LEVEL_ZOOM = 1.5, 2.0  # holding the roll or a subject takes more room than any border gives
SMOOTH_S, ZOOMED_SMOOTH_S = 0.55, 2.0  # The room that a fixed zoom gives is paid for, so it may as well be used.
MIN_BITRATE, MAX_BITRATE = 10_000, 1_000_000_000  # bits a second
LENS_DEGREES = (30, 170)
MIN_SIDE_PX, MAX_SIDE_PX = 16, 8192
_ZOOMS = ", ".join(f"{zoom:g} with {borders}" for borders, zoom in DEFAULT_ZOOM.items())
_ZOOMS += f", {FOLLOW_ZOOM:g} with --follow, {LEVEL_ZOOM:g} with --level"
_SMOOTHS = f"{SMOOTH_S:g}, or {ZOOMED_SMOOTH_S:g} with --zoom"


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


@dataclass(frozen=True)
class Lens:
    """OpenCV's fisheye model: a ray at an angle lands at focal * angle * (1 + k1 angle^2 + k2 angle^4 + ...)."""

    focal: float  # in halves of the picture's long side
    distortion: tuple[float, ...] = ()

    @classmethod
    def fisheye(cls, field_degrees: float) -> Lens:
        """Return the lens with this view along the long side, and a radius proportional to the angle."""
        return cls(2 / math.radians(field_degrees))


def lens_named(text: str) -> Lens | str:
    """Read auto, none, a field of view in degrees, or the name of a Gyroflow lens profile."""
    if text in ("auto", "none"):
        return text
    if re.fullmatch(r"-?\d+(\.\d*)?", text):
        check_range("lens", float(text), *LENS_DEGREES)
        return Lens.fisheye(float(text))
    try:
        profile = json.loads(Path(text).read_bytes())
        model, long_side = profile["fisheye_params"], max(profile["calib_dimension"].values())
        lens = Lens(2 * model["camera_matrix"][0][0] / long_side, tuple(map(float, model["distortion_coeffs"])))
        kind = profile.get("distortion_model") or "opencv_fisheye"
    except OSError as error:
        raise OptionError(f"lens is {text!r}, not auto, none, degrees or a profile: {error.strerror}") from None
    except ArithmeticError, AttributeError, LookupError, TypeError, ValueError:
        raise OptionError(f"{text} is not a Gyroflow lens profile") from None
    if kind != "opencv_fisheye" or not (0.1 < lens.focal < 100 and all(map(math.isfinite, lens.distortion))):
        raise OptionError(f"{text} does not describe a lens in OpenCV's fisheye model")
    return lens


@dataclass(frozen=True)
class Area:
    """A box in the picture: its left, top, width and height, each in pixels or as a share of the picture."""

    numbers: tuple[float, ...]
    are_shares: tuple[bool, ...] = (True,) * 4

    def __str__(self) -> str:
        pairs = zip(self.numbers, self.are_shares, strict=True)
        return ",".join(f"{number * 100:g}%" if is_share else f"{number:g}" for number, is_share in pairs)


def area(text: str) -> Area:
    """Read 160,36,320,180 or 25%,10%,50%,50%."""
    parts = [re.fullmatch(r"\s*(\d+\.?\d*|\.\d+)(%?)\s*", part) for part in text.split(",")]
    found = [(float(part[1]) / (100 if part[2] else 1), bool(part[2])) for part in parts if part]
    if len(found) != 4 or len(parts) != 4 or not (found[2][0] and found[3][0]):
        raise OptionError(f"{text!r} is no box; give X,Y,W,H, such as 160,36,320,180 or 25%,10%,50%,50%")
    return Area(*zip(*found, strict=True))


def area_or_mask(text: str) -> Area | Path:
    """Read a box, or else the name of a picture."""
    return area(text) if re.fullmatch(r"[-\d\s.,%]*", text) else Path(text)


@dataclass(frozen=True)
class Size:
    """A picture's size in pixels. Without a width, it keeps its shape and `height` is its shorter side."""

    width: int | None
    height: int


def picture_size(text: str) -> Size:
    """Read 1280x720 or 720p."""
    match = re.fullmatch(r"(\d{1,9})x(\d{1,9})|(\d{1,9})p", text, re.IGNORECASE)
    sides = [int(side) for side in match.groups() if side] if match else [0]
    if not MIN_SIDE_PX <= min(sides) <= max(sides) <= MAX_SIDE_PX:
        raise OptionError(f"size is {text!r}; give 1280x720 or 720p, with sides from {MIN_SIDE_PX} to {MAX_SIDE_PX}")
    return Size(sides[0] if len(sides) > 1 else None, sides[-1])


_time = partial(Setting, metavar="TIME", limits=(0, math.inf), parse=seconds)


@dataclass(frozen=True, kw_only=True)
class Options:
    """How to stabilize. `docs/run.md` describes each setting."""

    method: Annotated[Method, Setting("How to stabilize.")] = "guided"
    smooth: Annotated[float | None, Setting("Longer is steadier.", "SECONDS", (0, 10), _SMOOTHS)] = None
    path: Annotated[PathKind, Setting("Follow the camera, move like a dolly, or hold still.")] = "smooth"
    borders: Annotated[Borders, Setting("Fill from other frames, zoom in, or leave black.")] = "fill"
    max_zoom: Annotated[float | None, Setting("Zoom in no further; 1 is not at all.", "FACTOR", (1, 3), _ZOOMS)] = None
    zoom: Annotated[float | None, Setting("One fixed framing, and the steadiest path in it.", "FACTOR", (1, 3))] = None
    follow: Annotated[Area | None, Setting("Hold this subject steady.", "X,Y,W,H", parse=area)] = None
    ignore: Annotated[
        list[Any] | None, Setting("Measure nothing here; may be repeated.", "X,Y,W,H|MASK.png", parse=area_or_mask)
    ] = None
    level: Annotated[
        float | None, Setting("Hold the roll, this far clockwise of the shot's usual one.", "DEGREES", (-30, 30))
    ] = None
    size: Annotated[Size | None, Setting("Of the output.", "WxH|720p", unset="the input's", parse=picture_size)] = None
    lens: Annotated[
        Any, Setting("Find a fisheye, assume none, or name it.", "auto|none|DEGREES|PROFILE.json", parse=lens_named)
    ] = "auto"
    rigid: Annotated[bool, Setting("Only shift and rotate.")] = False
    deblur: Annotated[bool, Setting("Restore frames that the shake blurred, from their neighbours.")] = True
    weights: Annotated[str | None, Setting("A folder, hf://..., or no network.", "REF|none")] = None
    device: Annotated[Device, Setting("Where the network runs.")] = "auto"
    k: Annotated[int, Setting("For dgp: interpolation passes between refinements.", "N", (1, 32))] = 4
    m: Annotated[int, Setting("For dgp: cycles of k passes and one refinement.", "N", (1, 32))] = 5
    interpolator: Annotated[Callable[[Any, Any], Any] | None, Setting()] = None  # for dgp: the RGB frame between two

    def __post_init__(self) -> None:
        _read_shapes(self)
        _check_fields(self)
        check_range("k times m", self.k * self.m, 1, 100)
        if self.interpolator and self.method != "dgp":
            raise OptionError("an interpolator is for the dgp method")
        if self.zoom is not None and self.max_zoom is not None:
            raise OptionError("zoom fixes the framing and max-zoom limits a free one; give one of them")
        if self.ignore and self.method == "blind":
            raise OptionError("the blind method measures no camera, and cannot ignore a part of the picture")
        if isinstance(self.lens, Lens) and self.method != "guided":
            raise OptionError(f"a lens is for the guided method, not {self.method}")
        if self.is_steered and self.method != "guided":
            raise OptionError(f"--level and --follow steer a camera path; use the guided method, not {self.method}")

    @property
    def smooth_s(self) -> float:
        """The time scale of the path: `smooth`, or else its default."""
        if self.smooth is not None:
            return self.smooth
        return ZOOMED_SMOOTH_S if self.zoom and self.method == "guided" else SMOOTH_S

    @property
    def is_steered(self) -> bool:
        """Whether the roll or a subject is held."""
        return self.level is not None or self.follow is not None

    @property
    def holds_framing(self) -> bool:
        """Whether the zoom may be large, and must therefore not be seen to change."""
        return self.borders == "crop" or self.zoom is not None or self.is_steered

    @property
    def deblurs(self) -> bool:
        """Whether blur is taken out. `crop` promises each frame's own pixels, and dgp has a refiner of its own."""
        return self.deblur and self.borders != "crop" and self.weights != "none" and self.method != "dgp"

    @property
    def zoom_limit(self) -> float:
        """The most that any frame is enlarged: `max_zoom`, or else the default that the other settings imply."""
        if given := self.zoom or self.max_zoom:
            return given
        if self.is_steered and self.borders != "black":
            return FOLLOW_ZOOM if self.level is None else LEVEL_ZOOM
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


def declared(group: type[Any]) -> Iterator[tuple[str, Any, Any, Setting]]:
    """Yield the name, type, default and `Setting` of each field that users may set."""
    for field in fields(group):
        if get_origin(field.type) is Annotated:
            kind, setting = get_args(field.type)
            yield field.name, kind, field.default, setting


def parse_settings(settings: Mapping[str, Any]) -> tuple[Options, Reading, Encoding]:
    """Return the settings, checked and sorted by the step that they are for."""
    check_known(settings, Options, Reading, Encoding)

    def take[Group: (Options, Reading, Encoding)](group: type[Group]) -> Group:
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


def _read_shapes(options: Options) -> None:
    """Read boxes, sizes and the lens, as text or as numbers, and make a list of what is ignored. An array is a mask."""

    def text(value: Any, joint: str = ",") -> str:
        return joint.join(map(str, value)) if isinstance(value, Iterable) and not isinstance(value, str) else str(value)

    def is_read(value: Any) -> bool:
        return isinstance(value, Area | os.PathLike) or getattr(value, "ndim", 0) == 2

    if options.follow is not None and not isinstance(options.follow, Area):
        object.__setattr__(options, "follow", area(text(options.follow)))
    if options.size is not None and not isinstance(options.size, Size):
        object.__setattr__(options, "size", picture_size(text(options.size, "x")))
    if not isinstance(options.lens, Lens):
        object.__setattr__(options, "lens", lens_named(str(options.lens)))
    if (given := options.ignore) is not None:
        are_many = isinstance(given, list | tuple) and not any(isinstance(one, Real) for one in given)
        items = [one if is_read(one) else area_or_mask(text(one)) for one in (given if are_many else [given])]
        object.__setattr__(options, "ignore", items or None)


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
