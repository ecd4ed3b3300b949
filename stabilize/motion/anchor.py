"""Aligning frames with a key frame too, so that a locked path does not drift."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from stabilize.core.geometry import PX, Geometry
from stabilize.core.homography import Matrix, transformed
from stabilize.core.rates import frame_share, frames_in
from stabilize.motion.pair import confidence, refined
from stabilize.motion.picture import Picture
from stabilize.motion.residual import residual
from stabilize.motion.shots import Link
from stabilize.motion.shutter import split
from stabilize.networks.frozen import OnnxNetwork

CHECK_S = 0.1  # between comparisons with the key frame
PATIENCE_S = 1.0  # a key frame that is not found for so long is replaced
REACH = 0.35  # unit coordinates: and so is one that is further away than this
TRUST = 0.9  # of the confidence between consecutive frames, for the key frame to be found
MOST_DRIFT = 8 * PX  # a key frame that asks for more has changed
PULL = 0.15  # the share of the drift that a usual frame takes back: all at once would bring in the comparison's errors
MOST_PULL = 0.2 * PX
KEY_TEXTURE = 0.8  # of the old key frame's, for a frame to take its place
CORNERS = np.array([[-1.0, -0.5], [1, -0.5], [-1, 0.5], [1, 0.5]])


def anchored(links: Iterable[Link], network: OnnxNetwork | None, geometry: Geometry, fps: float) -> Iterator[Link]:
    """Yield the links, each with its `anchored` transform where the key frame could be found."""
    period, patience, pace = frames_in(CHECK_S, fps), frames_in(PATIENCE_S, fps), frame_share(fps)
    key, to_key, drift, unseen = None, np.eye(3), None, 0
    for number, link in enumerate(links):
        motion, picture = link.motion, link.picture
        if key and motion.kind in ("moved", "repeat"):
            to_key = _normal(to_key @ motion.transform)
            if number % period == 0:
                drift = _drift(link, key, to_key, network, geometry)
            unseen = unseen + 1 if drift is None else 0
            if drift is not None:
                pull = np.eye(3) + pace * min(PULL, MOST_PULL / (_size(drift) + 1e-9)) * (drift - np.eye(3))
                to_key, drift = to_key @ pull, _normal(np.linalg.solve(pull, drift))
                motion = replace(motion, anchored=_normal(motion.transform @ pull))
        is_stale = key is None or (unseen > patience and picture.texture > KEY_TEXTURE * key.texture)
        if is_stale or motion.kind == "first" or np.abs(to_key[:2, 2]).max() > REACH:
            key, to_key, drift, unseen = picture, np.eye(3), None, 0
        yield replace(link, motion=motion)


def _drift(link: Link, key: Picture, to_key: Matrix, network: OnnxNetwork | None, geometry: Geometry) -> Matrix | None:
    """Return the warp that `to_key`, a product of transforms, lacks; or None if the key frame is not found."""
    direct, correlation = refined(link.frame, key, to_key, link.match.prior, link.match.parameters)
    if confidence(correlation) < TRUST * link.motion.confidence or not link.motion.confidence:
        return None
    drift = _normal(np.linalg.solve(to_key, direct))
    # The transforms leave out what a lens or a rolling shutter adds, and so must this, or that would pass for drift.
    far = Link(replace(link.motion, transform=direct), link.frame, key, link.match._replace(waves=None))
    if network and (cells := residual(network, far, geometry)):
        drift = split(replace(link.motion, transform=drift), cells, geometry, geometry.is_portrait).transform
    return drift if _size(drift) < MOST_DRIFT else None


def _size(warp: Matrix) -> float:
    return float(np.linalg.norm(transformed(warp, CORNERS) - CORNERS, axis=1).mean())


def _normal(warp: NDArray[np.floating]) -> Matrix:
    return np.asarray(warp / warp[2, 2], np.float64)
