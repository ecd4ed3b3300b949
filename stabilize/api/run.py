"""`run`: one clip, from its file through a method to the output."""

import os
import time
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from stabilize import methods
from stabilize.api.motion_file import motion_file
from stabilize.api.naming import output_for
from stabilize.core.files import StrPath, check_output
from stabilize.core.frames import Frame
from stabilize.core.progress import Progress, silent, stoppable
from stabilize.errors import OptionError
from stabilize.options import Method, Options, parse_settings
from stabilize.video import open_clip, write_clip
from stabilize.video.writer import Notify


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
    **settings: Any,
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
        report, on_motion = stack.enter_context(stoppable(progress)), None
        if save_motion is not None:
            _check_motion(Path(save_motion), source.path, target, options, overwrite)
            on_motion = stack.enter_context(motion_file(Path(save_motion), source.layout, overwrite=overwrite))

        def frames() -> Iterator[Frame]:  # A generator, so that no work starts before the output is known to be good.
            yield from methods.stabilized(source, options, report, on_motion)

        written = write_clip(target, source, frames(), encoding=encoding, overwrite=overwrite, notify=note)
    if patched := source.loss.patched:
        note(f"errors in {patched} of the input's frames were patched over")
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


def _check_motion(path: Path, source: Path, output: Path, options: Options, overwrite: bool) -> None:
    if options.method == "blind":
        raise OptionError("the blind method measures no motion to save; use the guided one")
    if Path(os.path.realpath(path)).is_relative_to(os.path.realpath(output)):
        raise OptionError(f"{path} cannot hold the motion, since the output goes there")
    check_output(path, overwrite=overwrite, inputs=[source])
