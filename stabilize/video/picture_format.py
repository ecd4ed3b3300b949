"""All that a writer must know of a clip's pictures besides their samples."""

import struct
from dataclasses import dataclass, replace
from fractions import Fraction

import av
import numpy as np

from stabilize.core.frames import Layout, Plane
from stabilize.errors import InputError
from stabilize.video.filters import filtered
from stabilize.video.pixels import UNSPECIFIED, layout_of

# Side data that describes the original pixels, or that no encoder here takes.
UNCARRIED = {
    "DOVI_RPU_BUFFER": "Dolby Vision metadata",
    "DOVI_METADATA": "Dolby Vision metadata",
    "DYNAMIC_HDR_PLUS": "HDR10+ metadata",
    "DYNAMIC_HDR_VIVID": "HDR Vivid metadata",
    "AMBIENT_VIEWING_ENVIRONMENT": "ambient light metadata",
    "A53_CC": "closed captions",
    "ICC_PROFILE": "ICC profile",
}
MAX_RATE_TERM = 65535  # MPEG-4 stores a rate in 16 bits
HDR_TRANSFERS = (16, 18)  # PQ and HLG
FLAT_PROJECTION = 4  # of AVSphericalProjection; the others are curved
ONE_EYE = (0, 8)  # of AVStereo3DType: flat, and unspecified


@dataclass(frozen=True)
class Mastering:
    """HDR10's description of the display that a clip was graded on."""

    points: tuple[float, ...]  # x and y of red, green, blue and white
    min_nits: float
    max_nits: float


@dataclass(frozen=True, kw_only=True)
class PictureFormat:
    """A clip's shape, clock and colour, as its file states them."""

    layout: Layout
    rate: Fraction  # nominal frames a second
    time_base: Fraction  # seconds to a tick of `Frame.pts`
    codec: str = ""
    profile: str = ""
    aspect: Fraction | None = None
    color_range: int = 0
    colorspace: int = UNSPECIFIED
    primaries: int = UNSPECIFIED
    transfer: int = UNSPECIFIED
    siting: str = ""  # where chroma samples lie, in FFmpeg's words: left, center, topleft
    icc: bytes = b""  # a colour profile
    matrix: tuple[int, ...] | None = None  # the display matrix: rotation and mirroring
    mastering: Mastering | None = None
    light_level: tuple[int, ...] | None = None  # MaxCLL and MaxFALL, in nits
    uncarried: tuple[str, ...] = ()
    pixel_format: str = ""  # in an output: the encoder's own arrangement of the layout
    to_sdr: bool = False  # in an output: HDR light is mapped into BT.709

    @property
    def is_hdr(self) -> bool:
        """Whether the samples follow one of the curves of high dynamic range."""
        return self.transfer in HDR_TRANSFERS

    @property
    def period(self) -> Fraction:
        """The nominal seconds from one frame to the next, in terms that every encoder takes."""
        return (1 / self.rate).limit_denominator(MAX_RATE_TERM)

    @property
    def step(self) -> Fraction:
        """The nominal ticks from one frame to the next."""
        return max(1 / (self.rate * self.time_base), Fraction(1))

    @property
    def sideways(self) -> bool:
        """Whether players swap the width and the height."""
        return self.matrix is not None and abs(self.matrix[1]) > abs(self.matrix[0])

    def upright(self, plane: Plane) -> Plane:
        """Return a view of a plane or picture as players show it."""
        if self.matrix is None:
            return plane
        a, b, _, c, d = self.matrix[:5]
        across, down = (c, b) if self.sideways else (a, d)
        plane = np.swapaxes(plane, 0, 1) if self.sideways else plane
        return plane[:: -1 if down < 0 else 1, :: -1 if across < 0 else 1]

    def turned(self) -> PictureFormat:
        """Return the format of the upright pictures."""
        if not self.sideways:
            return replace(self, matrix=None)
        old = self.layout
        layout = replace(
            old,
            width=old.height,
            height=old.width,
            chroma_step=old.chroma_step[::-1],
            pixel_aspect=1 / old.pixel_aspect,
        )
        return replace(self, layout=layout, aspect=self.aspect and 1 / self.aspect, matrix=None)


def picture_format_of(
    picture: av.VideoFrame, decoder: av.VideoCodecContext, aspect: Fraction, rate: Fraction, time_base: Fraction
) -> PictureFormat:
    """Return the format of a stream, given its first picture. An `aspect` of 0 is not stated."""
    side = _side_data(picture, decoder)
    icc = side.pop("ICC_PROFILE") if side.get("ICC_PROFILE") else b""
    light = side.get("CONTENT_LIGHT_LEVEL")
    return PictureFormat(
        layout=layout_of(picture.format.name, picture.width, picture.height, picture.color_range, aspect or 1),
        rate=rate,
        time_base=time_base,
        codec=decoder.codec.canonical_name,
        profile=decoder.profile or "",
        aspect=aspect or None,
        color_range=picture.color_range,
        colorspace=picture.colorspace,
        primaries=picture.color_primaries,
        transfer=picture.color_trc,
        icc=icc,
        matrix=struct.unpack("9i", side["DISPLAYMATRIX"]) if "DISPLAYMATRIX" in side else None,
        mastering=_mastering(side.get("MASTERING_DISPLAY_METADATA")),
        light_level=struct.unpack_from("2I", light) if light else None,
        uncarried=tuple(dict.fromkeys(UNCARRIED[name] for name in side if name in UNCARRIED)),
    )


def icc_for(layout: Layout, icc: bytes) -> bytes:
    """Return a colour profile if it is one for pictures of this layout, grey or colour; or else no bytes."""
    return icc if icc[16:20] == (b"GRAY" if layout.family == "gray" else b"RGB ") else b""


def check_ordinary(picture: av.VideoFrame, stream: av.VideoStream, name: object) -> None:
    """Raise InputError for video that is not one flat picture in colours of its own, and would be spoilt."""
    side = _side_data(picture, stream.codec_context)
    if "SPHERICAL" in side and struct.unpack_from("i", side["SPHERICAL"])[0] != FLAT_PROJECTION:
        raise InputError(f"{name} is 360-degree or VR video, which cannot be stabilized as a flat picture")
    if "STEREO3D" in side and struct.unpack_from("i", side["STEREO3D"])[0] not in ONE_EYE:
        raise InputError(f"{name} is stereo 3D video, which cannot be stabilized as one picture")
    if "DOVI_RPU_BUFFER" in side and picture.color_trc == UNSPECIFIED:  # profile 5
        raise InputError(f"{name} has no true colours without its Dolby Vision data; export it as HDR10 or HLG")


def _side_data(picture: av.VideoFrame, decoder: av.VideoCodecContext) -> dict[str, bytes]:
    side = {}
    # PyAV 18 frees the name of a PNG's profile twice, and crashes, if it is shown that profile.
    if decoder.name in ("png", "apng") and filtered(picture, "sidedata=mode=select:type=ICC_PROFILE"):
        [picture], side["ICC_PROFILE"] = filtered(picture, "sidedata=mode=delete:type=ICC_PROFILE"), b""
    return side | {data.type.name: bytes(data) for data in picture.side_data.values()}


def _mastering(data: bytes | None) -> Mastering | None:
    """Read an AVMasteringDisplayMetadata: ten fractions."""
    if data is None:
        return None
    *points, low, high = (top / (bottom or 1) for top, bottom in struct.iter_unpack("2i", data[:80]))
    return Mastering(tuple(points), low, high)
