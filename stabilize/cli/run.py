"""`stabilize run`: stabilize one clip or a batch."""

import gc
import sys
from contextlib import redirect_stdout
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Argument, Option

from stabilize.cli.console import print_json, printable, progress_bars, say
from stabilize.cli.run_report import report_lines
from stabilize.cli.settings import with_settings
from stabilize.core.helper import helper
from stabilize.options import check_range

if TYPE_CHECKING:
    from stabilize.api.run import Result

FAILED, DAMAGED = 1, 3  # exit statuses; 2 is a command line that does not parse


Output = partial(Option, rich_help_panel="Output")
Batch = partial(Option, rich_help_panel="Batches")


@with_settings
def command(
    context: typer.Context,
    inputs: Annotated[
        list[str], Argument(metavar="INPUT", help="Videos, folders of videos or of images, or - for a pipe.")
    ],
    output: Annotated[
        str | None,
        Option("--output", "-o", metavar="FILE|FOLDER/|-", help="Where to write.", show_default="NAME_stabilized.EXT"),
    ] = None,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace an output that exists.")] = False,
    as_json: Annotated[bool, Option("--json", help="Print the result as JSON.")] = False,
    *,
    save_motion: Annotated[str | None, Output(metavar="FILE", help="Each frame's motion, as .json or .csv.")] = None,
    analysis: Annotated[str | None, Output(metavar="FILE", help="Keep the measurements here, and reuse them.")] = None,
    jobs: Annotated[int, Batch(metavar="N", help="Clips to work on at once.")] = 1,
    scheduler: Annotated[str | None, Batch(metavar="ADDRESS", help="Run on this Dask cluster.")] = None,
    **settings: Any,
) -> None:
    """Stabilize videos."""
    if scheduler is None and jobs == 1 and settings["method"] != "blind":
        once = len(inputs) == 1 and not Path(inputs[0]).is_dir()
        context.with_resource(helper("stabilize.motion.measure", once=once))
    gc.disable()  # Imports leave no garbage, and looking for it takes a tenth of their time.
    from stabilize.api.batches import run_many
    from stabilize.api.jobs import MAX_WORKERS
    from stabilize.api.naming import is_batch
    from stabilize.api.run import run
    from stabilize.cli.first_run import compiling_announced

    gc.freeze()
    gc.enable()
    check_range("jobs", jobs, 1, MAX_WORKERS)
    batch = inputs != ["-"] and is_batch([Path(name) for name in inputs])
    if scheduler is None and not batch:
        with compiling_announced(), progress_bars() as progress:
            result = run(
                inputs[0],
                output,
                overwrite=overwrite,
                save_motion=save_motion,
                analysis=analysis,
                progress=progress,
                notify=say,
                **settings,
            )
        with redirect_stdout(sys.stderr if output == "-" else sys.stdout):  # The video has that to itself.
            _report(result, as_json)
            if as_json:
                print_json([_as_dict(result)])
        raise typer.Exit(DAMAGED if result.damage else 0)

    rows, failures, damaged = [], [], False
    with compiling_announced(), progress_bars() as progress:
        for outcome in run_many(
            inputs,
            output,
            overwrite=overwrite,
            save_motion=save_motion,
            analysis=analysis,
            jobs=jobs,
            scheduler=scheduler,
            progress=progress,
            notify=say,
            **settings,
        ):
            names = {"input": str(outcome.job.input), "output": str(outcome.job.output)}
            if outcome.result is not None:
                _report(outcome.result, as_json)
                rows.append(_as_dict(outcome.result))
                damaged |= outcome.result.damage is not None
            elif outcome.error is not None:
                failures.append(
                    outcome.error if names["input"] in outcome.error else f"{names['input']}: {outcome.error}"
                )
                rows.append(names | {"status": "failed", "error": outcome.error})
            else:
                say(f"skipped {outcome.job.input}: {outcome.job.output} exists")
                rows.append(names | {"status": "skipped"})
    if as_json:
        rows.sort(key=lambda row: row["input"])
        print_json([rows] if batch else rows)  # A folder gives a list, however few its clips.
    skipped = sum(row["status"] == "skipped" for row in rows)
    say(f"{len(rows) - skipped - len(failures)} stabilized, {skipped} skipped, {len(failures)} failed")
    for failure in sorted(failures):
        say(f"failed: {failure}")
    raise typer.Exit(FAILED if failures else DAMAGED if damaged else 0)


def _report(result: Result, as_json: bool) -> None:
    if result.damage:
        say(f"{result.input} is damaged: {result.damage}; the output holds the rest")
    if not as_json:
        print(*map(printable, report_lines(result)), sep="\n", flush=True)


def _as_dict(result: Result) -> dict[str, Any]:
    names = {"input": str(result.input), "output": str(result.output)}
    return asdict(result) | names | {"status": "damaged" if result.damage else "done"}
