"""What every command shares: results to standard output, progress and messages to standard error."""

import json
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from threading import Lock
from typing import Any

from stabilize.core.progress import Progress, silent
from stabilize.pages.names import is_text


def printable(text: object) -> str:
    """Return text as typed, with control characters spelled out so that a file name cannot drive the terminal."""
    return "".join(c if is_text(c) else repr(c)[1:-1] for c in str(text))


def say(message: object) -> None:
    """Print one line to standard error."""
    print(printable(message), file=sys.stderr)


def print_json(results: list[Any]) -> None:
    """Print one object for one result, and a list for several."""
    print(json.dumps(results[0] if len(results) == 1 else results, allow_nan=False))


@contextmanager
def progress_bars() -> Iterator[Progress]:
    """Draw a bar for each task while the block runs, if standard error is a terminal."""
    if not sys.stderr.isatty():
        yield silent
        return
    from rich import progress as bars
    from rich.console import Console

    columns = (
        bars.TextColumn("{task.description}", markup=False),
        bars.BarColumn(),
        bars.MofNCompleteColumn(),
        bars.TimeRemainingColumn(),
    )
    tasks: dict[str, bars.TaskID] = {}
    lock = Lock()
    with bars.Progress(
        *columns,
        console=Console(stderr=True),
        transient=True,
        redirect_stdout=sys.stdout.isatty(),
        refresh_per_second=4,
    ) as display:

        def update(task: str, done: int, total: int | None) -> None:
            with lock:
                if task not in tasks:
                    tasks[task] = display.add_task(printable(task))
            display.update(tasks[task], completed=done, total=total and max(total, done))

        yield update
