"""How far beyond each frame's edge its neighbours can fill without a visible seam, and which of them should."""

from typing import Any

import numpy as np
from numba import njit
from numpy.typing import NDArray

from stabilize.alignment.planar import to_pixels
from stabilize.camera.shot import Shot, bilinear
from stabilize.camera.view import CELL_PX, PX, WORK_MULTIPLE, View

Array = NDArray[np.float64]

MAX_DEPTH = 70 * PX  # of any border, filled or black
FREE_DEPTH = 0.3 * PX  # so thin a sliver repeats the edge unseen
SEAM_DEPTH = 16 * PX  # the strip inside the edge on which a frame and its neighbour are compared
SEAM_SAMPLES = (12, 3)  # along a segment, and inwards
FAIR_ERROR = 8.0  # an RMS difference of the thumbnails at a seam, in levels of 255,
FAIR_DEPTH = 80 * PX  # and how deep a border may be filled at that difference
FALL = 2.0  # the power by which the depth falls as the difference grows
SMEAR = 1.5  # repeating the edge counts this much worse than the strip's difference from that edge
SMEAR_DEPTH = 30 * PX
NO_BETTER = 30.0  # a donor that differs this much is no better than the repeated edge
AGEING = 0.02  # a frame: the seam cannot show what changes beyond it, so of two like donors the nearer is the safer
TOLERANCE = 1.5
MOST_DONORS = 5


class Rim:
    """Probes along the four sides of a frame: at every few nodes, the corners once for each side."""

    def __init__(self, view: View) -> None:
        numbers = np.arange(view.nodes.size // 2).reshape(view.nodes.shape[:2])
        step = WORK_MULTIPLE // CELL_PX
        sides = [numbers[0, ::step], numbers[-1, ::step], numbers[::step, 0], numbers[::step, -1]]
        self.nodes = np.concatenate(sides)
        self.points = view.nodes.reshape(-1, 2)[self.nodes]
        self.normals = np.repeat([[0.0, -1], [0, 1], [-1, 0], [1, 0]], [len(side) for side in sides], axis=0)
        self.edges = np.abs(self.normals) @ view.limit
        joined = (self.normals[1:] == self.normals[:-1]).all(axis=1)
        self.segments = np.flatnonzero(joined)
        """Each segment runs from this probe to the next."""
        after = self.segments.searchsorted(np.arange(len(self.nodes)))
        self.adjacent = np.stack([after - np.append(False, joined), after - 1 + np.append(joined, False)])
        """(2, probes): the segments on either side of each probe."""

    def beyond(self, positions: Array) -> Array:
        """Return how far positions (..., probes, 2) lie outside each probe's own side."""
        return np.asarray((positions * self.normals).sum(axis=-1) - self.edges)


class Seams:
    """One frame of a shot, compared along its edges with its neighbours from `first` to `last`."""

    def __init__(self, shot: Shot, rim: Rim, thumbnails: NDArray[np.uint8], index: int, first: int, last: int) -> None:
        self.rim, self.index, self.first, self.last = rim, index, first, last
        rings = np.concatenate([rim.points, rim.points - SEAM_DEPTH * rim.normals])
        where, _ = shot.follow(index, rings, first, last)
        pixels = to_pixels(thumbnails.shape[1:], shot.view.extent)
        errors = _errors(
            thumbnails[first : last + 1], where * pixels.diagonal()[:2] + pixels[:2, 2], index - first, rim.segments
        )
        self.errors = errors[:, rim.adjacent].max(axis=1)
        """(neighbours, probes), in levels of 255."""
        self.errors[index - first] *= SMEAR
        self.errors *= 1 + AGEING * np.abs(np.arange(first, last + 1) - index)[:, None]
        credible = np.minimum(FAIR_DEPTH * (FAIR_ERROR / (self.errors + 0.1)) ** FALL, MAX_DEPTH)
        reach = -rim.beyond(where[:, : len(rim.points)])
        reach[index - first] = SMEAR_DEPTH
        self.depth = np.maximum(np.minimum(reach, credible).max(axis=0), FREE_DEPTH)
        """(probes,): how far out the fill would be invisible."""

    def donors(self, shot: Shot, mesh: Array) -> list[tuple[int, Array]]:
        """Return the frames of the shot that best fill what `mesh` uncovers, best first, each with its own mesh."""
        probes = mesh.reshape(-1, 2)[self.rim.nodes]
        need = np.where(self.rim.beyond(probes) > FREE_DEPTH, self.rim.beyond(probes), 0)
        if not need.any():
            return []
        where, _ = shot.follow(self.index, probes, self.first, self.last)
        short = np.maximum(np.abs(where) - shot.view.limit, 0).max(axis=-1)
        errors = self.errors + 2
        chosen: list[int] = []
        while len(chosen) < MOST_DONORS:
            covered = np.where(need - short > FREE_DEPTH, need - short, 0)
            covered[self.index - self.first] = 0
            if not covered.any():
                break
            # A donor also takes every other part that it holds, so it loses by those that another would fill better.
            best = np.where(covered >= covered.max(axis=0) / 2, errors, np.inf).min(axis=0)
            gains = np.where(
                covered.any(axis=1), (covered * ((TOLERANCE * best) ** 2 - errors**2) / best).sum(axis=1), -np.inf
            )
            chosen.append(int(gains.argmax()))
            need = np.where(short[chosen[-1]] > FREE_DEPTH, np.minimum(need, short[chosen[-1]]), 0)
        frames = [self.first + offset for offset in chosen]
        first, last = min([self.index, *frames]), max([self.index, *frames])
        where, _ = shot.follow(self.index, mesh.reshape(-1, 2), first, last)
        return [(frame, where[frame - first].reshape(mesh.shape)) for frame in frames]


@njit(cache=True, nogil=True, fastmath=True, error_model="numpy")
def _errors(thumbnails: NDArray[np.uint8], rings: Array, own: int, segments: NDArray[Any]) -> Array:
    """Return (frames, segments): the RMS difference from frame `own` between two rings of points, exposure matched.

    For `own` itself it is the difference from the outer ring: what repeating the edge would get wrong.
    """
    count, height, width = thumbnails.shape
    along, inwards = SEAM_SAMPLES
    inner = rings.shape[1] // 2
    values = np.empty((count, len(segments), along * inwards))
    for frame in range(count):
        ring, thumbnail = rings[frame], thumbnails[frame]
        for s, p in enumerate(segments):
            for j in range(inwards):
                v = j / (inwards - 1)
                x0, y0 = ring[p, 0] * (1 - v) + ring[p + inner, 0] * v, ring[p, 1] * (1 - v) + ring[p + inner, 1] * v
                dx = (ring[p + 1, 0] * (1 - v) + ring[p + 1 + inner, 0] * v - x0) / along
                dy = (ring[p + 1, 1] * (1 - v) + ring[p + 1 + inner, 1] * v - y0) / along
                for i in range(along):
                    x, y = x0 + dx * (i + 0.5), y0 + dy * (i + 0.5)
                    seen = -1 < x < width and -1 < y < height
                    values[frame, s, j * along + i] = bilinear(thumbnail, x, y) if seen else -1.0
    errors = np.empty((count, len(segments)))
    for frame in range(count):
        ours = theirs = 1.0
        for s in range(len(segments)):
            for i in range(along * inwards):
                if values[frame, s, i] >= 0:
                    ours, theirs = ours + values[own, s, i], theirs + values[frame, s, i]
        for s in range(len(segments)):
            squares, samples = 0.0, 0
            for i in range(along * inwards):
                if values[frame, s, i] >= 0:
                    squares, samples = (
                        squares + (values[frame, s, i] * ours / theirs - values[own, s, i]) ** 2,
                        samples + 1,
                    )
            errors[frame, s] = np.sqrt(squares / samples) if samples >= along // 2 else NO_BETTER
    for s in range(len(segments)):
        strip = values[own, s].reshape(inwards, along)
        errors[own, s] = np.sqrt(((strip[1:] - strip[0]) ** 2).mean())
    return errors
