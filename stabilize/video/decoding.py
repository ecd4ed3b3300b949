"""Opening a local file, and getting from it every picture that decodes."""

import stat
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from math import inf
from pathlib import Path
from typing import Any, cast

import av
from av.container import InputContainer
from av.stream import Discard, Disposition, Stream

from stabilize.core.files import StrPath
from stabilize.core.threads import CORES
from stabilize.errors import InputError
from stabilize.video.integrity import CUT_SHORT
from stabilize.video.joins import Joins
from stabilize.video.spool import BLOCK_BYTES, Reader

MAX_SIDE = 8192  # pixels: DCI 8K, either way up
MAX_PIXELS = 8192 * 4320
SIZE_LIMIT: dict[str, Any] = {"max_pixels": str(2 * MAX_PIXELS)}  # for decoders, which count their padding too
DECODER_THREADS = min(CORES + 1, 8)  # each holds a frame
PLAYLISTS = {"hls", "dash", "concat", "imf", "sdp"}
TEXT_CODECS = {"ansi", "bintext", "xbin", "idf"}  # FFmpeg would render a text file as a video
ALPHA_DECODERS = {"vp9": "libvpx-vp9", "vp8": "libvpx"}  # FFmpeg's own ignore WebM's transparency

# A file is opened before its demuxer is known, so some of the options are another's.
warnings.filterwarnings("ignore", "The .* did not use these options", module=__name__)


@dataclass
class Loss:
    """What one reading of a clip could not get."""

    undecodable: int = 0  # frames
    flaw: str | None = None  # in the file's structure
    patched: int = 0  # frames with errors, which the decoder filled in: damaged, but not lost
    suspect: bool = False  # some packets came with errors

    def describe(self) -> str | None:
        """Return the loss in words, or None if there was none."""
        frames = f"{self.undecodable} frame{'s' * (self.undecodable > 1)} could not be decoded"
        return "; ".join(filter(None, (self.flaw, frames if self.undecodable else None))) or None


def open_file(
    path: StrPath, *, reader: Reader | None = None, probe: bool = True, edit_lists: bool = True
) -> InputContainer:
    """Open a local file, or the stream of a `reader`, with every other protocol shut off.

    Without `probe`, no picture is decoded to learn of it. Without `edit_lists`, QuickTime gives its media's own times.
    """
    options = {"protocol_whitelist": "file", "pattern_type": "none", "ignore_editlist": str(int(not edit_lists))}
    try:
        container = av.open(
            reader or _address_of(path),
            "r",
            buffer_size=BLOCK_BYTES,  # a reader's
            container_options=options,
            options=SIZE_LIMIT if probe else {"skip_frame": "all"},
        )
    except (FileNotFoundError, PermissionError, NotADirectoryError) as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from error
    except (av.FFmpegError, OSError, ValueError) as error:
        raise InputError(f"{path} is not a video, or is too damaged to open") from error
    if container.format.name in PLAYLISTS:
        container.close()
        raise InputError(f"{path} is a playlist; give the video files themselves")
    return container


def _address_of(path: StrPath) -> str:
    status = Path(path).stat()
    if not stat.S_ISREG(status.st_mode):
        raise InputError(f"{path} is not an ordinary file")
    if not status.st_size:
        raise InputError(f"{path} is empty")
    return f"file:{Path(path).absolute()}"


def main_stream(container: InputContainer, path: StrPath) -> av.VideoStream:
    """Return the first video track that is not cover art."""
    stream = next((s for s in container.streams.video if not s.disposition & Disposition.attached_pic), None)
    if stream is None:
        raise InputError(f"{path} has {'sound but ' if container.streams.audio else ''}no video")
    if stream.codec_context is None:
        raise InputError(f"{path} is in a video codec that FFmpeg cannot decode")
    if stream.codec_context.name in TEXT_CODECS:
        raise InputError(f"{path} is not a video")
    check_size(stream.codec_context.width, stream.codec_context.height, path)
    return stream


def codec_of(stream: Stream) -> str | None:
    """Return the name of a track's codec, if FFmpeg knows it."""
    if stream.codec_context is not None:
        return str(stream.codec_context.codec.canonical_name)
    return stream.name if stream.type == "data" else None


def edit_end(stream: Stream) -> int | None:
    """Return the tick at which a QuickTime track ends, which may lie within its last packet."""
    exact = stream.container.format.name.startswith("mov") and stream.duration
    return (stream.start_time or 0) + (stream.duration or 0) if exact else None


def check_size(width: int, height: int, name: object) -> None:
    """Raise InputError for a picture above 8K."""
    if max(width, height) > MAX_SIDE or width * height > MAX_PIXELS:
        raise InputError(f"{name} is {width}x{height}; the limit is 8K ({MAX_SIDE}x{MAX_PIXELS // MAX_SIDE})")


def packets(
    container: InputContainer, streams: list[Stream], loss: Loss, joins: Joins | None = None
) -> Iterator[av.Packet]:
    """Yield the streams' packets up to the end of the file or the first read error, skipping the other streams."""
    wanted = {stream.index for stream in streams}
    for stream in container.streams:
        stream.discard = Discard.default if stream.index in wanted else Discard.all
    try:
        whole = (packet for packet in container.demux(tuple(streams)) if packet.size)
        yield from joins.mended(whole) if joins else whole
    except av.FFmpegError:
        loss.flaw = CUT_SHORT


class Decoder:
    """A stream's pictures, going on past any that do not decode."""

    def __init__(
        self, stream: av.VideoStream, loss: Loss, threads: int = DECODER_THREADS, joins: Joins | None = None
    ) -> None:
        self._stream, self._loss, self._joins, self._context = stream, loss, joins, stream.codec_context
        has_alpha = any(key.lower() == "alpha_mode" and value == "1" for key, value in stream.metadata.items())
        if has_alpha and self._context.name in ALPHA_DECODERS:
            self._context = cast(av.VideoCodecContext, av.CodecContext.create(ALPHA_DECODERS[self._context.name], "r"))
            for tag in ("color_range", "colorspace", "color_primaries", "color_trc"):
                setattr(self._context, tag, getattr(stream.codec_context, tag))
        self._context.thread_type, self._context.thread_count = "AUTO", threads
        self._context.options = SIZE_LIMIT
        self._latest_in = self.latest_out = -inf  # times, in ticks

    @property
    def left_some(self) -> bool:
        """Whether the last packets gave no pictures. With threads, an error there hides the good ones around it."""
        return self._latest_in > self.latest_out > -inf

    def __iter__(self) -> Iterator[av.VideoFrame]:
        container, packet = self._stream.container, None
        assert isinstance(container, InputContainer)
        for packet in packets(container, [self._stream], self._loss, self._joins):
            if packet.pts is not None and not packet.is_discard and container.format.name != "avi":
                self._latest_in = max(self._latest_in, packet.pts)
            self._loss.suspect |= packet.is_corrupt
            yield from self._decode(packet)
        yield from self._decode(None)
        if packet is not None:
            unread = (container.size or 0) - (packet.pos or 0) - packet.size
            if packet.is_corrupt or (container.format.name == "yuv4mpegpipe" and unread > 0):
                self._loss.flaw = CUT_SHORT

    def _decode(self, packet: av.Packet | None) -> list[av.VideoFrame]:
        try:
            pictures = self._context.decode(packet)
        except av.FFmpegError:
            self._loss.undecodable += 1
            return []
        for picture in pictures:
            self._loss.patched += picture.is_corrupt
            if self._stream.container.format.name == "avi":
                picture.pts = self._counted(picture)
            if picture.pts is not None:
                self.latest_out = max(self.latest_out, picture.pts)
        return pictures

    def _counted(self, picture: av.VideoFrame) -> int | None:
        """AVI counts packets and has no times of showing; those that FFmpeg makes up are out of order."""
        step = 1 / ((self._stream.guessed_rate or 1) * (self._stream.time_base or 1))
        return None if picture.dts is None else picture.dts - round(self._context.reorder_depth * step)
