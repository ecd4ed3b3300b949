"""A frame on its way through the cycle: how it enters, with the flow to its neighbours, and how it leaves."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import chain

import cv2
import numpy as np

from stabilize.core.frames import Frame, Plane
from stabilize.core.threads import CORES, mapped
from stabilize.methods.dgp.canvas import PEAK, Canvas, Image
from stabilize.methods.dgp.schedule import batched, taking_part, windows
from stabilize.motion.record import Kind
from stabilize.networks.frozen import PairNetwork

LEEWAY = 3 * PEAK // 255
_AROUND = np.ones((3, 3), np.uint8)


@dataclass(frozen=True)
class Original:
    """A frame as it enters the cycle."""

    frame: Frame
    shot: int
    luma: Plane
    shake_px: float  # how far the camera's part moved it, in pixels of a picture 640 long
    followers: list[tuple[Frame, Kind]]  # repeats and hidden frames, which take no part

    @property
    def time_s(self) -> float:
        return self.frame.time_s


@dataclass(frozen=True)
class Surroundings:
    """What the passes and the refiner need to know of an original's neighbours, in order of time."""

    neighbours: list[Plane]  # four; near a shot's end the nearest one stands in for the missing one
    flows: list[Image]  # from the original to each
    texture: Image  # at the nodes, from 0 to 1: how far the flows can be believed
    shake_px: float  # the mean of theirs and its own


@dataclass(frozen=True)
class Picture:
    """The current version of a frame."""

    original: Original
    around: Surroundings | None  # None for the first and last of a shot, which stay as they are
    luma: Plane
    shift: Image  # where each node lies in the original
    colours: Frame | None = None  # set by an interpolator that paints its own; None: the original's, moved by `shift`

    @property
    def shot(self) -> int:
        return self.original.shot

    @property
    def time_s(self) -> float:
        return self.original.time_s


@dataclass(frozen=True)
class _Link:
    shot: int
    time_s: float
    original: Original
    onward: Image  # the flow to the next original
    returning: Image  # and from that one to this
    texture: Image


def originals(frames: Iterable[tuple[Frame, Kind, float]], canvas: Canvas) -> Iterator[Original]:
    """Number the shots of frames that come with their kind and shake, and set aside those that take no part."""
    for shot, (frame, _, shake_px), followers in taking_part(frames, lambda item: item[1], "repeat", "hidden"):
        yield Original(frame, shot, canvas.luma(frame), shake_px, [item[:2] for item in followers])


def entered(frames: Iterable[Original], canvas: Canvas, network: PairNetwork, batch: int) -> Iterator[Picture]:
    """Yield a picture for each original. Flow is measured only here: the passes know how they moved each frame."""
    still = np.zeros_like(canvas.nodes)

    def linked(group: list[tuple[list[Original], Original, list[Original]]]) -> list[_Link]:
        flows = canvas.flows(network, [(one.luma, (later or [one])[0].luma) for _, one, later in group])
        return [
            _Link(one.shot, one.time_s, one, flow, canvas.inverse(flow), canvas.texture(one.luma))
            for (_, one, _), flow in zip(group, flows, strict=True)
        ]

    links = chain.from_iterable(mapped(linked, batched(windows(frames), batch), workers=min(CORES, 4)))
    for earlier, link, later in windows(links, 2):
        around = None
        if earlier and later:
            back, on = earlier[-1].returning, link.onward
            far_back = canvas.then(back, earlier[0].returning) if len(earlier) > 1 else back
            far_on = canvas.then(on, later[0].onward) if len(later) > 1 else on
            others = [other.original for other in (earlier[0], earlier[-1], later[0], later[-1])]
            shake_px = float(np.mean([one.shake_px for one in (link.original, *others)]))
            around = Surroundings([one.luma for one in others], [far_back, back, on, far_on], link.texture, shake_px)
        yield Picture(link.original, around, link.original.luma, still)


def developed(picture: Picture, canvas: Canvas) -> Frame:
    """Return a picture as a frame. Its colours are resampled once, however many passes it took, so they cannot fade."""
    if picture.around is None:
        return picture.original.frame
    if picture.colours:
        return canvas.relit(picture.colours, canvas.luma(picture.colours), picture.luma)
    # No ghost can outlast this: a pixel stays within the levels that the frame itself has around it.
    own = canvas.moved(picture.original.luma, picture.shift)
    low = cv2.erode(own, _AROUND).clip(min=LEEWAY) - LEEWAY
    high = cv2.dilate(own, _AROUND).clip(max=PEAK - LEEWAY) + LEEWAY
    return canvas.relit(canvas.moved_frame(picture.original.frame, picture.shift), own, picture.luma.clip(low, high))


def finished(picture: Picture, canvas: Canvas) -> list[Frame]:
    """Return a picture's frame, then its followers: a repeat changes as its twin did, and a hidden frame not at all."""
    frame = developed(picture, canvas)

    def repeated(repeat: Frame) -> Frame:
        own, twin = (canvas.moved_frame(one, picture.shift).planes for one in (repeat, picture.original.frame))
        planes = zip(frame.planes, own, twin, strict=True)
        return replace(repeat, planes=tuple(canvas.changed(new, a.astype(np.int32) - b) for new, a, b in planes))

    return [frame, *(repeated(other) if kind == "repeat" else other for other, kind in picture.original.followers)]
