"""`run_many`: stabilizing a batch of clips."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from stabilize.api.jobs import Outcome, run_jobs
from stabilize.api.naming import Job, is_batch, output_for, plan_batch
from stabilize.api.run import Result, run
from stabilize.core.files import StrPath
from stabilize.core.progress import Progress, silent
from stabilize.errors import OptionError
from stabilize.options import parse_settings
from stabilize.video.encoders import find_encoder
from stabilize.video.writer import Notify


def run_many(
    inputs: Sequence[StrPath],
    output: StrPath | None = None,
    *,
    overwrite: bool = False,
    save_motion: StrPath | None = None,
    jobs: int = 1,
    scheduler: str | None = None,
    progress: Progress = silent,
    notify: Notify | None = None,
    **settings: Any,
) -> Iterator[Outcome[Job, Result | None]]:
    """Stabilize files and folders into the folder `output`, and yield each clip's outcome as it ends.

    A clip whose output exists is skipped, unless `overwrite`: its outcome has neither result nor error.
    `save_motion` is a folder, which gets a JSON file for each clip.
    """
    paths, folder = [Path(path) for path in inputs], None if output is None else Path(output)
    if not paths:
        raise OptionError("there are no inputs")
    _, _, encoding = parse_settings(settings)
    if encoding.codec:
        find_encoder(encoding.codec)
    batch = is_batch(paths)
    planned = plan_batch(paths, folder) if batch else [Job(paths[0], output_for(paths[0], output, encoding))]
    if save_motion is not None:
        planned = _with_motion(planned, Path(save_motion)) if batch else [replace(planned[0], motion=Path(save_motion))]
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
        output = self.base / job.output
        if not self.overwrite and (output.is_file() or (output.is_dir() and any(output.iterdir()))):
            return None
        result = run(
            self.base / job.input,
            output,
            overwrite=self.overwrite,
            save_motion=job.motion and self.base / job.motion,
            progress=progress,
            notify=lambda note: self.notify(f"{job.input}: {note}") if self.notify else None,
            **self.settings,
        )
        return replace(result, input=job.input, output=job.output)


def _with_motion(planned: list[Job], folder: Path) -> list[Job]:
    if folder.suffix.lower() in (".json", ".csv"):
        raise OptionError(f"{folder} is a file's name; the motion of several clips needs a folder")
    root = os.path.commonpath([job.output.absolute().parent for job in planned])
    return [replace(job, motion=folder / f"{job.output.absolute().relative_to(root)}.json") for job in planned]
