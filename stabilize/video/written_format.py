"""The form that pictures take in an output: the input's where its codec is kept, and else one that plays widely."""

from dataclasses import replace

import av
from av.video.reformatter import ColorRange

from stabilize.core.frames import Layout
from stabilize.errors import OptionError
from stabilize.options import Encoding
from stabilize.video.containers import Container
from stabilize.video.picture_format import PictureFormat, icc_for
from stabilize.video.pixels import BT470BG, BT601, BT709, UNSPECIFIED, format_of, layout_of, matrix_of
from stabilize.video.profiles import asked_profile

EVEN_ONLY = ("h264", "hevc")  # cannot crop to part of a chroma sample
DELIVERY = (*EVEN_ONLY, "vp9", "av1")  # play everywhere only as 4:2:0
HARDWARE = ("nvenc", "qsv", "amf", "videotoolbox", "v4l2m2m", "mf")  # list more formats than most cards take
LIMITED_ONLY = ("prores", "dnxhd", "cfhd", "mpeg1video", "mpeg2video", "mpeg4", "wmv2", "vp8")  # no flag for full range
STATE_COLOUR = (*DELIVERY, "prores", "mpeg2video", "png")  # in any container
KEEP_MASTERING = ("libx264", "libx265", "libsvtav1")
# ProRes has one code each for BT.601's matrix and for BT.709's curve, where other codecs have several.
PRORES_MATRICES = {1: 1, 5: 6, 6: 6, 9: 9}
PRORES_TRANSFERS = {1: 1, 6: 1, 14: 1, 15: 1, 16: 16, 18: 18}
DEEP_BITS = 10  # the most that players of the delivery codecs take


def written_format(own: PictureFormat, codec: av.Codec, encoding: Encoding, kind: Container) -> PictureFormat:
    """Return what pictures become in a codec and a kind of file. What differs from `own` is converted, or lost."""
    shown = own if kind.rotates else own.turned()
    name, wanted = codec.canonical_name, _wanted(shown, codec)
    pix_fmt, profile = encoding.pix_fmt, None if encoding.profile is None else asked_profile(name, encoding.profile)
    choices = [form for form in pixel_formats(codec) if not profile or form in profile.pixel_formats]
    pixel_format = _asked(codec, pix_fmt) if pix_fmt else _nearest(codec, choices, wanted)
    if profile and pixel_format not in choices:
        raise OptionError(f"the {encoding.profile} profile is {' or '.join(choices)}, not {pix_fmt}")
    layout = layout_of(pixel_format, wanted.width, wanted.height)
    across, down = layout.chroma_step if name in EVEN_ONLY else (1, 1)
    if pix_fmt and _full_range_twin(pixel_format) in pixel_formats(codec):
        wanted = replace(wanted, full_range="yuvj" in pix_fmt)
    layout = replace(
        layout,
        width=layout.width + -layout.width % across,
        height=layout.height + -layout.height % down,
        full_range=_is_full_range(wanted, layout, name, kind),
        pixel_aspect=wanted.pixel_aspect,
    )
    unstated = ColorRange.UNSPECIFIED if shown.color_range == ColorRange.UNSPECIFIED else ColorRange.MPEG
    written = replace(
        shown,
        layout=layout,
        codec=name,
        profile=profile.stated if profile else own.profile if own.codec == name else "",
        pixel_format=pixel_format,
        color_range=ColorRange.JPEG if layout.full_range else ColorRange.MPEG if own.layout.full_range else unstated,
        aspect=None if kind.square_pixels else shown.aspect,
        siting=_siting(own, layout, name, kind),
        icc=icc_for(layout, own.icc) if kind.icc else b"",
        uncarried=(),
    )
    if codec.name not in KEEP_MASTERING and not (name == "png" and kind.icc):
        written = replace(written, mastering=None, light_level=None)
    return _with_colour(written, own, states_colour=name in STATE_COLOUR or kind.states_colour)


def pixel_formats(codec: av.Codec) -> list[str]:
    """Return the pixel formats of an encoder that frames can be given in."""
    forms = codec.video_formats or ()
    return [form.name for form in forms if form.components and not form.has_palette and form.components[0].bits <= 16]


def takes(codec: av.Codec, pix_fmt: str) -> bool:
    """Whether an encoder can write a pixel format. One that lists none takes any."""
    return pix_fmt in pixel_formats(codec) or not codec.video_formats


def depth_of(pix_fmt: str) -> int:
    """Return the bits a sample of a pixel format that the user has named."""
    try:
        return layout_of(pix_fmt, 2, 2).depth
    except ValueError, KeyError:
        raise OptionError(f"unknown pixel format {pix_fmt!r}; try yuv420p, yuv420p10le or yuv422p10le") from None


def is_hardware(codec: av.Codec) -> bool:
    """Whether an encoder runs on a graphics card."""
    return codec.name.rpartition("_")[2] in HARDWARE


def _wanted(own: PictureFormat, codec: av.Codec) -> Layout:
    """Return the layout to aim for, which the encoder may not have."""
    name, layout = codec.canonical_name, own.layout
    if name == "tiff" and layout.family == "yuv":
        return replace(layout, family="rgb", chroma_step=(1, 1))  # Few programs read TIFF's YCbCr.
    if name not in DELIVERY or (name == own.codec and not is_hardware(codec)):
        return layout
    is_deep = layout.depth > 8 and (name != "h264" or (own.is_hdr and not is_hardware(codec)))
    return replace(
        layout,
        family="yuv",
        chroma_step=(2, 2),
        depth=DEEP_BITS if is_deep else 8,
        alpha=layout.alpha and name == "vp9",
        full_range=layout.full_range and layout.family == "yuv" and (name == own.codec or name not in EVEN_ONLY),
    )


def _asked(codec: av.Codec, pix_fmt: str) -> str:
    depth_of(pix_fmt)
    if not takes(codec, pix_fmt):
        raise OptionError(f"{codec.name} cannot write {pix_fmt}; it has {', '.join(pixel_formats(codec))}")
    return pix_fmt.replace("yuvj", "yuv")  # The range is a tag of its own.


def _full_range_twin(pixel_format: str) -> str | None:
    return pixel_format.replace("yuv", "yuvj") if pixel_format.startswith("yuv") else None


def _nearest(codec: av.Codec, choices: list[str], wanted: Layout) -> str:
    """Return the one of an encoder's pixel formats that loses least of a layout, and adds least to it."""

    def cost(name: str) -> tuple[float, ...]:
        found = layout_of(name, wanted.width, wanted.height)
        (across, down), (own_across, own_down) = found.chroma_step, wanted.chroma_step
        bits = min(part.bits for part in av.VideoFormat(name).components)
        return (
            found.family == "gray" and wanted.family != "gray",
            max(wanted.depth - bits, 0),
            wanted.family != "gray" and (across > own_across) + (down > own_down),
            found.alpha != (wanted.alpha and codec.canonical_name not in EVEN_ONLY),
            found.family != wanted.family,
            bits,
            -across * down,
            name != format_of(found),
        )

    return min((name for name in choices if "yuvj" not in name), key=cost, default=format_of(wanted))


def _is_full_range(wanted: Layout, layout: Layout, codec: str, kind: Container) -> bool:
    if layout.family == "rgb" or codec == "mjpeg":
        return True
    if layout.family == "gray":
        return wanted.full_range or wanted.family != "gray" or codec in ("png", "tiff", "dpx")
    states_range = codec in DELIVERY or kind.states_colour or kind.muxer == "yuv4mpegpipe"
    return wanted.full_range and wanted.family != "rgb" and codec not in LIMITED_ONLY and states_range


def _siting(own: PictureFormat, layout: Layout, codec: str, kind: Container) -> str:
    """Return where the chroma samples go: where they were, if the output can say so."""
    if layout.chroma_step == (1, 1):
        return ""
    if codec == "mjpeg":
        return "center"
    is_stated = (codec in EVEN_ONLY and layout.chroma_step == (2, 2)) or kind.states_siting
    is_untouched = layout.chroma_step == own.layout.chroma_step and (kind.rotates or not own.matrix)
    return own.siting if is_untouched and (is_stated or codec == own.codec or not own.siting) else "left"


def _with_colour(written: PictureFormat, own: PictureFormat, *, states_colour: bool) -> PictureFormat:
    """Choose the matrix, the primaries and the curve, so that players show the input's colours."""
    layout, matrix = written.layout, own.colorspace
    if own.is_hdr and layout.depth == 8 < own.layout.depth:  # Its curve would show bands, so the light is mapped.
        written = replace(written, primaries=BT709, transfer=BT709, mastering=None, light_level=None, to_sdr=True)
        matrix = BT709
    if layout.family == "rgb":
        matrix = 0
    elif written.codec == "mjpeg":  # JPEG knows one matrix.
        matrix = matrix if matrix in (BT470BG, BT601) else BT601
    elif written.codec == "dnxhd":  # Its encoder states this one in every frame, whatever the container says.
        matrix = BT709
    elif not states_colour and not written.is_hdr and own.codec != written.codec:
        matrix = matrix_of(layout)
    elif own.layout.family == "rgb":
        matrix = BT709
    elif written.codec == "prores":
        matrix = PRORES_MATRICES.get(matrix, UNSPECIFIED)
    else:
        matrix = matrix or UNSPECIFIED
    if written.codec == "prores":
        written = replace(written, transfer=PRORES_TRANSFERS.get(written.transfer, UNSPECIFIED))
    if not states_colour:
        written = replace(written, primaries=UNSPECIFIED, transfer=UNSPECIFIED)
    return replace(written, colorspace=matrix)
