"""`stabilize compare`: see the difference."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from stabilize.cli.console import printable, progress_bars, say


def command(
    videos: Annotated[list[Path], Argument(metavar="VIDEO VIDEO...", help="The original first, then what came of it.")],
    output: Annotated[Path, Option("--output", "-o", help="A video such as side.mp4, or a page such as page.html.")],
    label: Annotated[list[str] | None, Option(help="Once for each video.", show_default="the file names")] = None,
    start: Annotated[float | None, Option(metavar="SECONDS", help="Begin here.")] = None,
    end: Annotated[float | None, Option(metavar="SECONDS", help="Stop here.")] = None,
    size: Annotated[int | None, Option(metavar="PIXELS", help="Shrink each video to this on its long side.")] = None,
    columns: Annotated[int | None, Option(metavar="N", help="Videos in a row; 1 stacks them.")] = None,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace an output that exists.")] = False,
) -> None:
    """Show videos side by side, in a video or on a page."""
    from stabilize.pages.compare import compare

    with progress_bars() as progress:
        compare(
            videos,
            output,
            labels=label or (),
            start=start,
            end=end,
            size=size,
            columns=columns,
            overwrite=overwrite,
            progress=progress,
            notify=say,
        )
    print(printable(f"{output}: {len(videos)} videos side by side"))
