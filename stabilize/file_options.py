"""The settings of reading and of encoding. Light enough for `--help` to import."""

from dataclasses import dataclass
from typing import Literal, get_args

from stabilize.errors import OptionError
from stabilize.options import check_range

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
    keyframe_every: int | None = None  # frames, at most

    def __post_init__(self) -> None:
        if self.crf is not None:
            check_range("crf", self.crf, 0, 63)
