"""How the picture moved over a clip: one `Motion` a frame, with its cuts, repeats and unreadable frames."""

from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import chain, groupby, islice
from typing import Literal

import cv2
import numpy as np
from numpy.typing import NDArray

from stabilize.core.frames import Clip, small_luma
from stabilize.core.geometry import PX, Geometry
from stabilize.core.homography import Matrix, transformed
from stabilize.core.threads import WORKERS, mapped
from stabilize.motion.consensus import Consensus
from stabilize.motion.pair import Picture, align, confidence, refined
from stabilize.motion.residual import residual
from stabilize.networks.frozen import OnnxNetwork, locate_warp
from stabilize.options import Options

Kind = Literal["first", "moved", "repeat", "hidden"]

BRIDGED_FRAMES = 12  # a flash or a hand over the lens may last this long without ending the shot
REPEAT_LEVELS = 2.5  # of 255: no part of a repeated frame's thumbnail differs more from its twin's
REPEAT_SHIFT = 0.05 * PX
MOST_REPEATS = 5  # in a row; a longer run is a still camera
WHIP_SPEED = 40 * PX  # a frame: after such a move, a frame that matches nothing is blurred, not cut to
ANCHOR_REACH = 0.35  # unit coordinates: a picture further than this from the anchor becomes the next one
ANCHOR_TRUST = 0.9  # of the confidence between consecutive frames, for the anchor still to serve


@dataclass(frozen=True)
class Motion:
    """How the picture moved up to one frame.

    A frame is the `first` of a shot, or has `moved` since the last `first` or `moved` one, or is a `repeat` of that,
    or is `hidden` (a flash, a hand over the lens) and bridged by the next that moved. A frame with nothing to measure
    is a shot of its own.
    """

    time_s: float
    kind: Kind
    transform: Matrix  # from this frame to the earlier one, in the unit coordinates of `Geometry`
    confidence: float  # from 0 to 1; at 0 the transform is the identity, for want of evidence
    thumbnail: NDArray[np.uint8]  # brightness, at half of `Geometry.size`
    residual: NDArray[np.float32] | None = None  # at `Geometry.nodes`: a point p was at transform(p + residual(p))


Link = tuple[Motion, Picture, Picture]  # a motion, its frame, and the earlier frame


def measure(clip: Clip, options: Options) -> Iterator[Motion]:
    """Yield each frame's motion and, unless the weights are "none", the parallax and wobble that it leaves.

    For a locked path frames are also aligned with a key frame, so that a product of transforms does not drift.
    """
    # One small pair at a time takes less on the CPU than a GPU would save, whatever `options.device` is.
    network = None if options.weights == "none" else OnnxNetwork(locate_warp(options.weights))
    geometry = Geometry(clip.layout)
    pictures = (
        Picture(small_luma(frame, clip.layout, geometry.size), frame.time_s, geometry) for frame in clip.frames()
    )
    links = _without_pauses(_links(pictures, geometry))
    if options.path == "lock":
        links = _anchored(links)

    def completed(link: Link) -> Motion:
        motion, picture, earlier = link
        if network is None or motion.kind != "moved" or not motion.confidence:
            return motion
        return replace(motion, residual=residual(network, picture, earlier, motion.transform, geometry))

    return mapped(completed, links, workers=WORKERS, depth=8)


def _links(pictures: Iterator[Picture], geometry: Geometry) -> Iterator[Link]:
    consensus = Consensus(geometry)
    waiting: deque[Picture] = deque()
    earlier, whip_frames = None, 0

    def link(picture: Picture, kind: Kind, warp: Matrix | None = None, trust: float = 0.0) -> Link:
        motion = Motion(picture.time_s, kind, np.eye(3) if warp is None else warp, trust, picture.thumbnail)
        return motion, picture, earlier or picture

    while picture := waiting.popleft() if waiting else next(pictures, None):
        warp, trust = align(picture, earlier, consensus) if earlier else (np.eye(3), 0.0)
        if earlier and trust and _same(picture, earlier, warp):
            yield link(picture, "repeat", trust=1.0)
            earlier = picture
            continue
        if earlier and not trust and not whip_frames:
            waiting.extend(islice(pictures, BRIDGED_FRAMES - len(waiting)))
            if bridge := _bridge(earlier, [picture, *waiting], consensus):
                hidden, warp, trust = bridge
                for _ in range(hidden):
                    yield link(picture, "hidden")
                    picture = waiting.popleft()
        if trust:
            yield link(picture, "moved", warp, trust)
            whip_frames = BRIDGED_FRAMES if np.abs(warp[:2, 2]).max() > WHIP_SPEED else 0
        else:
            consensus.forget()
            yield link(picture, "moved" if whip_frames else "first")
            whip_frames = max(whip_frames - 1, 0)
        earlier = picture


def _without_pauses(links: Iterable[Link]) -> Iterator[Link]:
    """Turn each long run of repeats into what it is, a camera at rest."""
    for repeated, run in groupby(links, lambda link: link[0].kind == "repeat"):
        head = list(islice(run, MOST_REPEATS + 1)) if repeated else []
        for motion, picture, earlier in chain(head, run):
            yield replace(motion, kind="moved") if len(head) > MOST_REPEATS else motion, picture, earlier


def _same(picture: Picture, earlier: Picture, warp: Matrix) -> bool:
    if np.abs(warp - np.eye(3)).max() > REPEAT_SHIFT:
        return False
    return bool(np.abs(cv2.blur(picture.half - earlier.half, (5, 5))).max() * 255 < REPEAT_LEVELS)


def _bridge(earlier: Picture, coming: list[Picture], consensus: Consensus) -> tuple[int, Matrix, float] | None:
    """Find where the scene of `earlier` comes back: the frames hidden until then, and the warp across them."""
    if earlier.texture < 0.02:
        return None
    for index, picture in enumerate(coming[1:], 1):
        if picture.texture > earlier.texture / 2:
            warp, trust = align(picture, earlier, consensus)
            if trust > 0.5:
                # If the frame before it follows on as well, the frames between were only hard to match, not hidden.
                return None if align(picture, coming[index - 1], consensus)[1] > 0.5 else (index, warp, trust)
    return None


def _anchored(links: Iterable[Link]) -> Iterator[Link]:
    anchor, to_anchor = None, np.eye(3)
    for motion, picture, earlier in links:
        if anchor is None or motion.kind == "first":
            anchor, to_anchor = picture, np.eye(3)
        elif motion.kind == "moved":
            chained = to_anchor @ motion.transform
            direct, correlation = refined(picture, anchor, chained / chained[2, 2], None)
            held = confidence(correlation) >= ANCHOR_TRUST * motion.confidence
            if held:
                step = np.linalg.solve(to_anchor, direct)
                motion = replace(motion, transform=step / step[2, 2])
            to_anchor = direct if held else chained
            far = np.abs(transformed(to_anchor, np.zeros((1, 2)))).max() > ANCHOR_REACH
            if far or (not held and picture.texture > 0.8 * anchor.texture):
                anchor, to_anchor = picture, np.eye(3)
        yield motion, picture, earlier
