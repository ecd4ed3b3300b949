"""Carrying an input's sound, subtitles, cover art and other tracks into the output."""

import io
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from fractions import Fraction
from math import inf
from typing import Any

import av
from av.container import InputContainer, OutputContainer
from av.stream import Stream

from stabilize.video.carriers import Copier, SoundConverter, Span, TextConverter
from stabilize.video.containers import CAMERA_TRANSPORT, STREAM, Container
from stabilize.video.contents import Item
from stabilize.video.decoding import Loss, codec_of, main_stream, packets
from stabilize.video.edits import edited_packet
from stabilize.video.file_contents import is_cover
from stabilize.video.quicktime import Box, end_with_picture_and_sound
from stabilize.video.quicktime_tags import add_tags
from stabilize.video.source import VideoFile
from stabilize.video.tags import advanced, carry_chapters, fresh

Carrier = Copier | SoundConverter | TextConverter

LOOK_BACK_S = 30  # before a part's start, for a subtitle that is still showing
LOOK_PAST_S = 10  # after its end, for packets that the file stores late
IN_STEP_S = 0.01  # sound this near the picture's start may be copied to a container that cannot delay it
OTHER_PID = 0x1A00  # and up, for tracks that Blu-ray's layout has no numbers for


class Tracks:
    """All of an input but its main video, on the way to an output."""

    def __init__(
        self, source: VideoFile, file: InputContainer, output: OutputContainer, kind: Container, video: Stream
    ) -> None:
        self._source, self._file, self._output, self._kind, self._video = source, file, output, kind, video
        self.span = _span(source, kind)
        self._tags: dict[str, str] = {}  # the file's, as far as they were kept
        self._carriers: dict[int, Carrier] = {}
        main = main_stream(file, source.path)
        video.metadata.update(fresh(main.metadata))
        video.disposition = main.disposition
        self._packets = self._read(main)
        self._waiting: av.Packet | None = None

    def keep(self, item: Item) -> bool:
        """Give the output an item of the input's contents, before its header is written. Return whether it holds it."""
        source, output, kind = self._source, self._output, self._kind
        match item.kind:
            case "track":
                return self._add(self._file.streams[item.value])
            case "tag" if kind.tags is None or item.name in (*kind.tags, ""):
                key, text = item.value
                output.metadata[key] = self._tags[key] = text
                return True
            case "chapters":
                return carry_chapters(self._file, output, kind, self.span)
            case "timecode" if kind.timecode:
                later = advanced(item.value, source.frames_skipped, source.signal.rate, source.fields)
                (output if kind.muxer == "mxf" else self._video).metadata["timecode"] = later
                return True
        return item.kind == "times"

    def amend_index(self, index: Box) -> list[Box]:
        """Give a finished QuickTime file's index what FFmpeg cannot, such as camera tags. Return boxes to follow it."""
        end_with_picture_and_sound(index)
        return add_tags(index, self._tags, self._source.header, is_part=self.span.is_part)

    def copy_until(self, time_s: float) -> None:
        """Write the packets that the input stores before the first one later than `time_s`."""
        while packet := self._waiting or next(self._packets, None):
            self._waiting = packet
            if self._time_s(packet) > time_s:
                return
            self._waiting = None
            self._carry(packet)

    def finish(self, video_end_s: Fraction) -> None:
        """Write the rest: all of it, or, for a part, what starts before the video ends."""
        if self.span.end_s is None:
            self.copy_until(inf)
        while (packet := self._waiting or next(self._packets, None)) and self._time_s(
            packet
        ) < video_end_s + LOOK_PAST_S:
            self._waiting = None
            if self._time_s(packet) < video_end_s:
                self._carry(packet)
        for carrier in self._carriers.values():
            self._output.mux(list(carrier.carry(None)))

    def _time_s(self, packet: av.Packet) -> float:
        """Return when a packet plays."""
        time, index = packet.pts if packet.dts is None else packet.dts, packet.stream_index
        if time is None or is_cover(self._file.streams[index]):
            return -inf
        time_s, edits = time * packet.time_base, self._source.edits.get(index)
        if edits and isinstance(self._carriers[index], SoundConverter):  # which edits it once it is decoded
            time_s = next((edit for edit in edits if time_s < edit.end_s), edits[-1]).shown(time_s)
        return float(time_s)

    def _carry(self, packet: av.Packet) -> None:
        if carrier := self._carriers.get(packet.stream_index):
            self._output.mux(list(carrier.carry(packet)))

    def _read(self, main: Stream) -> Iterator[av.Packet]:
        # A stream's video is read along, or the search for a subtitle could run through all of it.
        indices = [*self._carriers, *[main.index] * bool(self._source.spool)]
        if not indices:
            return
        if self.span.is_part and self.span.zero_s > LOOK_BACK_S and not (self._source.edits or self._source.spool):
            with suppress(av.FFmpegError):  # It then reads from the start.
                self._source.seek(self._file, main, self.span.zero_s - LOOK_BACK_S)
        streams = [self._file.streams[index] for index in indices]
        for packet in packets(self._file, streams, Loss(), self._source.joins):
            edits = self._source.edits.get(packet.stream_index)
            if not edits or isinstance(self._carriers[packet.stream_index], SoundConverter):
                yield packet
            elif edited := edited_packet(packet, edits):
                yield edited

    def _add(self, stream: Stream) -> bool:
        """Add a track to the output in the best way that works, and return whether any did."""
        kind, span = self._kind, replace(self.span, edits=self._source.edits.get(stream.index, ()))
        if kind.muxer == "matroska" and (stream.type == "attachment" or is_cover(stream)):
            self._attach(stream)
            return True
        for way in self._ways(stream):
            if kind.copies is not None or _rehearsed(lambda trial, way=way: way(stream, trial, kind, span), kind):  # type: ignore[misc]
                carrier = self._carriers[stream.index] = way(stream, self._output, kind, span)
                carrier.target.metadata.clear()
                carrier.target.metadata.update(fresh(stream.metadata))
                carrier.target.disposition = stream.disposition
                if kind is CAMERA_TRANSPORT and codec_of(stream) in ("klv", "dvb_subtitle"):
                    carrier.target.id = OTHER_PID + stream.index
                return True
        return False

    def _ways(self, stream: Stream) -> Iterator[Callable[[Any, OutputContainer, Container, Span], Carrier]]:
        kind, codec = self._kind, codec_of(stream)
        copies = codec is not None and (kind.copies is None or codec in kind.copies)
        if is_cover(stream):
            copies &= kind.muxer == "mp4"
        elif stream.type == "video":
            copies &= (
                kind.rotates and not self.span.is_part and not self._source.edits
            )  # It could only be cut at a key frame.
        elif isinstance(stream, av.AudioStream) and codec:
            decoder = stream.codec_context
            if not (decoder.sample_rate and decoder.format):
                return  # announced, but never sent
            late_s = (stream.start_time or 0) * (stream.time_base or 0) - self.span.zero_s
            copies &= not (kind.constant_rate and (self.span.is_part or abs(late_s) > IN_STEP_S))
            edits = self._source.edits.get(stream.index, [])
            copies &= len(edits) <= 1 and all(edit.speed == 1 for edit in edits)
            # Broadcast AAC describes itself in its packets, and the muxer would go back to put that in the header.
            copies &= not (kind is STREAM and codec.startswith("aac") and not decoder.extradata)
            copies &= not kind.sample_rates or decoder.sample_rate in kind.sample_rates
        if copies and stream.type != "attachment":
            yield Copier
        if codec and stream.type == "audio" and kind.audio:
            yield SoundConverter
        if stream.type == "subtitle" and kind.text and stream.codec_context and stream.codec_context.codec.text_sub:
            yield TextConverter

    def _attach(self, stream: Stream) -> None:
        """Matroska keeps cover art as it keeps fonts: as files in its header."""
        if stream.type == "attachment":
            self._output.add_stream_from_template(stream)
            return
        with self._source.reopen() as file:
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
    except av.FFmpegError, ValueError:
        return False
    finally:
        with suppress(av.FFmpegError):
            trial.close()
    return True
