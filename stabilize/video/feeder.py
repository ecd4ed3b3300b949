"""Choosing the form of the pictures that an encoder gets, and turning frames into it."""

from dataclasses import replace
from fractions import Fraction

import av
import av.filter
from av.video.reformatter import ColorRange, Colorspace, Interpolation, VideoReformatter

from stabilize.core.frames import Frame, Layout
from stabilize.video.picture_format import PictureFormat
from stabilize.video.pixels import (
    BT601,
    BT709,
    EXACT,
    UNSPECIFIED,
    blank_picture,
    filled,
    format_of,
    layout_of,
    planes_of,
    range_of,
)

EVEN_ONLY = ("h264", "hevc")  # cannot crop to part of a chroma sample
DELIVERY = (*EVEN_ONLY, "vp9", "av1")  # play everywhere only as 4:2:0, so that is what RGB pictures become
LIMITED_ONLY = ("prores", "dnxhd", "cfhd", "mpeg1video", "mpeg2video", "mpeg4", "wmv2", "vp8")  # no flag for full range
# ProRes has one code each for BT.601's matrix and for BT.709's curve, where other codecs have several.
PRORES_MATRICES = {1: 1, 5: 6, 6: 6, 9: 9}
PRORES_TRANSFERS = {1: 1, 6: 1, 14: 1, 15: 1, 16: 16, 18: 18}
SWSCALE_MATRICES = {BT709: Colorspace.ITU709, BT601: Colorspace.ITU601}
DEEP_BITS = 10  # a video with this many shows no bands, so more are not missed


def pixel_format_for(codec: av.Codec, signal: PictureFormat) -> str:
    """Return the encoder's pixel format that loses least of the signal's, and adds least to it."""
    own = wanted = signal.layout
    offered = {
        form.name: layout_of(form.name, own.width, own.height)
        for form in codec.video_formats or ()
        if form.components and not form.has_palette and "yuvj" not in form.name and form.components[0].bits <= 16
    }
    if own.family == "rgb" and codec.canonical_name in DELIVERY and signal.codec != codec.canonical_name:
        wanted = replace(own, family="yuv", chroma_step=(2, 2), depth=min(own.depth, DEEP_BITS), alpha=False)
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
            found.alpha != (wanted.alpha and codec.canonical_name not in EVEN_ONLY),
            found.family != wanted.family,
            bits,
            -across * down,
            name != format_of(found),
        )

    return min(offered, key=cost, default=format_of(own))


def tag_colour(context: av.VideoCodecContext, signal: PictureFormat) -> None:
    """Give an encoder the tags of its pictures, which are the input's unless a conversion changes them."""
    context.color_range, context.colorspace = _range_and_matrix(context.codec, signal, context.pix_fmt or "")
    context.color_primaries, context.color_trc = signal.primaries, signal.transfer
    if context.codec.canonical_name == "prores":
        context.color_trc = PRORES_TRANSFERS.get(signal.transfer, UNSPECIFIED)


def _range_and_matrix(codec: av.Codec, signal: PictureFormat, pixel_format: str) -> tuple[int, int]:
    own, family = signal.layout, layout_of(pixel_format, 2, 2).family
    if family == "rgb":
        return ColorRange.JPEG, 0
    matrix = signal.colorspace
    if own.family == "rgb":
        matrix = BT601 if codec.canonical_name == "mjpeg" else BT709
    elif codec.canonical_name == "prores":
        matrix = PRORES_MATRICES.get(matrix, UNSPECIFIED)
    elif matrix == 0:
        matrix = UNSPECIFIED
    if codec.canonical_name == "mjpeg" or (family == "gray" and codec.canonical_name in ("png", "tiff", "dpx")):
        return ColorRange.JPEG, matrix
    if own.family == "rgb" or (own.full_range and codec.canonical_name in LIMITED_ONLY):
        return ColorRange.MPEG, matrix
    return range_of(own) if own.full_range else signal.color_range, matrix


def shortfall(context: av.VideoCodecContext, own: Layout) -> list[str]:
    """Return what an encoder's pictures lack that would be missed."""
    given = layout_of(context.pix_fmt or "", own.width, own.height)
    depth = [f"{own.depth}-bit depth ({context.name} has {given.depth})"]
    return depth * (given.depth < min(own.depth, DEEP_BITS)) + ["transparency"] * (own.alpha and not given.alpha)


class Feeder:
    """Turns frames into the pictures that an open encoder takes."""

    def __init__(self, context: av.VideoCodecContext, signal: PictureFormat, *, upright: bool) -> None:
        self._context, self._signal, self._turns = context, signal, upright and signal.matrix is not None
        own = signal.layout
        shifts_range = own.family != "rgb" and (context.color_range == ColorRange.JPEG) != own.full_range
        self._converts = self._turns or shifts_range or context.pix_fmt != format_of(own)
        self._picture = blank_picture(own, signal.colorspace)  # reused: fresh memory costs more than the copy
        if self._converts and "mjpeg" not in (signal.codec, context.name):
            self._picture = _left_sited(self._picture)
        self._scaler = VideoReformatter()

    def picture(self, frame: Frame) -> av.VideoFrame:
        """Return a frame in the encoder's format. It is valid until the next call."""
        picture, context = filled(self._picture, frame.planes, self._signal.layout), self._context
        picture = self._converted(picture) if self._converts else picture
        # ProRes and PNG take their tags from each picture.
        picture.colorspace, picture.color_primaries = context.colorspace, context.color_primaries
        picture.color_trc = context.color_trc
        return picture

    def _converted(self, picture: av.VideoFrame) -> av.VideoFrame:
        context, from_rgb = self._context, self._signal.layout.family == "rgb"
        return self._scaler.reformat(
            self._turned(picture) if self._turns else picture,
            format=context.pix_fmt,
            dst_colorspace=SWSCALE_MATRICES.get(context.colorspace) if from_rgb else None,
            dst_color_range=context.color_range or ColorRange.MPEG,
            interpolation=Interpolation.BICUBIC | EXACT,
        )

    def _turned(self, picture: av.VideoFrame) -> av.VideoFrame:
        """Turn a picture at full chroma: subsampled chroma sits off centre, and would end on the wrong side."""
        stored, shown = (replace(s.layout, chroma_step=(1, 1)) for s in (self._signal, self._signal.turned()))
        planes = planes_of(picture.reformat(format=format_of(stored), interpolation="BICUBIC"), stored)
        target = _left_sited(blank_picture(shown, picture.colorspace))
        return filled(target, tuple(map(self._signal.upright, planes)), shown)


def _left_sited(picture: av.VideoFrame) -> av.VideoFrame:
    """Return a picture marked as having its chroma where video has it. FFmpeg would assume JPEG's place."""
    graph = av.filter.Graph()
    graph.threads = 1
    source = graph.add_buffer(width=picture.width, height=picture.height, format=picture.format, time_base=Fraction(1))
    graph.link_nodes(source, graph.add("setparams", "chroma_location=left"), graph.add("buffersink")).configure()
    graph.vpush(picture)
    return graph.vpull()
