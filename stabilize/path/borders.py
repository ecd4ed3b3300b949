"""How far beyond each frame's edge its neighbours can fill without a visible seam, and which of them should."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from stabilize.core.geometry import CELL_PX, PX, WORK_MULTIPLE, Geometry
from stabilize.core.homography import to_pixels
from stabilize.core.kernels import bilinear, kernel
from stabilize.path.plan import MAX_GAIN
from stabilize.path.shot import Shot

Array = NDArray[np.float64]

MAX_DEPTH = 70 * PX  # of any border, filled or black
FREE_DEPTH = 0.3 * PX  # so thin a sliver repeats the edge unseen
SEAM_DEPTH = 16 * PX  # the strip inside the edge on which a frame and its neighbour are compared
SEAM_SAMPLES = (12, 3)  # along a segment, and inwards
FAIR_ERROR = 9.5  # an RMS difference of the thumbnails at a seam, in levels of 255,
FAIR_DEPTH = 64 * PX  # and how deep a border may be filled at that difference; at twice that, an eighth as deep
SMEAR = 1.5  # repeating the edge counts this much worse than the strip's difference from that edge
SMEAR_DEPTH = 8 * PX
UNSEEN = 30.0  # the difference assumed where a neighbour does not show the seam
NOISE = 2.0  # differences this small do not tell donors apart
AGEING = 0.03  # a frame: the seam cannot show what changes beyond it, so of two like donors the nearer is the safer
TOLERANCE = 1.5  # a donor counts for a part while its difference there is within this factor of the best
OFFSETS = np.array(
    [0, *(side * away for away in (1, 2, 3, 4, 6, 8, 11, 15) for side in (-1, 1))]
)  # of donors, in usual frames
MOST_DONORS = 5


class EdgeProbes:
    """Probes along the four sides of a frame: at every few nodes, the corners once for each side."""

    def __init__(self, geometry: Geometry) -> None:
        numbers = np.arange(geometry.nodes.size // 2).reshape(geometry.nodes.shape[:2])
        step = WORK_MULTIPLE // CELL_PX
        sides = [numbers[0, ::step], numbers[-1, ::step], numbers[::step, 0], numbers[::step, -1]]
        self.nodes = np.concatenate(sides)
        self.points = geometry.nodes.reshape(-1, 2)[self.nodes]
        self.normals = np.repeat([[0.0, -1], [0, 1], [-1, 0], [1, 0]], [len(side) for side in sides], axis=0)
        self.edges = np.abs(self.normals) @ geometry.limit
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
    """One frame of a shot, compared along its edges with some of its neighbours from `first` to `last`."""

    def __init__(self, shot: Shot, probes: EdgeProbes, index: int, first: int, last: int, reach: int) -> None:
        self.probes = probes
        stride = max(reach // OFFSETS.max(), 1)
        offsets = OFFSETS * stride
        self.offsets = offsets[(index + offsets >= first) & (index + offsets <= last)]
        """From this frame to each neighbour, and first to itself: its own edge can be repeated."""
        where = self._follow(
            shot, index, np.concatenate([probes.points, probes.points - SEAM_DEPTH * probes.normals]), self.offsets
        )
        pixels = to_pixels(shot.thumbnails.shape[1:], shot.geometry.extent)
        errors = _errors(
            shot.thumbnails, index + self.offsets, where * pixels.diagonal()[:2] + pixels[:2, 2], probes.segments
        )
        # Bold texture hides a slight misfit, while a subject that has moved differs by all of the contrast there is.
        errors[1:] *= np.minimum(2 * errors[1:] / (errors[1:] + errors[0] + NOISE), 1)
        errors[0] *= SMEAR
        self.errors = errors[:, probes.adjacent].max(axis=1) * (1 + AGEING * np.abs(self.offsets) / stride)[:, None]
        """(neighbours, probes), in levels of 255."""
        credible = np.minimum(FAIR_DEPTH * (FAIR_ERROR / (self.errors + 0.1)) ** 3, MAX_DEPTH)
        held = -probes.beyond(where[:, : len(probes.points)])
        held[0] = SMEAR_DEPTH
        self.depth = np.maximum(np.minimum(held, credible).max(axis=0), FREE_DEPTH)
        """(probes,): how far out the fill would be invisible."""

    def donors(self, shot: Shot, index: int, mesh: Array) -> list[tuple[int, Array]]:
        """Return the frames of the shot that best fill what `mesh` uncovers, best first, each with its own mesh."""
        points = mesh.reshape(-1, 2)[self.probes.nodes]
        need = self.probes.beyond(points)
        if need.max() <= FREE_DEPTH or len(self.offsets) < 2:
            return []
        offsets, errors = self.offsets[1:], self.errors[1:] + NOISE
        beyond = np.abs(self._follow(shot, index, points, offsets)) - shot.geometry.limit
        short = np.maximum(np.maximum(beyond[..., 0], beyond[..., 1]), 0)
        chosen: list[int] = []
        while len(chosen) < MOST_DONORS and (covered := np.where(need - short > FREE_DEPTH, need - short, 0)).any():
            # A donor also takes every other part that it holds, so it loses by those that another would fill better.
            best = np.where(covered >= covered.max(axis=0) / 2, errors, np.inf).min(axis=0)
            gains = (covered * ((TOLERANCE * best) ** 2 - errors**2) / best).sum(axis=1)
            chosen.append(int(np.where(covered.any(axis=1), gains, -np.inf).argmax()))
            need = np.minimum(need, short[chosen[-1]])
        if not chosen:
            return []
        coarse = mesh[::2, ::2]
        moves = self._follow(shot, index, coarse.reshape(-1, 2), offsets[chosen]).reshape(-1, *coarse.shape) - coarse
        return [
            (index + int(o), mesh + shot.geometry.at_nodes(move))
            for o, move in zip(offsets[chosen], moves, strict=True)
        ]

    @staticmethod
    def _follow(shot: Shot, index: int, points: Array, offsets: NDArray[np.intp]) -> Array:
        before, after = min(int(offsets.min()), 0), max(int(offsets.max()), 0)
        return shot.follow(index, points, index + before, index + after)[0][offsets - before]


@kernel
def _errors(thumbnails: NDArray[np.uint8], frames: NDArray[np.intp], rings: Array, segments: NDArray[Any]) -> Array:
    """Return (frames, segments): the RMS difference from the first frame between two rings of points, exposure matched.

    For the first frame itself it is the difference from the outer ring: what repeating the edge would get wrong.
    """
    height, width = thumbnails.shape[1:]
    along, inwards = SEAM_SAMPLES
    inner = rings.shape[1] // 2
    values, errors = np.empty((len(frames), len(segments), along * inwards)), np.empty((len(frames), len(segments)))
    for n in range(len(frames)):
        ring, thumbnail = rings[n], thumbnails[frames[n]]
        ours = theirs = 1.0
        for s, p in enumerate(segments):
            for j in range(inwards):
                v = j / (inwards - 1)
                x0, y0 = ring[p, 0] * (1 - v) + ring[p + inner, 0] * v, ring[p, 1] * (1 - v) + ring[p + inner, 1] * v
                dx = (ring[p + 1, 0] * (1 - v) + ring[p + 1 + inner, 0] * v - x0) / along
                dy = (ring[p + 1, 1] * (1 - v) + ring[p + 1 + inner, 1] * v - y0) / along
                for i in range(along):
                    x, y, at = x0 + dx * (i + 0.5), y0 + dy * (i + 0.5), np.uint64(j * along + i)
                    values[n, s, at] = -1.0
                    if -1 < x < width and -1 < y < height:
                        values[n, s, at] = bilinear(thumbnail, x, y)
                        ours, theirs = ours + values[0, s, at], theirs + values[n, s, at]
        gain = min(max(ours / theirs, 1 / MAX_GAIN), MAX_GAIN)
        for s in range(len(segments)):
            squares, samples = 0.0, 0
            for i in range(0 if n else along, along * inwards):
                if values[n, s, i] >= 0:
                    squares += (values[n, s, i] * gain - values[0, s, i if n else i % along]) ** 2
                    samples += 1
            errors[n, s] = np.sqrt(squares / samples) if samples >= along // 2 else UNSEEN
    return errors
