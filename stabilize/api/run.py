"""`run`: one clip, from its file through a method to the output."""

import os
import time
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from itertools import groupby, permutations
from pathlib import Path
from typing import Any

from stabilize import methods
from stabilize.api.chapters import Recording
from stabilize.api.motion_file import frame_record, motion_file
from stabilize.api.naming import Job, output_for, refuse_pipes
from stabilize.api.report import Report, Shot, Trouble
from stabilize.core.files import StrPath, check_output
from stabilize.core.frames import Clip, Frame
from stabilize.core.progress import Progress, silent, stoppable
from stabilize.errors import OptionError
from stabilize.methods.blind import method as blind
from stabilize.motion.analysis import Analysis
from stabilize.motion.marks import as_stored
from stabilize.options import Encoding, Method, Options, parse_settings
from stabilize.path.plan import Plan
from stabilize.render.size import Scaled, sized
from stabilize.video.bars import Box
from stabilize.video.clips import Source, opened_clip, write_clip
from stabilize.video.source import VideoFile
from stabilize.video.writer import Notify


@dataclass(frozen=True)
class Result:
    """What `run` did."""

    input: Path
    output: Path
    method: Method
    frames: int
    width: int  # of the output as stored, before any display rotation
    height: int
    codec: str
    seconds: float
    notes: tuple[str, ...]  # what could not be kept
    damage: str | None  # what the input had lost, if anything; the output holds the rest
    shake_removed: float | None  # as a share, estimated from the measured motion; None if there is none
    view_kept: float  # the mean share of the frame's area
    shots: tuple[Shot, ...]
    trouble: tuple[Trouble, ...]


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
    options, reading, encoding = parse_settings(settings)
    refuse_pipes(save_motion, analysis)
    with opened_clip(input, reading) as source, stoppable(progress) as report:
        options = as_stored(options, source.layout, source.signal.upright)
        motion, kept = (None if path is None else Path(path) for path in (save_motion, analysis))
        job = Job(source.path, output_for(source.path, output, encoding), motion, kept)

        def frames(on_plan: methods.OnPlan) -> Iterator[Frame]:
            return _stabilized(source, options, report, on_plan, kept)

        return _written(job, source, frames, options, encoding, overwrite, notify)


def run_chapters(
    chapters: Sequence[tuple[Job, Notify | None]],
    skipped: Sequence[bool],
    settings: Mapping[str, Any],
    *,
    overwrite: bool,
    progress: Progress,
) -> Iterator[Result | None]:
    """Stabilize the files of one recording as one clip, and yield each one's result. A skipped one is not written."""
    options, reading, encoding = parse_settings(settings)
    with ExitStack() as stack:
        sources = [stack.enter_context(opened_clip(job.input, reading)) for job, _ in chapters]
        options, recording = as_stored(options, sources[0].layout, sources[0].signal.upright), Recording(sources)
        kept = chapters[0][0].analysis
        kept = kept and kept.with_stem(f"{kept.stem}+{len(chapters) - 1}")
        plans: deque[tuple[Plan, Box]] = deque()
        report = stack.enter_context(stoppable(progress))
        stream = _stabilized(recording, options, report, lambda _, plan, box: plans.append((plan, box)), kept)
        parts = groupby(((frame, *plans.popleft()) for frame in stream), lambda p: recording.locate(p[0].time_s)[0])

        def frames(on_plan: methods.OnPlan) -> Iterator[Frame]:
            for number, (frame, plan, box) in enumerate(next(parts)[1]):
                _, time_s = recording.locate(frame.time_s)
                on_plan(number, replace(plan, motion=replace(plan.motion, time_s=time_s)), box)
                yield replace(frame, time_s=time_s)

        for (job, notify), source, is_skipped in zip(chapters, sources, skipped, strict=True):
            if is_skipped:
                next(parts)
            yield None if is_skipped else _written(job, source, frames, options, encoding, overwrite, notify)


def _stabilized(
    clip: Clip, options: Options, progress: Progress, on_plan: methods.OnPlan, kept: Path | None
) -> Iterator[Frame]:
    """A generator, so that no work starts before the output is known to be good. An analysis is never replaced."""
    analysis = None
    if kept:
        analysis = Analysis(kept) if os.path.lexists(kept) else methods.analysed(clip, options, progress, kept)
    yield from methods.stabilized(clip, options, progress, on_plan, analysis)


def _written(
    job: Job,
    source: Source,
    frames: Callable[[methods.OnPlan], Iterator[Frame]],
    options: Options,
    encoding: Encoding,
    overwrite: bool,
    notify: Notify | None,
) -> Result:
    began, layout = time.perf_counter(), sized(source.layout, options.size)
    report = Report(source.fps, float(source.origin_s) if isinstance(source, VideoFile) else 0.0)
    paints = options.method == "blind" and blind.paints(options)
    notes: list[str] = []

    def note(line: str) -> None:
        notes.append(line)
        if notify:
            notify(line)

    def on_plan(number: int, plan: Plan, box: Box) -> None:
        report.add(plan)
        if save:
            save(frame_record(number, plan, box, source.layout))

    _check_apart({"the output": job.output, "the motion": job.motion, "the analysis": job.analysis})
    with ExitStack() as stack:
        save = None
        if job.motion:
            if paints:
                raise OptionError("these weights paint their frames, so there is no motion to save")
            check_output(job.motion, overwrite=overwrite, inputs=[source.path])
            save = stack.enter_context(motion_file(job.motion, source.layout, overwrite=overwrite))
        written = write_clip(
            job.output, source, frames(on_plan), layout=layout, encoding=encoding, overwrite=overwrite, notify=note
        )
    if patched := source.loss.patched:
        note(f"errors in {patched} of the input's frames were patched over")
    return Result(
        input=source.path,
        output=job.output,
        method=options.method,
        frames=written.frames,
        width=written.size[0],
        height=written.size[1],
        codec=written.codec,
        seconds=round(time.perf_counter() - began, 3),
        notes=tuple(notes),
        damage=source.loss.describe(),
        shake_removed=None if paints else report.shake_removed,
        view_kept=round(report.view_kept * Scaled(source, options.size).share_kept, 3),
        shots=report.shots,
        trouble=() if paints else report.trouble,
    )


def _check_apart(outputs: dict[str, Path | None]) -> None:
    given = [(name, path) for name, path in outputs.items() if path is not None]
    for (name, path), (other, place) in permutations(reversed(given), 2):
        if Path(os.path.realpath(path)).is_relative_to(os.path.realpath(place)):
            raise OptionError(f"{path} cannot hold {name}, since {other} goes there")
