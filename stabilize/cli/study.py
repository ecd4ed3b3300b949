"""`stabilize study`: ask people which method they prefer."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

from typer import Argument, Option, Typer

from stabilize.cli.console import print_json, printable, progress_bars, say
from stabilize.cli.score import check_chart

command = Typer(help="Ask people which method they prefer.", no_args_is_help=True)


@command.command()
def create(
    folders: Annotated[list[Path], Argument(metavar="DIR DIR...", help="One folder of results for each method.")],
    output: Annotated[Path, Option("--output", "-o", help="The study's folder.")] = Path("study"),
    label: Annotated[list[str] | None, Option(help="Once for each method.", show_default="the folders' names")] = None,
    reference: Annotated[Path | None, Option(metavar="DIR", help="Show these originals beside the methods.")] = None,
    sample: Annotated[int, Option(metavar="N", help="Clips for each participant.")] = 5,
    size: Annotated[int | None, Option(metavar="PIXELS", help="Shrink each video to this on its long side.")] = None,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace a study that has no votes yet.")] = False,
) -> None:
    """Build the page that participants vote on."""
    from stabilize.pages.study import PAGE, create_study
    from stabilize.pages.votes import VOTES_FOLDER

    with progress_bars() as progress:
        key = create_study(
            folders,
            output,
            labels=label or (),
            reference=reference,
            sample=sample,
            size=size,
            overwrite=overwrite,
            progress=progress,
            notify=say,
        )
    print(
        printable(f"{output / PAGE}: {len(key.methods)} methods on {len(key.clips)} clip{'s' * (len(key.clips) > 1)}")
    )
    say(f"give participants {output / PAGE.parent} alone, and put the files that they save in {output / VOTES_FOLDER}")


@command.command()
def report(
    study: Annotated[Path, Argument(metavar="STUDY", help="The folder that `create` made.")],
    votes: Annotated[
        list[Path] | None, Argument(metavar="[VOTES]...", help="Files or folders.", show_default="those in STUDY")
    ] = None,
    chart: Annotated[
        Path | None, Option("--chart", "-o", help="A PNG, SVG or PDF file.", show_default="STUDY/report-N-votes.png")
    ] = None,
    as_json: Annotated[bool, Option("--json", help="Print JSON.")] = False,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace the chart if it exists.")] = False,
) -> None:
    """Count the saved votes, and draw a chart."""
    from stabilize.cli.table import print_table
    from stabilize.pages.tally import UNDECIDED, draw_tally, tally_study
    from stabilize.pages.votes import KEY_FILE, vote_files

    if chart:
        check_chart(chart, overwrite, [study / KEY_FILE, *vote_files(votes or [study])])
    tally = tally_study(study, votes or (), notify=say)
    if as_json:
        print_json([asdict(tally)])
    else:
        rows = [
            [
                row[0].method or UNDECIDED,
                *(f"{one.votes} {one.share:4.0%} ({one.low:3.0%} to {one.high:3.0%})" for one in row),
            ]
            for row in zip(*tally.questions.values(), strict=True)
        ]
        print_table([["method", *tally.questions]], rows)
        print(
            f"Votes, share and its 95% interval. Participants: {tally.participants}. Votes a question: {tally.votes}."
        )
    path = chart or study / f"report-{tally.votes}-votes.png"
    if path.exists() and not overwrite:
        say(f"no new chart: {path} exists; pass --overwrite to replace it")
    else:
        draw_tally(tally, path, overwrite=overwrite, notify=say)
        say(f"chart: {path}")
