"""The end of each cycle: the original neighbours are aligned with a picture, and the refiner restores it."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import chain

import cv2
import numpy as np

from stabilize.cycle.canvas import FINE_PEAK, Canvas
from stabilize.cycle.pictures import Picture
from stabilize.cycle.schedule import batched
from stabilize.frames import Plane
from stabilize.networks.frozen_refiner import STRIDE, Restorer
from stabilize.threads import mapped

STRIP_PIXELS = 500_000  # the network sees a large frame in strips, which bounds its memory
OVERLAP_PX = 4 * STRIDE  # of strips; the network makes little of what is further away


def refined(pictures: Iterable[Picture], canvas: Canvas, refiner: Restorer, batch: int) -> Iterator[Picture]:
    """Yield each picture with its detail restored."""
    layout = canvas.layout
    strips = -(-layout.width * layout.height // STRIP_PIXELS)
    rows = -(-layout.height // (STRIDE * strips)) * STRIDE
    scales = np.array([1 / (FINE_PEAK + 1)] + [0.5**layout.depth] * 4, np.float32)

    def aligned(picture: Picture) -> tuple[Picture, list[Plane]]:
        if picture.around is None:
            return picture, []
        pairs = zip(picture.around.neighbours, picture.around.flows, strict=True)
        return picture, [
            picture.luma,
            *(canvas.moved(plane, canvas.then(picture.shift, flow)) for plane, flow in pairs),
        ]

    def restored(group: list[tuple[Picture, list[Plane]]]) -> list[Picture]:
        stacks = [planes for _, planes in group if planes]
        lumas = [np.empty_like(planes[0]) for planes in stacks]
        for top in range(0, layout.height if stacks else 0, rows):
            first, end = max(top - OVERLAP_PX, 0), min(top + rows + OVERLAP_PX, layout.height)
            inputs = np.empty((len(stacks), len(scales), end - first, layout.width), np.float32)
            for target, planes in zip(inputs, stacks, strict=True):
                for channel, plane, scale in zip(target, planes, scales, strict=True):
                    np.multiply(plane[first:end], scale, out=channel)
            for luma, planes, correction in zip(lumas, stacks, refiner(inputs), strict=True):
                strip = slice(top, top + rows)
                change = correction[top - first :][:rows]
                luma[strip] = cv2.addWeighted(planes[0][strip], 1, change, FINE_PEAK + 1, 0, dtype=cv2.CV_16U)
        found = iter(lumas)
        return [replace(picture, luma=next(found)) if planes else picture for picture, planes in group]

    # A GPU takes a batch while the next is being aligned; a CPU has the other stages to keep it busy.
    ready = mapped(aligned, pictures, workers=1) if batch > 1 else map(aligned, pictures)
    return chain.from_iterable(mapped(restored, batched(ready, batch), workers=1, depth=1))
