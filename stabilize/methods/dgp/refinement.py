"""The end of each cycle: the original neighbours are aligned with a picture, and the refiner restores it."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import chain

import cv2
import numpy as np

from stabilize.core.frames import Plane
from stabilize.core.threads import mapped
from stabilize.methods.dgp.canvas import PEAK, Canvas
from stabilize.methods.dgp.pictures import Picture
from stabilize.methods.dgp.schedule import batched
from stabilize.networks.frozen_refiner import Restorer


def refined(pictures: Iterable[Picture], canvas: Canvas, refiner: Restorer, batch: int) -> Iterator[Picture]:
    """Yield each picture with its detail restored."""

    def aligned(picture: Picture) -> tuple[Picture, list[Plane]]:
        if picture.around is None:
            return picture, []
        pairs = zip(picture.around.neighbours, picture.around.flows, strict=True)
        return picture, [picture.luma, *(canvas.moved(luma, canvas.then(picture.shift, flow)) for luma, flow in pairs)]

    def restored(group: list[tuple[Picture, list[Plane]]]) -> list[Picture]:
        stacks = [lumas for _, lumas in group if lumas]
        corrections = iter(refiner(np.array(stacks) * np.float32(1 / PEAK)) if stacks else ())
        return [
            replace(picture, luma=cv2.addWeighted(picture.luma, 1, next(corrections), PEAK, 0, dtype=cv2.CV_16U))
            if lumas
            else picture
            for picture, lumas in group
        ]

    ready = mapped(aligned, pictures, workers=1, depth=1)
    return chain.from_iterable(mapped(restored, batched(ready, batch), workers=1, depth=1))
