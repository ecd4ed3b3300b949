"""Choosing an encoder and its settings, so that the output looks like the input."""

import os
from dataclasses import dataclass

import av

from stabilize.core.threads import CORES, at_low_priority
from stabilize.errors import OptionError
from stabilize.options import Encoding
from stabilize.video.images import IMAGE_CODECS
from stabilize.video.picture_format import PictureFormat
from stabilize.video.profiles import PROFILES, asked_profile, codecs_with, profile_option
from stabilize.video.written_format import DELIVERY, depth_of, is_hardware, takes

ENCODER_THREADS = min(CORES + 1, 16)  # each holds several frames; x265 needs fewer, and picks its own
X26X_PRESETS = ("ultrafast", "superfast", "veryfast", "faster", "fast", "medium", "slow", "slower", "veryslow")
X265_MIN_WIDTH, X265_MIN_HEIGHT = 64, 16  # pixels: it takes narrower pictures, and then corrupts its memory
OTHER_NAMES = {"h265": "hevc", "x264": "h264", "x265": "hevc", "dnxhr": "dnxhd"}  # FFmpeg's, for what users type
OTHER_NAMES |= {suffix.lstrip("."): codec for suffix, codec in IMAGE_CODECS.items()}


@dataclass(frozen=True)
class Tuning:
    """What `--crf` and `--preset` mean to an encoder, and their defaults."""

    crf: float
    crf_range: tuple[int, int]
    preset: str = ""
    presets: tuple[str, ...] = ()
    preset_option: str = "preset"
    like_x264: tuple[int, ...] = ()  # for numbered presets: the one that each of x264's names stands for
    halving: float = 0  # the rise in crf that halves the size
    coarsest: int = 0  # the highest crf that is used unasked, to keep a file small


def _numbers(count: int) -> tuple[str, ...]:
    return tuple(map(str, range(count)))


# benchmarks/encoders.py measures the choices, and docs/files.md gives its figures.
QUANTIZER = Tuning(2, (1, 31))
TUNINGS = {
    "libx264": Tuning(18, (0, 51), "veryfast", X26X_PRESETS, halving=5, coarsest=26),
    "libx264rgb": Tuning(18, (0, 51), "veryfast", X26X_PRESETS),
    "libx265": Tuning(15, (0, 51), "ultrafast", X26X_PRESETS, halving=5, coarsest=26),
    "libvpx-vp9": Tuning(
        20, (0, 63), "8", _numbers(9), "cpu-used", (8, 8, 8, 7, 6, 5, 4, 2, 0), halving=11, coarsest=42
    ),
    "libvpx": Tuning(8, (4, 63), "4", _numbers(17), "cpu-used", (16, 8, 4, 3, 2, 1, 0, 0, 0)),
    "libsvtav1": Tuning(
        16, (1, 63), "10", _numbers(14), "preset", (12, 11, 10, 9, 8, 6, 5, 4, 2), halving=10, coarsest=38
    ),
} | dict.fromkeys(("mjpeg", "mpeg4", "mpeg2video", "mpeg1video", "wmv2", "msmpeg4", "flv"), QUANTIZER)
AV1_QUANTIZER_STEPS = 4  # to one of crf, whose range is a quarter as wide
BITS_PER_PIXEL = 0.25  # for encoders that take only a bit rate
PEAK_RATE = 1.5  # times `--bitrate`: the most that a player must keep up with
BUFFER_S = 2  # of `--bitrate`, which it must hold


def find_encoder(name: str) -> av.Codec:
    """Return the video encoder of a name, which may be an encoder's or a codec's."""
    try:
        codec = av.Codec(OTHER_NAMES.get(name, name), "w")
    except ValueError:
        raise OptionError(f"unknown codec {name!r}; try h264, hevc, vp9, av1, prores, dnxhr or ffv1") from None
    if codec.type != "video":
        raise OptionError(f"{name} is not a video codec")
    return codec


def check_encoding(encoding: Encoding) -> None:
    """Raise OptionError for settings that fit no clip, so that a batch says so once."""
    codec = find_encoder(encoding.codec) if encoding.codec else None
    if encoding.pix_fmt:
        depth_of(encoding.pix_fmt)
    if encoding.profile is not None:
        asked_profile(codec.canonical_name if codec else codecs_with(encoding.profile)[0], encoding.profile)
    if codec and encoding.bitrate:
        _check_takes_bitrate(codec)


def editing_codecs(encoding: Encoding) -> list[str]:
    """Return those of ProRes and DNxHR that the settings ask for: both, for a profile that both have."""
    if encoding.codec:
        return [name for name in PROFILES if name == find_encoder(encoding.codec).canonical_name]
    return [] if encoding.profile is None else codecs_with(encoding.profile)


def choose_encoder(encoding: Encoding, own: PictureFormat, offered: tuple[str, ...], *, follow: bool) -> av.Codec:
    """Return the encoder asked for, or else the best of a container's `offered` codecs.

    With `follow`, that is the input's own. Otherwise it is the first, or the first for deep pictures.
    """
    layout, pix_fmt = own.layout, encoding.pix_fmt
    is_deep = (depth_of(pix_fmt) if pix_fmt else layout.depth) > 8
    if encoding.profile is not None:
        offered = tuple(name for name in codecs_with(encoding.profile) if name in offered) or offered
    if (encoding.crf, encoding.bitrate, encoding.preset) != (None, None, None):
        follow &= own.codec in DELIVERY  # Those settings are these codecs'; the others would refuse or misread them.
    names = [own.codec] * (follow and not (is_deep and own.codec == "vp9"))  # PyAV's VP9 encoder has 8 bits.
    if is_deep and not (layout.alpha and offered[0] == "vp9" and not own.is_hdr):  # Neither has transparency.
        names += ["hevc", "av1"]
    fits_x265 = layout.width >= X265_MIN_WIDTH and layout.height >= X265_MIN_HEIGHT
    names = [name for name in names if name in offered and (name != "hevc" or fits_x265)]
    codecs = [_encoder_for(name, own, pix_fmt) for name in ([encoding.codec] if encoding.codec else [*names, *offered])]
    return next((codec for codec in codecs if not pix_fmt or takes(codec, pix_fmt)), codecs[0])


def _encoder_for(name: str, own: PictureFormat, pix_fmt: str | None) -> av.Codec:
    """Return an encoder by its name or its codec's, where a codec has one for each kind of picture."""
    is_rgb = av.VideoFormat(pix_fmt).is_rgb if pix_fmt else own.codec == "h264" and own.layout.family == "rgb"
    if name == "h264" and is_rgb:
        return find_encoder("libx264rgb")
    return find_encoder("prores_ks" if name == "prores" and own.layout.width % 2 else name)  # slower, but any size


def configure(context: av.VideoCodecContext, written: PictureFormat, encoding: Encoding) -> None:
    """Set an encoder up for pictures of a written format. The caller sets its clock, and opens it."""
    codec = context.codec
    context.width, context.height, context.pix_fmt = written.layout.width, written.layout.height, written.pixel_format
    if written.aspect:
        context.sample_aspect_ratio = written.aspect
    context.color_range, context.colorspace = written.color_range, written.colorspace
    context.color_primaries, context.color_trc = written.primaries, written.transfer
    if encoding.keyframe_every:
        context.gop_size = encoding.keyframe_every
    context.thread_type, context.thread_count = "AUTO", 0 if codec.name == "libx265" else ENCODER_THREADS
    siting = {"chroma_sample_location": written.siting} if written.siting else {}
    context.options = {**siting, **_quality(context, written, encoding), **_particulars(codec, written)}


def new_encoder(codec: av.Codec, written: PictureFormat, encoding: Encoding, *, threads: bool) -> av.VideoCodecContext:
    """Return an open encoder that belongs to no container."""
    context = av.CodecContext.create(codec)
    assert isinstance(context, av.VideoCodecContext)
    configure(context, written, encoding)
    context.time_base, context.framerate = written.period, 1 / written.period
    if not threads:
        context.thread_count = 1
    open_encoder(context)
    return context


def open_encoder(context: av.VideoCodecContext) -> None:
    """Open an encoder, or say what it refused."""
    if context.name == "libx265" and context.width < X265_MIN_WIDTH:
        raise OptionError(f"libx265 needs pictures at least {X265_MIN_WIDTH} wide; try another --codec")
    try:
        at_low_priority(context.open)  # Its threads would otherwise pre-empt one that holds the GIL, and stall all.
    except av.FFmpegError as error:
        picture = f"{context.width}x{context.height} {context.pix_fmt}"
        raise OptionError(
            f"{context.name} cannot encode {picture} here ({error.strerror}); try another --codec"
        ) from error


def _quality(context: av.VideoCodecContext, written: PictureFormat, encoding: Encoding) -> dict[str, str]:
    """Return the options that `--crf` or `--bitrate` and `--preset`, or their defaults, come to."""
    name, crf, preset = context.codec.name, encoding.crf, encoding.preset
    if encoding.bitrate:
        _check_takes_bitrate(context.codec)
    if name not in TUNINGS:
        return _untuned(context, written, encoding)
    tuning = TUNINGS[name]
    low, high = tuning.crf_range
    crf, preset = tuning.crf if crf is None else crf, preset or tuning.preset
    if not low <= crf <= high:
        raise OptionError(f"crf is {crf:g}; for {name} it must be from {low} to {high}")
    preset = dict(zip(X26X_PRESETS, map(str, tuning.like_x264), strict=False)).get(preset, preset)
    if preset and preset not in tuning.presets:
        choices = ", ".join(tuning.presets + X26X_PRESETS * bool(tuning.like_x264)) or "none"
        raise OptionError(f"preset is {preset!r}; {name} has {choices}")
    speed = {tuning.preset_option: preset} if preset else {}
    if encoding.bitrate:
        context.bit_rate = round(encoding.bitrate)
        return speed | (_peak_limit(encoding.bitrate) if name.startswith("libx26") else {})
    if tuning is QUANTIZER:
        return {"qmin": str(round(crf)), "qmax": str(round(crf))}
    ceiling = {"b": "1G"} if name == "libvpx" else {}  # Its crf works only under one.
    return {"crf": f"{crf:g}"} | speed | ceiling


def _check_takes_bitrate(codec: av.Codec) -> None:
    if (codec.name not in TUNINGS and not is_hardware(codec)) or codec.name == "mjpeg":  # It overshoots threefold.
        instead = "--profile sets its size" if codec.canonical_name in PROFILES else "try --codec h264"
        raise OptionError(f"{codec.name} takes no bitrate; {instead}")


def _peak_limit(bitrate: float) -> dict[str, str]:
    return {"maxrate": str(round(PEAK_RATE * bitrate)), "bufsize": str(round(BUFFER_S * bitrate))}


def _untuned(context: av.VideoCodecContext, written: PictureFormat, encoding: Encoding) -> dict[str, str]:
    options = {}
    if encoding.crf is None:
        context.bit_rate = round(encoding.bitrate or BITS_PER_PIXEL * context.width * context.height * written.rate)
    else:
        context.bit_rate, options = 0, _hardware_quality(context.codec, round(encoding.crf))
    if encoding.preset is not None:
        if all(option.name != "preset" for option in context.supported_options.private):
            raise OptionError(f"{context.name} takes no preset")
        options["preset"] = encoding.preset
    return options


def _hardware_quality(codec: av.Codec, crf: int) -> dict[str, str]:
    """Return the options for constant quality. Each maker's encoder ignores its level in any other mode."""
    match codec.name.split("_"):
        case [_, "nvenc"]:
            return {"rc": "vbr", "cq": str(crf)}
        case [_, "qsv"]:
            return {"global_quality": str(crf)}
        case [name, "amf"]:
            level = str(crf * AV1_QUANTIZER_STEPS if name == "av1" else crf)
            return {"rc": "cqp", "qp_i": level, "qp_p": level} | ({} if name == "hevc" else {"qp_b": level})
    raise OptionError(f"{codec.name} takes no crf")


def _particulars(codec: av.Codec, written: PictureFormat) -> dict[str, str]:
    """Return the options that only one encoder needs."""
    if codec.name == "libx264":
        lean = ["sync-lookahead=0"] if written.layout.depth > 8 else []  # holds fewer frames: under 1 GB at 1080p
        return {"x264-params": ":".join(lean + _hdr10(written, "mastering-display", "cll"))}
    if codec.name == "libx265":
        return {"x265-params": ":".join(["log-level=none", *_hdr10(written, "master-display", "max-cll")])}
    if codec.name == "libsvtav1":
        os.environ.setdefault("SVT_LOG", "0")  # It prints its settings otherwise.
        return {"svtav1-params": ":".join(_hdr10(written, "mastering-display", "content-light", whole_units=False))}
    if codec.name == "libvpx-vp9":
        return {"deadline": "realtime", "row-mt": "1"}
    if codec.name == "libvpx" and written.layout.alpha:
        return {"auto-alt-ref": "0"}
    if codec.name == "tiff":
        return {"compression_algo": "raw"}  # which every program reads, and ImageJ needs in a stack
    if codec.canonical_name in PROFILES:
        return {"profile": profile_option(codec.canonical_name, written.profile, written.pixel_format)}
    if codec.name == "mpeg2video":
        return {"strict": "experimental"}  # Else it takes eight rates alone.
    if codec.name == "png":
        return {"compression_level": "1"}  # five times as fast as the default, and 7% larger
    if codec.name == "ffv1":
        return {"level": "3", "slicecrc": "1"}  # The archives' version, which also encodes in threads.
    return {}


def _hdr10(written: PictureFormat, display_key: str, light_key: str, *, whole_units: bool = True) -> list[str]:
    """Return HDR10's static metadata as an encoder's parameters."""
    found = []
    if display := written.mastering:
        xy_unit, nit_unit, form = (50_000, 10_000, ".0f") if whole_units else (1, 1, ".5f")
        rx, ry, gx, gy, bx, by, wx, wy = (format(value * xy_unit, form) for value in display.points)
        high, low = (format(nits * nit_unit, form) for nits in (display.max_nits, display.min_nits))
        found.append(f"{display_key}=G({gx},{gy})B({bx},{by})R({rx},{ry})WP({wx},{wy})L({high},{low})")
    if written.light_level:
        found.append(f"{light_key}={written.light_level[0]},{written.light_level[1]}")
    return found
