"""Writing frames to a video file, beside the input's other tracks."""

from collections import deque
from collections.abc import Callable, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path

import av
from av.container import OutputContainer

from stabilize.errors import OptionError, OutputError
from stabilize.file_options import Encoding
from stabilize.files import whole_file
from stabilize.frames import Frame
from stabilize.video.containers import MP4, MP4_WITH_PCM, Container, container_for
from stabilize.video.decoding import open_file
from stabilize.video.encoders import Feeder, configure, find_encoder, keeps_hdr
from stabilize.video.signal import Signal
from stabilize.video.source import VideoFile
from stabilize.video.tracks import Tracks

QUEUED_FRAMES = 3  # between the method and the encoder
MPEG4_MAX_TICKS = 65535  # a second
MOVIE_MIN_TICKS = 48_000  # a second, on the clock of QuickTime's edit lists: fine enough to place sound to the sample

Notify = Callable[[str], None]
"""Called with a line for the user."""


@dataclass(frozen=True)
class Written:
    """What went into an output."""

    frames: int
    codec: str


def write_video(
    path: Path,
    signal: Signal,
    frames: Iterable[Frame],
    *,
    source: VideoFile | None,
    encoding: Encoding,
    overwrite: bool,
    notify: Notify,
) -> Written:
    """Write a video file. Whatever can be refused or left out is, before the first frame is asked for."""
    kind = container_for(path)
    codec = find_encoder(encoding.codec or (signal.codec if signal.codec in kind.video else kind.video[0]))
    has_pcm = source is not None and any(name.startswith("pcm_") for name in source.sound_codecs)
    if kind is MP4 and has_pcm and codec.canonical_name in MP4_WITH_PCM.video:
        kind = MP4_WITH_PCM
    with whole_file(path, overwrite=overwrite) as temporary, ExitStack() as stack:
        try:
            output = av.open(f"file:{temporary.absolute()}", "w", kind.muxer, metadata_errors="surrogateescape")
            stack.callback(_abandon, output)
            output.container_options.update(kind.options)
            video = _VideoTrack(output, kind, codec, signal, encoding)
            lost = list(signal.uncarried)
            if (signal.mastering or signal.light_level) and not keeps_hdr(codec):
                lost.append("HDR10 mastering data")
            carry = None
            if source is not None:
                carry = Tracks(source, stack.enter_context(open_file(source.path)), output, kind, video.stream)
                video.shift_s = carry.span.zero_s
                lost += carry.lost
            output.start_encoding()
            if lost:
                notify(f"not kept: {', '.join(lost)}")

            def write(frame: Frame) -> None:
                video.write(frame)
                if carry:
                    carry.copy_until(frame.time_s)

            count = _in_background(write, frames)
            if not count:
                raise OutputError(f"cannot write {path}: there are no frames")
            end_s = video.finish(source.last_ticks if source else 0)
            if carry:
                carry.finish(end_s)
            output.close()
        except av.FFmpegError as error:
            raise OutputError(f"cannot write {path}: {error.strerror}") from error
    return Written(count, codec.canonical_name)


class _VideoTrack:
    """An output's video: its encoder, and its clock."""

    def __init__(self, output: OutputContainer, kind: Container, codec: av.Codec, signal: Signal, encoding: Encoding):
        self._output, self._signal = output, signal
        self.shift_s = Fraction(0)  # taken off every time
        self._time_base = 1 / signal.rate if kind.constant_rate else signal.time_base
        if codec.canonical_name == "mpeg4" and self._time_base.denominator > MPEG4_MAX_TICKS:
            self._time_base = Fraction(1, 60_000)
        self._last_pts: int | None = None
        self._count = 0
        self._durations: dict[int, int] = {}
        self._held: list[av.Packet] = []
        try:
            stream = output.add_stream(codec.name, signal.rate, time_base=self._time_base)
        except ValueError:
            raise OptionError(
                f"{kind.muxer} files cannot hold {codec.name}; try {' or '.join(kind.video[:2])}"
            ) from None
        assert isinstance(stream, av.VideoStream)
        self.stream, context = stream, stream.codec_context
        upright = signal.matrix is not None and not kind.rotates
        configure(context, signal.turned() if upright else signal, encoding)
        if signal.matrix and kind.rotates:
            stream.set_display_matrix(signal.matrix)
        if kind.muxer == "avi":
            context.max_b_frames = 0  # AVI has no times to put reordered frames back by.
        if kind.is_quicktime:
            ticks = self._time_base.denominator
            output.container_options["movie_timescale"] = str(ticks * -(-MOVIE_MIN_TICKS // ticks))
            output.container_options["video_track_timescale"] = str(ticks)
            if codec.canonical_name == "hevc":
                context.codec_tag = "hvc1"  # Apple's players refuse the default, hev1.
        open_encoder(context)
        self._feeder = Feeder(context, signal, upright=upright)

    def write(self, frame: Frame) -> None:
        pts = round((frame.pts * self._signal.time_base - self.shift_s) / self._time_base)
        if self._last_pts is not None:
            pts = max(pts, self._last_pts + 1)
            self._durations[self._last_pts] = pts - self._last_pts
        self._last_pts, self._count = pts, self._count + 1
        picture = self._feeder.picture(frame)
        picture.pts, picture.time_base = pts, self._time_base
        self._mux()
        self._held = self.stream.encode(picture)  # until the next frame tells how long this one lasts

    def finish(self, last_ticks: int) -> Fraction:
        """Drain the encoder, and return the input's time at the end of the last frame."""
        assert self._last_pts is not None
        ticks = max(round((last_ticks or self._signal.step) * self._signal.time_base / self._time_base), 1)
        self._durations[self._last_pts] = ticks
        self._held += self.stream.encode(None)
        if self._count <= 2:
            for packet in self._held:
                packet.dts = packet.pts  # x265 leaves it unset in a clip too short to reorder.
        self._mux()
        return (self._last_pts + ticks) * self._time_base + self.shift_s

    def _mux(self) -> None:
        for packet in self._held:
            packet.duration = self._durations.pop(packet.pts or 0, 0)
            self._output.mux(packet)


def open_encoder(context: av.VideoCodecContext) -> None:
    """Open an encoder, or say what it refused."""
    try:
        context.open()
    except av.FFmpegError as error:
        picture = f"{context.width}x{context.height} {context.pix_fmt}"
        raise OptionError(
            f"{context.name} cannot encode {picture} here ({error.strerror}); try another --codec"
        ) from error
    if "preset" in context.options:
        raise OptionError(f"{context.name} takes no preset")


def _in_background(write: Callable[[Frame], None], frames: Iterable[Frame]) -> int:
    """Write the frames in another thread, and count them. That thread has ended by the time this returns or raises."""
    pending: deque[Future[None]] = deque()
    count = 0
    with ThreadPoolExecutor(1) as pool:
        for frame in frames:
            pending.append(pool.submit(write, frame))
            count += 1
            if len(pending) > QUEUED_FRAMES:
                pending.popleft().result()
        for future in pending:
            future.result()
    return count


def _abandon(output: OutputContainer) -> None:
    """Close an output without hiding the error that is ending it."""
    with suppress(av.FFmpegError):
        output.close()
