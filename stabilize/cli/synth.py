"""`stabilize synth`: generated scenes with their truth."""

import re
from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

from stabilize.cli.console import printable, progress_bars
from stabilize.errors import OptionError


def command(
    output: Annotated[Path, Option("--output", "-o", metavar="DIR", help="Gets a folder for each scene.")],
    photos: Annotated[Path | None, Argument(help="A folder of photos.", show_default="painted pictures")] = None,
    kind: Annotated[
        Literal["shaky", "refiner", "rgbd"],
        Option(help="Clips with stable twins and true paths, the refiner's pairs, or RGB-D sequences."),
    ] = "shaky",
    count: Annotated[int, Option(metavar="N", help="How many scenes.")] = 4,
    frames: Annotated[int | None, Option(metavar="N", help="Of each.", show_default="60, or 24 for rgbd")] = None,
    size: Annotated[str | None, Option(metavar="WxH", show_default="640x360, 192x192 or 320x240, by kind")] = None,
    seed: Annotated[int, Option(help="The same seed gives the same scenes.")] = 0,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace scenes that exist.")] = False,
) -> None:
    """Generate scenes whose truth is known, to train or to test on."""
    sides = None if size is None else _sides(size)
    from stabilize.api.synthesis import synthesize

    with progress_bars() as progress:
        places = synthesize(
            output,
            photos,
            kind=kind,
            count=count,
            frames=frames,
            size=sides,
            seed=seed,
            overwrite=overwrite,
            progress=progress,
        )
    for place in places:
        print(printable(place))


def _sides(size: str) -> tuple[int, int]:
    found = re.fullmatch(r"(\d{1,9})[xX](\d{1,9})", size.strip())
    if not found:
        raise OptionError(f"size is {size!r}; give width and height, as in 640x360")
    return int(found[1]), int(found[2])
