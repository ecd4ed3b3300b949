"""The keywords that the API takes for the command's options."""

from collections.abc import Callable, Mapping
from dataclasses import fields
from typing import Any, TypedDict, TypeVar

from stabilize.errors import OptionError
from stabilize.file_options import Encoding, Fields, Reading
from stabilize.options import Borders, Device, Method, Options, PathKind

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
