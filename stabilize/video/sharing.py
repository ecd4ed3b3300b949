"""One decoding for all the steps that read a clip, where the frames between the first and the last fit in memory."""

from collections.abc import Iterator
from itertools import count, islice
from threading import Lock

from stabilize.core.frames import Clip, Frame, Layout
from stabilize.video.images import Images
from stabilize.video.source import VideoFile

ROOM_BYTES = 550e6  # for the frames that are kept; twice as much if they are large
LARGE_PIXELS = 3840 * 1600
USUAL_LEAD_S = 8  # of measuring over rendering


def shared(clip: Clip) -> Clip:
    """Return a clip of the same frames, whose readers share a decoder if that is likely to last."""
    # A stream cannot be opened again after an overflow, and pictures in memory need no decoding.
    if not (isinstance(clip, Images) or (isinstance(clip, VideoFile) and not clip.spool)):
        return clip
    room, lead = _frames_that_fit(clip.layout), USUAL_LEAD_S * clip.fps
    return Shared(clip, room) if min(clip.frame_count or lead, lead) <= room else clip


def _frames_that_fit(layout: Layout) -> int:
    return int(ROOM_BYTES * (1 + (layout.width * layout.height >= LARGE_PIXELS)) / layout.frame_bytes)


class Shared:
    """Keeps a clip's first frames until two readers are open, and from then on those that one of them has not read.

    A reader that would need more than `room` frames kept takes the decoder for itself, and the rest start another.
    """

    def __init__(self, clip: Clip, room: int) -> None:
        self._clip, self.layout, self.fps, self.frame_count = clip, clip.layout, clip.fps, clip.frame_count
        self._room, self._lock = room, Lock()
        self._places: dict[object, int] = {}  # the number of the frame that each reader wants next
        self._kept: dict[int, Frame] = {}
        self._first, self._forgets = 0, False
        self._source = self._from(0)
        self._failure: BaseException | None = None

    def frames(self) -> Iterator[Frame]:
        reader = object()
        with self._lock:
            is_late = self._first > 0
            if not is_late:
                self._places[reader] = 0
                self._forgets |= len(self._places) > 1
        yield from self._from(0) if is_late else self._read(reader)

    def _read(self, reader: object) -> Iterator[Frame]:
        try:
            for number in count():
                found = self._kept.get(number) or self._decoded(number)  # One that lags does not wait for the lock.
                if not isinstance(found, Frame):
                    del self._places[reader]
                    yield from found
                    return
                self._places[reader] = number + 1
                yield found
        finally:
            self._places.pop(reader, None)

    def _decoded(self, number: int) -> Frame | Iterator[Frame]:
        """Return a frame, or else all that is left for this reader alone."""
        with self._lock:
            while self._forgets and self._kept and self._first < min(self._places.copy().values()):
                del self._kept[self._first]
                self._first += 1
            if number in self._kept:
                return self._kept[number]
            if self._failure:  # The other readers must not take it for the end.
                raise self._failure
            if number != self._first + len(self._kept):  # The decoder has been taken.
                return self._from(number)
            if len(self._kept) > self._room:
                rest, self._source, self._kept = self._source, self._from(self._first), {}
                return rest
            try:
                self._kept[number] = next(self._source)
            except StopIteration:
                return iter(())
            except BaseException as failure:
                self._failure = failure
                raise
            return self._kept[number]

    def _from(self, number: int) -> Iterator[Frame]:
        return islice(self._clip.frames(), number, None)
