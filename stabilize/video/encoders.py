"""Choosing an encoder, its pixel format and its settings, so that the output looks like the input."""

import os
from dataclasses import dataclass, replace

import av
from av.video.reformatter import ColorRange, VideoReformatter

from stabilize.errors import OptionError
from stabilize.file_options import Encoding
from stabilize.frames import Frame, Layout
from stabilize.threads import CORES
from stabilize.video.pixels import BT601, BT709, UNSPECIFIED, blank_picture, filled, format_of, layout_of, range_of
from stabilize.video.signal import Signal

ENCODER_THREADS = min(CORES + 1, 16)  # each holds several frames
X26X_PRESETS = (
    "ultrafast",
    "superfast",
    "veryfast",
    "faster",
    "fast",
    "medium",
    "slow",
    "slower",
    "veryslow",
    "placebo",
)
PRORES_PROFILES = {"Proxy": "0", "LT": "1", "Standard": "2", "HQ": "3", "4444": "4", "XQ": "5"}
EVEN_ONLY = ("h264", "hevc")  # cannot crop to part of a chroma sample
LIMITED_ONLY = ("prores", "dnxhd", "cfhd", "mpeg1video", "mpeg2video", "mpeg4", "wmv2", "vp8")  # no flag for full range


@dataclass(frozen=True)
class Tuning:
    """What `--crf` and `--preset` mean to an encoder, and their defaults."""

    crf: float
    crf_range: tuple[int, int]
    preset: str = ""
    presets: tuple[str, ...] = ()
    preset_option: str = "preset"


def _numbers(count: int) -> tuple[str, ...]:
    return tuple(map(str, range(count)))


# benchmarks/encoders.py measures the choices, and docs/files.md gives its figures.
QUANTIZER = Tuning(2, (1, 31))
TUNINGS = {
    "libx264": Tuning(18, (0, 51), "veryfast", X26X_PRESETS),
    "libx264rgb": Tuning(18, (0, 51), "veryfast", X26X_PRESETS),
    "libx265": Tuning(18, (0, 51), "ultrafast", X26X_PRESETS),
    "libvpx-vp9": Tuning(20, (0, 63), "7", _numbers(9), "cpu-used"),
    "libvpx": Tuning(8, (4, 63), "4", _numbers(17), "cpu-used"),
    "libsvtav1": Tuning(22, (1, 63), "10", _numbers(14)),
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


def configure(context: av.VideoCodecContext, signal: Signal, encoding: Encoding) -> None:
    """Set an encoder up for a signal. The caller sets its clock, and opens it."""
    codec, layout = context.codec, signal.layout
    context.width, context.height = layout.width, layout.height
    context.pix_fmt = pixel_format = _pixel_format(codec, signal)
    if signal.aspect:
        context.sample_aspect_ratio = signal.aspect
    context.color_primaries, context.color_trc = signal.primaries, signal.transfer
    context.color_range, context.colorspace = _range_and_matrix(codec, signal, pixel_format)
    if encoding.keyframe_every:
        context.gop_size = encoding.keyframe_every
    context.thread_type, context.thread_count = "AUTO", ENCODER_THREADS
    context.options = _quality(context, signal, encoding) | _particulars(codec, signal, pixel_format)


def keeps_hdr(codec: av.Codec) -> bool:
    """Whether an encoder can be given HDR10's static metadata."""
    return codec.name in ("libx264", "libx265", "libsvtav1")


def _pixel_format(codec: av.Codec, signal: Signal) -> str:
    """Return the encoder's pixel format that loses least of the signal's, and adds least to it."""
    own = wanted = signal.layout
    offered = {
        form.name: layout_of(form.name, own.width, own.height)
        for form in codec.video_formats or ()
        if form.components and not form.has_palette and "yuvj" not in form.name and form.components[0].bits <= 16
    }
    if (
        own.family == "rgb"
        and codec.canonical_name in ("h264", "hevc", "vp9", "av1")
        and signal.codec != codec.canonical_name
    ):
        wanted = replace(
            own, family="yuv", chroma_step=(2, 2), depth=min(own.depth, 10), alpha=False
        )  # what plays everywhere
    if own.chroma_step[0] > 2 and codec.canonical_name in EVEN_ONLY:
        wanted = replace(own, chroma_step=(2, 2))  # DV's 4:1:1 fits in 4:2:2, but few players take that.

    def cost(name: str) -> tuple[float, ...]:
        found: Layout = offered[name]
        (across, down), (own_across, own_down) = found.chroma_step, wanted.chroma_step
        bits = min(part.bits for part in av.VideoFormat(name).components)
        return (
            codec.canonical_name in EVEN_ONLY and bool(own.width % across or own.height % down),
            found.family == "gray" and wanted.family != "gray",
            max(wanted.depth - bits, 0),
            wanted.family != "gray" and (across > own_across) + (down > own_down),
            found.alpha != wanted.alpha,
            found.family != wanted.family,
            bits,
            -across * down,
            name != format_of(found),
        )

    return min(offered, key=cost, default=format_of(own))


def _range_and_matrix(codec: av.Codec, signal: Signal, pixel_format: str) -> tuple[int, int]:
    """Return the tags of the encoded pictures, which are the input's unless a conversion changes them."""
    own, family = signal.layout, layout_of(pixel_format, 2, 2).family
    if family == "rgb":
        return ColorRange.JPEG, 0
    matrix = signal.colorspace
    if own.family == "rgb":
        matrix = BT601 if codec.canonical_name == "mjpeg" else BT709
    elif matrix == 0:
        matrix = UNSPECIFIED
    if codec.canonical_name == "mjpeg" or (family == "gray" and codec.canonical_name in ("png", "tiff", "dpx")):
        return ColorRange.JPEG, matrix
    if own.family == "rgb" or (own.full_range and codec.canonical_name in LIMITED_ONLY):
        return ColorRange.MPEG, matrix
    return range_of(own) if own.full_range else signal.color_range, matrix


def _quality(context: av.VideoCodecContext, signal: Signal, encoding: Encoding) -> dict[str, str]:
    """Return the options that `--crf` and `--preset`, or their defaults, come to."""
    name, crf, preset = context.codec.name, encoding.crf, encoding.preset
    if name not in TUNINGS:
        return _untuned(context, signal, encoding)
    tuning = TUNINGS[name]
    low, high = tuning.crf_range
    crf, preset = tuning.crf if crf is None else crf, preset or tuning.preset
    if not low <= crf <= high:
        raise OptionError(f"crf is {crf:g}; for {name} it must be from {low} to {high}")
    if preset and preset not in tuning.presets:
        raise OptionError(f"preset is {preset!r}; {name} has {', '.join(tuning.presets) or 'none'}")
    if tuning is QUANTIZER:
        return {"qmin": str(round(crf)), "qmax": str(round(crf))}
    return {"crf": f"{crf:g}", tuning.preset_option: preset}


def _untuned(context: av.VideoCodecContext, signal: Signal, encoding: Encoding) -> dict[str, str]:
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


def _particulars(codec: av.Codec, signal: Signal, pixel_format: str) -> dict[str, str]:
    """Return the options that only one encoder needs."""
    full_chroma = "422" not in pixel_format
    if codec.name == "libx264":
        return {"x264-params": ":".join(_hdr10(signal, "mastering-display", "cll"))}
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
    if codec.name == "dnxhd":
        return {"profile": "dnxhr_444" if full_chroma else "dnxhr_hqx" if "10" in pixel_format else "dnxhr_hq"}
    return {}


def _hdr10(signal: Signal, display_key: str, light_key: str, *, whole_units: bool = True) -> list[str]:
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


class Feeder:
    """Turns frames into the pictures that an open encoder takes."""

    def __init__(self, context: av.VideoCodecContext, signal: Signal, *, upright: bool) -> None:
        self._context, self._signal, self._upright = context, signal, upright
        self._layout = signal.turned().layout if upright else signal.layout
        self._picture = blank_picture(self._layout, signal.colorspace)  # reused: fresh memory costs more than the copy
        self._scaler = VideoReformatter()
        own = self._layout
        self._converts = context.pix_fmt != format_of(own) or (context.color_range == ColorRange.JPEG) != own.full_range
        if own.family == "rgb":
            self._converts = context.pix_fmt != format_of(own)

    def picture(self, frame: Frame) -> av.VideoFrame:
        """Return a frame in the encoder's format. It is valid until the next call."""
        planes = tuple(map(self._signal.upright, frame.planes)) if self._upright else frame.planes
        picture, context = filled(self._picture, planes, self._layout), self._context
        if not self._converts:
            return picture
        matrix = {BT709: "ITU709", BT601: "ITU601"}.get(context.colorspace) if self._layout.family == "rgb" else None
        return self._scaler.reformat(
            picture,
            format=context.pix_fmt,
            dst_colorspace=matrix,
            dst_color_range=context.color_range or ColorRange.MPEG,
            interpolation="BICUBIC",
        )
