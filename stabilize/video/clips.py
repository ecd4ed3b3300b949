"""Opening and writing clips, whether video files, TIFF stacks or folders of images."""

import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from fractions import Fraction
from itertools import chain
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from stabilize.core.files import StrPath, check_apart, writing
from stabilize.core.frames import Frame, Layout
from stabilize.errors import OutputError
from stabilize.options import Encoding, Fields, Reading
from stabilize.video.contents import Notify, Written
from stabilize.video.image_writer import write_images
from stabilize.video.images import ImageFolder, Images, TiffStack, check_samples, images_in, is_stack
from stabilize.video.picture_format import PictureFormat
from stabilize.video.pipes import DASH, STDIN, STDOUT, standard_input
from stabilize.video.pixels import to_rgb
from stabilize.video.source import VideoFile
from stabilize.video.spool import Spool
from stabilize.video.timing import exact_rate
from stabilize.video.writer import write_video

Source = VideoFile | Images


def names_folder(path: Path) -> bool:
    """Whether an output's name is a folder's: one that exists, or has no extension (`take.001` has none)."""
    return path.is_dir() or not re.fullmatch(r"\.(?!\d+$)[^\W_]+", path.suffix)


def open_clip(
    path: StrPath,
    *,
    start_s: float | None = None,
    end_s: float | None = None,
    fps: float | None = None,
    fields: Fields = "auto",
) -> Source:
    """Return a video, a TIFF stack or a folder of images as a clip. It holds nothing open, and needs no closing."""
    reading = Reading(start=start_s, end=end_s, fps=fps, fields=fields)
    if Path(path).is_dir():
        return ImageFolder(Path(path), reading)
    check_samples(Path(path))
    return TiffStack(Path(path), reading) if is_stack(Path(path)) else VideoFile(path, reading)


@contextmanager
def opened_clip(path: StrPath, reading: Reading) -> Iterator[Source]:
    """Yield a clip as `open_clip` does or, for `-`, the stream on standard input, which can be written only once."""
    if path == DASH:
        with standard_input() as spool:
            yield VideoFile(STDIN, reading, spool)
    else:
        yield open_clip(path, start_s=reading.start, end_s=reading.end, fps=reading.fps, fields=reading.fields)


def write_clip(
    path: StrPath,
    source: Source,
    frames: Iterable[Frame],
    *,
    layout: Layout | None = None,
    encoding: Encoding = Encoding(),  # noqa: B008
    overwrite: bool = False,
    notify: Notify = lambda _: None,
) -> Written:
    """Write frames with the source's other tracks and tags: as images, if `path` has no extension.

    `layout` is that of frames which were given another size, and square pixels.
    """
    path, signal = Path(path), source.signal
    if layout and layout != signal.layout:
        signal = replace(signal, layout=layout, aspect=signal.aspect and Fraction(1))
    inputs = [source.path, *(images_in(source.path) if isinstance(source, ImageFolder) else ())]
    with writing(path):
        check_apart(path, filter(Path.is_file, inputs) if path == STDOUT else inputs)  # One socket may be both.
        as_images = path != STDOUT and names_folder(path)
    if isinstance(source, VideoFile) and source.spool:
        frames = _releasing(source.spool, frames)
    if as_images:
        return write_images(
            path,
            signal,
            frames,
            source=source,
            encoding=encoding,
            overwrite=overwrite,
            inputs=inputs,
            notify=notify,
        )
    return write_video(path, signal, frames, source=source, encoding=encoding, overwrite=overwrite, notify=notify)


def _releasing(spool: Spool, frames: Iterable[Frame]) -> Iterator[Frame]:
    for frame in frames:
        spool.release_start()  # Every step has opened its reader, or no frame would have come through.
        yield frame


def read_rgb(path: StrPath, *, size: tuple[int, int] | None = None) -> Iterator[NDArray[np.uint8]]:
    """Yield a clip's frames the right way up, (height, width, 3), averaged to `size` (width, height) if given."""
    source = open_clip(path)
    signal = source.signal
    stored_size = (size[1], size[0]) if size and signal.sideways else size
    for frame in source.frames():
        yield np.ascontiguousarray(
            signal.upright(to_rgb(frame, source.layout, size=stored_size, colorspace=signal.colorspace))
        )


def write_rgb(
    path: StrPath,
    arrays: Iterable[NDArray[np.uint8]],
    *,
    fps: float,
    encoding: Encoding = Encoding(),  # noqa: B008
    overwrite: bool = False,
) -> Written:
    """Write (height, width, 3) pictures as a video, or as images if `path` has no extension."""
    path, arrays, rate = Path(path), iter(arrays), exact_rate(fps)
    first = next(arrays, None)
    if first is None:
        raise OutputError(f"cannot write {path}: there are no frames")
    layout = Layout(first.shape[1], first.shape[0], "rgb", chroma_step=(1, 1), full_range=True)
    signal = PictureFormat(layout=layout, rate=rate, time_base=1 / rate)
    frames = (Frame(tuple(np.moveaxis(a, 2, 0)), float(i / rate), i) for i, a in enumerate(chain([first], arrays)))
    if names_folder(path):
        return write_images(path, signal, frames, source=None, encoding=encoding, overwrite=overwrite)
    return write_video(path, signal, frames, source=None, encoding=encoding, overwrite=overwrite, notify=lambda _: None)
