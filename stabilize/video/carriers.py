"""The ways in which one track's packets reach the output: as they are, as other sound, or as other subtitles."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from fractions import Fraction
from typing import Any, cast

import av
import av.filter
from av.container import OutputContainer
from av.stream import Stream
from av.subtitles.stream import SubtitleStream

from stabilize.video.containers import Container
from stabilize.video.decoding import codec_of, edit_end
from stabilize.video.edits import Edit, edited_sound
from stabilize.video.filters import ready
from stabilize.video.timing import fraction

PREROLL_S = Fraction(1, 10)  # of sound before a cut, which its decoder needs to settle
BITS_PER_CHANNEL = 96_000  # a second, for sound that must be encoded with loss
MAX_AC3_BITS = 448_000
MAX_CHANNELS = {"ac3": 6, "wmav2": 2}
FULL_RATE_HZ = 48_000


@dataclass(frozen=True)
class Span:
    """Where the output lies on the input's clock."""

    zero_s: Fraction  # becomes the output's 0:00
    end_s: Fraction | None  # as asked for; None for the end of the file
    is_part: bool
    edits: Sequence[Edit] = ()  # of one track, in a file that changes speed


class Copier:
    """Packets as they are."""

    def __init__(self, stream: Stream, output: OutputContainer, kind: Container, span: Span) -> None:
        self.target = output.add_stream_from_template(stream, opaque=True)
        if isinstance(stream, av.VideoStream) and isinstance(self.target, av.VideoStream):
            self.target.codec_context.sample_aspect_ratio = stream.sample_aspect_ratio or Fraction(0)
            if codec_of(stream) == "hevc" and kind.is_quicktime:
                self.target.codec_context.codec_tag = "hvc1"
        if isinstance(self.target, av.AudioStream):
            _prepare_sound(self.target.codec_context, kind, span)
        self._type, self._span, self._kind = stream.type, span, kind
        self._end = None if span.edits else edit_end(stream)
        if span.end_s is not None:
            self._end = round(span.end_s / (stream.time_base or 1))
        self._next_dts: int | None = None
        self._last_dts: int | None = None

    def carry(self, packet: av.Packet | None) -> Iterator[av.Packet]:
        """Yield what the output gets for a packet, or, for None, at the end."""
        if packet is None:
            return
        tick = fraction(packet.time_base)
        zero = round(self._span.zero_s / tick)
        dts = next(time for time in (packet.dts, packet.pts, self._next_dts, zero) if time is not None)
        pts, duration = dts if packet.pts is None else packet.pts, packet.duration or 0
        if self._type == "subtitle":
            pts, duration = clipped(pts, duration, tick, self._span)
            dts, packet.duration = pts, duration
            if duration < 0:
                return
        elif self._is_unwanted(packet, pts - zero):
            return
        elif self._end is not None and pts < self._end < pts + duration and self._type == "audio":
            packet.duration = self._end - pts
        if self._last_dts is not None and dts < self._last_dts + (self._type != "subtitle" or self._kind.is_quicktime):
            # The clock was reset, as between joined recordings: go on from where it stood, as the video does.
            later = self._last_dts + 1 if self._type == "subtitle" else max(self._next_dts or 0, self._last_dts + 1)
            pts, dts = pts + later - dts, later
        self._last_dts, self._next_dts = dts, dts + duration
        packet.pts, packet.dts, packet.stream = pts - zero, dts - zero, self.target
        yield packet

    def _is_unwanted(self, packet: av.Packet, pts: int) -> bool:
        """Whether to leave out a packet that would lie at `pts` on the output's clock."""
        if self._type == "video":
            return False  # Its pictures lean on each other.
        if pts >= 0 or self._last_dts is not None:
            return packet.is_discard and pts >= 0  # An edit list leaves it out.
        if self._kind.is_quicktime and not self._span.is_part:
            return False  # The output's edit list will hide it, as the input's did.
        lead_s = -(pts + (packet.duration or 0)) * packet.time_base
        return self._type != "audio" or lead_s > PREROLL_S or (self._span.is_part and not self._kind.is_quicktime)


class SoundConverter:
    """Sound in the container's own codec."""

    def __init__(self, stream: av.AudioStream, output: OutputContainer, kind: Container, span: Span) -> None:
        assert kind.audio
        self._decoder, self._span, self._pads = stream.codec_context, span, kind.constant_rate
        codec, own = av.Codec(kind.audio, "w"), self._decoder
        rates = kind.sample_rates or codec.audio_rates or [min(own.sample_rate, FULL_RATE_HZ if codec.lossy else 10**6)]
        rate = min(rates, key=lambda rate: (rate < own.sample_rate, abs(rate - own.sample_rate)))
        target = output.add_stream(codec.name, rate)
        assert isinstance(target, av.AudioStream)
        self.target, encoder = target, target.codec_context
        channels = min(own.layout.nb_channels, MAX_CHANNELS.get(codec.name, 8))
        encoder.layout = {3: "3.0"}.get(channels, f"{channels}c")  # the usual layout, which every encoder takes
        bits = own.format.bits if own.format else 0
        self._format = min(codec.audio_formats or (), key=lambda form: (form.bits < bits, form.bits))
        encoder.format = self._format
        encoder.bit_rate = min(BITS_PER_CHANNEL * channels, MAX_AC3_BITS if codec.name == "ac3" else 10**7)
        encoder.time_base = Fraction(1, rate)
        encoder.open()
        self._graph: av.filter.Graph | None = None
        self._form: tuple[object, ...] = ()
        self._next_s: Fraction | None = None

    def carry(self, packet: av.Packet | None) -> Iterator[av.Packet]:
        """Yield what the output gets for a packet, or, for None, at the end."""
        try:
            frames = self._decoder.decode(packet)
        except av.FFmpegError:
            frames = []  # The gap is filled with silence.
        if self._span.edits:
            frames = [piece for frame in frames for piece in edited_sound(frame, self._span.edits)]
        for frame in frames:
            time_s = self._next_s if frame.pts is None else frame.pts * (frame.time_base or 1) - self._span.zero_s
            if self._next_s is not None and time_s is not None and time_s < self._next_s - PREROLL_S:
                time_s = self._next_s
            frame.pts, frame.time_base = round((time_s or 0) * frame.sample_rate), Fraction(1, frame.sample_rate)
            if (form := (frame.format.name, frame.layout.name, frame.sample_rate)) != self._form:
                yield from self._filtered(None)
                self._graph, self._form = self._graph_for(frame), form
            self._next_s = (frame.pts + frame.samples) * frame.time_base
            yield from self._filtered(frame)
        if packet is None:
            yield from self._filtered(None)
            yield from self.target.encode(None)

    def _graph_for(self, frame: av.AudioFrame) -> av.filter.Graph:
        """Return filters that convert such frames, fill their gaps, and cut them at the output's start."""
        graph, encoder = av.filter.Graph(), self.target.codec_context
        graph.threads = 1
        from_zero = ":first_pts=0" if self._pads and self._graph is None else ""
        graph.link_nodes(
            graph.add_abuffer(None, frame.sample_rate, frame.format, frame.layout, time_base=frame.time_base),
            graph.add("atrim", "start=0"),
            graph.add("aresample", f"{encoder.sample_rate}:async=1:min_hard_comp=0.02{from_zero}"),
            graph.add("aformat", sample_fmts=self._format.name, channel_layouts=encoder.layout.name),
            graph.add("abuffersink"),
        ).configure()
        return graph

    def _filtered(self, frame: av.AudioFrame | None) -> Iterator[av.Packet]:
        if self._graph is not None:
            self._graph.push(frame)
            for converted in ready(self._graph):
                yield from self.target.encode(converted)


class TextConverter:
    """Subtitles in the container's own codec."""

    def __init__(self, stream: SubtitleStream, output: OutputContainer, kind: Container, span: Span) -> None:
        assert kind.text
        self._decoder: Any = stream.codec_context  # PyAV's types know little of subtitles.
        self._span = span
        self._decoder.open(strict=False)  # which gives it a header of styles
        self.target = output.add_stream(kind.text, time_base=Fraction(1, 1000))
        self._encoder = cast(Any, self.target.codec_context)
        self._encoder.subtitle_header = self._decoder.subtitle_header
        self._last_ms = -1

    def carry(self, packet: av.Packet | None) -> Iterator[av.Packet]:
        """Yield what the output gets for a packet, or, for None, at the end."""
        if packet is None or packet.pts is None:
            return
        start, duration = clipped(packet.pts, packet.duration or 0, fraction(packet.time_base), self._span)
        converted = None
        with suppress(av.FFmpegError):
            cue = self._decoder.decode2(packet)
            if duration >= 0 and cue and any(rect.dialogue for rect in cue.rects):
                converted = self._encoder.encode_subtitle(cue)
        if converted is not None:
            self._last_ms = max(round((start * packet.time_base - self._span.zero_s) * 1000), self._last_ms + 1)
            converted.pts = converted.dts = self._last_ms
            converted.duration, converted.time_base = round(duration * packet.time_base * 1000), Fraction(1, 1000)
            converted.stream = self.target
            yield converted


def _prepare_sound(copy: av.AudioCodecContext, kind: Container, span: Span) -> None:
    """Take from a copied track's header what would be false in the output."""
    codec, lead = copy.codec.canonical_name, getattr(copy, "initial_padding", 0)  # PyAV 18 carries only Opus's.
    if lead and codec != "opus" and not kind.is_quicktime and (span.is_part or lead > PREROLL_S * copy.sample_rate):
        copy.initial_padding = 0  # The samples that it counts are left out, so players would mute others.
    if kind.muxer == "avi" and codec in ("mp2", "mp3", "ac3"):
        copy.options = {"block_align": "0"}  # The input's would be read as a constant rate.
        copy.open()


def clipped(start: int, duration: int, time_base: Fraction, span: Span) -> tuple[int, int]:
    """Return the start and the duration of what the output holds of a cue or a chapter; a negative one if nothing."""
    first, end = max(start, round(span.zero_s / time_base)), start + duration
    if span.end_s is not None:
        end = min(end, round(span.end_s / time_base))
    return first, end - first if end > first or not duration else -1
