"""A frame, prepared for alignment: small, evenly lit, and at unit local contrast."""

from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

import cv2
import numpy as np

from stabilize.core import pyramid
from stabilize.core.frames import Clip, Layout, small_luma
from stabilize.core.geometry import CELL_PX, Geometry
from stabilize.core.pyramid import Image, halved
from stabilize.motion.flicker import without_bands
from stabilize.motion.planar import Template

LEVELS = 3
BLOCK_PX = ((1, 4), (0, 8))  # the levels that are aligned, and the block of each that gives one point
USUAL_SPREAD = 0.1  # of the sample range: the standard deviation that a faint deep picture is raised to


class Reduced(NamedTuple):
    """All that measuring reads of a frame."""

    time_s: float
    luma: Image  # at `Geometry.size`


def reduced(clip: Clip) -> Iterator[Reduced]:
    """Yield each of a clip's frames, reduced."""
    size = Geometry(clip.layout).size
    return (Reduced(frame.time_s, small_luma(frame, clip.layout, size)) for frame in clip.frames())


class Picture:
    """What measuring keeps of a frame."""

    def __init__(self, frame: Reduced, layout: Layout, geometry: Geometry) -> None:
        self.time_s, self.extent = frame.time_s, geometry.extent
        luma = _stretched(frame.luma, layout.depth)
        self.half = halved(luma)
        self.thumbnail = cv2.convertScaleAbs(self.half, alpha=255)
        self.luma, self.bands = without_bands(luma, layout.black[0] / layout.peak)
        self.levels = pyramid.build(self.luma, LEVELS, CELL_PX)
        """Finest first. The network sees the same ones."""
        self.templates = [Template(self.levels[level], geometry.extent, px) for level, px in BLOCK_PX]

    @cached_property
    def texture(self) -> float:
        """How much there is to align, from 0 to about 1."""
        return float(np.square(self.levels[1]).mean())


def _stretched(luma: Image, depth: int) -> Image:
    """Microscopes and thermal cameras use a sliver of 16 bits. Raise it, until one count is a level of 8 bits."""
    if depth == 8:
        return luma
    mean, spread = (float(value[0, 0]) for value in cv2.meanStdDev(luma))
    gain = min(max(USUAL_SPREAD / (spread + 1e-9), 1.0), 2.0 ** (depth - 8))
    return np.asarray((luma - np.float32(mean)) * np.float32(gain) + np.float32(min(mean * gain, max(mean, 0.5))))
