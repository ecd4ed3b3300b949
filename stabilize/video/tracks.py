"""Carrying an input's sound, subtitles, cover art and other tracks into the output."""

import io
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import suppress
from fractions import Fraction
from math import inf
from typing import Any

import av
from av.container import InputContainer, OutputContainer
from av.stream import Discard, Disposition, Stream

from stabilize.video.carriers import Copier, SoundConverter, Span, TextConverter
from stabilize.video.containers import BLU_RAY_CODECS, TRANSPORT, Container
from stabilize.video.decoding import Loss, codec_of, main_stream, open_file, packets
from stabilize.video.source import VideoFile
from stabilize.video.tags import advanced, carry_chapters, carry_tags, fresh, timecode_of

Carrier = Copier | SoundConverter | TextConverter

LOOK_BACK_S = 30  # before a part's start, for a subtitle that is still showing
LOOK_PAST_S = 10  # after its end, for packets that the file stores late
IN_STEP_S = 0.01  # sound this near the picture's start may be copied to a container that cannot delay it
NAMES = {"audio": "sound", "subtitle": "subtitle", "video": "video"}


class Tracks:
    """All of an input but its main video, on the way to an output. `lost` names what cannot go."""

    def __init__(
        self, source: VideoFile, file: InputContainer, output: OutputContainer, kind: Container, video: Stream
    ) -> None:
        self._path, self._file, self._output, self._kind = source.path, file, output, kind
        self.span = _span(source, kind)
        self._carriers: dict[int, Carrier] = {}
        main = main_stream(file, source.path)
        others = [stream for stream in file.streams if stream.index != main.index and not _is_rewritten(stream)]
        if kind is TRANSPORT and any(codec_of(stream) in BLU_RAY_CODECS for stream in others):
            output.container_options["mpegts_m2ts_mode"] = "1"
        left = Counter(_name(stream) for stream in others if not self._add(stream))
        self.lost = [f"{count} {name}s" if count > 1 else f"1 {name}" for name, count in left.items()]
        has_cover = any(_is_cover(file.streams[index]) for index in self._carriers)
        self.lost += carry_tags(file, output, kind, has_cover=has_cover) + carry_chapters(file, output, kind, self.span)
        video.metadata.update(fresh(main.metadata))
        video.disposition = main.disposition
        if timecode := timecode_of(file, main):
            later = advanced(timecode, source.frames_skipped, source.signal.rate, source.fields)
            (output if kind.muxer == "mxf" else video).metadata["timecode"] = later
            self.lost += [] if kind.timecode else ["timecode"]
        self._packets = self._read(main)
        self._waiting: av.Packet | None = None

    def copy_until(self, time_s: float) -> None:
        """Write the packets that the input stores before the first one later than `time_s`."""
        while packet := self._waiting or next(self._packets, None):
            self._waiting = packet
            if _time_s(packet) > time_s:
                return
            self._waiting = None
            self._carry(packet)

    def finish(self, video_end_s: Fraction) -> None:
        """Write the rest: all of it, or, for a part, what starts before the video ends."""
        if self.span.end_s is None:
            self.copy_until(inf)
        while (packet := self._waiting or next(self._packets, None)) and _time_s(packet) < video_end_s + LOOK_PAST_S:
            self._waiting = None
            if _time_s(packet) < video_end_s:
                self._carry(packet)
        for carrier in self._carriers.values():
            self._output.mux(list(carrier.carry(None)))

    def _carry(self, packet: av.Packet) -> None:
        self._output.mux(list(self._carriers[packet.stream.index].carry(packet)))

    def _read(self, main: Stream) -> Iterator[av.Packet]:
        if not self._carriers:
            return
        if self.span.is_part and self.span.zero_s > LOOK_BACK_S:
            with suppress(av.FFmpegError):  # It then reads from the start.
                self._file.seek(int((self.span.zero_s - LOOK_BACK_S) / (main.time_base or 1)), stream=main)
        yield from packets(self._file, [self._file.streams[index] for index in self._carriers], Loss())

    def _add(self, stream: Stream) -> bool:
        """Add a track to the output in the best way that works, and return whether any did."""
        kind = self._kind
        if kind.muxer == "matroska" and (stream.type == "attachment" or _is_cover(stream)):
            self._attach(stream)
            return True
        for way in self._ways(stream):
            if kind.copies is not None or _rehearsed(lambda trial, way=way: way(stream, trial, kind, self.span), kind):  # type: ignore[misc]
                carrier = self._carriers[stream.index] = way(stream, self._output, kind, self.span)
                carrier.target.metadata.clear()
                carrier.target.metadata.update(fresh(stream.metadata))
                carrier.target.disposition = stream.disposition
                return True
        return False

    def _ways(self, stream: Stream) -> Iterator[Callable[[Any, OutputContainer, Container, Span], Carrier]]:
        kind, codec = self._kind, codec_of(stream)
        copies = codec is not None and (kind.copies is None or codec in kind.copies)
        if _is_cover(stream):
            copies &= kind.muxer == "mp4"
        elif stream.type == "video":
            copies &= kind.rotates and not self.span.is_part  # It could only be cut at a key frame.
        elif isinstance(stream, av.AudioStream) and codec:
            decoder = stream.codec_context
            if not (decoder.sample_rate and decoder.format):
                return  # announced, but never sent
            late_s = (stream.start_time or 0) * (stream.time_base or 0) - self.span.zero_s
            copies &= not (kind.constant_rate and (self.span.is_part or abs(late_s) > IN_STEP_S))
            copies &= not kind.sample_rates or decoder.sample_rate in kind.sample_rates
        if copies and stream.type != "attachment":
            yield Copier
        if codec and stream.type == "audio" and kind.audio:
            yield SoundConverter
        if codec and stream.type == "subtitle" and kind.text and stream.codec_context.codec.text_sub:
            yield TextConverter

    def _attach(self, stream: Stream) -> None:
        """Matroska keeps cover art as it keeps fonts: as files in its header."""
        if stream.type == "attachment":
            self._output.add_stream_from_template(stream)
            return
        with open_file(self._path) as file:
            data = bytes(next(file.demux(stream.index)))
        kind = "png" if codec_of(stream) == "png" else "jpeg"
        name, mime = stream.metadata.get("filename", f"cover.{kind}"), stream.metadata.get("mimetype", f"image/{kind}")
        self._output.add_attachment(name, mime, data)


def _span(source: VideoFile, kind: Container) -> Span:
    reading = source.reading
    end_s = None if reading.end is None else source.origin_s + Fraction(reading.end)
    if reading.is_part or kind.constant_rate:
        return Span(source.first_s, end_s, reading.is_part)
    # A broadcast's clock starts anywhere, even hours in, which other containers would play as a wait.
    return Span(source.origin_s if source.free_clock and not kind.free_clock else Fraction(0), None, False)


def _rehearsed(add: Callable[[OutputContainer], object], kind: Container) -> bool:
    """Whether a track can be added. Only writing a header shows it, so write one to memory."""
    trial = av.open(io.BytesIO(), "w", kind.muxer)
    try:
        add(trial)
        trial.start_encoding()
    except (av.FFmpegError, ValueError):
        return False
    finally:
        with suppress(av.FFmpegError):
            trial.close()
    return True


def _is_rewritten(stream: Stream) -> bool:
    """Whether this is QuickTime's track of chapter titles or of one timecode, which the muxer makes anew."""
    is_timecode = "timecode" in stream.metadata and stream.frames <= 1
    is_chapters = codec_of(stream) == "bin_data" and stream.discard == Discard.all
    return stream.type == "data" and (is_timecode or is_chapters)


def _is_cover(stream: Stream) -> bool:
    return bool(stream.disposition & Disposition.attached_pic)


def _name(stream: Stream) -> str:
    if _is_cover(stream):
        return "cover picture"
    return "attachment" if stream.type == "attachment" else f"{NAMES.get(stream.type, 'telemetry')} track"


def _time_s(packet: av.Packet) -> float:
    time = packet.pts if packet.dts is None else packet.dts
    return -inf if time is None or _is_cover(packet.stream) else float(time * packet.time_base)
