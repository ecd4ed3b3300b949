"""Aligning each frame with a key frame too, so that a locked path does not drift."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np

from stabilize.core.geometry import PX
from stabilize.core.homography import transformed
from stabilize.motion.pair import confidence, refined
from stabilize.motion.shots import Link

REACH = 0.35  # unit coordinates: a picture further than this from the key frame becomes the next one
TRUST = 0.9  # of the confidence between consecutive frames, for the key frame still to serve
MOST_DRIFT = 2 * PX  # a key frame that asks for more has changed
PULL = 0.05  # the share of the drift that a frame takes back: all at once would bring in the key frame's own errors
KEY_TEXTURE = 0.8  # of the old key frame's, for a frame to take its place
CORNERS = np.array([[-1.0, -0.5], [1, -0.5], [-1, 0.5], [1, 0.5]])


def anchored(links: Iterable[Link]) -> Iterator[Link]:
    """Yield the links, each with its `anchored` transform where the key frame could be found."""
    key, to_key = None, np.eye(3)
    for link in links:
        motion, picture = link.motion, link.picture
        if key is None or motion.kind == "first":
            key, to_key = picture, np.eye(3)
        elif motion.kind != "hidden":
            chained = to_key @ motion.transform
            chained /= chained[2, 2]
            direct, correlation = refined(link.frame, key, chained, link.match.prior, link.match.parameters)
            drift = np.linalg.norm(transformed(direct, CORNERS) - transformed(chained, CORNERS), axis=1).mean()
            held = confidence(correlation) >= TRUST * motion.confidence and drift < MOST_DRIFT
            if held:
                chained += PULL * (direct - chained)
                step = np.linalg.solve(to_key, chained)
                motion = replace(motion, anchored=step / step[2, 2])
            to_key = chained
            if np.abs(to_key[:2, 2]).max() > REACH or (not held and picture.texture > KEY_TEXTURE * key.texture):
                key, to_key = picture, np.eye(3)
        yield replace(link, motion=motion)
