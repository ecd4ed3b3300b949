"""Overlapping the steps of a stream. An error in any thread reaches the consumer, and closing stops the work."""

import os
import sys
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

CORES = os.process_cpu_count() or 1
GIVE_WAY = 8  # niceness
WORKERS = min(max(CORES // 2, 1), 8)
"""Threads for one step among several. More would only queue for the GIL, while the codecs need cores too."""


def mapped[T, U](
    function: Callable[[T], U], items: Iterable[T], *, workers: int, depth: int | None = None
) -> Iterator[U]:
    """Yield `function` of each item, in order, with up to `depth` items in the hands of `workers` threads."""
    pool = ThreadPoolExecutor(workers)
    try:
        yield from pool.map(function, items, buffersize=depth or workers + 1)
    finally:
        pool.shutdown(wait=False, cancel_futures=True)


def ahead[T](items: Iterable[T], depth: int = 4) -> Iterator[T]:
    """Yield the items, produced in another thread at most `depth` ahead of their use."""
    source = iter(items)
    for found in mapped(lambda _: [next(source, _END)], iter(int, 1), workers=1, depth=depth):
        if found[0] is _END:
            return
        yield found[0]  # type: ignore[misc]


_END = object()


def spread[T, U](function: Callable[[T], U], items: Iterable[T], depth: int | None = None) -> Iterator[U]:
    """As `mapped`, if there are cores to spare. Without, handing the GIL to and fro costs more than it gains."""
    return mapped(function, items, workers=WORKERS, depth=depth) if WORKERS > 1 else map(function, items)


def staged[T](items: Iterable[T], depth: int) -> Iterator[T]:
    """As `ahead`, if there are cores to spare. The steps before and after it then run side by side."""
    return ahead(items, depth) if WORKERS > 1 else iter(items)


def at_low_priority[T](function: Callable[[], T]) -> T:
    """Call `function` so that threads which it starts give way to ours. Only Linux has a priority for each thread."""
    if sys.platform != "linux":
        return function()
    earlier = _thread_ids()
    with ThreadPoolExecutor(1, initializer=os.nice, initargs=(GIVE_WAY,)) as pool:
        result = pool.submit(function).result()
    # Under root, SVT-AV1 makes its threads real-time, which would starve the whole machine.
    for thread in _thread_ids() - earlier:
        with suppress(OSError):  # It has ended.
            os.sched_setscheduler(thread, os.sched_getscheduler(0), os.sched_getparam(0))
    return result


def _thread_ids() -> set[int]:
    return {int(task.name) for task in Path("/proc/self/task").glob("*")}
