"""An output of another size. The frame is scaled until it covers that, and what then sticks out is cut off."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np

from stabilize.core.frames import Clip, Frame, Layout
from stabilize.core.scaling import low_passed
from stabilize.options import Size
from stabilize.render.compose import compose, identity_mesh
from stabilize.video.bars import Box, Inset

SAME_SHAPE = 0.004  # A shape that differs by less, as 854x480 does from 16:9, is stretched rather than cut.


def sized(layout: Layout, size: Size | None) -> Layout:
    """Return the layout of the output, whose pixels are square if it is given a size."""
    if size is None:
        return layout
    width, height = size.width, size.height
    if width is None:
        shape = layout.width * layout.pixel_aspect / layout.height
        longer = 2 * round(height * max(shape, 1 / shape) / 2)
        width, height = (longer, height) if shape >= 1 else (height, longer)
    return replace(layout, width=width, height=height, pixel_aspect=1.0)


class Scaled:
    """A clip, scaled to cover a size."""

    def __init__(self, clip: Clip, size: Size | None) -> None:
        self._clip, self.fps, self.frame_count = clip, clip.fps, clip.frame_count
        own, output = clip.layout, sized(clip.layout, size)
        self._steps = np.max(own.steps, axis=0)
        wider = own.width * own.pixel_aspect / own.height / (output.width * output.pixel_aspect / output.height)
        beyond = np.array([wider - 1, 1 / wider - 1])
        beyond = np.where(beyond > SAME_SHAPE, beyond, 0) * [output.width, output.height]
        left, top = self._on_chroma(beyond / 2)
        self.layout = replace(output, width=output.width + 2 * left, height=output.height + 2 * top)
        self._kept = Box(left, top, left + output.width, top + output.height)
        self.share_kept = output.width * output.height / (self.layout.width * self.layout.height)

    def frames(self) -> Iterator[Frame]:
        return map(self.frame, self._clip.frames())

    def frame(self, frame: Frame) -> Frame:
        """Return one of the original's frames, scaled."""
        own = self._clip.layout
        still = identity_mesh(own.width, own.height, 2, 2)
        return compose(low_passed(frame, own, self.layout), own, still, output=self.layout)

    def inset(self, box: Box) -> Inset:
        """Return the part that a box of the original becomes."""
        own, sides = self._clip.layout, np.array([self.layout.width, self.layout.height])
        shares = np.reshape(box, (2, 2)) / [own.width, own.height]
        ends = np.where(shares[1] < 1, np.minimum(self._on_chroma(shares[1] * sides), sides), sides)
        return Inset(self, Box(*self._on_chroma(shares[0] * sides), *ends.tolist()))

    def cut(self, frames: Iterable[Frame]) -> Iterator[Frame]:
        """Yield frames of this layout without what sticks out of the size."""
        return map(Inset(self, self._kept).part, frames)

    def _on_chroma(self, point: Iterable[float]) -> list[int]:
        return [int(round(place / step) * step) for place, step in zip(point, self._steps, strict=True)]
