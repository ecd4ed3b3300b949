"""An output's video track: its encoder, and its clock."""

from fractions import Fraction

import av
from av.container import OutputContainer

from stabilize.core.frames import Frame
from stabilize.errors import OptionError
from stabilize.options import Encoding
from stabilize.video.containers import Container
from stabilize.video.encoders import configure, open_encoder
from stabilize.video.feeder import Feeder
from stabilize.video.picture_format import PictureFormat

MOVIE_MIN_TICKS = 48_000  # a second, on the clock of QuickTime's edit lists: fine enough to place sound to the sample


class VideoTrack:
    """The encoder counts frames, since some can do no more. Its packets are then given the frames' true times."""

    def __init__(
        self,
        output: OutputContainer,
        kind: Container,
        codec: av.Codec,
        signal: PictureFormat,
        written: PictureFormat,
        encoding: Encoding,
    ) -> None:
        self._output, self._signal = output, signal
        self.zero_s = Fraction(0)  # taken off every time
        period = signal.period
        if kind.frame_rates and 1 / period not in kind.frame_rates:
            rate = f"{float(signal.rate):.4g} frames a second"
            raise OptionError(f"{kind.muxer} files need a broadcast rate, such as 25 or 29.97, not {rate}; try .mov")
        self._tick = period if kind.constant_rate else signal.time_base
        self._step = max(round(period / self._tick), 1)
        self._times: dict[int, int] = {}  # in ticks, by frame number, until no packet can need them
        self._count = 0
        self._held: list[av.Packet] = []
        try:
            stream = output.add_stream(codec.name, 1 / period, time_base=period)
        except ValueError:
            choices = " or ".join(kind.video[:2])
            raise OptionError(f"{kind.muxer} files cannot hold {codec.name}; try {choices}") from None
        assert isinstance(stream, av.VideoStream)
        self.stream, context = stream, stream.codec_context
        stream.time_base = self._tick
        configure(context, written, encoding)
        if written.matrix:
            stream.set_display_matrix(written.matrix)
        if kind.muxer == "avi":
            context.max_b_frames = 0  # AVI has no times to put reordered frames back by.
        if kind.is_quicktime:
            ticks = self._tick.denominator
            output.container_options["movie_timescale"] = str(ticks * -(-MOVIE_MIN_TICKS // ticks))
            output.container_options["video_track_timescale"] = str(ticks)
            if codec.canonical_name == "hevc":
                context.codec_tag = "hvc1"  # Apple's players refuse the default, hev1.
        open_encoder(context)
        self._feeder = Feeder(signal, written)

    def write(self, frame: Frame) -> None:
        """Encode a frame."""
        time = round((frame.pts * self._signal.time_base - self.zero_s) / self._tick)
        self._times[self._count] = max(time, self._times[self._count - 1] + 1) if self._count else time
        picture = self._feeder.picture(frame)
        picture.pts, picture.time_base = self._count, self.stream.codec_context.time_base
        self._count += 1
        self._mux()
        self._held = self.stream.encode(picture)  # until the next frame tells how long this one lasts

    def finish(self, last_ticks: int) -> Fraction:
        """Drain the encoder, and return the input's time at the end of the last frame, which lasts `last_ticks`."""
        duration = round(last_ticks * self._signal.time_base / self._tick) or self._step
        end = self._times[self._count] = self._times[self._count - 1] + duration
        self._held += self.stream.encode(None)
        if self._count <= 2:
            for packet in self._held:
                packet.dts = packet.pts  # x265 leaves it unset in a clip too short to reorder.
        self._mux()
        return end * self._tick + self.zero_s

    def _mux(self) -> None:
        times = self._times
        for packet in self._held:
            assert packet.pts is not None
            shown, decoded = packet.pts, packet.pts if packet.dts is None else packet.dts
            packet.time_base, packet.pts, packet.duration = self._tick, times[shown], times[shown + 1] - times[shown]
            packet.dts = times[decoded] if decoded >= 0 else times[0] + decoded * (times[1] - times[0])
            times.pop(decoded - 1, None)
            self._output.mux(packet)
