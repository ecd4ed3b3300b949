"""Tables of results, with users' text kept as text."""

import shutil
import sys
from collections.abc import Sequence

from rich.cells import cell_len

from stabilize.cli.console import printable

GAP = "  "


def print_table(head: Sequence[Sequence[str]], rows: Sequence[Sequence[str]]) -> None:
    """Print lines of headings, then rows: a name on the left and figures on the right.

    In a terminal too narrow for both, each name has a line to itself, so that no figure is broken.
    """
    lines = [[printable(cell) for cell in line] for line in (*head, *rows)]
    widths = [max(map(cell_len, column)) for column in zip(*lines, strict=True)]
    total = sum(widths) + len(GAP) * (len(widths) - 1)
    room = shutil.get_terminal_size().columns if sys.stdout.isatty() else total
    for index, line in enumerate(lines):
        name, *figures = ((cell, " " * (width - cell_len(cell))) for cell, width in zip(line, widths, strict=True))
        right = GAP.join(padding + cell for cell, padding in figures)
        if total <= room:
            print(("".join(name) + GAP + right).rstrip())
        else:
            print(right if index < len(head) else f"{name[0]}\n{right}")
        if index == len(head) - 1:
            print("-" * min(total, room))
