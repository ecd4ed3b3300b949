"""The labels above the cells of the side-by-side video."""

from collections.abc import Callable, Sequence
from itertools import groupby

import numpy as np
from numpy.typing import NDArray

from stabilize.pages.grid import Grid

LETTER_SHARE = 0.6  # of the strip's height
BASELINE_SHARE = 0.3  # of that height, from the cell up


def lettering(grid: Grid, names: Sequence[str], notify: Callable[[str], None]) -> NDArray[np.float64]:
    """Return the grid's labels as a picture: 1 in the letters and 0 elsewhere."""
    from PIL import Image, ImageDraw, ImageFont

    from stabilize.metrics.fonts import USUAL_FONT, Label, drawable

    labels = drawable(names, "video", notify)
    files = {USUAL_FONT, *(file for label in labels for file in label.fonts.values())}
    fonts = {file: ImageFont.truetype(file, grid.label_px * LETTER_SHARE) for file in files}

    def runs(text: str, label: Label) -> list[tuple[str, ImageFont.FreeTypeFont]]:
        """Split a label's text where its font changes."""
        return [("".join(run), fonts[file]) for file, run in groupby(text, lambda c: label.fonts.get(c, USUAL_FONT))]

    def length(text: str, label: Label) -> float:
        return sum(font.getlength(run) for run, font in runs(text, label))

    picture = Image.new("L", (grid.width, grid.height))
    for cell, label in zip(grid.cells, labels, strict=True):
        text, kept = label.text, min(len(label.text), cell.width) // 2
        while kept and length(text, label) > cell.width:  # Names differ at their ends, so the middle goes.
            text, kept = f"{label.text[:kept]}…{label.text[-kept:]}", kept - 1
        x = cell.x + (cell.width - length(text, label)) / 2
        for run, font in runs(text, label):
            ImageDraw.Draw(picture).text((x, cell.y - grid.label_px * BASELINE_SHARE), run, 255, font, anchor="ls")
            x += font.getlength(run)
    return np.asarray(picture) / 255
