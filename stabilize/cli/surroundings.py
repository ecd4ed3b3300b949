"""Standard streams and signals, arranged so that neither costs the user any work or leaves any litter."""

import errno
import os
import signal
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, redirect_stderr, redirect_stdout
from typing import Any

ENDINGS = ("SIGTERM", "SIGHUP", "SIGBREAK")  # `kill`, a closed terminal, and Ctrl-Break on Windows


class TolerantStream:
    """A text stream that spells out what its encoding lacks, and after a failed write discards the rest."""

    def __init__(self, stream: Any) -> None:
        self._stream = stream or open(os.devnull, "w")  # noqa: SIM115, PTH123  (None if it was closed at the start)
        self.failure: OSError | None = None

    def write(self, text: str) -> int:
        encoding = self._stream.encoding or "utf-8"
        with self._tolerating():
            self._stream.write(str.encode(text, encoding, "backslashreplace").decode(encoding))
        return len(text)

    def flush(self) -> None:
        with self._tolerating():
            self._stream.flush()

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)

    @contextmanager
    def _tolerating(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            if error.errno != errno.EPIPE:  # A reader that has left, as `head` does, had all that it wanted.
                self.failure = error
            with open(os.devnull, "w") as nothing:  # noqa: PTH123  (or Python would fail on the same text at the exit)
                os.dup2(nothing.fileno(), self._stream.fileno())


@contextmanager
def tolerant_streams() -> Iterator[TolerantStream]:
    """Make standard output and error tolerant in the block, and yield the former."""
    # The next file opened would take a closed stream's number, and with it what native libraries print.
    while (descriptor := os.open(os.devnull, os.O_RDWR)) <= 2:
        os.set_inheritable(descriptor, True)
    os.close(descriptor)
    with redirect_stderr(TolerantStream(sys.stderr)), redirect_stdout(TolerantStream(sys.stdout)) as output:
        yield output


@contextmanager
def endings_as_interrupts() -> Iterator[None]:
    """Let each signal that asks the program to end unwind it as Ctrl-C does, which removes temporary files."""

    def interrupt(number: int, _: object) -> None:
        signal.signal(number, signal.SIG_IGN)  # A closing terminal sends two, and the second would stop the tidying.
        raise KeyboardInterrupt

    with ExitStack() as stack:
        for ending in signal.Signals:
            if ending.name in ENDINGS and signal.getsignal(ending) == signal.SIG_DFL:  # `nohup` has it ignored.
                stack.callback(signal.signal, ending, signal.signal(ending, interrupt))
        yield
