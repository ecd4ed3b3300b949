"""`run_many`: stabilizing a batch of clips."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from stabilize.api.jobs import Outcome, run_jobs
from stabilize.api.naming import Job, is_batch, output_for, plan_batch, refuse_pipes
from stabilize.api.run import Result, run
from stabilize.core.files import StrPath
from stabilize.core.progress import Progress, silent
from stabilize.errors import OptionError, OutputError
from stabilize.options import parse_settings
from stabilize.video.containers import CONTAINERS
from stabilize.video.encoders import check_encoding
from stabilize.video.writer import Notify


def run_many(
    inputs: Sequence[StrPath],
    output: StrPath | None = None,
    *,
    overwrite: bool = False,
    save_motion: StrPath | None = None,
    analysis: StrPath | None = None,
    jobs: int = 1,
    scheduler: str | None = None,
    progress: Progress = silent,
    notify: Notify | None = None,
    **settings: Any,
) -> Iterator[Outcome[Job, Result | None]]:
    """Stabilize files and folders into the folder `output`, and yield each clip's outcome as it ends.

    A clip whose output exists is skipped, unless `overwrite`: its outcome has neither result nor error.
    `save_motion` is a folder, which gets a JSON file for each clip, and `analysis` one that keeps their analyses.
    """
    refuse_pipes(*inputs, output, save_motion, analysis)
    paths = [Path(path) for path in inputs]
    if not paths:
        raise OptionError("there are no inputs")
    _, _, encoding = parse_settings(settings)
    check_encoding(encoding)
    if is_batch(paths):
        planned = plan_batch(paths, output, save_motion, analysis, encoding=encoding, overwrite=overwrite)
    else:
        motion, kept = (None if path is None else Path(path) for path in (save_motion, analysis))
        planned = [Job(paths[0], output_for(paths[0], output, encoding), motion, kept)]
    if scheduler is not None and os.path.exists(weights := settings.get("weights") or ""):  # noqa: PTH110
        settings["weights"] = str(Path(weights).absolute())
    # A cluster's workers have a working folder of their own, and no way back for notes but the result.
    work = _Work(settings, overwrite, Path.cwd() if scheduler else Path(), None if scheduler else notify)
    for outcome in run_jobs(work, planned, workers=jobs, scheduler=scheduler, progress=progress):
        if scheduler and notify and outcome.result:
            for note in outcome.result.notes:
                notify(f"{outcome.job.input}: {note}")
        yield outcome


@dataclass(frozen=True)
class _Work:
    settings: dict[str, Any]
    overwrite: bool
    base: Path
    notify: Notify | None

    def __call__(self, job: Job, progress: Progress) -> Result | None:
        clip, output = self.base / job.input, self.base / job.output
        if not self.overwrite and (output.is_file() or any(output.glob("[!.]*"))):  # Unfinished work is hidden.
            return None
        if output.is_dir() and output.suffix.lower() in CONTAINERS and not clip.is_dir():
            raise OutputError(f"{job.output} is a folder; move it, or give another folder for the outputs")
        result = run(
            clip,
            f"{output}/" if clip.is_dir() else output,
            overwrite=self.overwrite,
            save_motion=job.motion and self.base / job.motion,
            analysis=job.analysis and self.base / job.analysis,
            progress=progress,
            notify=lambda note: self.notify(f"{job.input}: {note}") if self.notify else None,
            **self.settings,
        )
        return replace(result, input=job.input, output=job.output)
