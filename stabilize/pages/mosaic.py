"""Several clips as one video. A page that plays it cannot fall out of step, and never meets a camera's own codec."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, replace
from fractions import Fraction
from itertools import takewhile, zip_longest
from pathlib import Path
from typing import Any

import numpy as np
from av.video.reformatter import Colorspace, VideoReformatter

from stabilize.core.frames import Frame, Layout, Plane
from stabilize.core.progress import Progress, counted
from stabilize.core.threads import ahead
from stabilize.pages.grid import Box, Shape, arrange
from stabilize.pages.lettering import lettering
from stabilize.video import Encoding, Source
from stabilize.video.picture_format import PictureFormat
from stabilize.video.pixels import BT601, BT709, blank_picture, filled, format_of, planes_of, range_of
from stabilize.video.writer import Notify, write_video

HDR_TRANSFERS = (16, 18)  # PQ and HLG, in ITU-T H.273
BT470BG, BT2020 = 5, 9  # matrices; the first is the same as BT.601's
MATRICES = {BT709: Colorspace.ITU709, BT601: Colorspace.ITU601, BT2020: Colorspace.BT2020}
TICK_S = Fraction(1, 120_000)  # exact for every usual frame rate
HDR_LETTERS = 0.6  # of the signal's range: about paper white
BROWSER_ENCODING = Encoding(codec="h264", keyframe_every=30)  # a step back decodes from the last key frame

Moment = tuple[float, tuple[Frame | None, ...]]
"""Seconds from the start, and what each clip shows then: None once it has ended."""


class Mosaic:
    """Clips in a grid, each upright and with square pixels. It is HDR only if they all are, and in the same way."""

    def __init__(
        self,
        sources: Sequence[Source],
        *,
        labels: Sequence[str] = (),
        columns: int | None = None,
        size: int | None = None,
        for_browser: bool = False,
        notify: Notify = lambda _: None,
    ) -> None:
        self._sources, self._labels, self._notify = sources, labels, notify
        self._grid = arrange([_shape(one) for one in sources], labelled=bool(labels), columns=columns, size=size)
        self._signal = _signal(sources, Layout(self._grid.width, self._grid.height), deep=not for_browser)
        self._encoding = BROWSER_ENCODING if for_browser else Encoding()

    def write(
        self, path: Path, progress: Progress, *, shortest: bool = False, overwrite: bool = False
    ) -> dict[str, Any]:
        """Write the video, and return what the pages' player must know of it.

        It is made to be shared, so it takes no sound, place, date or other tag from the clips.
        """
        times_s: list[float] = []

        def frames() -> Iterator[Frame]:
            for frame in self._frames(progress, shortest):
                times_s.append(round(frame.time_s, 5))
                yield frame

        write_video(
            path,
            self._signal,
            frames(),
            source=None,
            encoding=self._encoding,
            overwrite=overwrite,
            notify=lambda _: None,
        )
        return {"times": times_s, "cells": [asdict(cell) for cell in self._grid.cells], "columns": self._grid.columns}

    def _frames(self, progress: Progress, shortest: bool) -> Iterator[Frame]:
        """Yield the pictures, until the longest clip ends, or else the shortest."""
        sources, signal = self._sources, self._signal
        boxes = [cell.holding(_shape(source)) for cell, source in zip(self._grid.cells, sources, strict=True)]
        streams = [ahead(_fitted(source, box, signal), depth=2) for source, box in zip(sources, boxes, strict=True)]
        counts = {source.frame_count or 0 for source in sources}
        # Equal lengths go in order, since some tools keep every frame but not its time.
        moments = in_order(streams) if len(counts) == 1 and all(counts) else by_time(streams, 1 / float(signal.rate))
        if shortest:
            moments = takewhile(lambda moment: all(moment[1]), moments)
        background = self._background()
        for time_s, shown in counted(moments, progress, "encoding", max(counts) or None):
            planes = tuple(plane.copy() for plane in background)
            for box, frame in zip(boxes, shown, strict=True):
                for plane, part, step in zip(planes, frame.planes if frame else (), (1, 2, 2), strict=False):
                    box.part_of(plane, step)[:] = part
            yield Frame(planes, time_s, round(time_s / signal.time_base))

    def _background(self) -> tuple[Plane, ...]:
        layout = self._signal.layout
        dark, grey, _ = layout.black
        luma = np.full((layout.height, layout.width), dark, np.uint8 if layout.depth == 8 else np.uint16)
        if self._labels:
            white = (219 << (layout.depth - 8)) * (HDR_LETTERS if self._signal.transfer in HDR_TRANSFERS else 1)
            luma += (lettering(self._grid, self._labels, self._notify) * white).astype(luma.dtype)
        return luma, *[np.full_like(luma[::2, ::2], grey)] * 2


def in_order(streams: Sequence[Iterator[Frame]]) -> Iterator[Moment]:
    """Show the clips' nth frames together, at the pace of the first clip that is still running."""
    time_s, before = 0.0, None
    for shown in zip_longest(*streams):
        index, frame = next((index, frame) for index, frame in enumerate(shown) if frame)
        time_s += frame.time_s - before[index].time_s if before else 0
        before = shown
        yield time_s, shown


def by_time(streams: Sequence[Iterator[Frame]], period_s: float) -> Iterator[Moment]:
    """Start the clips together and show every frame of each, taking those within half a period as simultaneous."""
    upcoming = [next(stream, None) for stream in streams]
    starts_s = [frame.time_s if frame else 0.0 for frame in upcoming]
    shown: list[Frame | None] = [None] * len(streams)
    ends_s = [period_s] * len(streams)  # of the frames shown, if each lasts as long as the one before it
    while any(upcoming):
        now_s = min(frame.time_s - start_s for frame, start_s in zip(upcoming, starts_s, strict=True) if frame)
        for index, (frame, last, start_s) in enumerate(zip(upcoming, shown, starts_s, strict=True)):
            if frame and frame.time_s - start_s < now_s + period_s / 2:
                ends_s[index] = frame.time_s - start_s + (frame.time_s - last.time_s if last else period_s)
                shown[index], upcoming[index] = frame, next(streams[index], None)
            elif not frame and ends_s[index] < now_s + period_s / 2:
                shown[index] = None
        yield now_s, tuple(shown)


def _shape(source: Source) -> Shape:
    layout = source.layout
    shape = layout.width * layout.pixel_aspect, layout.height
    return shape[::-1] if source.signal.sideways else shape


def _signal(sources: Sequence[Source], layout: Layout, *, deep: bool) -> PictureFormat:
    """Return a signal that the first clip fits without converting its colours, where that is possible."""
    first = sources[0].signal
    clock = PictureFormat(layout=layout, rate=max(source.signal.rate for source in sources), time_base=TICK_S)
    if first.transfer in HDR_TRANSFERS and all(source.signal.transfer == first.transfer for source in sources):
        hdr = replace(clock, colorspace=BT2020, primaries=first.primaries, transfer=first.transfer)
        hdr = replace(hdr, mastering=first.mastering, light_level=first.light_level)
        return replace(hdr, layout=replace(layout, depth=10), codec="hevc") if deep else hdr
    matrix = blank_picture(first.layout, first.colorspace).colorspace
    return replace(clock, colorspace=BT601 if matrix in (BT470BG, BT601) else BT709, primaries=BT709, transfer=BT709)


def _fitted(source: Source, box: Box, signal: PictureFormat) -> Iterator[Frame]:
    """Yield a clip's frames upright, at the size of `box` and in the samples and colours of `signal`."""
    own = source.signal
    width, height = (box.height, box.width) if own.sideways else (box.width, box.height)
    layout, scaler = replace(signal.layout, width=width, height=height), VideoReformatter()
    to_sdr = own.transfer in HDR_TRANSFERS and own.transfer != signal.transfer
    for frame in source.frames():
        picture = filled(blank_picture(own.layout, own.colorspace), frame.planes, own.layout)
        if to_sdr:
            picture.color_trc, picture.color_primaries = own.transfer, own.primaries
        fitted = scaler.reformat(
            picture,
            width,
            height,
            format_of(layout),
            dst_colorspace=MATRICES[signal.colorspace],
            dst_color_range=range_of(layout),
            dst_color_trc=BT709 if to_sdr else None,
            dst_color_primaries=BT709 if to_sdr else None,
            interpolation="BICUBIC",
            threads=1,
        )
        yield replace(frame, planes=tuple(map(own.upright, planes_of(fitted, layout))))
