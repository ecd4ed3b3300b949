"""How long work reports its progress. The library prints nothing; the command line draws these calls."""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager
from threading import Event

Progress = Callable[[str, int, int | None], None]
"""Called, from any thread, with a task's name, the items done, and their total if it is known."""


def silent(task: str, done: int, total: int | None) -> None:
    """Report nothing."""


def counted[T](items: Iterable[T], progress: Progress, task: str, total: int | None) -> Iterator[T]:
    """Yield the items, reporting each one."""
    for done, item in enumerate(items, 1):
        yield item
        progress(task, done, total)


@contextmanager
def stoppable(progress: Progress) -> Iterator[Progress]:
    """Yield a `progress` that raises once the block has ended, and so stops the threads that were working for it."""
    ended = Event()

    def report(task: str, done: int, total: int | None) -> None:
        if ended.is_set():
            raise CancelledError
        progress(task, done, total)

    try:
        yield report
    finally:
        ended.set()
