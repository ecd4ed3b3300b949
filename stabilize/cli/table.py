"""Tables of results, with users' text kept as text."""

from collections.abc import Sequence

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from stabilize.cli.console import printable

UNLIMITED_WIDTH = 10_000  # in a file or a pipe, one row is one line


def print_table(head: Sequence[Sequence[str]], rows: Sequence[Sequence[str]]) -> None:
    """Print lines of headings, then rows: a name on the left and figures on the right."""
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for index, lines in enumerate(zip(*head, strict=True)):
        table.add_column(Text("\n".join(map(printable, lines))), justify="right" if index else "left", overflow="fold")
    for row in rows:
        table.add_row(*(Text(printable(cell)) for cell in row))
    console = Console()
    if not console.is_terminal:
        console.width = UNLIMITED_WIDTH
    console.print(table)
