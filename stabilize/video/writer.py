"""Writing frames to a video file, beside the input's other tracks."""

from collections import deque
from collections.abc import Callable, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path

import av
from av.container import OutputContainer

from stabilize.core.files import whole_file
from stabilize.core.frames import Frame
from stabilize.errors import OutputError
from stabilize.options import Encoding
from stabilize.video import matroska
from stabilize.video.containers import MP4, MP4_WITH_PCM, Container, container_for
from stabilize.video.encoders import choose_encoder, keeps_hdr
from stabilize.video.feeder import shortfall
from stabilize.video.picture_format import PictureFormat
from stabilize.video.source import VideoFile
from stabilize.video.tracks import Tracks
from stabilize.video.video_track import VideoTrack

QUEUED_FRAMES = 3  # between the method and the encoder

Notify = Callable[[str], None]
"""Called with a line for the user."""


@dataclass(frozen=True)
class Written:
    """What went into an output."""

    frames: int
    codec: str


def write_video(
    path: Path,
    signal: PictureFormat,
    frames: Iterable[Frame],
    *,
    source: VideoFile | None,
    encoding: Encoding,
    overwrite: bool,
    notify: Notify,
) -> Written:
    """Write a video file. Whatever can be refused or left out is, before the first frame is asked for."""
    kind, codec = _choose(path, signal, source, encoding)
    with whole_file(path, overwrite=overwrite) as temporary, ExitStack() as stack:
        try:
            output = av.open(f"file:{temporary.absolute()}", "w", kind.muxer, metadata_errors="surrogateescape")
            stack.callback(_abandon, output)
            output.container_options.update(kind.options)
            video, tracks = VideoTrack(output, kind, codec, signal, encoding), None
            context = video.stream.codec_context
            lost = _lost(signal, context, kind)
            if source is not None:
                tracks = Tracks(source, stack.enter_context(source.reopen()), output, kind, video.stream)
                video.zero_s = tracks.span.zero_s
                lost += tracks.lost
            reshapes = kind.muxer in ("matroska", "webm") and signal.aspect not in (None, 1)
            if reshapes:
                video.stream.metadata["title"] = video.stream.metadata.get("title", "") + matroska.ROOM
                output.container_options["write_crc32"] = "0"
            output.start_encoding()
            if lost:
                notify(f"not kept: {', '.join(lost)}")

            def write(frame: Frame) -> None:
                video.write(frame)
                if tracks:
                    tracks.copy_until(frame.time_s)

            count = _in_background(write, frames)
            if not count:
                raise OutputError(f"cannot write {path}: there are no frames")
            end_s = video.finish(source.last_ticks if source else 0)
            if tracks:
                tracks.finish(end_s)
            output.close()
        except av.FFmpegError as error:
            raise OutputError(f"cannot write {path}: {error.strerror}") from error
        if reshapes and signal.aspect:
            matroska.set_shape(temporary, context.width, context.height, signal.aspect)
    return Written(count, codec.canonical_name)


def _choose(
    path: Path, signal: PictureFormat, source: VideoFile | None, encoding: Encoding
) -> tuple[Container, av.Codec]:
    """Return the kind of file, and the encoder: the one asked for, or else the input's where the file holds it."""
    kind = container_for(path)
    # Images' own codecs make poor video.
    codec = choose_encoder(encoding, signal, kind.video if source else kind.video[:1])
    has_pcm = source is not None and any(name.startswith("pcm_") for name in source.sound_codecs)
    return MP4_WITH_PCM if kind is MP4 and has_pcm and codec.canonical_name in MP4_WITH_PCM.video else kind, codec


def _lost(signal: PictureFormat, context: av.VideoCodecContext, kind: Container) -> list[str]:
    """Return what the output cannot say of the pictures."""
    lost = [*shortfall(context, signal.layout), *signal.uncarried]
    if (signal.mastering or signal.light_level) and not keeps_hdr(context.codec):
        lost.append("HDR10 mastering data")
    if signal.aspect not in (None, 1) and kind.square_pixels:
        lost.append("pixel aspect")
    return lost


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
