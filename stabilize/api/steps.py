"""The three steps of `run` one at a time, for files and for arrays: measure, plan, render."""

import weakref
from collections.abc import Generator, Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from stabilize import methods
from stabilize.api.arrays import Picture, as_clip, stabilize_arrays
from stabilize.api.motion_file import frame_record
from stabilize.api.run import Result, run
from stabilize.core.files import StrPath, check_output
from stabilize.core.frames import Clip
from stabilize.core.progress import Progress, silent, stoppable
from stabilize.errors import InputError
from stabilize.motion.analysis import Analysis
from stabilize.motion.marks import as_stored
from stabilize.options import Encoding, Options, Reading, check_known, parse_settings
from stabilize.video import open_clip


@dataclass(frozen=True)
class ClipPlan:
    """How an analysed clip is to be stabilized. Iterating yields each frame's record, as `save_motion` has it."""

    analysis: Analysis
    settings: Mapping[str, Any]

    def __iter__(self) -> Iterator[dict[str, Any]]:
        for number, plan in enumerate(methods.planned(self.analysis, Options(**self.settings))):
            yield frame_record(number, plan, self.analysis.box, self.analysis.layout)


def measure(
    input: StrPath,
    save: StrPath | None = None,
    *,
    overwrite: bool = False,
    progress: Progress = silent,
    **settings: Any,
) -> Analysis:
    """Measure the motion of a video or a folder of images, into the file `save` or else a temporary one."""
    check_known(settings, Options, Reading)
    options, reading, _ = parse_settings(settings)
    source = open_clip(input, start_s=reading.start, end_s=reading.end, fps=reading.fps, fields=reading.fields)
    if save is not None:
        check_output(Path(save), overwrite=overwrite, inputs=[source.path])
    return _measured(source, as_stored(options, source.layout, source.signal.upright), save, overwrite, progress)


def measure_arrays(
    pictures: Iterable[Picture],
    save: StrPath | None = None,
    *,
    fps: float = 30,
    overwrite: bool = False,
    progress: Progress = silent,
    **settings: Any,
) -> Analysis:
    """As `measure`, for the pictures that `stabilize_arrays` takes."""
    check_known(settings, Options)
    with as_clip(pictures, fps) as clip:
        if clip is None:
            raise InputError("there are no pictures to measure")
        return _measured(clip, as_stored(Options(**settings), clip.layout), save, overwrite, progress)


def plan(analysis: Analysis | StrPath, **settings: Any) -> ClipPlan:
    """Choose a path for an analysis, or for the file of one. This reads no video."""
    check_known(settings, Options)
    analysis = analysis if isinstance(analysis, Analysis) else Analysis(analysis)
    methods.planned(analysis, Options(**settings))  # checks them
    return ClipPlan(analysis, settings)


def render_clip(input: StrPath, plan: ClipPlan, output: StrPath | None = None, **keywords: Any) -> Result:
    """Write the clip that was measured as planned. It takes the other keywords of `run`, such as `crf`."""
    check_known(dict.fromkeys(keywords.keys() - {"overwrite", "save_motion", "progress", "notify"}), Reading, Encoding)
    return run(input, output, analysis=plan.analysis.path, **plan.settings, **keywords)


def render_arrays(pictures: Iterable[Picture], plan: ClipPlan, *, progress: Progress = silent) -> Generator[Picture]:
    """Yield the pictures that were measured, stabilized as planned."""
    yield from stabilize_arrays(
        pictures, fps=plan.analysis.fps, analysis=plan.analysis, progress=progress, **plan.settings
    )


def _measured(clip: Clip, options: Options, save: StrPath | None, overwrite: bool, progress: Progress) -> Analysis:
    folder = None if save else TemporaryDirectory()
    path = Path(folder.name, "analysis") if folder else Path(save or "")
    with stoppable(progress) as report:
        analysis = methods.analysed(clip, options, report, path, overwrite=overwrite)
    if folder:
        weakref.finalize(analysis, folder.cleanup)
    return analysis
