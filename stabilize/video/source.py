"""A video file as a clip."""

from collections.abc import Generator, Iterable, Iterator
from contextlib import closing, contextmanager, nullcontext
from dataclasses import replace
from fractions import Fraction
from functools import cached_property
from itertools import chain, islice
from pathlib import Path

import av
from av.container import InputContainer
from av.format import Flags
from av.stream import Stream
from av.video.reformatter import Interpolation, VideoReformatter

from stabilize.core.files import StrPath
from stabilize.core.frames import Frame, Layout
from stabilize.errors import InputError, OptionError
from stabilize.options import Fields, Reading
from stabilize.video.decoding import (
    DECODER_THREADS,
    Decoder,
    Loss,
    check_size,
    codec_of,
    edit_end,
    main_stream,
    open_file,
    packets,
)
from stabilize.video.edits import Edit, edited_pictures, edits_of, plays_in_order
from stabilize.video.file_contents import contents_of
from stabilize.video.integrity import BROKEN, flaw_in
from stabilize.video.joins import Joins
from stabilize.video.matroska import crop_and_siting
from stabilize.video.picture_format import PictureFormat, check_ordinary, picture_format_of
from stabilize.video.pixels import EXACT, format_of, planes_of, range_of
from stabilize.video.quicktime import Box, clean_aperture, read_header, track_of
from stabilize.video.spool import Spool
from stabilize.video.timing import deinterlaced, exact_rate, fraction, timed

DEFAULT_FPS = 25  # for a file that states no rate
MAX_FPS = 1000  # a stated rate from here up is only the clock's
SEEK_MARGINS_S = (0, 2, 20)  # how far before the start to aim, in turn: transport streams seek inexactly
SLACK_S = Fraction(1, 2000)  # between a frame's time and a user's, either of which may be rounded to 1 ms
GAP_STEPS = 1.75  # nominal steps between frames: in a file with errors, this many mean that one is missing
FIXED_SITINGS = {"mjpeg": "center"}  # by codec, where the file does not say
FIELD_ORDERS = {2: "tff", 3: "bff", 4: "tff", 5: "bff"}  # by AVFieldOrder


class VideoFile:
    """The first video track of a file, or the part of it that `reading` names.

    With a `spool`, it is a stream, and whatever needs a seek or a look at the whole file is left out.
    """

    def __init__(self, path: StrPath, reading: Reading, spool: Spool | None = None) -> None:
        self.path, self.reading, self.spool = Path(path), reading, spool
        self._as_typed = path
        self.loss = Loss()  # of the latest reading to reach the end
        self.last_ticks = 0  # how long the last frame lasts, once it has been read
        with self._opened() as container:
            stream = main_stream(container, path)
            self.contents = contents_of(container, stream)
            self._demuxer = container.format.name
            is_quicktime = self._demuxer.startswith("mov")
            self.header = read_header(self.path) if is_quicktime and not spool else Box(b"")
            self.edits = _speed_edits(self.header, container, stream, path)  # by track
            self._own_edits = self.edits.get(stream.index, [])
            head = list(islice(Decoder(stream, Loss(), threads=1), 2))
            if spool and is_quicktime and not head:
                raise InputError("an MP4 or MOV whose index is at its end cannot be piped; give the file's name")
            _check_pictures(head, stream, path)
            self._time_base = fraction(stream.time_base or 1)
            self._is_timed = _is_timed(container, head)
            if reading.fps and self._is_timed:
                raise OptionError(f"{path} times its own frames; fps is for images, and for streams that do not")
            rate = exact_rate(reading.fps) if reading.fps else _rate(stream, head)
            rate *= max((edit.speed for edit in self._own_edits), default=1)
            self._stored, self._crop = self._format(head[0], stream, rate)
            self._parity = _parity(reading.fields, head[0], stream)
            self._reorder_depth = stream.codec_context.reorder_depth
            self.free_clock = self._demuxer in ("mpegts", "mpeg")
            self.origin_s = Fraction(container.start_time or 0, av.time_base)  # what players show as 0:00
            self._duration_s = (container.duration or 0) / av.time_base
            self._stated_frames, self._edit_end = stream.frames, None if self.edits else edit_end(stream)
            self.track_codecs = [codec_of(track) or "" for track in container.streams]
        self.joins = self._find_joins() if self.free_clock and not spool else None
        if self.joins:
            self._duration_s = float(self.joins.end_s - self.origin_s)
        self.fields = fields = 2 if self._parity else 1  # frames made from each picture
        left, top, right, bottom = self._crop
        whole = self._stored.layout
        self.signal: PictureFormat = replace(
            self._stored,
            layout=replace(whole, width=whole.width - left - right, height=whole.height - top - bottom),
            rate=self._stored.rate * fields,
            time_base=self._time_base / fields,
        )
        self.first_s = (head[0].pts or 0) * self._time_base  # of the first frame that `frames` yields
        self.frames_skipped = 0  # before that one, at the nominal rate
        if reading.is_part:
            first = next(self.frames(), None)
            if first is None:
                raise OptionError(f"{path} has no frames between that start and end")
            self.frames_skipped = round((first.pts * self.signal.time_base - self.first_s) * self.signal.rate)
            self.first_s = first.pts * self.signal.time_base

    @property
    def layout(self) -> Layout:
        return self.signal.layout

    @property
    def fps(self) -> float:
        return float(self.signal.rate)

    @property
    def frame_count(self) -> int | None:
        if self._stated_frames and not self.reading.is_part:
            return self._stated_frames * self.fields
        end_s = min(filter(None, (self._duration_s, self.reading.end)), default=0)
        return max(round((end_s - (self.reading.start or 0)) * self.fps), 0) or None

    def frames(self) -> Iterator[Frame]:
        """Yield every frame, from a decoder of this call's own. Planar pictures are not copied."""
        loss, last_ticks = Loss(), 0
        start, end = (
            None if seconds is None else (self.origin_s + Fraction(seconds) - SLACK_S) / self.signal.time_base
            for seconds in (self.reading.start, self.reading.end)
        )
        with closing(self._pictures(loss)) as stored:
            pictures = edited_pictures(stored, self._own_edits, self._time_base) if self._own_edits else stored
            pictures = conformed(timed(pictures, self._stored.step, keep=not self.reading.fps), self._stored.layout)
            if self._parity:
                pictures = timed(deinterlaced(pictures, self._parity, self._time_base), self.signal.step)
            last_pts, has_gap = None, False
            for picture in pictures:
                assert picture.pts is not None
                if end is not None and picture.pts >= end:
                    break
                if start is None or picture.pts >= start:
                    has_gap |= last_pts is not None and self._is_gap(last_pts, picture.pts)
                    last_pts, last_ticks = picture.pts, self._ticks_shown(picture)
                    yield frame_of(picture, self.signal, self._crop[:2])
            else:
                loss.flaw = self._flaw or loss.flaw
        if has_gap and (loss.suspect or loss.patched) and not loss.describe():
            loss.flaw = BROKEN
        self.loss, self.last_ticks = loss, last_ticks

    @contextmanager
    def reopen(self) -> Iterator[InputContainer]:
        """Open the file again. QuickTime's header says enough, which saves a quarter of a second at 4K."""
        with self._opened(probe=not self._demuxer.startswith("mov"), edit_lists=not self.edits) as container:
            main_stream(container, self.path).codec_context.reorder_depth = self._reorder_depth
            yield container

    def seek(self, container: InputContainer, stream: Stream, time_s: Fraction) -> None:
        """Go to a key frame at or before a time, as nearly as the kind of file allows."""
        if self.joins:
            container.seek(self.joins.byte_before(time_s), unsupported_byte_offset=True)
        else:
            container.seek(int(time_s / self._time_base), stream=stream)

    @contextmanager
    def _opened(self, *, probe: bool = True, edit_lists: bool = True) -> Iterator[InputContainer]:
        with (
            self.spool.reader() if self.spool else nullcontext() as reader,
            open_file(self._as_typed, reader=reader, probe=probe, edit_lists=edit_lists) as container,
        ):
            yield container

    def _format(
        self, first: av.VideoFrame, stream: av.VideoStream, rate: Fraction
    ) -> tuple[PictureFormat, tuple[int, ...]]:
        """Return the stored pictures' format, and the pixels that players hide at their left, top, right and bottom."""
        aspect = fraction(stream.sample_aspect_ratio)
        stored = picture_format_of(first, stream.codec_context, aspect, rate, self._time_base)
        crop, siting = crop_and_siting(stream)
        if self.header.children:
            crop = clean_aperture(track_of(self.header, stream.id), first.width, first.height)
        fits = min(crop) >= 0 and crop[0] + crop[2] < first.width and crop[1] + crop[3] < first.height
        return replace(stored, siting=siting or FIXED_SITINGS.get(stored.codec, "")), crop if fits else (0, 0, 0, 0)

    def _find_joins(self) -> Joins | None:
        with self.reopen() as container:
            everything = packets(container, list(container.streams), Loss())
            joins = Joins(everything, main_stream(container, self.path).index, self.reading.end)
        return joins if joins.times_s else None

    def _is_gap(self, before: int, after: int) -> bool:
        """Whether a frame is missing between two times. At a join the picture may wait for the sound."""
        if after - before <= GAP_STEPS * self.signal.step:
            return False
        joins = self.joins.times_s if self.joins else []
        return not any(before < round(time_s / self.signal.time_base) <= after for time_s in joins)

    def _ticks_shown(self, picture: av.VideoFrame) -> int:
        """Return how long a picture would last if it were the last; 0 for the nominal time."""
        if self._parity or not self._is_timed:
            return 0
        left = (self._edit_end or 0) - (picture.pts or 0)
        return left if self._edit_end and 0 < left < 1.5 * picture.duration else picture.duration

    @cached_property
    def _flaw(self) -> str | None:
        return None if self.spool else flaw_in(self.path, self._demuxer)

    def _pictures(self, loss: Loss) -> Generator[av.VideoFrame]:
        """Yield the pictures from some point at or before the start."""
        start = (self.origin_s + Fraction(self.reading.start or 0)) / self._time_base if self.reading.start else None
        start = None if self.edits or self.spool else start
        with self._decoder_at(start, loss, DECODER_THREADS) as (decoder, pictures):
            yield from pictures
        if decoder.left_some and self._is_timed and not self.spool:
            again, latest = Loss(), Fraction(decoder.latest_out)
            with self._decoder_at(latest, again, threads=1) as (_, pictures):
                yield from (picture for picture in pictures if picture.pts is not None and picture.pts > latest)
            loss.undecodable, loss.flaw = max(loss.undecodable, again.undecodable), loss.flaw or again.flaw

    @contextmanager
    def _decoder_at(
        self, tick: Fraction | None, loss: Loss, threads: int
    ) -> Iterator[tuple[Decoder, Iterator[av.VideoFrame]]]:
        """Open the file at a picture no later than `tick`: by seeking if that works, else at its start."""
        for margin_s in SEEK_MARGINS_S if tick is not None and self._is_timed else ():
            assert tick is not None
            with self.reopen() as container:
                stream = main_stream(container, self.path)
                try:
                    self.seek(container, stream, tick * self._time_base - margin_s)
                except av.FFmpegError, OverflowError:
                    break
                decoder = Decoder(stream, loss, threads, self.joins)
                first = next(pictures := iter(decoder), None)
                loss.undecodable = loss.patched = 0  # Frames that lean on others before the jump are no damage.
                if first is not None and first.pts is not None and first.pts <= tick:
                    yield decoder, chain([first], pictures)
                    return
        with self.reopen() as container:
            decoder = Decoder(main_stream(container, self.path), loss, threads, self.joins)
            yield decoder, iter(decoder)


def conformed(pictures: Iterable[av.VideoFrame], layout: Layout) -> Iterator[av.VideoFrame]:
    """Yield the pictures at the layout's size and in its format, converting only those that differ."""
    scaler, wanted = VideoReformatter(), (layout.width, layout.height, format_of(layout))
    for picture in pictures:
        if (picture.width, picture.height, picture.format.name.replace("yuvj", "yuv")) == wanted:
            yield picture
        else:
            method = Interpolation.BICUBIC | EXACT
            yield scaler.reformat(picture, *wanted, interpolation=method, dst_color_range=range_of(layout))


def frame_of(picture: av.VideoFrame, signal: PictureFormat, corner: tuple[int, ...] = (0, 0)) -> Frame:
    """Return a frame whose planes are read-only views of a conformed picture, from a `corner` (left, top) on."""
    (left, top), layout, pts = corner, signal.layout, picture.pts or 0
    planes = tuple(
        plane[top // down :, left // across :][: -(-layout.height // down), : -(-layout.width // across)]
        for plane, (across, down) in zip(planes_of(picture, layout), layout.steps, strict=True)
    )
    for plane in planes:
        plane.flags.writeable = False  # The decoder predicts later frames from them.
    return Frame(planes, float(pts * signal.time_base), pts)


def _check_pictures(head: list[av.VideoFrame], stream: av.VideoStream, path: StrPath) -> None:
    """Raise InputError unless a file's first pictures are those of a video that can be stabilized."""
    if not head:
        raise InputError(f"{path} has no frame that can be decoded")
    if len(head) == 1 and stream.container.format.name.endswith(("image2", "_pipe")):
        raise InputError(f"{path} is a single picture; give a video, or a folder of numbered pictures")
    check_size(head[0].width, head[0].height, path)
    check_ordinary(head[0], stream, path)


def _speed_edits(header: Box, container: InputContainer, main: Stream, path: StrPath) -> dict[int, list[Edit]]:
    """Return each track's edits if the video's change its speed. FFmpeg follows all others by itself."""
    edits = {stream.index: edits_of(header, track_of(header, stream.id)) for stream in container.streams}
    if all(edit.speed == 1 for edit in edits[main.index]):
        return {}
    if not all(map(plays_in_order, edits.values())):
        raise InputError(f"{path} replays parts of itself at other speeds; export it from an editor first")
    return edits


def _is_timed(container: InputContainer, head: list[av.VideoFrame]) -> bool:
    """Whether the pictures come with times of their own."""
    times = {picture.pts for picture in head} - {None}
    return len(times) == len(head) and Flags.no_timestamps not in Flags(container.format.flags)


def _rate(stream: av.VideoStream, head: list[av.VideoFrame]) -> Fraction:
    """Return the nominal rate: FFmpeg's guess, unless that counts fields or ticks instead of frames."""
    guessed, average = stream.guessed_rate, stream.average_rate
    if guessed and average and guessed > 1.5 * average:
        guessed = average
    gap = (head[-1].pts or 0) - (head[0].pts or 0)
    measured = 1 / (gap * fraction(stream.time_base or 1)) if gap > 0 else None
    rates = (guessed, average, stream.codec_context.framerate, measured)
    return fraction(next((rate for rate in rates if rate and rate < MAX_FPS), DEFAULT_FPS))


def _parity(fields: Fields, first: av.VideoFrame, stream: av.VideoStream) -> str | None:
    """Return which field comes first, as bwdif spells it, or None for progressive pictures."""
    if fields != "auto":
        return {"top": "tff", "bottom": "bff"}.get(fields)
    return "auto" if first.interlaced_frame else FIELD_ORDERS.get(stream.codec_context.field_order)
