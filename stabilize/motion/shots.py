"""Linking each frame to an earlier one, and so finding the cuts, repeats and unreadable frames, for every method."""

from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import chain, groupby, islice

import cv2
import numpy as np

from stabilize.core.geometry import PX, Geometry
from stabilize.core.rates import frame_share, frames_in
from stabilize.motion.consensus import Consensus
from stabilize.motion.fixtures import Voted
from stabilize.motion.pair import NOTHING, Match, align
from stabilize.motion.picture import Picture
from stabilize.motion.record import Kind, Motion
from stabilize.motion.votes import searched

BRIDGED_S = 0.4  # a flash or a hand over the lens may last this long without ending the shot
BRIDGE_CONFIDENCE = 0.5  # of the match across them
BLANK_TEXTURE = 0.02  # a picture with less has nothing to find again
RETURNED_TEXTURE = 0.5  # of the scene's, for a picture to be worth trying as its return
REPEAT_LEVELS = 2.5  # of 255: no part of a repeated frame's thumbnail differs more from its twin's
REPEAT_SHIFT = 0.05 * PX
REPEATS_S = 0.17  # a longer run of repeats is a still camera
WHIP_SPEED = 40 * PX  # a usual frame: after such a move, a frame that matches nothing is blurred, not cut to


@dataclass(frozen=True)
class Link:
    """A frame's motion, with what it was measured from."""

    motion: Motion
    frame: Voted
    earlier: Picture
    match: Match

    @property
    def picture(self) -> Picture:
        return self.frame.picture


def links(frames: Iterator[Voted], geometry: Geometry, fps: float) -> Iterator[Link]:
    """Yield each frame's link."""
    return _without_pauses(_linked(frames, Consensus(geometry, fps), fps), frames_in(REPEATS_S, fps))


def _linked(frames: Iterator[Voted], consensus: Consensus, fps: float) -> Iterator[Link]:
    waiting: deque[Voted] = deque()
    earlier, whip_frames, bridged = None, 0, frames_in(BRIDGED_S, fps)

    def link(frame: Voted, kind: Kind, match: Match = NOTHING) -> Link:
        picture = frame.picture
        motion = Motion(picture.time_s, kind, match.warp, match.confidence, picture.thumbnail)
        return Link(motion, frame, earlier or picture, match)

    while frame := waiting.popleft() if waiting else next(frames, None):
        match = align(frame, earlier, consensus) if earlier else NOTHING
        if earlier and match.confidence and _same(frame.picture, earlier, match):
            yield link(frame, "repeat", match)
            earlier = frame.picture
            continue
        if earlier and not match.confidence and not whip_frames:
            waiting.extend(islice(frames, bridged - len(waiting)))
            hidden, across, match = _bridge(earlier, [frame, *waiting], consensus)
            for _ in range(hidden):
                yield link(frame, "hidden")
                frame = waiting.popleft()
            frame = across
        if match.confidence:
            yield link(frame, "moved", match)
            whipped = np.abs(match.warp[:2, 2]).max() > WHIP_SPEED * frame_share(fps)
            whip_frames = bridged if whipped else max(whip_frames - 1, 0)
        else:
            consensus.forget()
            yield link(frame, "moved" if whip_frames else "first")
            whip_frames = max(whip_frames - 1, 0)
        earlier = frame.picture


def _without_pauses(links: Iterable[Link], most: int) -> Iterator[Link]:
    """Turn each long run of repeats into what it is, a camera at rest."""
    for repeated, run in groupby(links, lambda link: link.motion.kind == "repeat"):
        head = list(islice(run, most + 1)) if repeated else []
        for link in chain(head, run):
            yield replace(link, motion=replace(link.motion, kind="moved")) if len(head) > most else link


def _same(picture: Picture, earlier: Picture, match: Match) -> bool:
    if np.abs(match.warp - np.eye(3)).max() > REPEAT_SHIFT:
        return False
    return bool(np.abs(cv2.blur(picture.half - earlier.half, (5, 5))).max() * 255 < REPEAT_LEVELS)


def _bridge(earlier: Picture, coming: list[Voted], consensus: Consensus) -> tuple[int, Voted, Match]:
    """Find where the scene of `earlier` comes back: the frames hidden until then, that frame, and its match."""
    for index, frame in enumerate(coming[1:] if earlier.texture > BLANK_TEXTURE else [], 1):
        if frame.picture.texture > RETURNED_TEXTURE * earlier.texture:
            across = frame._replace(votes=searched(frame.picture, earlier, 0j))
            match = align(across, earlier, consensus)
            if match.confidence > BRIDGE_CONFIDENCE:
                # If the frame before it follows on as well, the frames between were only hard to match, not hidden.
                direct = align(frame, coming[index - 1].picture, consensus)
                if direct.confidence <= BRIDGE_CONFIDENCE:
                    return index, across, match
                break
    return 0, coming[0], NOTHING
