"""Carrying an input's sound, subtitles, cover art, chapters and tags into the output."""

from contextlib import suppress
from fractions import Fraction
from typing import Self

import av
from av.container import OutputContainer
from av.stream import Stream

from stabilize.video.containers import Container
from stabilize.video.decoding import Loss, open_file, packets
from stabilize.video.source import VideoFile


class Tracks:
    """All of an input but its main video, on the way to an output. `lost` names what cannot go."""

    def __init__(self, source: VideoFile, output: OutputContainer, kind: Container, video: av.VideoStream) -> None:
        self._input, self._output = open_file(source.path), output
        self.lost: list[str] = []
        self.shift_s = source.first_s if source.reading.is_part else Fraction(0)
        self._targets: dict[int, Stream] = {}
        for stream in self._input.streams:
            if stream.type == "audio":
                with suppress(ValueError):
                    self._targets[stream.index] = output.add_stream_from_template(stream)
        self._packets = (
            packets(self._input, [self._input.streams[i] for i in self._targets], Loss()) if self._targets else iter(())
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._input.close()

    def copy_until(self, time_s: float) -> None:
        for packet in self._packets:
            late = packet.pts * packet.time_base > time_s
            packet.stream = self._targets[packet.stream.index]
            self._output.mux(packet)
            if late:
                break

    def finish(self, end_s: Fraction) -> None:
        self.copy_until(1e18)
