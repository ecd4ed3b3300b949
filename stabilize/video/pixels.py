"""Between FFmpeg's pictures and the package's planes."""

from fractions import Fraction

import av
import numpy as np
from av.video.format import names as PIXEL_FORMATS
from av.video.reformatter import ColorRange, Interpolation
from numpy.typing import NDArray

from stabilize.core.frames import Frame, Layout, Plane

BT709, UNSPECIFIED, BT470BG, BT601 = 1, 2, 5, 6  # ITU-T H.273's codes, for matrices, primaries and transfers alike
SAMPLINGS = {(1, 1): "444", (2, 1): "422", (2, 2): "420", (1, 2): "440", (4, 1): "411", (4, 4): "410"}
# Without these, FFmpeg's short cuts to RGB round down, repeat chroma samples, and can leave the last columns unwritten.
EXACT = Interpolation.ACCURATE_RND | Interpolation.FULL_CHR_H_INT
MAX_SD = (1279, 576)  # the longer and the shorter side: players take larger untagged video for BT.709


def layout_of(pixel_format: str, width: int, height: int, color_range: int = 0, aspect: Fraction | int = 1) -> Layout:
    """Return the planar layout that holds a pixel format's samples without loss."""
    form = av.VideoFormat(pixel_format, 4, 4)
    alpha = any(part.is_alpha for part in form.components) and not form.has_palette
    gray = len(form.components) == 1 and not form.has_palette
    rgb = form.is_rgb or form.has_palette or len(form.components) == 2  # Grey with alpha has no planar format.
    bits = max(part.bits for part in form.components)
    full = rgb or color_range == ColorRange.JPEG or "yuvj" in pixel_format or (gray and color_range != ColorRange.MPEG)
    layouts = (
        Layout(
            width,
            height,
            family="rgb" if rgb else "gray" if gray else "yuv",
            depth=depth,
            chroma_step=(4 // form.chroma_width(), 4 // form.chroma_height()),
            full_range=full,
            alpha=alpha,
            pixel_aspect=float(aspect),
        )
        for depth in range(min(max(bits, 8), 16), 17)
    )
    return next(layout for layout in layouts if format_of(layout) in PIXEL_FORMATS)


def format_of(layout: Layout) -> str:
    """Return FFmpeg's name for a layout."""
    alpha = "a" * layout.alpha
    stems = {"yuv": f"yuv{alpha}{SAMPLINGS[layout.chroma_step]}p", "rgb": f"gbr{alpha}p", "gray": "gray"}
    return stems[layout.family] + (f"{layout.depth}le" if layout.depth > 8 else "")


def range_of(layout: Layout) -> ColorRange:
    """Return FFmpeg's name for a layout's range."""
    return ColorRange.JPEG if layout.full_range or layout.family == "rgb" else ColorRange.MPEG


def matrix_of(layout: Layout, colorspace: int | None = None) -> int:
    """Return the colour matrix that is stated, or else the one that players would assume."""
    if colorspace and colorspace != UNSPECIFIED:
        return colorspace
    shorter, longer = sorted((layout.width, layout.height))
    return BT709 if longer > MAX_SD[0] or shorter > MAX_SD[1] else BT601


def planes_of(picture: av.VideoFrame, layout: Layout) -> tuple[Plane, ...]:
    """Return views of a picture's planes, which must be in the layout's format. They keep the picture alive."""
    dtype = np.dtype(np.uint8 if layout.depth == 8 else "<u2")
    views = []
    for plane in picture.planes:
        rows = np.ndarray((plane.height, plane.width), dtype, plane, strides=(abs(plane.line_size), dtype.itemsize))  # type: ignore[arg-type]
        views.append(rows if plane.line_size > 0 else rows[::-1].copy())
    return (views[2], views[0], views[1], *views[3:]) if layout.family == "rgb" else tuple(views)


def blank_picture(layout: Layout, colorspace: int | None = None) -> av.VideoFrame:
    """Return an unfilled picture. Without a colour matrix it gets the one that players would assume."""
    picture = av.VideoFrame(layout.width, layout.height, format_of(layout))
    picture.color_range = range_of(layout)
    if layout.family == "yuv":
        picture.colorspace = matrix_of(layout, colorspace)
    return picture


def filled(picture: av.VideoFrame, planes: tuple[Plane, ...], layout: Layout) -> av.VideoFrame:
    """Copy planes into a picture, and return it."""
    picture.make_writable()
    for target, plane in zip(planes_of(picture, layout), planes, strict=True):
        np.copyto(target, plane)
    return picture


def to_rgb(
    frame: Frame, layout: Layout, *, size: tuple[int, int] | None = None, colorspace: int | None = None
) -> NDArray[np.uint8]:
    """Return a frame as stored, (height, width, 3), averaged to `size` (width, height) if given."""
    picture = filled(blank_picture(layout, colorspace), frame.planes, layout)
    width, height = size or (layout.width, layout.height)
    planar = picture.reformat(
        width, height, "gbrp", interpolation=Interpolation.AREA | EXACT, dst_color_range="JPEG", threads=1
    )
    return np.asarray(planar.to_ndarray(format="rgb24", threads=1), np.uint8, order="C")


def from_rgb(array: NDArray[np.uint8], layout: Layout) -> tuple[Plane, ...]:
    """Return the planes of a (height, width, 3) picture: the inverse of `to_rgb`."""
    picture = av.VideoFrame.from_ndarray(np.ascontiguousarray(array), "rgb24")
    picture.colorspace = blank_picture(layout).colorspace
    converted = picture.reformat(
        layout.width, layout.height, format_of(layout), dst_color_range=range_of(layout), threads=1
    )
    return planes_of(converted, layout)
