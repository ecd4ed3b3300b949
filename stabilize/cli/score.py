"""`stabilize score`: how steady videos are, and what it cost them."""

from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from stabilize.cli.console import print_json, progress_bars, say
from stabilize.core.files import check_output
from stabilize.errors import InputError, OptionError

if TYPE_CHECKING:
    from stabilize.cli.score_report import Row
    from stabilize.core.progress import Progress
    from stabilize.metrics.dataset import References, Result

MAX_PLOTTED = 10  # lines that have a colour of their own


def command(
    videos: Annotated[list[Path], typer.Argument(metavar="VIDEO...", help="Videos, or folders of them.")],
    reference: Annotated[
        Path | None,
        typer.Option(help="The original, or a folder of originals paired by name: tells what went, and at what cost."),
    ] = None,
    plot: Annotated[Path | None, typer.Option(help="Draw the camera paths to this PNG, SVG or PDF file.")] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False,
    as_csv: Annotated[bool, typer.Option("--csv", help="Print CSV.")] = False,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace the plot if it exists.")] = False,
) -> None:
    """Measure how steady a video is."""
    from stabilize.cli.score_report import print_csv, print_text
    from stabilize.metrics.dataset import References, clips_in, files_of

    if as_json and as_csv:
        raise OptionError("choose --json or --csv, not both")
    inputs = [(root, clips_in(root)) for root in videos]
    references = References(reference) if reference else None
    if plot:
        clips = [clip for _, found in inputs for clip in found]
        check_chart(plot, overwrite, files_of(clips + (references.clips if references else [])))
        if len(clips) > MAX_PLOTTED:
            raise OptionError(f"--plot draws at most {MAX_PLOTTED} videos, not {len(clips)}")
    with progress_bars() as progress:
        scored = [(root, [_score(clip, root, references, progress) for clip in clips]) for root, clips in inputs]
    results = [result for _, group in scored for result in group]
    if any(result.scores for result in results):
        reports, rows = _arranged(scored)
        if as_json:
            print_json(reports)
        else:
            (print_csv if as_csv else print_text)(rows, reference is not None)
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


def check_chart(path: Path, overwrite: bool, inputs: Iterable[Path] = ()) -> None:
    """Refuse, before the long work, a chart that could not be written or would replace one of the input files."""
    if path.suffix.lower() not in (".png", ".svg", ".pdf"):
        raise OptionError(f"cannot draw to {path}: its name must end in .png, .svg or .pdf")
    check_output(path, overwrite=overwrite, inputs=inputs)


def _arranged(scored: list[tuple[Path, list[Result]]]) -> tuple[list[Row], list[Row]]:
    """Return one report for each input, as JSON gives them, and the rows of a table."""
    from stabilize.metrics.dataset import folder_means

    reports, rows = [], []
    for root, results in scored:
        clips = [result.to_dict() for result in results]
        means = [] if results[0].video == root else folder_means(results, root)
        reports.append({**means[-1], "clips": clips, "subfolders": means[:-1]} if means else clips[0])
        rows += clips + means
    return reports, rows


def _score(clip: Path, root: Path, references: References | None, progress: Progress) -> Result:
    from stabilize.metrics import score
    from stabilize.metrics.dataset import Result

    try:
        original = references.find(clip, root) if references else None
        return Result(clip, original, score(clip, original, progress=progress))
    except InputError as error:
        return Result(clip, error=str(error))


def _draw(results: list[Result], chart: Path, overwrite: bool) -> None:
    from stabilize.metrics import score
    from stabilize.metrics.plot import draw_paths
    from stabilize.pages.names import as_label

    drawn = {result.video: result.scores for result in results if result.scores}
    originals = dict.fromkeys(one.reference for one in results if one.reference and one.reference not in drawn)
    named = [(f"{as_label(str(path))} (reference)", score(path)) for path in originals]
    named += [(as_label(str(path)), scores) for path, scores in drawn.items()]
    draw_paths(named, chart, overwrite=overwrite, notify=say)
