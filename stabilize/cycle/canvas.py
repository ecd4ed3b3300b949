"""The brightness planes and displacement fields that the cycle works on, for one frame size."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from stabilize.frames import Frame, Layout, Plane, small_luma
from stabilize.networks import pyramid
from stabilize.networks.frozen import PairNetwork
from stabilize.networks.pyramid import WIDE_CELL_PX
from stabilize.render.compose import compose, identity_mesh
from stabilize.render.paint import CRISP, REPLACE, paint

Array = NDArray[np.float32]

FLOW_LONG_SIDE = 640  # pixels of the pictures that flow is measured on, at most
NODE_PX = WIDE_CELL_PX  # of those pictures, between the nodes of a field and in a cell of the pair network
SMALLEST_SIDE = 32
LEVELS = 4  # of the pair network: a reach of 12 px, between frames that the camera's part has already aligned
FINE_PEAK = 65535  # the passes keep 16 bits, or twenty roundings would add up to visible noise


class Canvas:
    """A field is (rows, columns, 2): an (x, y) displacement in luma pixels, at nodes from corner to corner."""

    def __init__(self, layout: Layout) -> None:
        self.layout = layout
        sides = np.array([layout.width, layout.height])
        wanted = sides * min(FLOW_LONG_SIDE / sides.max(), 1)
        width, height = np.maximum(np.round(wanted / NODE_PX) * NODE_PX, SMALLEST_SIDE).astype(int).tolist()
        self.flow_size = (width, height)
        self.px = float(sides.max() / 640)
        """One pixel of a picture 640 long."""
        self.nodes = identity_mesh(layout.width, layout.height, height // NODE_PX + 1, width // NODE_PX + 1)
        self._to_nodes = (np.array(self.nodes.shape[1::-1], np.float32) - 1) / np.maximum(self.nodes[-1, -1], 1)
        self._flow_px = (sides / self.flow_size).astype(np.float32)
        self._cells = (self.nodes + 0.5) / (self._flow_px * NODE_PX) - 0.5
        self._modes = np.full(np.array(self.nodes.shape[:2]) - 1, REPLACE, np.uint8)

    def brightness(self, frame: Frame) -> Plane:
        """Return a frame's brightness at its own depth."""
        if self.layout.family != "rgb":
            return frame.planes[0]
        red, green, blue = frame.planes[:3]
        return np.asarray(cv2.addWeighted(cv2.addWeighted(red, 0.5, blue, 0.5, 0), 0.5, green, 0.5, 0))

    def fine(self, brightness: Plane) -> Plane:
        """Return brightness at 16 bits."""
        return brightness.astype(np.uint16) << (16 - self.layout.depth)

    def flows(self, network: PairNetwork, pairs: Sequence[tuple[Plane, Plane]]) -> list[Array]:
        """Return, for pairs of brightness at the clip's depth, the field from the first to the second."""
        firsts, seconds = (np.stack([self._small(plane) for plane in planes]) for planes in zip(*pairs, strict=True))
        found = network.flow(firsts, seconds, levels=LEVELS, cell_px=NODE_PX)
        return [_sampled(flow, self._cells) * self._flow_px for flow in found]

    def texture(self, brightness: Plane) -> Array:
        """Return (rows, columns), from 0 to 1: how much detail each node has for a flow to hold on to."""
        detail = pyramid.build(self._small(brightness), 1, NODE_PX)[0]
        cells = cv2.resize(detail * detail, None, fx=1 / NODE_PX, fy=1 / NODE_PX, interpolation=cv2.INTER_AREA)
        return _sampled(np.asarray(cells), self._cells)

    def _small(self, brightness: Plane) -> Array:
        return small_luma(Frame((brightness,), 0.0), replace(self.layout, family="gray"), self.flow_size)

    def sample(self, field: Array, shift: Array) -> Array:
        """Return a field's values where `shift` takes each node."""
        return _sampled(field, (self.nodes + shift) * self._to_nodes)

    def then(self, first: Array, second: Array) -> Array:
        """Return the displacement by one field and then by another."""
        return first + self.sample(second, first)

    def inverse(self, field: Array) -> Array:
        """Return the field that undoes a smooth one."""
        return -self.sample(field, -self.sample(field, -field))

    def moved(self, plane: Plane, shift: Array, *, crispness: float = CRISP) -> Plane:
        """Return a full-size plane, sampled at each pixel plus `shift`."""
        target = np.empty(plane.shape, plane.dtype)
        paint(target, plane, shift, self._modes, peak=np.iinfo(plane.dtype).max, feather_px=1.0, crispness=crispness)
        return target

    def moved_frame(self, frame: Frame, shift: Array) -> Frame:
        """The same, for all of a frame's planes."""
        return compose(frame, self.layout, self.nodes + shift)

    def relit(self, frame: Frame, fine: Plane) -> Frame:
        """Return a frame with its own colours and another brightness, given at 16 bits."""
        change = cv2.addWeighted(fine, 0.5 ** (16 - self.layout.depth), self.brightness(frame), -1, 0, dtype=cv2.CV_32S)
        lit = 3 if self.layout.family == "rgb" else 1
        return replace(frame, planes=(*(self.changed(p, change) for p in frame.planes[:lit]), *frame.planes[lit:]))

    def changed(self, plane: Plane, change: NDArray[Any]) -> Plane:
        """Return a plane plus whole levels, within its range."""
        return np.asarray((plane + change).clip(0, self.layout.peak).astype(plane.dtype))


def _sampled(values: Array, where: Array) -> Array:
    return np.asarray(cv2.remap(values, where, None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE))  # type: ignore[call-overload]
