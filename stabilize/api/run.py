"""`run`: one clip, from its file through a method to the output."""

import os
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from itertools import permutations
from pathlib import Path
from typing import Any

from stabilize import methods
from stabilize.api.motion_file import frame_record, motion_file
from stabilize.api.naming import output_for, refuse_pipes
from stabilize.core.files import StrPath, check_output
from stabilize.core.frames import Frame
from stabilize.core.progress import Progress, silent, stoppable
from stabilize.errors import OptionError
from stabilize.methods.blind import method as blind
from stabilize.motion.analysis import Analysis
from stabilize.options import Method, Options, parse_settings
from stabilize.video.clips import Source, opened_clip, write_clip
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
    analysis: StrPath | None = None,
    progress: Progress = silent,
    notify: Notify | None = None,
    **settings: Any,
) -> Result:
    """Stabilize a video or a folder of images, to `output` or else to NAME_stabilized.EXT beside it.

    `"-"` is a stream on standard input, or Matroska on standard output.
    `settings` are the command's options, by the same names. `notify` gets each of the result's notes before the
    long work starts. Raises a StabilizeError, and then leaves no output.
    """
    began = time.perf_counter()
    options, reading, encoding = parse_settings(settings)
    refuse_pipes(save_motion, analysis)
    notes: list[str] = []

    def note(line: str) -> None:
        notes.append(line)
        if notify:
            notify(line)

    with ExitStack() as stack:
        source = stack.enter_context(opened_clip(input, reading))
        target = output_for(source.path, output, encoding)
        report, on_plan = stack.enter_context(stoppable(progress)), None
        _check_apart({"the output": target, "the motion": save_motion, "the analysis": analysis})
        if save_motion is not None:
            on_plan = stack.enter_context(_motion_saved(Path(save_motion), source, options, overwrite))

        def frames() -> Iterator[Frame]:  # A generator, so that no work starts before the output is known to be good.
            measured = None if analysis is None else _kept(Path(analysis), source, options, report)
            yield from methods.stabilized(source, options, report, on_plan, measured)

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


def _check_apart(outputs: dict[str, StrPath | None]) -> None:
    given = [(name, path) for name, path in outputs.items() if path is not None]
    for (name, path), (other, place) in permutations(reversed(given), 2):
        if Path(os.path.realpath(path)).is_relative_to(os.path.realpath(place)):
            raise OptionError(f"{path} cannot hold {name}, since {other} goes there")


def _kept(path: Path, source: Source, options: Options, progress: Progress) -> Analysis:
    """Return the analysis in a file, having measured it if there is none yet. A file that exists is never replaced."""
    return Analysis(path) if os.path.lexists(path) else methods.analysed(source, options, progress, path)


@contextmanager
def _motion_saved(path: Path, source: Source, options: Options, overwrite: bool) -> Iterator[methods.OnPlan]:
    if options.method == "blind" and blind.paints(options):
        raise OptionError("these weights paint their frames, so there is no motion to save")
    check_output(path, overwrite=overwrite, inputs=[source.path])
    with motion_file(path, source.layout, overwrite=overwrite) as save:
        yield lambda number, plan, box: save(frame_record(number, plan, box, source.layout))
