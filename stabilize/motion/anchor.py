"""Aligning frames with a key frame too, so that a locked path does not drift."""

from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import chain

import numpy as np
from numpy.typing import NDArray

from stabilize.core.geometry import PX, Geometry
from stabilize.core.homography import Matrix, increment, transformed
from stabilize.core.rates import frames_in
from stabilize.motion.pair import confidence, refined
from stabilize.motion.picture import Picture
from stabilize.motion.record import by_shot
from stabilize.motion.residual import residual
from stabilize.motion.shots import Link
from stabilize.motion.shutter import split
from stabilize.networks.frozen import OnnxNetwork

CHECK_S = 0.1  # between comparisons with the key frame
PATIENCE_S = 1.0  # a key frame that is not found for so long is replaced
REACH = 0.35  # unit coordinates: and so is one that is further away than this
TRUST = 0.9  # of the confidence between consecutive frames, for the key frame to be found
MOST_DRIFT = 8 * PX  # a key frame that asks for more has changed
MOST_PULL = 1.2 * PX  # that one comparison takes back
EASE_S = 0.25  # each way
NO_PULL = np.zeros((3, 3))
KEY_TEXTURE = 0.8  # of the old key frame's, for a frame to take its place
CORNERS = np.array([[-1.0, -0.5], [1, -0.5], [-1, 0.5], [1, 0.5]])


def anchored(links: Iterable[Link], network: OnnxNetwork | None, geometry: Geometry, fps: float) -> Iterator[Link]:
    """Yield the links, each with its `anchored` transform."""
    for shot in by_shot(links, lambda link: link.motion.kind):
        yield from _eased(_pulled(shot, network, geometry, fps), frames_in(EASE_S, fps))


def _pulled(
    shot: Iterable[Link], network: OnnxNetwork | None, geometry: Geometry, fps: float
) -> Iterator[tuple[Link, Matrix]]:
    """Yield each link with the pull that takes its drift back: a warp, less the identity."""
    period, patience = frames_in(CHECK_S, fps), frames_in(PATIENCE_S, fps)
    key, to_key, unseen = None, np.eye(3), 0
    for number, link in enumerate(shot):
        picture, pull = link.picture, NO_PULL
        if key and link.motion.kind != "hidden":
            to_key, unseen = _normal(to_key @ link.motion.transform), unseen + 1
            if number % period == 0 and (drift := _drift(link, key, to_key, network, geometry)) is not None:
                pull, unseen = min(MOST_PULL / (_size(drift) + 1e-9), 1) * (drift - np.eye(3)), 0
                to_key += to_key @ pull
        is_stale = key is None or (unseen > patience and picture.texture > KEY_TEXTURE * key.texture)
        if is_stale or np.abs(to_key[:2, 2]).max() > REACH:
            key, to_key, unseen = picture, np.eye(3), 0
        yield link, pull


def _eased(pulled: Iterable[tuple[Link, Matrix]], reach: int) -> Iterator[Link]:
    """Spread each pull over the frames within reach. All at once, it would bring in the comparison's errors."""
    weights = np.hanning(2 * reach + 3)[:-2]
    shares = (np.arange(-reach, reach + 1) > 0) - weights.cumsum() / (reach + 1)  # taken ahead of time, or still owed
    beyond: list[tuple[Link | None, Matrix]] = [(None, NO_PULL)] * reach
    window, before = deque(beyond, 2 * reach + 1), np.eye(3)
    for latest in chain(pulled, beyond):
        window.append(latest)
        link, pull = window[-reach - 1]
        if link and link.motion.kind != "hidden":
            lead = np.eye(3) + np.tensordot(shares, [one for _, one in window], 1)
            transform = _normal(np.linalg.solve(before, link.motion.transform @ (np.eye(3) + pull) @ lead))
            link, before = replace(link, motion=replace(link.motion, anchored=transform)), lead
        if link:
            yield link


def _drift(link: Link, key: Picture, to_key: Matrix, network: OnnxNetwork | None, geometry: Geometry) -> Matrix | None:
    """Return the warp that `to_key`, a product of transforms, lacks; or None if the key frame is not found."""
    direct, correlation = refined(link.frame, key, to_key, link.match.prior, link.match.parameters)
    if confidence(correlation) < TRUST * link.motion.confidence or not link.motion.confidence:
        return None
    drift = _normal(np.linalg.solve(to_key, direct))
    # The transforms leave out what a lens or a rolling shutter adds, and so must this, or that would pass for drift.
    far = Link(replace(link.motion, transform=direct), link.frame, key, link.match._replace(waves=None))
    if network and (cells := residual(network, far, geometry)):
        parts = split(replace(link.motion, transform=drift, curve=None), cells, geometry, geometry.is_portrait)
        if parts.curve is not None:
            drift = parts.transform @ _unshearing(to_key)
    return drift if _size(drift) < MOST_DRIFT else None


def _unshearing(product: Matrix) -> Matrix:
    """Return the warp that takes from a product of transforms the shear and stretch that no single turn has.

    Behind a fisheye each loop of the shake leaves a little of them, which would add up.
    """
    (width, skew), (slant, height) = product[:2, :2] - product[:2, 2:] * product[2, :2] / 2
    turn = complex(width + height, slant - skew)
    excess = complex(width - height, skew + slant) / turn
    return increment(-np.array([0, 0, 0, 0, excess.real, excess.imag, 0, 0]))


def _size(warp: Matrix) -> float:
    return float(np.linalg.norm(transformed(warp, CORNERS) - CORNERS, axis=1).mean())


def _normal(warp: NDArray[np.floating]) -> Matrix:
    return np.asarray(warp / warp[2, 2], np.float64)
