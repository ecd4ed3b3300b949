"""The brightness planes and displacement fields that the cycle works on, for one frame size."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from stabilize.core import pyramid
from stabilize.core.frames import Frame, Layout, Plane, small_luma
from stabilize.core.pyramid import WIDE_CELL_PX, Image
from stabilize.core.resampling import REPLACE, paint
from stabilize.networks.frozen import PairNetwork
from stabilize.render.compose import compose, identity_mesh

LONG_SIDE = 960  # at most. A larger frame keeps its own finer detail, and takes only the cycle's changes.
FLOW_LONG_SIDE = 640  # of the pictures that flow is measured on, at most
NODE_PX = WIDE_CELL_PX  # of those pictures, between the nodes of a field and in a cell of the pair network
SMALLEST_SIDE = 32
LEVELS = 4  # of the pair network: a reach of 12 px, between frames that the camera's part has already aligned
BICUBIC = 3 / 8  # the crispness of the kernel that aligns the neighbours in the refiner's training
PEAK = 65535  # the passes keep 16 bits, or twenty roundings would add up to visible noise


class Canvas:
    """A luma is uint16 brightness of `size`. A field is (rows, columns, 2): (x, y) displacements in its pixels."""

    def __init__(self, layout: Layout) -> None:
        self.layout = layout
        full = np.array([layout.width, layout.height])
        sides = np.ceil(full * min(LONG_SIDE, full.max()) / full.max()).astype(int)
        self.size: tuple[int, int] = tuple(sides.tolist())
        self.px = float(sides.max() / 640)
        """One pixel of a picture 640 long."""
        wanted = sides * min(FLOW_LONG_SIDE / sides.max(), 1)
        width, height = np.maximum(np.round(wanted / NODE_PX) * NODE_PX, SMALLEST_SIDE).astype(int).tolist()
        self._flow_layout = Layout(width, height, "gray", depth=16)
        self.nodes = identity_mesh(*self.size, height // NODE_PX + 1, width // NODE_PX + 1)
        """From corner to corner."""
        self._frame_nodes = identity_mesh(layout.width, layout.height, *self.nodes.shape[:2])
        self._to_frame = (full / sides).astype(np.float32)
        self._to_nodes = (np.array(self.nodes.shape[1::-1], np.float32) - 1) / np.maximum(self.nodes[-1, -1], 1)
        self._flow_px = (sides / (width, height)).astype(np.float32)
        self._cells = (self.nodes + 0.5) / (self._flow_px * NODE_PX) - 0.5
        self._modes = np.full(np.array(self.nodes.shape[:2]) - 1, REPLACE, np.uint8)

    def luma(self, frame: Frame) -> Plane:
        """Return a frame's brightness."""
        plane = frame.planes[0]
        if self.layout.family == "rgb":
            red, green, blue = frame.planes[:3]
            plane = cv2.addWeighted(cv2.addWeighted(red, 0.5, blue, 0.5, 0), 0.5, green, 0.5, 0)
        brightness = small_luma(Frame((plane,), 0.0), replace(self.layout, family="gray"), self.size)
        return (brightness * PEAK + 0.5).astype(np.uint16)

    def flows(self, network: PairNetwork, pairs: Sequence[tuple[Plane, Plane]]) -> list[Image]:
        """Return, for pairs of lumas, the field from the first to the second."""
        firsts, seconds = (np.stack([self._small(luma) for luma in lumas]) for lumas in zip(*pairs, strict=True))
        found = network.flow(firsts, seconds, levels=LEVELS, cell_px=NODE_PX)
        return [_sampled(flow, self._cells) * self._flow_px for flow in found]

    def texture(self, luma: Plane) -> Image:
        """Return (rows, columns), from 0 to 1: how much detail each node has for a flow to hold on to."""
        detail = pyramid.build(self._small(luma), 1, NODE_PX)[0]
        cells = cv2.resize(detail * detail, None, fx=1 / NODE_PX, fy=1 / NODE_PX, interpolation=cv2.INTER_AREA)
        return _sampled(np.asarray(cells), self._cells)

    def sample(self, field: Image, shift: Image) -> Image:
        """Return a field's values where `shift` takes each node."""
        return _sampled(field, (self.nodes + shift) * self._to_nodes)

    def then(self, first: Image, second: Image) -> Image:
        """Return the displacement by one field and then by another."""
        return first + self.sample(second, first)

    def inverse(self, field: Image) -> Image:
        """Return the field that undoes a smooth one."""
        return -self.sample(field, -self.sample(field, -field))

    def moved(self, luma: Plane, shift: Image, *, crispness: float = BICUBIC) -> Plane:
        """Return a luma sampled at each pixel plus `shift`."""
        target = np.empty_like(luma)
        paint(target, luma, shift, self._modes, peak=PEAK, feather_px=1.0, crispness=crispness)
        return target

    def moved_frame(self, frame: Frame, shift: Image) -> Frame:
        """The same, for a whole frame at its own size."""
        return compose(frame, self.layout, self._frame_nodes + shift * self._to_frame)

    def relit(self, frame: Frame, old: Plane, new: Plane) -> Frame:
        """Return a frame whose luma was `old`, changed in brightness alone so that it is `new`."""
        scale = self.layout.peak / PEAK
        change = cv2.addWeighted(new, scale, old, -scale, 0, dtype=cv2.CV_32F)
        change = cv2.resize(change, (self.layout.width, self.layout.height), interpolation=cv2.INTER_CUBIC)
        lit = 3 if self.layout.family == "rgb" else 1
        return replace(frame, planes=(*(self.changed(p, change) for p in frame.planes[:lit]), *frame.planes[lit:]))

    def changed(self, plane: Plane, change: NDArray[Any]) -> Plane:
        """Return one of a frame's planes plus some levels, within its range."""
        return np.asarray(np.rint(plane + change).clip(0, self.layout.peak).astype(plane.dtype))

    def _small(self, luma: Plane) -> Image:
        return small_luma(Frame((luma,), 0.0), self._flow_layout, (self._flow_layout.width, self._flow_layout.height))


def _sampled(values: Image, where: Image) -> Image:
    return np.asarray(cv2.remap(values, where, None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE))  # type: ignore[call-overload]
