"""One pass of frame interpolation by the pair network's flow.

The paper paints each frame from its two neighbours alone, which doubles whatever the flow cannot follow. Here the
frame itself is moved to their midpoint too, and the two of them take over only where they agree with it.
"""

from collections.abc import Iterable, Iterator
from dataclasses import replace

import cv2
import numpy as np

from stabilize.core.frames import Plane
from stabilize.core.kernels import kernel
from stabilize.core.resampling import NEUTRAL
from stabilize.core.threads import mapped
from stabilize.methods.dgp.canvas import PEAK, Canvas, Image
from stabilize.methods.dgp.pictures import Picture, Surroundings
from stabilize.methods.dgp.schedule import share_of_later, windows
from stabilize.path.wobble import limited

SPREAD_NODES = 2.0  # sigma of the average that keeps a move smooth enough not to deform things
SUBJECT_PX = 3.0  # a point this far from its neighbours' midpoint moves of its own accord, and counts little
NEIGHBOURS_SHARE = 0.25  # of a pixel, where they agree with the frame
AGREEMENT = 2.5 / 255  # the RMS difference at which that share has fallen to a quarter
AGREEMENT_PX = 5  # the side of the square that it is measured over


def interpolated(pictures: Iterable[Picture], canvas: Canvas, pull: float) -> Iterator[Picture]:
    """Yield each picture moved `pull` of the way to the midpoint of its neighbours."""

    def one(window: tuple[list[Picture], Picture, list[Picture]]) -> Picture:
        earlier, picture, later = window
        if picture.around is None:
            return picture
        before, after, share = earlier[0], later[0], np.float32(share_of_later(earlier[0], picture, later[0]))
        back, on = (
            _flow(picture, other, flow, canvas)
            for other, flow in zip((before, after), picture.around.flows[1:3], strict=True)
        )
        step, shift = _move(picture, picture.around, np.float32(pull) * ((1 - share) * back + share * on), canvas)
        luma = canvas.moved(picture.luma, step)
        # The usual kernel lifts some detail a little, which twenty passes would compound into halos.
        first, second = (
            canvas.moved(other.luma, canvas.then(step, flow), crispness=NEUTRAL)
            for other, flow in ((before, back), (after, on))
        )
        offer = _difference(luma, first, second, share)
        miss = cv2.sqrBoxFilter(offer, cv2.CV_32F, (AGREEMENT_PX, AGREEMENT_PX))
        # On flat ground the flow has nothing to hold on to, and blending would only wipe out the grain.
        shares = cv2.resize(NEIGHBOURS_SHARE * picture.around.texture**2, luma.shape[::-1])
        _blend(luma, offer, np.asarray(miss), np.asarray(shares), np.float32((AGREEMENT * PEAK) ** -2))
        return replace(picture, luma=luma, shift=shift)

    return mapped(one, windows(pictures), workers=1, depth=1)


def _flow(picture: Picture, other: Picture, between_originals: Image, canvas: Canvas) -> Image:
    """Return the flow between two pictures: into one's original, across to the other's, and out again."""
    there = canvas.then(picture.shift, between_originals)
    return there - canvas.sample(other.shift, there)


def _move(picture: Picture, around: Surroundings, wanted: Image, canvas: Canvas) -> tuple[Image, Image]:
    """Return where to sample the picture so that its points move as `wanted`, within reason; and its new shift."""
    weight = around.texture / (1 + _squared(wanted) / (SUBJECT_PX * canvas.px) ** 2) ** 2
    sums = cv2.GaussianBlur(np.dstack([wanted * weight[..., None], weight]), (0, 0), SPREAD_NODES)
    shift = limited(picture.shift - sums[..., :2] / (sums[..., 2:] + 0.01), around.shake_px, canvas.px)
    return shift - picture.shift, shift


def _squared(field: Image) -> Image:
    return np.asarray(field[..., 0] ** 2 + field[..., 1] ** 2)


@kernel
def _difference(own: Plane, first: Plane, second: Plane, share: np.float32) -> Image:
    """Return the neighbours' interpolation less the frame itself."""
    found = np.empty(own.shape, np.float32)
    for y in range(own.shape[0]):
        for x in range(own.shape[1]):
            start = np.float32(first[y, x])
            found[y, x] = start + share * (np.float32(second[y, x]) - start) - np.float32(own[y, x])
    return found


@kernel
def _blend(own: Plane, offer: Image, miss: Image, shares: Image, strictness: np.float32) -> None:
    for y in range(own.shape[0]):
        for x in range(own.shape[1]):
            doubt = np.float32(1) + strictness * miss[y, x]
            own[y, x] = np.int32(np.float32(own[y, x]) + shares[y, x] * offer[y, x] / (doubt * doubt) + np.float32(0.5))
