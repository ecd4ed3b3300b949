"""A second process that takes over one step of a stream. It has a GIL of its own, and imports while the first does.

Only the command line starts one. Whatever the library does gives the same result without it.
"""

import os
import pickle
import subprocess
import sys
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from importlib import import_module
from typing import IO, Any, NamedTuple

from stabilize.core.threads import CORES
from stabilize.errors import StabilizeError

PIPE_BYTES = 2**20  # the most that Linux grants any user


class _Helper(NamedTuple):
    process: subprocess.Popen[bytes]
    once: bool


_idle: list[_Helper] = []


@contextmanager
def helper(module: str, *, once: bool) -> Iterator[None]:
    """Keep a process ready for `aside` in the block, if there is a core for it.

    It starts by importing `module`. If it is wanted only `once`, it ends with that step, and so frees its memory.
    """
    process, pipe = None, subprocess.PIPE
    if CORES > 1:
        with suppress(OSError):  # A limit on processes or on pipes leaves all the work to this one.
            process = subprocess.Popen(
                [sys.executable, "-P", "-m", __name__, module],
                stdin=pipe,
                stdout=pipe,
                stderr=subprocess.DEVNULL,
                pipesize=PIPE_BYTES,
                process_group=0,  # Ctrl-C is for this process, which then ends the other.
                env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)},
            )
            _idle.append(_Helper(process, once))
    try:
        yield
    finally:
        _idle.clear()
        if process:
            with suppress(BrokenPipeError), process:  # which closes the pipes, and waits
                process.kill()


def aside[T, U](step: Callable[[Iterable[T]], Iterator[U]], items: Iterable[T]) -> Iterator[U]:
    """Yield what `step` makes of the items, in the helper if one is idle. Both are pickled, and none is None."""
    return _results(_idle.pop(), step, items) if _idle else step(items)


def _results(taken: _Helper, step: object, items: Iterable[object]) -> Iterator[Any]:
    process = taken.process
    assert process.stdin and process.stdout
    pool = ThreadPoolExecutor(1)
    feeding = pool.submit(_feed, process.stdin, step, items)
    pool.shutdown(wait=False)
    try:
        for result in _received(process.stdout):
            if isinstance(result, Exception):
                raise result
            yield result
        feeding.result()
    except BaseException as error:
        process.kill()  # It is in mid-stream, and of no more use.
        if isinstance(error, EOFError | pickle.UnpicklingError):
            raise StabilizeError("the second process was stopped, perhaps for want of memory") from error
        raise
    if taken.once:
        process.kill()
    else:
        _idle.append(taken)


def _feed(pipe: IO[bytes], step: object, items: Iterable[object]) -> None:
    _send(pipe, step)
    try:
        for item in items:
            _send(pipe, item)
    finally:
        _send(pipe, None)


def _send(pipe: IO[bytes], item: object) -> None:
    pickle.dump(item, pipe, pickle.HIGHEST_PROTOCOL)
    pipe.flush()


def _received(pipe: IO[bytes]) -> Iterator[Any]:
    while (item := pickle.load(pipe)) is not None:
        yield item


def _serve(module: str) -> None:
    """Do the steps that arrive on standard input, until that closes."""
    with os.fdopen(os.dup(1), "wb") as output:
        os.dup2(2, 1)  # What a library prints must not get among the results.
        import_module(module)
        for step in _received(sys.stdin.buffer):
            try:
                for result in step(_received(sys.stdin.buffer)):
                    _send(output, result)
            except Exception as error:
                _send(output, error)
            _send(output, None)


if __name__ == "__main__":
    _serve(sys.argv[1])
