"""Pictures as every step passes them on: a file's own planes at its own depth, with their times."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Literal, Protocol

import cv2
import numpy as np
from numpy.typing import NDArray

ANTI_ALIAS = 0.63  # the blur of a sharp picture, as a sigma in its own pixels

Plane = NDArray[Any]
"""(height, width), uint8 at 8 bits and uint16 above. Rows may be padded, and a decoder's planes are read-only."""


@dataclass(frozen=True)
class Layout:
    """What the planes of a clip's frames hold. Sizes are as stored, before any display rotation."""

    width: int
    height: int
    family: Literal["yuv", "rgb", "gray"] = "yuv"  # planes Y U V, or R G B, or Y
    depth: int = 8
    chroma_step: tuple[int, int] = (2, 2)  # luma pixels to a chroma sample, across and down
    full_range: bool = False
    alpha: bool = False  # one more plane, last and at full size
    pixel_aspect: float = 1.0

    @property
    def steps(self) -> tuple[tuple[int, int], ...]:
        """For each plane, the luma pixels to one of its samples, across and down."""
        full = (1, 1)
        colour = {"yuv": (self.chroma_step,) * 2, "rgb": (full, full), "gray": ()}[self.family]
        return (full, *colour) + (full,) * self.alpha

    @property
    def frame_bytes(self) -> float:
        """The memory that a frame's samples take."""
        return sum(self.width * self.height / (across * down) for across, down in self.steps) * (1 + (self.depth > 8))

    @property
    def peak(self) -> int:
        """The largest sample value."""
        return (1 << self.depth) - 1

    @property
    def black(self) -> tuple[int, ...]:
        """Each plane's value for opaque black."""
        dark = 0 if self.full_range or self.family == "rgb" else 16 << (self.depth - 8)
        colour = {"yuv": (1 << (self.depth - 1),) * 2, "rgb": (dark, dark), "gray": ()}[self.family]
        return (dark, *colour) + (self.peak,) * self.alpha


@dataclass(frozen=True)
class Frame:
    """One picture. Steps make new ones with `dataclasses.replace(frame, planes=...)`."""

    planes: tuple[Plane, ...]
    time_s: float  # strictly increasing within a clip
    pts: int = 0  # the same time in the file's own ticks, for the writer


class Clip(Protocol):
    """Frames that can be read more than once, by several readers at a time."""

    @property
    def layout(self) -> Layout: ...

    @property
    def fps(self) -> float:
        """The nominal rate; each frame carries its true time."""

    @property
    def frame_count(self) -> int | None:
        """An estimate, for progress only."""

    def frames(self) -> Iterator[Frame]:
        """Yield every frame from the first, the same ones on each call."""


def small_luma(frame: Frame, layout: Layout, size: tuple[int, int]) -> NDArray[np.float32]:
    """Return a frame's brightness, 0 to 1 of the sample range, averaged to `size` (width, height)."""
    plane = frame.planes[1 if layout.family == "rgb" else 0]
    # Exact halving is OpenCV's fast path; a general area average of a large frame takes ten times as long.
    while plane.shape[1] >= 2 * size[0] and plane.shape[0] >= 2 * size[1] and not (plane.shape[0] | plane.shape[1]) & 1:
        plane = cv2.resize(plane, (plane.shape[1] // 2, plane.shape[0] // 2), interpolation=cv2.INTER_AREA)
    ratio, taps = max(plane.shape[1] / size[0], plane.shape[0] / size[1]), np.ones(1, np.float32)
    if 1.1 < ratio <= 2:  # Aliasing would be the largest error in the measured motion.
        taps = cv2.getGaussianKernel(3, ANTI_ALIAS * (ratio**2 - 1) ** 0.5, cv2.CV_32F).astype(np.float32)
    luma = cv2.sepFilter2D(plane, cv2.CV_32F, taps, taps / layout.peak)
    return np.asarray(
        cv2.resize(luma, size, interpolation=cv2.INTER_AREA if ratio > 2 else cv2.INTER_LINEAR), np.float32
    )
