"""Turning frames into the pictures that an encoder takes."""

from dataclasses import replace

import av
import numpy as np

from stabilize.core.frames import Frame, Layout, Plane
from stabilize.video.filters import chain_for
from stabilize.video.picture_format import PictureFormat
from stabilize.video.pixels import (
    BT470BG,
    BT601,
    BT709,
    blank_picture,
    filled,
    format_of,
    matrix_of,
    planes_of,
    range_of,
)

# As `pixels.EXACT`, and with chroma averaged from every pixel of RGB.
SCALER_FLAGS = "bicubic+accurate_rnd+full_chroma_int+full_chroma_inp"


class Feeder:
    """Turns, pads and converts frames from their own format to the one that is written."""

    def __init__(self, own: PictureFormat, written: PictureFormat) -> None:
        self._own, self._full_chroma = own, None
        if own.matrix and not written.matrix:  # Subsampled chroma sits off centre, and would end on the wrong side.
            full = replace(own, layout=replace(own.layout, chroma_step=(1, 1)), pixel_format="")
            self._full_chroma, own = _Converter(own, full), full.turned()
        self._layout = replace(own.layout, width=written.layout.width, height=written.layout.height)
        self._pads = self._layout != own.layout
        self._converter = _Converter(replace(own, layout=self._layout), written)

    def picture(self, frame: Frame) -> av.VideoFrame:
        """Return a frame in the encoder's format. It is valid until the next call."""
        planes = frame.planes
        if self._full_chroma:
            planes = tuple(map(self._own.upright, planes_of(self._full_chroma.picture(planes), self._own.layout)))
        return self._converter.picture(_padded(planes, self._layout) if self._pads else planes)


class _Converter:
    """Between two formats of one size."""

    def __init__(self, own: PictureFormat, written: PictureFormat) -> None:
        self._layout, self._written = own.layout, written
        self._picture = blank_picture(own.layout, own.colorspace)  # reused: fresh memory costs more than the copy
        pixel_format = written.pixel_format or format_of(written.layout)
        before, after = _scaler_options(own), _scaler_options(written)

        def differs(key: str) -> bool:
            return key in before and key in after and before[key] != after[key]

        if written.to_sdr:
            before |= {"primaries": own.primaries, "transfer": own.transfer}
            after |= {"primaries": BT709, "transfer": BT709}
        filters = [_scale(before, after)]
        is_same_sampling = own.layout.chroma_step == written.layout.chroma_step
        # By itself FFmpeg rounds down by up to four levels between two matrices, and does not move chroma alone.
        if not written.to_sdr and (differs("color_matrix") or (differs("chroma_loc") and is_same_sampling)):
            filters = [_scale(before, {}), f"format=gbr{'a' * own.layout.alpha}p16le", _scale({}, after)]
        is_same = (format_of(own.layout), before) == (pixel_format, after)
        self._graph = None if is_same else chain_for(self._picture, *filters, f"format={pixel_format}")

    def picture(self, planes: tuple[Plane, ...]) -> av.VideoFrame:
        picture, written = filled(self._picture, planes, self._layout), self._written
        if self._graph:
            self._graph.vpush(picture)
            picture = self._graph.vpull()
        # ProRes and PNG take their tags from each picture.
        picture.colorspace, picture.color_primaries = written.colorspace, written.primaries
        picture.color_trc = written.transfer
        return picture


def _scale(before: dict[str, int | str], after: dict[str, int | str]) -> str:
    sides = [f"in_{key}={value}" for key, value in before.items()] + [
        f"out_{key}={value}" for key, value in after.items()
    ]
    return ":".join([f"scale=flags={SCALER_FLAGS}", *sides])


def _scaler_options(form: PictureFormat) -> dict[str, int | str]:
    """Return how samples are to be read, with what players assume where nothing is stated."""
    options: dict[str, int | str] = {"range": int(range_of(form.layout))}
    if form.layout.family == "yuv":
        matrix = matrix_of(form.layout, form.colorspace)
        options["color_matrix"] = BT470BG if matrix == BT601 else matrix  # two codes for one matrix
    if form.layout.chroma_step != (1, 1):
        options["chroma_loc"] = form.siting or "left"
    return options


def _padded(planes: tuple[Plane, ...], layout: Layout) -> tuple[Plane, ...]:
    """Repeat the last column and row up to the layout's size."""
    shapes = ((-(-layout.height // down), -(-layout.width // across)) for across, down in layout.steps)
    return tuple(
        np.pad(plane, ((0, rows - plane.shape[0]), (0, columns - plane.shape[1])), "edge")
        for plane, (rows, columns) in zip(planes, shapes, strict=True)
    )
