"""All that a writer must know of a clip's pictures besides their samples."""

import struct
from dataclasses import dataclass, replace
from fractions import Fraction

import av
import numpy as np

from stabilize.core.frames import Layout, Plane
from stabilize.video.pixels import UNSPECIFIED, layout_of

# Side data that describes the original pixels, or that no encoder here takes.
UNCARRIED = {
    "DOVI_RPU_BUFFER": "Dolby Vision metadata",
    "DOVI_METADATA": "Dolby Vision metadata",
    "DYNAMIC_HDR_PLUS": "HDR10+ metadata",
    "DYNAMIC_HDR_VIVID": "HDR Vivid metadata",
    "AMBIENT_VIEWING_ENVIRONMENT": "ambient light metadata",
    "A53_CC": "closed captions",
    "SPHERICAL": "360-degree projection",
    "STEREO3D": "stereo 3D layout",
    "ICC_PROFILE": "ICC profile",
}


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
    matrix: tuple[int, ...] | None = None  # the display matrix: rotation and mirroring
    mastering: Mastering | None = None
    light_level: tuple[int, ...] | None = None  # MaxCLL and MaxFALL, in nits
    uncarried: tuple[str, ...] = ()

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

    def turned(self) -> "PictureFormat":
        """Return the signal of the upright pictures."""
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
    picture: av.VideoFrame, stream: av.VideoStream, rate: Fraction, time_base: Fraction
) -> PictureFormat:
    """Return the signal of a stream, given its first picture."""
    side = {data.type.name: bytes(data) for data in picture.side_data.values()}
    aspect = Fraction(stream.sample_aspect_ratio) if stream.sample_aspect_ratio else None
    light = side.get("CONTENT_LIGHT_LEVEL")
    return PictureFormat(
        layout=layout_of(picture.format.name, picture.width, picture.height, picture.color_range, aspect or 1),
        rate=rate,
        time_base=time_base,
        codec=stream.codec_context.codec.canonical_name,
        profile=stream.codec_context.profile or "",
        aspect=aspect,
        color_range=picture.color_range,
        colorspace=picture.colorspace,
        primaries=picture.color_primaries,
        transfer=picture.color_trc,
        matrix=struct.unpack("9i", side["DISPLAYMATRIX"]) if "DISPLAYMATRIX" in side else None,
        mastering=_mastering(side.get("MASTERING_DISPLAY_METADATA")),
        light_level=struct.unpack_from("2I", light) if light else None,
        uncarried=tuple(dict.fromkeys(UNCARRIED[name] for name in side if name in UNCARRIED)),
    )


def _mastering(data: bytes | None) -> Mastering | None:
    """Read an AVMasteringDisplayMetadata: ten fractions."""
    if data is None:
        return None
    *points, low, high = (top / (bottom or 1) for top, bottom in struct.iter_unpack("2i", data[:80]))
    return Mastering(tuple(points), low, high)
