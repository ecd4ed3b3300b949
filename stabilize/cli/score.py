"""`stabilize score`: how steady videos are, and what it cost them."""

import csv
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from stabilize.cli.console import print_json, printable, progress_bars, say
from stabilize.core.files import check_output
from stabilize.errors import InputError, OptionError

if TYPE_CHECKING:
    from stabilize.core.progress import Progress
    from stabilize.metrics.dataset import References, Result

MAX_COLUMNS = 2  # up to this many videos stand side by side; more get a row each
MAX_PLOTTED = 10  # lines that have a colour of their own

Row = dict[str, Any]


def command(
    videos: Annotated[list[Path], typer.Argument(metavar="VIDEO...", help="Videos, or folders of them.")],
    reference: Annotated[
        Path | None,
        typer.Option(help="The original, or a folder of originals paired by name. Adds cropping and distortion."),
    ] = None,
    plot: Annotated[Path | None, typer.Option(help="Draw the camera paths to this PNG, SVG or PDF file.")] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False,
    as_csv: Annotated[bool, typer.Option("--csv", help="Print CSV.")] = False,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace the plot if it exists.")] = False,
) -> None:
    """Measure how steady a video is."""
    from stabilize.metrics.dataset import References, clips_in

    if as_json and as_csv:
        raise OptionError("choose --json or --csv, not both")
    inputs = [(root, clips_in(root)) for root in videos]
    references = References(reference) if reference else None
    if plot:
        check_chart(plot, overwrite)
        if (count := sum(len(clips) for _, clips in inputs)) > MAX_PLOTTED:
            raise OptionError(f"--plot draws at most {MAX_PLOTTED} videos, not {count}")
    with progress_bars() as progress:
        scored = [(root, [_score(clip, root, references, progress) for clip in clips]) for root, clips in inputs]
    results = [result for _, group in scored for result in group]
    if any(result.scores for result in results):
        reports, rows = _arranged(scored)
        if as_json:
            print_json(reports)
        else:
            (_print_csv if as_csv else _print_table)(rows, reference is not None)
        if plot:
            _draw(results, plot, overwrite)
    for result in results:
        for note in result.scores.notes if result.scores else ():
            say(f"{result.video}: {note}")
    errors = [result.error for result in results if result.error]
    for error in errors:
        say(f"error: {error}")
    if errors:
        raise typer.Exit(1)


def check_chart(path: Path, overwrite: bool) -> None:
    """Refuse, before the long work, a chart that could not be written."""
    if path.suffix.lower() not in (".png", ".svg", ".pdf"):
        raise OptionError(f"cannot draw to {path}: its name must end in .png, .svg or .pdf")
    check_output(path, overwrite=overwrite)


def _arranged(scored: list[tuple[Path, list["Result"]]]) -> tuple[list[Row], list[Row]]:
    """Return one report for each input, as JSON gives them, and the rows of a table."""
    from stabilize.metrics.dataset import folder_means

    reports, rows = [], []
    for root, results in scored:
        clips = [result.to_dict() for result in results]
        means = [] if results[0].video == root else folder_means(results, root)
        reports.append({**means[-1], "clips": clips, "subfolders": means[:-1]} if means else clips[0])
        rows += clips + means
    return reports, rows


def _score(clip: Path, root: Path, references: "References | None", progress: "Progress") -> "Result":
    from stabilize.metrics import score
    from stabilize.metrics.dataset import Result

    try:
        original = references.find(clip, root) if references else None
        return Result(clip, original, score(clip, original, progress=progress))
    except InputError as error:
        return Result(clip, error=str(error))


def _draw(results: list["Result"], chart: Path, overwrite: bool) -> None:
    from stabilize.metrics import score
    from stabilize.metrics.plot import draw_paths

    drawn = {result.video: result.scores for result in results if result.scores}
    originals = dict.fromkeys(one.reference for one in results if one.reference and one.reference not in drawn)
    named = [(f"{printable(path)} (reference)", score(path)) for path in originals]
    draw_paths(named + [(printable(path), scores) for path, scores in drawn.items()], chart, overwrite=overwrite)


def _print_csv(rows: list[Row], with_reference: bool) -> None:
    from stabilize.metrics.scores import headings

    figures = list(headings(with_reference))
    writer = csv.writer(sys.stdout, lineterminator="\n")
    writer.writerow(["name", "kind", *figures, "frames", "unmatched_frames"])
    for row in rows:
        name = printable(row.get("video") or row["folder"])
        # The same path, in a form that a spreadsheet does not run as a formula.
        name = f"./{name}" if name.lstrip()[:1] in "=+-@" else name
        kind = "mean" if "folder" in row else "failed" if "error" in row else "clip"
        lost = len({*row["unmatched_frames"], *row["unmatched_reference_frames"]}) if kind == "clip" else None
        writer.writerow([name, kind, *(row[figure] for figure in figures), row.get("frames"), lost])


def _print_table(rows: list[Row], with_reference: bool) -> None:
    from stabilize.cli.table import print_table
    from stabilize.metrics.scores import formatted, headings

    figures = headings(with_reference)
    names = [row.get("video") or f"{row['folder']} (mean of {row['scored']})" for row in rows]
    if len(rows) <= MAX_COLUMNS:
        lines = [
            [one.label, *(formatted(row[name]) for row in rows), f"{one.better} is better"]
            for name, one in figures.items()
        ]
        print_table([["", *names, ""]], lines)
    else:
        labels, directions = zip(*((one.label, one.better) for one in figures.values()), strict=True)
        head = [["video", *labels], ["", *(f"{one} is" for one in directions)], ["", *["better"] * len(figures)]]
        print_table(
            head, [[name, *(formatted(row[one]) for one in figures)] for name, row in zip(names, rows, strict=True)]
        )
