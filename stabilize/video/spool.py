"""A stream that can be read only once, for several readers that each start at its beginning."""

import os
from contextlib import closing
from tempfile import TemporaryFile, gettempdir
from threading import Condition, Thread

from stabilize.errors import InputError

BLOCK_BYTES = 1 << 20
READ_AHEAD_BYTES = 8 * BLOCK_BYTES  # of the first reader, so that the sender works while we do


class Spool:
    """Keeps the bytes between its last reader and its first in a nameless temporary file, whose blocks it reuses."""

    def __init__(self, descriptor: int) -> None:
        self._file = TemporaryFile()  # noqa: SIM115
        self._places: dict[int, int] = {}  # of blocks in that file, by their numbers in the stream
        self._free: list[int] = []
        self._readers: set[Reader] = set()
        self._first_block = self._length = self._furthest = 0
        self._keeps_start, self._ended = True, False
        self._failure: str | None = None
        self._changed = Condition()
        # Only this thread waits for the sender, so a sender that has stalled cannot keep the program from ending.
        Thread(target=self._fill, args=(descriptor,), daemon=True).start()

    def reader(self) -> closing[Reader]:
        """Return a new reader. Until it is closed, all that it has not read is kept."""
        with self._changed:
            if self._first_block:
                raise InputError("the stream would have to be read twice for these settings; save it to a file first")
            self._readers.add(reader := Reader(self))
        return closing(reader)

    def release_start(self) -> None:
        """From now on, forget what every reader has read."""
        self._keeps_start = False

    def close(self) -> None:
        """Free the file, and give any reader that still waits the end of the stream."""
        with self._changed:
            self._ended, self._length = True, 0
            self._file.close()
            self._changed.notify_all()

    def read(self, place: int, size: int) -> bytes:
        """Return up to `size` bytes from a place on, as soon as there are any; none at the end."""
        with self._changed:
            self._furthest = max(self._furthest, place)
            self._changed.notify_all()
            self._changed.wait_for(lambda: place < self._length or self._ended)
            if self._failure:
                raise InputError(self._failure)
            if place >= self._length:
                return b""
            block, offset = divmod(place, BLOCK_BYTES)
            self._file.seek(self._places[block] + offset)
            return self._file.read(min(size, BLOCK_BYTES - offset, self._length - place))

    def remove(self, reader: Reader) -> None:
        """Keep nothing more for a reader."""
        with self._changed:
            self._readers.discard(reader)

    def _fill(self, descriptor: int) -> None:
        failure = None
        try:
            while self._wait_until_wanted() and (data := os.read(descriptor, BLOCK_BYTES - self._length % BLOCK_BYTES)):
                self._add(data)
        except OSError as error:
            failure = f"cannot read the stream into {gettempdir()}: {error.strerror}"
        with self._changed:
            self._ended, self._failure = True, failure
            self._changed.notify_all()

    def _wait_until_wanted(self) -> bool:
        with self._changed:
            self._changed.wait_for(lambda: self._length < self._furthest + READ_AHEAD_BYTES or self._ended)
            return not self._ended

    def _add(self, data: bytes) -> None:
        with self._changed:
            if self._ended:
                return
            block, offset = divmod(self._length, BLOCK_BYTES)
            if not offset:
                self._places[block] = self._free_place()
            self._file.seek(self._places[block] + offset)
            self._file.write(data)
            self._file.flush()
            self._length += len(data)
            self._changed.notify_all()

    def _free_place(self) -> int:
        last = 0 if self._keeps_start else min((reader.place for reader in self._readers), default=0)
        while self._first_block < last // BLOCK_BYTES:
            self._free.append(self._places.pop(self._first_block))
            self._first_block += 1
        return self._free.pop() if self._free else len(self._places) * BLOCK_BYTES


class Reader:
    """A file that cannot seek, for FFmpeg. PyAV would swallow Ctrl-C, so a failure ends the file and `close` raises."""

    def __init__(self, spool: Spool) -> None:
        self._spool, self.place = spool, 0
        self._failure: BaseException | None = None

    def read(self, size: int) -> bytes:
        try:
            data = b"" if self._failure else self._spool.read(self.place, size)
        except (KeyboardInterrupt, InputError) as failure:
            data, self._failure = b"", failure
        self.place += len(data)
        return data

    def close(self) -> None:
        self._spool.remove(self)
        if self._failure:
            raise self._failure
