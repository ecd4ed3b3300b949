"""`stabilize_arrays`: stabilizing pictures that are already in NumPy."""

from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import chain, count
from tempfile import TemporaryFile
from threading import Lock
from typing import IO, Any

import cv2
import numpy as np
from numpy.typing import NDArray

from stabilize import methods
from stabilize.core.frames import Frame, Layout
from stabilize.core.progress import Progress, silent, stoppable
from stabilize.core.threads import ahead
from stabilize.errors import InputError, OutputError
from stabilize.motion.analysis import Analysis
from stabilize.motion.marks import as_stored
from stabilize.options import Options, Reading, check_known

Picture = NDArray[Any]
"""uint8 or uint16: grey (height, width), or RGB (height, width, 3), or RGBA (height, width, 4)."""


def stabilize_arrays(
    pictures: Iterable[Picture],
    *,
    fps: float = 30,
    analysis: Analysis | None = None,
    progress: Progress = silent,
    **settings: Any,
) -> Generator[Picture]:
    """Yield a stabilized picture, of the same type and, without a `size`, shape, for each one given.

    The methods read a clip more than once, so an iterator's pictures are kept in a temporary file meanwhile.
    """
    check_known(settings, Options)
    Reading(fps=fps)  # checks it
    return _stabilized(pictures, fps, Options(**settings), analysis, progress)


def _stabilized(
    pictures: Iterable[Picture], fps: float, options: Options, analysis: Analysis | None, progress: Progress
) -> Generator[Picture]:
    with as_clip(pictures, fps) as clip, stoppable(progress) as report:
        if clip:
            options = as_stored(options, clip.layout)
            yield from map(clip.picture, methods.stabilized(clip, options, report, analysis=analysis))
        elif analysis:
            raise InputError(f"there are no pictures, so {analysis.path} is the analysis of another clip")


@contextmanager
def as_clip(pictures: Iterable[Picture], fps: float) -> Iterator[ArrayClip | None]:
    """Yield pictures as a clip that can be read many times, or None if there are none."""
    Reading(fps=fps)  # checks it
    source = iter(pictures)
    first = next(source, None)
    if first is None:
        yield None
        return
    _check(first, first, 0)
    with TemporaryFile() as file:
        held = pictures if isinstance(pictures, Sequence | np.ndarray) else _Spool(first, source, file)
        yield ArrayClip(held, first, fps)


class _Spool:
    """An iterator's pictures, for any number of readers. Each is drawn when the first reader wants it."""

    def __init__(self, first: Picture, rest: Iterator[Picture], file: IO[bytes]) -> None:
        self._first, self._source, self._file = first, chain([first], rest), file
        self._count, self._lock = 0, Lock()
        self._error: Exception | None = None

    def __iter__(self) -> Iterator[Picture]:
        for number in count():
            with self._lock:
                if number == self._count and not self._draw():
                    return
                picture = np.empty(self._first.shape, self._first.dtype)
                self._file.seek(number * picture.nbytes)
                self._file.readinto(picture.data)  # type: ignore[attr-defined]
            yield picture

    def _draw(self) -> bool:
        if self._error:  # The other readers must not take a failure for the end.
            raise self._error
        try:
            picture = next(self._source, None)
            if picture is None:
                return False
            _check(picture, self._first, self._count)
            self._store(picture)
        except Exception as error:
            self._error = error
            raise
        return True

    def _store(self, picture: Picture) -> None:
        try:
            self._file.seek(self._count * picture.nbytes)
            self._file.write(np.ascontiguousarray(picture).data)
            self._file.flush()
        except OSError as error:
            raise OutputError(f"cannot keep the pictures in a temporary file: {error.strerror}") from error
        self._count += 1


class ArrayClip:
    """Pictures that can be iterated again and again, as a clip."""

    def __init__(self, pictures: Iterable[Picture], first: Picture, fps: float) -> None:
        self._pictures, self._first, self.fps = pictures, first, fps
        self.frame_count = len(pictures) if isinstance(pictures, Sequence | np.ndarray) else None
        height, width, channels = np.atleast_3d(first).shape
        self.layout = Layout(
            width,
            height,
            family="gray" if channels == 1 else "rgb",
            depth=8 * first.itemsize,
            chroma_step=(1, 1),
            full_range=True,
            alpha=channels == 4,
        )

    def picture(self, frame: Frame) -> Picture:
        """Return a frame with the axes that the pictures came in."""
        return np.asarray(cv2.merge(frame.planes)).reshape(frame.planes[0].shape + self._first.shape[2:])

    def frames(self) -> Iterator[Frame]:
        def frame(numbered: tuple[int, Picture]) -> Frame:
            number, picture = numbered
            _check(picture, self._first, number)
            return Frame(_planes(np.ascontiguousarray(picture)), number / self.fps, number)

        return ahead(map(frame, enumerate(ahead(self._pictures, 1))), 2)


def _planes(picture: Picture) -> tuple[Picture, ...]:
    if picture.ndim == 2:
        return (picture,)
    # Into memory of its own, OpenCV takes thirty times as long; NumPy takes ten.
    return tuple(cv2.split(picture, list(np.empty((picture.shape[2], *picture.shape[:2]), picture.dtype))))


def _check(picture: object, first: Picture, number: int) -> None:
    if not isinstance(picture, np.ndarray):
        raise InputError(f"picture {number} is a {type(picture).__name__}, not a NumPy array")
    found = f"picture {number} is {picture.dtype} {picture.shape}"
    if picture.dtype not in (np.uint8, np.uint16):
        raise InputError(f"{found}; it must be uint8 or uint16")
    if not (picture.size and picture.ndim >= 2 and picture.shape[2:] in ((), (1,), (3,), (4,))):
        raise InputError(f"{found}; it must be (height, width), or that with 3 or 4 channels last")
    if (picture.shape, picture.dtype) != (first.shape, first.dtype):
        raise InputError(f"{found}, and the first was {first.dtype} {first.shape}")
