"""`run_many`: stabilizing a batch of clips."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import astuple, dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from stabilize.api.chapters import goes_on, series
from stabilize.api.jobs import Outcome, attempt, run_jobs
from stabilize.api.naming import Job, is_batch, output_for, plan_batch, refuse_pipes
from stabilize.api.run import Result, run, run_chapters
from stabilize.core.files import StrPath
from stabilize.core.progress import Progress, silent
from stabilize.errors import OptionError, OutputError, StabilizeError
from stabilize.motion.marks import read_mask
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
    options, reading, encoding = parse_settings(settings)
    check_encoding(encoding)
    if is_batch(paths):
        planned = plan_batch(paths, output, save_motion, analysis, encoding=encoding, overwrite=overwrite)
    else:
        motion, kept = (None if path is None else Path(path) for path in (save_motion, analysis))
        planned = [Job(paths[0], output_for(paths[0], output, encoding), motion, kept)]
    if scheduler is not None and (weights := settings.get("weights")) and Path(weights).exists():
        settings["weights"] = str(Path(weights).absolute())
    settings["lens"] = options.lens  # A cluster's workers need not see the profile's file.
    if options.ignore:  # A mask is read once, here, and so is refused before any clip is begun.
        settings["ignore"] = [read_mask(one) if isinstance(one, Path) else one for one in options.ignore]
    # A cluster's workers have a working folder of their own, and no way back for notes but the result.
    work = _Work(settings, overwrite, Path.cwd() if scheduler else Path(), None if scheduler else notify)
    recordings = [(job,) for job in planned] if reading.is_part else work.recordings(planned)
    for ended in run_jobs(work, recordings, workers=jobs, scheduler=scheduler, progress=progress):
        for outcome in ended.result or [Outcome(job, error=ended.error) for job in ended.job]:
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

    def recordings(self, jobs: Sequence[Job]) -> list[tuple[Job, ...]]:
        """Return the jobs in their order, with the chapters of each recording together."""
        by_input, recordings = {job.input: job for job in jobs}, list[list[Job]]()
        for paths in series(list(by_input)):
            is_done = all(self._is_done(by_input[path]) for path in paths)
            for earlier, path in zip([None, *paths], paths, strict=False):
                if is_done or not (earlier and goes_on(earlier, path)):
                    recordings.append([])
                recordings[-1].append(by_input[path])
        places = {job: place for place, job in enumerate(jobs)}
        return sorted(map(tuple, recordings), key=lambda recording: places[recording[0]])

    def __call__(self, jobs: tuple[Job, ...], progress: Progress) -> list[Outcome[Job, Result | None]]:
        outcomes: list[Outcome[Job, Result | None]] = []
        skipped = list(map(self._is_done, jobs))
        if len(jobs) > 1 and not all(skipped):
            chapters = [(self._placed(job), partial(self._note, job)) for job in jobs]
            results = run_chapters(chapters, skipped, self.settings, overwrite=self.overwrite, progress=progress)
            with suppress(StabilizeError):  # The rest then go singly, so that a bad one fails alone.
                for result, job in zip(results, jobs, strict=True):
                    outcomes.append(Outcome(job, result and replace(result, input=job.input, output=job.output)))
        return outcomes + [attempt(self._single, job, progress) for job in jobs[len(outcomes) :]]

    def _single(self, job: Job, progress: Progress) -> Result | None:
        if self._is_done(job):
            return None
        clip, output, motion, analysis = astuple(self._placed(job))
        if output.is_dir() and output.suffix.lower() in CONTAINERS and not clip.is_dir():
            raise OutputError(f"{job.output} is a folder; move it, or give another folder for the outputs")
        result = run(
            clip,
            f"{output}/" if clip.is_dir() else output,
            overwrite=self.overwrite,
            save_motion=motion,
            analysis=analysis,
            progress=progress,
            notify=partial(self._note, job),
            **self.settings,
        )
        return replace(result, input=job.input, output=job.output)

    def _placed(self, job: Job) -> Job:
        return Job(*(path and self.base / path for path in astuple(job)))

    def _is_done(self, job: Job) -> bool:
        output = self.base / job.output
        with suppress(OSError):  # Its job will say what is wrong.
            return not self.overwrite and (output.is_file() or any(output.glob("[!.]*")))  # Unfinished work is hidden.
        return False

    def _note(self, job: Job, note: str) -> None:
        if self.notify:
            self.notify(f"{job.input}: {note}")
