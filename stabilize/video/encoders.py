"""Choosing an encoder, its pixel format and its settings, so that the output looks like the input."""

import os
from dataclasses import dataclass

import av

from stabilize.core.threads import CORES, at_low_priority
from stabilize.errors import OptionError
from stabilize.options import Encoding
from stabilize.video.feeder import DELIVERY, pixel_format_for, tag_colour
from stabilize.video.picture_format import PictureFormat

ENCODER_THREADS = min(CORES + 1, 16)  # each holds several frames; x265 needs fewer, and picks its own
X26X_PRESETS = ("ultrafast", "superfast", "veryfast", "faster", "fast", "medium", "slow", "slower", "veryslow")
X265_MIN_WIDTH = 64  # pixels: it takes narrower pictures, and then corrupts its memory
PRORES_PROFILES = {"Proxy": "0", "LT": "1", "Standard": "2", "HQ": "3", "4444": "4", "XQ": "5"}


@dataclass(frozen=True)
class Tuning:
    """What `--crf` and `--preset` mean to an encoder, and their defaults."""

    crf: float
    crf_range: tuple[int, int]
    preset: str = ""
    presets: tuple[str, ...] = ()
    preset_option: str = "preset"
    like_x264: tuple[int, ...] = ()  # for numbered presets: the one that each of x264's names stands for


def _numbers(count: int) -> tuple[str, ...]:
    return tuple(map(str, range(count)))


# benchmarks/encoders.py measures the choices, and docs/files.md gives its figures.
QUANTIZER = Tuning(2, (1, 31))
TUNINGS = {
    "libx264": Tuning(18, (0, 51), "veryfast", X26X_PRESETS),
    "libx264rgb": Tuning(18, (0, 51), "veryfast", X26X_PRESETS),
    "libx265": Tuning(15, (0, 51), "ultrafast", X26X_PRESETS),
    "libvpx-vp9": Tuning(20, (0, 63), "8", _numbers(9), "cpu-used", (8, 8, 8, 7, 6, 5, 4, 2, 0)),
    "libvpx": Tuning(8, (4, 63), "4", _numbers(17), "cpu-used", (16, 8, 4, 3, 2, 1, 0, 0, 0)),
    "libsvtav1": Tuning(16, (1, 63), "10", _numbers(14), "preset", (12, 11, 10, 9, 8, 6, 5, 4, 2)),
} | dict.fromkeys(("mjpeg", "mpeg4", "mpeg2video", "mpeg1video", "wmv2", "msmpeg4", "flv"), QUANTIZER)
HARDWARE_QUALITY = {"nvenc": "cq", "qsv": "global_quality", "amf": "qvbr_quality_level"}
BITS_PER_PIXEL = 0.25  # for encoders that take only a bit rate


def find_encoder(name: str) -> av.Codec:
    """Return the video encoder of a name, which may be an encoder's or a codec's."""
    try:
        codec = av.Codec({"h265": "hevc", "x264": "h264", "x265": "hevc"}.get(name, name), "w")
    except ValueError:
        raise OptionError(f"unknown codec {name!r}; try h264, hevc, vp9, av1, prores or ffv1") from None
    if codec.type != "video":
        raise OptionError(f"{name} is not a video codec")
    return codec


def choose_encoder(encoding: Encoding, signal: PictureFormat, offered: tuple[str, ...]) -> av.Codec:
    """Return the encoder asked for; or else the signal's own, if it is among those `offered`; or else their first."""
    layout = signal.layout
    # Where the web's codecs are not at home, as in MP4, their 10 bits play best as HEVC.
    own = "hevc" if signal.codec in {"vp9", "av1"} - set(offered) and layout.depth > 8 else signal.codec
    follows = own in offered and (own != "hevc" or layout.width >= X265_MIN_WIDTH)
    if encoding.crf is not None or encoding.preset is not None:
        follows &= own in DELIVERY  # Those settings are these codecs'; the others would refuse or misread them.
    name = encoding.codec or (own if follows else offered[0])
    if name == signal.codec == "h264" and layout.family == "rgb":
        name = "libx264rgb"
    if name == "prores" and layout.width % 2:
        name = "prores_ks"  # slower, but it takes any size
    return find_encoder(name)


def configure(context: av.VideoCodecContext, signal: PictureFormat, encoding: Encoding) -> None:
    """Set an encoder up for a signal. The caller sets its clock, and opens it."""
    codec, layout = context.codec, signal.layout
    context.width, context.height = layout.width, layout.height
    context.pix_fmt = pixel_format = pixel_format_for(codec, signal)
    if signal.aspect:
        context.sample_aspect_ratio = signal.aspect
    tag_colour(context, signal)
    if encoding.keyframe_every:
        context.gop_size = encoding.keyframe_every
    context.thread_type, context.thread_count = "AUTO", 0 if codec.name == "libx265" else ENCODER_THREADS
    context.options = _quality(context, signal, encoding) | _particulars(codec, signal, pixel_format)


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
    if "preset" in context.options:
        raise OptionError(f"{context.name} takes no preset")


def keeps_hdr(codec: av.Codec) -> bool:
    """Whether an encoder can be given HDR10's static metadata."""
    return codec.name in ("libx264", "libx265", "libsvtav1")


def _quality(context: av.VideoCodecContext, signal: PictureFormat, encoding: Encoding) -> dict[str, str]:
    """Return the options that `--crf` and `--preset`, or their defaults, come to."""
    name, crf, preset = context.codec.name, encoding.crf, encoding.preset
    if name not in TUNINGS:
        return _untuned(context, signal, encoding)
    tuning = TUNINGS[name]
    low, high = tuning.crf_range
    crf, preset = tuning.crf if crf is None else crf, preset or tuning.preset
    if not low <= crf <= high:
        raise OptionError(f"crf is {crf:g}; for {name} it must be from {low} to {high}")
    preset = dict(zip(X26X_PRESETS, map(str, tuning.like_x264), strict=False)).get(preset, preset)
    if preset and preset not in tuning.presets:
        choices = ", ".join(tuning.presets + X26X_PRESETS * bool(tuning.like_x264)) or "none"
        raise OptionError(f"preset is {preset!r}; {name} has {choices}")
    if tuning is QUANTIZER:
        return {"qmin": str(round(crf)), "qmax": str(round(crf))}
    return {"crf": f"{crf:g}", tuning.preset_option: preset}


def _untuned(context: av.VideoCodecContext, signal: PictureFormat, encoding: Encoding) -> dict[str, str]:
    name, options = context.codec.name, {}
    quality_option = HARDWARE_QUALITY.get(name.rpartition("_")[2])
    if encoding.crf is None:
        context.bit_rate = round(BITS_PER_PIXEL * context.width * context.height * signal.rate)
    elif quality_option:
        options[quality_option] = str(round(encoding.crf))
    else:
        raise OptionError(f"{name} takes no crf")
    if encoding.preset is not None:
        options["preset"] = encoding.preset
    return options


def _particulars(codec: av.Codec, signal: PictureFormat, pixel_format: str) -> dict[str, str]:
    """Return the options that only one encoder needs."""
    full_chroma = "422" not in pixel_format
    if codec.name == "libx264":
        lean = ["sync-lookahead=0"] if signal.layout.depth > 8 else []  # holds fewer frames: under 1 GB at 1080p
        return {"x264-params": ":".join(lean + _hdr10(signal, "mastering-display", "cll"))}
    if codec.name == "libx265":
        return {"x265-params": ":".join(["log-level=none", *_hdr10(signal, "master-display", "max-cll")])}
    if codec.name == "libsvtav1":
        os.environ.setdefault("SVT_LOG", "0")  # It prints its settings otherwise.
        return {"svtav1-params": ":".join(_hdr10(signal, "mastering-display", "content-light", whole_units=False))}
    if codec.name == "libvpx-vp9":
        return {"deadline": "realtime", "row-mt": "1"}
    if codec.name == "libvpx":
        return {"b": "1G"}  # Its crf works under a ceiling.
    if codec.canonical_name == "prores":
        own = PRORES_PROFILES.get(signal.profile, "3") if signal.codec == "prores" else "3"
        return {"profile": max(own, "4") if full_chroma else min(own, "3")}
    if codec.name == "mpeg2video":
        return {"strict": "experimental"}  # Else it takes eight rates alone.
    if codec.name == "png":
        return {"compression_level": "1"}  # five times as fast as the default, and 7% larger
    if codec.name == "ffv1":
        return {"level": "3", "slicecrc": "1"}  # The archives' version, which also encodes in threads.
    if codec.name == "dnxhd":
        return {"profile": "dnxhr_444" if full_chroma else "dnxhr_hqx" if "10" in pixel_format else "dnxhr_hq"}
    return {}


def _hdr10(signal: PictureFormat, display_key: str, light_key: str, *, whole_units: bool = True) -> list[str]:
    """Return HDR10's static metadata as an encoder's parameters."""
    found = []
    if display := signal.mastering:
        xy_unit, nit_unit, form = (50_000, 10_000, ".0f") if whole_units else (1, 1, ".5f")
        rx, ry, gx, gy, bx, by, wx, wy = (format(value * xy_unit, form) for value in display.points)
        high, low = (format(nits * nit_unit, form) for nits in (display.max_nits, display.min_nits))
        found.append(f"{display_key}=G({gx},{gy})B({bx},{by})R({rx},{ry})WP({wx},{wy})L({high},{low})")
    if signal.light_level:
        found.append(f"{light_key}={signal.light_level[0]},{signal.light_level[1]}")
    return found
