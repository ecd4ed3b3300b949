"""The kinds of file that can be written, and what each of them holds."""

from dataclasses import dataclass, field, replace
from fractions import Fraction
from pathlib import Path

from stabilize.errors import OutputError
from stabilize.video.pipes import STDOUT

LOSSLESS = ("ffv1", "huffyuv", "ffvhuff", "utvideo")


@dataclass(frozen=True)
class Container:
    """A kind of file."""

    muxer: str
    video: tuple[str, ...]  # an input in one of these codecs stays in it; any other gets the first
    audio: str | None = "aac"  # the encoder for sound that cannot be copied
    copies: tuple[str, ...] | None = None  # the other tracks' codecs, where the muxer would take any without complaint
    text: str | None = None  # the codec for subtitles that cannot be copied
    tags: tuple[str, ...] | None = ()  # the file's tags that it holds; None for any
    sample_rates: tuple[int, ...] = ()  # the only ones that it holds, if it is particular
    frame_rates: tuple[Fraction, ...] = ()  # likewise
    rotates: bool = False  # has a display matrix
    square_pixels: bool = False  # has no pixel aspect
    states_colour: bool = False  # has tags for it, whatever the codec
    states_siting: bool = False  # and for the place of chroma samples
    icc: bool = False  # holds a colour profile
    chapters: bool = False
    timecode: bool = False
    constant_rate: bool = False  # counts frames, and holds no times
    free_clock: bool = False  # plays from its first time, whatever that is
    options: dict[str, str] = field(default_factory=dict)

    @property
    def is_quicktime(self) -> bool:
        """Whether this is MOV or one of its offspring."""
        return self.muxer in ("mov", "mp4", "3gp")


MP4 = Container(
    "mp4",
    ("h264", "hevc", "av1"),
    text="mov_text",
    tags=None,
    rotates=True,
    chapters=True,
    timecode=True,
    states_colour=True,
)
MOV = replace(MP4, muxer="mov", video=("h264", "hevc", "prores", "dnxhd", "mjpeg", "png", "qtrle", "cfhd", "v210"))
# Cameras put PCM in MP4 as QuickTime does. The MP4 muxer's own way is so new that many players find no sound.
MP4_WITH_PCM = replace(MOV, options={"brand": "mp42"})
MKV = replace(
    MP4,
    muxer="matroska",
    video=(*MP4.video, "vp9", "prores", "mjpeg", *LOSSLESS),
    audio="flac",
    text="subrip",
    states_siting=True,
    options={"avoid_negative_ts": "disabled"},  # Sound that starts just before zero would delay every frame.
)
# Uncompressed pictures stay so between two programs. Each packet is sent at once.
STREAM = replace(MKV, video=(*MKV.video, "rawvideo"), options=MKV.options | {"flush_packets": "1", "strict": "-1"})
BLU_RAY_CODECS = ("pcm_bluray", "hdmv_pgs_subtitle")  # as AVCHD cameras write sound and the date
BROADCAST_CODECS = ("aac", "aac_latm", "ac3", "eac3", "mp2", "mp3", "dts", "truehd", "opus", "s302m", "dvb_subtitle")
TRANSPORT = Container(
    "mpegts",
    ("h264", "hevc", "mpeg2video"),
    copies=(*BROADCAST_CODECS, *BLU_RAY_CODECS, "klv"),
    free_clock=True,
    options={"mpegts_copyts": "1"},
)
CAMERA_TRANSPORT = replace(TRANSPORT, options=TRANSPORT.options | {"mpegts_m2ts_mode": "1"})  # packets of 192 bytes
PROGRAM = Container(
    "vob", ("mpeg2video",), "ac3", ("mp2", "mp3", "ac3", "dts", "pcm_dvd", "dvd_subtitle"), free_clock=True
)
ASF = Container("asf", ("wmv2",), "wmav2", tags=None)
AVI = Container(
    "avi",
    ("h264", "mpeg4", "mjpeg", *LOSSLESS),
    "pcm_s16le",
    ("pcm_u8", "pcm_s16le", "pcm_s24le", "pcm_s32le", "pcm_alaw", "pcm_mulaw", "mp2", "mp3", "ac3", "aac", "dts"),
    tags=("title", "artist", "comment", "copyright", "date", "genre"),
    constant_rate=True,
)
FILM_RATES = (24, 30, 48, 60, 72, 90, 96, 120)  # a second; each has a twin that is 0.1% slower
BROADCAST_RATES = (*map(Fraction, (25, 50, 75, 100, *FILM_RATES)), *(Fraction(1000 * n, 1001) for n in FILM_RATES))
MXF = Container(
    "mxf",
    ("h264", "mpeg2video", "prores", "dnxhd"),
    "pcm_s24le",
    ("pcm_s16le", "pcm_s24le"),
    tags=None,
    sample_rates=(48_000,),
    frame_rates=BROADCAST_RATES,
    states_colour=True,
    timecode=True,
    constant_rate=True,
)
STACK = Container("tiff", ("tiff",), None, (), icc=True, constant_rate=True)  # a TIFF file with a page for each frame

CONTAINERS = {
    ".mp4": MP4,
    ".m4v": MP4,
    ".mov": MOV,
    ".mkv": MKV,
    ".webm": replace(MKV, muxer="webm", video=("vp9", "av1"), audio="libopus", text="webvtt"),
    ".avi": AVI,
    ".mts": CAMERA_TRANSPORT,
    ".m2ts": CAMERA_TRANSPORT,
    ".ts": TRANSPORT,
    ".mpg": PROGRAM,
    ".mpeg": PROGRAM,
    ".vob": PROGRAM,
    ".3gp": replace(MP4, muxer="3gp", video=("h264",), timecode=False),
    ".mxf": MXF,
    ".flv": Container("flv", ("h264",), tags=None),
    ".wmv": ASF,
    ".asf": ASF,
    ".ivf": Container("ivf", ("vp9", "av1"), None, (), square_pixels=True),
    ".y4m": Container(
        "yuv4mpegpipe",
        ("rawvideo",),
        None,
        (),
        square_pixels=True,
        states_siting=True,
        constant_rate=True,
        options={"strict": "-1"},
    ),
    ".nut": Container("nut", ("h264", "hevc", "rawvideo", *LOSSLESS), "flac", tags=None, chapters=True),
    ".tif": STACK,
    ".tiff": STACK,
}
READ_ONLY = (".dv", ".ogv", ".mod", ".tod", ".m2t", ".m2v", ".3g2", ".qt", ".f4v", ".h264", ".264", ".hevc", ".265")


def container_for(path: Path) -> Container:
    """Return the kind of file that a name asks for."""
    if path == STDOUT:
        return STREAM
    if path.suffix.lower() not in CONTAINERS:
        raise OutputError(
            f"cannot write {path}: unknown extension; use one of {' '.join(CONTAINERS)}, or none for images"
        )
    return CONTAINERS[path.suffix.lower()]
