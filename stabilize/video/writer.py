"""Writing frames to a video file, beside the input's other tracks."""

from collections import deque
from collections.abc import Callable, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import BinaryIO

import av
import numpy as np
from av.container import OutputContainer

from stabilize.core.files import whole_file
from stabilize.core.frames import Frame
from stabilize.errors import OutputError
from stabilize.options import Encoding
from stabilize.video.containers import (
    BLU_RAY_CODECS,
    CAMERA_TRANSPORT,
    MP4,
    MP4_WITH_PCM,
    STACK,
    STREAM,
    TRANSPORT,
    Container,
    container_for,
)
from stabilize.video.contents import Notify, Written, report_losses
from stabilize.video.decoding import codec_of
from stabilize.video.encoders import choose_encoder
from stabilize.video.image_writer import write_stack
from stabilize.video.images import Images
from stabilize.video.matroska import ROOM, set_shape
from stabilize.video.picture_format import PictureFormat
from stabilize.video.pipes import Outlet, standard_output
from stabilize.video.quicktime import move_index_to_front
from stabilize.video.size_limit import within_size
from stabilize.video.source import VideoFile
from stabilize.video.spool import BLOCK_BYTES
from stabilize.video.tracks import Tracks
from stabilize.video.transport import name_streams
from stabilize.video.video_track import VideoTrack
from stabilize.video.written_format import written_format

QUEUED_BYTES, QUEUED_FRAMES = (
    30e6,
    (3, 60),
)  # between the method and the encoder, which goes on while a window is planned


def write_video(
    path: Path,
    signal: PictureFormat,
    frames: Iterable[Frame],
    *,
    source: VideoFile | Images | None,
    encoding: Encoding,
    overwrite: bool,
    notify: Notify,
) -> Written:
    """Write a video file. Whatever can be refused or left out is, before the first frame is asked for."""
    if container_for(path) is STACK:
        return write_stack(path, signal, frames, source=source, encoding=encoding, overwrite=overwrite, notify=notify)
    file = source if isinstance(source, VideoFile) else None
    kind, codec = _choose(path, signal, file, encoding)
    written = written_format(signal, codec, encoding, kind)
    aspect = written.aspect if kind.muxer in ("matroska", "webm") and written.aspect != 1 else None

    def give_shape(header: BinaryIO) -> None:
        if aspect:
            set_shape(header, written.layout.width, written.layout.height, aspect, in_pixels=kind.muxer == "webm")

    with ExitStack() as stack:
        target: Path | Outlet
        target = (
            stack.enter_context(standard_output())
            if kind is STREAM
            else stack.enter_context(whole_file(path, overwrite=overwrite))
        )
        try:
            encoding = within_size(encoding, file, codec, written) if file else encoding
            address = f"file:{target.absolute()}" if isinstance(target, Path) else target
            output = av.open(address, "w", kind.muxer, buffer_size=BLOCK_BYTES)
            stack.callback(_abandon, output)
            output.container_options.update(kind.options)
            video, tracks = VideoTrack(output, kind, codec, signal, written, encoding), None
            if file:
                tracks = Tracks(file, stack.enter_context(file.reopen()), output, kind, video.stream)
                video.zero_s = tracks.span.zero_s
            keep = tracks.keep if tracks else lambda item: False
            losses = report_losses(signal, written, source.contents if source else (), keep)
            codecs = [codec_of(stream) for stream in output.streams]
            if aspect:
                video.stream.metadata["title"] = video.stream.metadata.get("title", "") + ROOM
                output.container_options["write_crc32"] = "0"
            output.start_encoding()
            if isinstance(target, Outlet):
                target.send_header(give_shape)
            if losses:
                notify(losses)

            def write(frame: Frame) -> None:
                video.write(frame)
                if tracks:
                    tracks.copy_until(frame.time_s)

            count = _in_background(
                write, frames, int(np.clip(QUEUED_BYTES / signal.layout.frame_bytes, *QUEUED_FRAMES))
            )
            if not count:
                raise OutputError(f"cannot write {path}: there are no frames")
            end_s = video.finish(file.last_ticks if file else 0)
            if tracks:
                tracks.finish(end_s)
            output.close()
        except av.FFmpegError as error:
            raise OutputError(f"cannot write {path}: {error.strerror}") from error
        if isinstance(target, Path):
            with target.open("rb+") as finished:
                give_shape(finished)
            if kind is CAMERA_TRANSPORT:
                name_streams(target, codecs)
            if kind.is_quicktime:
                move_index_to_front(target, tracks.amend_index if tracks else lambda index: [])
    return Written(count, codec.canonical_name, (written.layout.width, written.layout.height))


def _choose(path: Path, own: PictureFormat, file: VideoFile | None, encoding: Encoding) -> tuple[Container, av.Codec]:
    """Return the kind of file, and the encoder: the one asked for, or else the input's where the file holds it."""
    kind, others = container_for(path), file.track_codecs if file else []
    codec = choose_encoder(encoding, own, kind.video, follow=file is not None)  # Images' own codecs make poor video.
    if kind is MP4 and any(name.startswith("pcm_") for name in others) and codec.canonical_name in MP4_WITH_PCM.video:
        return MP4_WITH_PCM, codec
    return CAMERA_TRANSPORT if kind is TRANSPORT and set(others) & set(BLU_RAY_CODECS) else kind, codec


def _in_background(write: Callable[[Frame], None], frames: Iterable[Frame], depth: int) -> int:
    """Write the frames in another thread, and count them. That thread has ended by the time this returns or raises."""
    pending: deque[Future[None]] = deque()
    count = 0
    with ThreadPoolExecutor(1) as pool:
        for frame in frames:
            pending.append(pool.submit(write, frame))
            count += 1
            if len(pending) > depth:
                pending.popleft().result()
        for future in pending:
            future.result()
    return count


def _abandon(output: OutputContainer) -> None:
    """Close an output without hiding the error that is ending it."""
    with suppress(av.FFmpegError, OSError):
        output.close()
