"""Standard input and output, which `-` stands for."""

import io
import os
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import BinaryIO

from stabilize.core.files import writing
from stabilize.errors import InputError, OutputError
from stabilize.video.spool import Spool

DASH = "-"
STDIN, STDOUT = Path("/dev/stdin"), Path("/dev/stdout")  # for messages, and to tell a file that is redirected to them
STDIN_NUMBER, STDOUT_NUMBER = 0, 1


@contextmanager
def standard_input() -> Iterator[Spool]:
    """Yield the stream that is piped in."""
    if os.isatty(STDIN_NUMBER):
        raise InputError("standard input is a terminal; pipe a video in, or give a file's name in place of -")
    with closing(Spool(STDIN_NUMBER)) as spool:
        yield spool


class Outlet:
    """Standard output as a file that cannot seek, for FFmpeg. The header is held back, so that it can be amended."""

    def __init__(self) -> None:
        self._header: io.BytesIO | None = io.BytesIO()
        self.interrupted = False  # by Ctrl-C, which PyAV would swallow

    def write(self, data: bytes) -> int:
        if self._header is not None:
            return self._header.write(data)
        rest = memoryview(data)
        try:
            while rest and not self.interrupted:
                rest = rest[os.write(STDOUT_NUMBER, rest) :]
        except KeyboardInterrupt:
            self.interrupted = True
        return len(data)

    def send_header(self, amend: Callable[[BinaryIO], None]) -> None:
        """Send what has been written so far, and from now on each write as it comes."""
        header, self._header = self._header, None
        assert header is not None
        amend(header)
        self.write(header.getvalue())


@contextmanager
def standard_output() -> Iterator[Outlet]:
    """Yield the stream that is piped out."""
    if os.isatty(STDOUT_NUMBER):
        raise OutputError("standard output is a terminal; pipe the video on, or give a file's name in place of -")
    with writing(STDOUT):
        yield (outlet := Outlet())
    if outlet.interrupted:
        raise KeyboardInterrupt
