"""`run`: one clip, from its file through a method to the output."""

import os
import time
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any, TypedDict, TypeVar, Unpack

from stabilize import methods
from stabilize.errors import OptionError
from stabilize.file_options import Encoding, Fields, Reading
from stabilize.files import StrPath, check_output
from stabilize.frames import Frame
from stabilize.motion_file import motion_file
from stabilize.naming import output_for
from stabilize.options import Borders, Device, Method, Options, PathKind
from stabilize.progress import Progress, silent
from stabilize.video import open_clip, write_clip
from stabilize.video.writer import Notify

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


class Settings(MethodSettings, total=False):
    """Those, and the fields of `Reading` and `Encoding`."""

    start: float | None
    end: float | None
    fps: float | None
    fields: Fields
    codec: str | None
    crf: float | None
    preset: str | None


@dataclass(frozen=True)
class Result:
    """What `run` did."""

    input: Path
    output: Path
    method: Method
    frames: int
    width: int  # as stored, before any display rotation
    height: int
    codec: str
    seconds: float
    notes: tuple[str, ...]  # what could not be kept
    damage: str | None  # what the input had lost, if anything; the output holds the rest


def run(
    input: StrPath,
    output: StrPath | None = None,
    *,
    overwrite: bool = False,
    save_motion: StrPath | None = None,
    progress: Progress = silent,
    notify: Notify | None = None,
    **settings: Unpack[Settings],
) -> Result:
    """Stabilize a video or a folder of images, to `output` or else to NAME_stabilized.EXT beside it.

    `settings` are the command's options, by the same names. `notify` gets each of the result's notes before the
    long work starts. Raises a StabilizeError, and then leaves no output.
    """
    began = time.perf_counter()
    options, reading, encoding = parse_settings(settings)
    source = open_clip(input, start_s=reading.start, end_s=reading.end, fps=reading.fps, fields=reading.fields)
    target = output_for(source.path, output, encoding)
    notes: list[str] = []

    def note(line: str) -> None:
        notes.append(line)
        if notify:
            notify(line)

    with ExitStack() as stack:
        on_motion = None
        if save_motion is not None:
            _check_motion(Path(save_motion), source.path, target, options, overwrite)
            on_motion = stack.enter_context(motion_file(Path(save_motion), source.layout, overwrite=overwrite))

        def frames() -> Iterator[Frame]:  # A generator, so that no work starts before the output is known to be good.
            yield from methods.stabilized(source, options, progress, on_motion=on_motion)

        written = write_clip(target, source, frames(), encoding=encoding, overwrite=overwrite, notify=note)
    return Result(
        input=source.path,
        output=target,
        method=options.method,
        frames=written.frames,
        width=source.layout.width,
        height=source.layout.height,
        codec=written.codec,
        seconds=round(time.perf_counter() - began, 3),
        notes=tuple(notes),
        damage=source.loss.describe(),
    )


def parse_settings(settings: Settings) -> tuple[Options, Reading, Encoding]:
    """Return the settings, checked and sorted by the step that they are for."""
    rest: dict[str, Any] = dict(settings)

    def take(kind: type[T]) -> T:
        return kind(**{field.name: rest.pop(field.name) for field in fields(kind) if field.name in rest})

    parsed = take(Options), take(Reading), take(Encoding)
    if rest:
        raise OptionError(f"unknown setting {next(iter(rest))!r}")
    return parsed


def _check_motion(path: Path, source: Path, output: Path, options: Options, overwrite: bool) -> None:
    if options.method != "guided":
        raise OptionError(f"the {options.method} method measures no motion to save; use the guided one")
    if Path(os.path.realpath(path)).is_relative_to(os.path.realpath(output)):
        raise OptionError(f"{path} cannot hold the motion, since the output goes there")
    check_output(path, overwrite=overwrite, inputs=[source])
