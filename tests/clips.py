"""Making small video files of every kind, and reading back what a file holds, with PyAV alone."""

import struct
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path

import av
import av.filter
import cv2
import numpy as np
from av.stream import Disposition
from av.subtitles.subtitle import SubtitleSet
from av.video.reformatter import Interpolation

from stabilize.core.threads import at_low_priority

RATE = 25
SAMPLE_RATE = 48_000
MS = Fraction(1, 1000)
QUICK = {
    "libx264": {"preset": "superfast", "crf": "12"},
    "libx265": {"preset": "ultrafast", "x265-params": "log-level=none"},
    "libvpx-vp9": {"deadline": "realtime", "cpu-used": "8", "crf": "10"},
}
EXACT = Interpolation.BICUBIC | Interpolation.ACCURATE_RND | Interpolation.FULL_CHR_H_INT
HDR10 = "master-display=G(13250,34500)B(7500,3000)R(34000,16000)WP(15635,16450)L(10000000,50):max-cll=1000,400"
ASS_HEADER = b"""[Script Info]
ScriptType: v4.00+

[V4+ Styles]
Format: Name, Fontname, Fontsize
Style: Default,Arial,16

[Events]
Format: Layer, Start, End, Style, Name, MarginL, MarginR, MarginV, Effect, Text
"""


def shaken(count: int, size: tuple[int, int] = (64, 48), seed: int = 0, shake_px: int = 3) -> list[np.ndarray]:
    """Return RGB windows onto a textured still, each at a random offset."""
    rng, (width, height) = np.random.default_rng(seed), size
    coarse = rng.integers(30, 226, (height // 6 + 4, width // 6 + 4, 3), np.uint8)
    still = cv2.resize(coarse, (width + 2 * shake_px, height + 2 * shake_px), interpolation=cv2.INTER_CUBIC)
    return [still[y : y + height, x : x + width].copy() for x, y in rng.integers(0, 2 * shake_px + 1, (count, 2))]


def numbered(count: int) -> list[np.ndarray]:
    """Return flat pictures whose brightness `Probe.numbers` reads as 0, 1, 2 and so on, up to 50."""
    return [np.full((48, 64, 3), 5 * (number % 51), np.uint8) for number in range(count)]


def make_clip(
    path: Path,
    pictures: Sequence[np.ndarray | av.VideoFrame] | None = None,
    *,
    codec: str = "libx264",
    pix_fmt: str = "yuv420p",
    times_ms: Sequence[int] | None = None,
    options: dict[str, str] | None = None,  # the encoder's
    setup: Callable[[av.VideoStream], object] = lambda stream: None,
    sound: Sequence[str] = (),
    sound_from_s: float = 0,
    beep_s: float = 0.2,
    subtitles: Sequence[str] = (),
    cues: Sequence[tuple[int, int, str]] = ((40, 160, "Grüße"), (200, 280, "second")),
    chapters: Sequence[tuple[int, int, str]] = (),
    tags: dict[str, str] | None = None,
    extras: Callable[[av.container.OutputContainer], Callable[[], object]] | None = None,
    muxer: str | None = None,
    muxer_options: dict[str, str] | None = None,
) -> Path:
    """Write a clip. Each sound track is silent until `beep_s`. `extras` adds tracks, and returns what fills them."""
    frames = [
        av.VideoFrame.from_ndarray(picture, "rgb24") if isinstance(picture, np.ndarray) else picture
        for picture in (shaken(8) if pictures is None else pictures)
    ]
    times_ms = times_ms or [1000 // RATE * number for number in range(len(frames))]
    path.parent.mkdir(parents=True, exist_ok=True)
    with av.open(f"file:{path}", "w", muxer, container_options=muxer_options) as file:
        file.metadata.update(tags or {})
        file.set_chapters(
            [
                {"id": number, "start": start, "end": end, "time_base": MS, "metadata": {"title": title}}
                for number, (start, end, title) in enumerate(chapters, 1)
            ]
        )
        tick = Fraction(1, RATE) if file.format.name in ("avi", "mxf", "yuv4mpegpipe") else MS
        tick = Fraction(1, RATE) if codec in ("mpeg1video", "mpeg2video") else tick  # They take few rates.
        video = file.add_stream(codec, RATE, QUICK.get(codec, {}) | (options or {}), time_base=tick)
        context = video.codec_context
        context.width, context.height, context.pix_fmt = frames[0].width, frames[0].height, pix_fmt
        context.thread_count = 1
        setup(video)
        sounds = [file.add_stream(name, SAMPLE_RATE) for name in sound]
        texts = [file.add_stream(name, time_base=MS) for name in subtitles]
        for stream, language in zip(sounds + texts, ("eng", "fra", "jpn", "hun", "spa"), strict=False):
            stream.metadata["language"] = language
        for stream in texts:
            stream.codec_context.subtitle_header = ASS_HEADER
        fill = extras(file) if extras else lambda: None
        at_low_priority(file.start_encoding)  # or, under root, SVT-AV1 makes this thread real-time for good
        packets = []
        for frame, time_ms in zip(frames, times_ms, strict=True):
            frame.pts, frame.time_base = time_ms, MS
            packets += video.encode(frame)
        packets += video.encode(None)
        for packet in packets:
            packet.duration = round(Fraction(1, RATE) / tick)
        for stream in sounds:
            packets += _beep(stream, sound_from_s, beep_s, times_ms[-1] / 1000 + 1 / RATE)
        packets += [_cue(stream, *cue) for stream in texts for cue in cues]
        file.mux(sorted(packets, key=lambda packet: packet.dts * packet.time_base) if sound or texts else packets)
        fill()
    return path


def _beep(stream: av.AudioStream, from_s: float, beep_s: float, end_s: float) -> list[av.Packet]:
    first, packets = round(from_s * SAMPLE_RATE), []
    times = np.arange(first, round(end_s * SAMPLE_RATE)) / SAMPLE_RATE
    wave = (0.5 * np.sin(2 * np.pi * 1000 * times) * (times >= beep_s)).astype(np.float32)
    for offset in range(0, len(wave), 1024):
        frame = av.AudioFrame.from_ndarray(np.stack([wave[offset : offset + 1024]] * 2), "fltp", "stereo")
        frame.sample_rate, frame.time_base, frame.pts = SAMPLE_RATE, Fraction(1, SAMPLE_RATE), first + offset
        packets += stream.encode(frame)
    return packets + stream.encode(None)


def _cue(stream: av.stream.Stream, start_ms: int, end_ms: int, text: str) -> av.Packet:
    cue = SubtitleSet.create(f"0,0,Default,,0,0,0,,{text}".encode(), 0, end_ms - start_ms, start_ms)
    packet = stream.codec_context.encode_subtitle(cue)
    packet.stream, packet.time_base = stream, MS
    return packet


def colour(primaries: int, transfer: int, matrix: int, levels: int = 1) -> Callable[[av.VideoStream], None]:
    """For `setup`: colour tags."""

    def setup(stream):
        context = stream.codec_context
        context.color_primaries, context.color_trc, context.colorspace = primaries, transfer, matrix
        context.color_range = levels

    return setup


def hdr10_clip(path: Path) -> Path:
    """Write 10-bit HEVC with HDR10's tags and static metadata."""
    options = {"x265-params": f"log-level=none:{HDR10}"}
    return make_clip(
        path, shaken(3, (64, 64)), codec="libx265", pix_fmt="yuv420p10le", options=options, setup=colour(9, 16, 9)
    )


def difference(first, second) -> float:
    """Return the mean absolute difference of two pictures or clips."""
    return np.abs(np.asarray(first, float) - second).mean()


def with_units(source: Path, path: Path, *, before: bytes = b"", after: bytes = b"") -> Path:
    """Copy an MP4 of H.264 or HEVC, with one more NAL unit before or after each picture."""
    before, after = (unit and len(unit).to_bytes(4) + unit for unit in (before, after))
    with av.open(source) as old_file, av.open(path, "w") as file:
        stream = file.add_stream_from_template(old_file.streams.video[0])
        for old in filter(lambda packet: packet.size, old_file.demux()):
            new = av.Packet(before + bytes(old) + after)
            new.pts, new.dts, new.time_base, new.duration = old.pts, old.dts, old.time_base, old.duration
            new.stream, new.is_keyframe = stream, old.is_keyframe
            file.mux(new)
    return path


def box(name: bytes, *parts: bytes) -> bytes:
    """Return a QuickTime box."""
    return (8 + sum(map(len, parts))).to_bytes(4) + name + b"".join(parts)


def find_boxes(data: bytes, path: str, start: int = 0, end: int | None = None) -> list[list[tuple[int, int]]]:
    """Return, for each QuickTime box at a path, where it and each of its parents start and end, outermost first."""
    name, _, rest = path.partition("/")
    found = []
    while start < (end or len(data)):
        stop = start + int.from_bytes(data[start : start + 4])
        if data[start + 4 : start + 8] == name.encode("latin-1"):
            inner = find_boxes(data, rest, start + 8 + 8 * (name == "stsd"), stop) if rest else [[]]
            found += [[(start, stop), *chain] for chain in inner]
        start = stop
    return found


def box_bodies(file: Path, path: str) -> list[bytes]:
    """Return the body of each QuickTime box at a path."""
    data = file.read_bytes()
    return [data[chain[-1][0] + 8 : chain[-1][1]] for chain in find_boxes(data, path)]


def with_box(file: Path, parent: str, name: bytes, body: bytes, *, number: int = 0, alone: bool = False) -> Path:
    """Add a box to a QuickTime file whose index is at its end: within the parent of that `number`, or `alone` in it."""
    data = bytearray(file.read_bytes())
    chain = find_boxes(data, parent)[number]
    start, end = chain[-1]
    start = start + 8 if alone else end
    data[start:end] = box(name, body)
    for first, last in chain:
        data[first : first + 4] = (last - first + len(body) + 8 - (end - start)).to_bytes(4)
    file.write_bytes(data)
    return file


def cover_art(file: av.container.OutputContainer) -> Callable[[], object]:
    """For `extras`: a PNG cover."""
    stream = file.add_stream("png", 1, width=16, height=16, pix_fmt="rgb24")
    stream.disposition = Disposition.attached_pic
    return lambda: file.mux(
        stream.encode(av.VideoFrame.from_ndarray(shaken(1, (16, 16))[0], "rgb24")) + stream.encode()
    )


@dataclass
class Probe:
    """What a file holds. Lists of tracks are by type: `video`, `audio`, `subtitle`, `data`."""

    frames: list[av.VideoFrame]
    times: list[float]
    codec: str
    codec_tag: str
    aspect: Fraction | None
    tags: dict[str, str]
    chapters: list[tuple[float, float, str]]
    codecs: dict[str, list[str | None]]
    track_tags: dict[str, list[dict[str, str]]]
    payloads: dict[str, list[list[bytes]]]
    beeps: list[float]  # when each sound track first gets loud
    sound_ends: list[float]
    cues: list[list[tuple[float, float, str]]]

    @property
    def rgb(self) -> np.ndarray:
        return np.array([frame.to_ndarray(format="rgb24", interpolation=EXACT) for frame in self.frames])

    @property
    def numbers(self) -> list[int]:
        return [round(picture.mean() / 5) for picture in self.rgb]

    @property
    def side_data(self) -> dict[str, bytes]:
        return {data.type.name: bytes(data) for data in self.frames[0].side_data.values()}

    @property
    def matrix(self) -> tuple[int, ...] | None:
        data = self.side_data.get("DISPLAYMATRIX")
        return data and struct.unpack("9i", data)


def probe(path: Path) -> Probe:
    """Read a whole file."""
    with av.open(f"file:{path}") as file:
        main = next(stream for stream in file.streams.video if not stream.disposition & Disposition.attached_pic)
        main.codec_context.thread_count = 1
        packets = {stream.index: [] for stream in file.streams}
        for packet in file.demux():
            packets[packet.stream.index].append(packet)
        frames = [frame for packet in packets[main.index] for frame in packet.decode()]
        sounds = [[frame for packet in packets[s.index] for frame in packet.decode()] for s in file.streams.audio]

        def by_type(value):
            kinds = ("video", "audio", "subtitle", "data")
            return {kind: [value(stream) for stream in file.streams if stream.type == kind] for kind in kinds}

        return Probe(
            frames=frames,
            # FFmpeg makes up times for AVI, which only counts frames.
            times=[n / RATE if file.format.name == "avi" else frame.time for n, frame in enumerate(frames)],
            codec=main.codec_context.codec.canonical_name,
            codec_tag=main.codec_context.codec_tag,
            aspect=main.sample_aspect_ratio,
            tags={key.lower(): value for key, value in file.metadata.items()},
            chapters=[
                (float(c["start"] * c["time_base"]), float(c["end"] * c["time_base"]), c["metadata"]["title"])
                for c in file.chapters()
            ],
            codecs=by_type(lambda s: s.codec_context.codec.canonical_name if s.codec_context else s.name),
            track_tags=by_type(lambda s: {key.lower(): value for key, value in s.metadata.items()}),
            payloads=by_type(lambda s: [bytes(packet) for packet in packets[s.index] if packet.size]),
            beeps=[_onset_s(sound) for sound in sounds],
            sound_ends=[sound[-1].time + sound[-1].samples / sound[-1].sample_rate for sound in sounds],
            cues=[_cues(packets[stream.index]) for stream in file.streams.subtitles],
        )


def _onset_s(sound: list[av.AudioFrame]) -> float:
    for frame in sound:
        samples = frame.to_ndarray()
        peak = np.iinfo(samples.dtype).max if samples.dtype.kind == "i" else 1
        loud = np.flatnonzero(np.abs(samples[0] / peak) > 0.25)
        if loud.size:
            return (
                frame.time + loud[0] / (1 if frame.format.is_planar else frame.layout.nb_channels) / frame.sample_rate
            )
    return float("nan")


def _cues(packets: list[av.Packet]) -> list[tuple[float, float, str]]:
    return [
        (round(float(p.pts * p.time_base), 3), round(float((p.pts + p.duration) * p.time_base), 3), text.decode())
        for p in packets
        if p.size
        for cue in p.decode()
        if (text := cue.dialogue)
    ]
