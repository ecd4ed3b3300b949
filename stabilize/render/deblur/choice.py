"""Which frames to restore, and from which. Only the measured motions are read, so a sharp frame costs next to nothing.

Shake leaves a pulse of softness, with sharper frames on both sides of it. A pan or a pull of focus leaves a step.
"""

import math
from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np

from stabilize.core.geometry import PX, Geometry
from stabilize.core.homography import transformed
from stabilize.core.rates import frames_in
from stabilize.motion.record import Motion
from stabilize.networks.deblurrer_cells import DONORS
from stabilize.path.shot import Shot
from stabilize.render.deblur.align import Shift

REACH_S, MOST_REACH_FRAMES = 0.2, 12  # how far away a donor may be; a pulse lasts at most twice that
SOFTER = 0.07  # the log of the ratio of detail from which a frame is restored: a viewer does not see less
HEAVY = 0.5  # the same, from which only the stiff part of the measured motion holds: the rest makes lines wavy
LEAST_SHAKE = 0.5 * PX  # a frame, beyond the camera's usual move: less blurs nothing
DISTANCE_COST = 0.04  # of a donor's log detail, for each frame that it is away
STEP_ALLOWANCE = 3.0  # donors have their full effect while they are at most this many times the pulse's depth sharper


class Look(NamedTuple):
    """What choosing needs to know of one frame."""

    motion: Motion
    detail: float  # the log of the strength of its finest edges


class Choice(NamedTuple):
    """How to restore one frame. Without donors it is left as it is."""

    donors: tuple[tuple[int, Shift], ...] = ()  # how many frames later each one is, and the measured motion to it
    strength: float = 0.0  # up to 1


def look(motion: Motion) -> Look:
    """Sum up one frame."""
    edges = cv2.meanStdDev(cv2.Laplacian(cv2.Laplacian(motion.thumbnail, cv2.CV_16S), cv2.CV_16S))[1].item()
    return Look(motion, math.log1p(edges))


def reach_at(fps: float) -> int:
    """Return how many frames away a donor may be."""
    return min(frames_in(REACH_S, fps), MOST_REACH_FRAMES)


def choose(looks: Sequence[Look], offsets: Sequence[int], reach: int, geometry: Geometry) -> Choice:
    """Return how to restore a frame, from the looks of a stretch without cuts and how many frames later each one is."""
    index = offsets.index(0)
    sharper = [one.detail - looks[index].detail for one in looks]
    if max(sharper) < SOFTER:
        return Choice()
    # The depth of the pulse: how much sharper a frame there is in every span that holds this one.
    spans = (_within(offsets, start, start + 2 * reach) for start in range(-2 * reach, 1))
    depth = min(max(sharper[first:end]) for first, end in spans)
    if depth < SOFTER or _shake(looks, index, geometry) < LEAST_SHAKE:
        return Choice()
    first, end = _within(offsets, -reach, reach)
    near = [n for n in range(first, end) if sharper[n] > 0]
    chosen = sorted(near, key=lambda n: DISTANCE_COST * abs(n - index) - sharper[n])[:DONORS]
    shot, nodes = Shot([one.motion for one in looks[first:end]], geometry), geometry.nodes
    places = shot.follow(index - first, nodes.reshape(-1, 2), 0, end - first - 1, stiff=depth > HEAVY)[0].reshape(
        -1, *nodes.shape
    )
    shifts = ((places - nodes) / (2 * np.array(geometry.extent))).astype(np.float32)
    strength = min(STEP_ALLOWANCE * depth / max(sharper[first:end]), 1.0)
    return Choice(tuple((offsets[n], shifts[n - first]) for n in chosen), strength)


def _within(offsets: Sequence[int], low: int, high: int) -> tuple[int, int]:
    return bisect_left(offsets, low), bisect_right(offsets, high)


def _shake(looks: Sequence[Look], index: int, geometry: Geometry) -> float:
    """Return how far the moves into and out of a frame are from the usual one."""
    points = geometry.centres(2, 2)
    moves = np.array([transformed(one.motion.transform, points) - points for one in looks[1:]])
    return float(np.linalg.norm(moves[index - 1 : index + 1] - moves.mean(0), axis=-1).max())
