"""Letterbox and pillarbox bars: finding them, and stabilizing only the picture between them."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from itertools import islice
from math import ceil
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from stabilize.core.frames import Clip, Frame, Layout, Plane
from stabilize.core.progress import Progress, counted
from stabilize.video.source import VideoFile

LIT_LEVELS = 14  # of 255 above black: a bar's coding noise stays under this
DARK_SHARE, LIT_SHARE = 0.3, 0.7  # of a line's pixels that were ever lit, at a bar's edge and at the picture's
EDGE_LINES = 4  # the change from one to the other takes at most this many, or it is only a dark part of the scene
CAPTION_SHARE = 0.85  # subtitles inside a bar light less of a line than this
SOFT_EDGE = 0.9  # a line dimmer than this, against the next one in, is blended with the bar
SMALLEST_PICTURE = 0.2  # of each side
STREAM_SEARCH_S = 10  # A stream is judged by its opening, since all that is searched must be kept.


class Box(NamedTuple):
    """A rectangle of luma pixels."""

    left: int
    top: int
    right: int
    bottom: int

    def of(self, layout: Layout) -> Layout:
        """Return the layout of this part of a frame."""
        return replace(layout, width=self.right - self.left, height=self.bottom - self.top)


def find_picture(clip: Clip, progress: Progress) -> Box:
    """Return the picture inside bars that last the whole clip. Without bars, one frame is usually enough."""
    layout = clip.layout
    index = 1 if layout.family == "rgb" else 0
    level = layout.black[index] + LIT_LEVELS * layout.peak / 255
    whole, brightest = Box(0, 0, layout.width, layout.height), None
    is_stream = isinstance(clip, VideoFile) and clip.spool
    frames = islice(clip.frames(), ceil(STREAM_SEARCH_S * clip.fps) if is_stream else None)
    for frame in counted(frames, progress, "looking for bars", clip.frame_count):
        plane = frame.planes[index]
        brightest = plane.copy() if brightest is None else np.maximum(brightest, plane, out=brightest)
        if all((side > level).mean() > DARK_SHARE for side in (*brightest[[0, -1]], *brightest[:, [0, -1]].T)):
            return whole
    if brightest is None:
        return whole
    light = np.where(brightest > level, brightest - np.float32(layout.black[index]), 0)
    across, down = np.max(layout.steps, axis=0).tolist()
    left, right = _between_bars(light[light.any(axis=1)].T, across)
    top, bottom = _between_bars(light[:, left:right], down)
    # A lamp or a planet in the dark has sharp edges too, but fills nothing.
    return Box(left, top, right, bottom) if (light[top:bottom, left:right] > 0).mean() > DARK_SHARE else whole


def _between_bars(lines: NDArray[np.floating], step: int) -> tuple[int, int]:
    """Return the first line of the picture and the one after its last, on whole chroma samples."""
    if not lines.size:
        return 0, len(lines)
    lit, light = (lines > 0).mean(axis=1), lines.mean(axis=1)
    before, after = _bar_lines(lit, light), _bar_lines(lit[::-1], light[::-1])
    first, end = -(-before // step) * step, (len(lines) - after) // step * step if after else len(lines)
    return (first, end) if end - first >= max(SMALLEST_PICTURE * len(lines), 16) else (0, len(lines))


def _bar_lines(lit: NDArray[np.floating], light: NDArray[np.floating]) -> int:
    inside = int((lit >= max(LIT_SHARE, CAPTION_SHARE * lit.max())).argmax())
    dark = np.flatnonzero(lit[:inside] < DARK_SHARE)
    if lit[0] >= DARK_SHARE or not dark.size or inside - dark[-1] > EDGE_LINES:
        return 0
    while inside + 1 < len(light) and inside - dark[-1] < EDGE_LINES and light[inside] < SOFT_EDGE * light[inside + 1]:
        inside += 1
    return inside


class Inset:
    """The part of a clip inside a box, as a clip."""

    def __init__(self, clip: Clip, box: Box, on_frame: Callable[[Frame], None] = lambda _: None) -> None:
        self._on_frame = on_frame
        self._clip, self.fps, self.frame_count = clip, clip.fps, clip.frame_count
        self.box, self.layout = box, box.of(clip.layout)
        self._windows = [
            (slice(box.top // down, -(-box.bottom // down)), slice(box.left // across, -(-box.right // across)))
            for across, down in clip.layout.steps
        ]

    def frames(self) -> Iterator[Frame]:
        for frame in self._clip.frames():
            self._on_frame(frame)
            yield self.part(frame)

    def part(self, frame: Frame) -> Frame:
        """Return what lies inside the box."""
        return replace(frame, planes=tuple(p[w] for p, w in zip(frame.planes, self._windows, strict=True)))

    def pasted(self, picture: Frame, frame: Frame) -> Frame:
        """Return a frame with another picture inside the box."""
        planes: list[Plane] = [plane.copy() for plane in frame.planes]
        for plane, window, inner in zip(planes, self._windows, picture.planes, strict=True):
            plane[window] = inner
        return replace(frame, planes=tuple(planes))

    def restored(
        self, render: Callable[[Clip], Iterable[Frame]], paste: Callable[[Frame, Frame], Frame] | None = None
    ) -> Iterator[Frame]:
        """Yield what `render` makes of this clip, each picture between its own frame's bars, as `paste` puts it."""
        if self.layout == self._clip.layout:
            yield from render(self)
            return
        wholes: dict[float, Frame] = {}  # by time; their bars may hold subtitles
        for picture in render(Inset(self._clip, self.box, lambda frame: wholes.update({frame.time_s: frame}))):
            yield (paste or self.pasted)(picture, wholes.pop(picture.time_s))
