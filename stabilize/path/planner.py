"""From a stream of motions to a stream of plans: for each frame, where to sample it and its donors.

A shot is planned in overlapping windows, each starting from the corrections that the one before has settled. Memory
and time a frame therefore do not depend on the clip's length.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import partial

import cv2
import numpy as np
from numpy.typing import NDArray

from stabilize.core.geometry import PX, Geometry
from stabilize.core.homography import Matrix, transformed
from stabilize.motion.measure import Motion
from stabilize.options import Options
from stabilize.path.borders import FREE_DEPTH, MAX_DEPTH, OFFSETS, EdgeProbes, Seams
from stabilize.path.correction import COUNT, ZOOM, Array, Basis
from stabilize.path.shot import Shot
from stabilize.path.smooth import Bounds, TargetPath, bounded, locked, solve_path
from stabilize.path.wobble import shake, wobble

Proposal = tuple[Motion, Array | None]
"""A frame's motion, and the mesh that a method wants for it at `Geometry.nodes`, or None."""

DEFAULT_MAX_ZOOM = {"fill": 1.05, "crop": 1.25, "black": 1.0}
LOOK_AHEAD = 7.0  # in units of the smoothing time; a frame further away moves a correction by under 1%
LOOK_AHEAD_FRAMES = (60, 1500)
LOCK_LOOK_AHEAD_FRAMES = 300
LOCK_MARGIN = 0.5  # of the border, kept back when a lock chooses its zoom with more of the shot still to come
WINDOW_FRAMES = 60  # settled at a time, at least
CONTEXT_FRAMES = int(OFFSETS.max())  # no frame's wobble or donors depend on one further away


@dataclass(frozen=True)
class Plan:
    """How to render one frame. Meshes are in unit coordinates, at `Geometry.nodes`."""

    motion: Motion
    correction: Matrix  # the homography within `mesh`
    mesh: Array
    donors: tuple[tuple[int, Array], ...] = ()  # each one's number in the clip, and its mesh


@dataclass
class _Key:
    """A frame that moved, with the repeats and hidden frames that follow it."""

    number: int
    motion: Motion
    wanted: Array | None
    followers: list[Motion] = field(default_factory=list)
    local: NDArray[np.float32] | None = None  # the correction beyond a homography, at the nodes of the source
    seams: Seams | None = None
    surveyed: bool = False


def plans(
    proposals: Iterable[Proposal], geometry: Geometry, options: Options, *, fps: float, reach: int
) -> Iterator[Plan]:
    """Yield each frame's plan, with donors at most `reach` frames away."""
    planner = _Planner(geometry, options, reach)
    look_ahead = int(np.clip(LOOK_AHEAD * options.smooth * fps, *LOOK_AHEAD_FRAMES))
    look_ahead = LOCK_LOOK_AHEAD_FRAMES if options.path == "lock" else look_ahead
    keys: list[_Key] = []
    settled = np.zeros((0, COUNT))
    for number, (motion, wanted) in enumerate(proposals):
        if keys and motion.kind in ("repeat", "hidden"):
            keys[-1].followers.append(motion)
            continue
        if keys and motion.kind == "first":
            yield from planner.window(keys, settled, len(keys))
            keys, settled = [], settled[:0]
        elif len(keys) - len(settled) >= max(WINDOW_FRAMES, look_ahead // 2) + look_ahead:
            end = len(keys) - look_ahead
            yield from planner.window(keys, settled, end)
            keys, settled = keys[end - CONTEXT_FRAMES :], planner.corrections[end - CONTEXT_FRAMES : end]
        keys.append(_Key(number, motion, wanted))
    if keys:
        yield from planner.window(keys, settled, len(keys))


class _Planner:
    def __init__(self, geometry: Geometry, options: Options, reach: int) -> None:
        self.geometry, self.options, self.reach = geometry, options, reach
        self.basis, self.rim = Basis(geometry), EdgeProbes(geometry)
        default = 1.0 if options.rigid and options.borders == "fill" else DEFAULT_MAX_ZOOM[options.borders]
        self.max_zoom = options.max_zoom or default
        self.corrections = np.zeros((0, COUNT))

    def window(self, keys: list[_Key], settled: Array, end: int) -> Iterator[Plan]:
        """Yield the plans of the keys from the last settled one up to `end`."""
        geometry, basis, options = self.geometry, self.basis, self.options
        if len(keys) < 2:
            yield from self._with_followers(keys[0], Plan(keys[0].motion, np.eye(3), geometry.nodes), 0.0)
            return
        shot = Shot([key.motion for key in keys], geometry)
        self._survey(shot, keys)
        margin = LOCK_MARGIN if options.path == "lock" and not len(settled) and end < len(keys) else 0
        bounds = self._bounds(keys, margin)
        solve = partial(solve_path, shot, basis, bounds, settled, smooth_s=options.smooth, rigid=options.rigid)
        wish = locked(len(keys)) if options.path == "lock" else None
        if options.path == "cinema":
            from stabilize.path.cinema import cinema  # SciPy's optimisers are slow to import

            wish = cinema(shot, basis, bounds, solve(), len(settled))
        elif any(key.wanted is not None for key in keys):
            wanted = basis.fitted(
                np.array([geometry.nodes if k.wanted is None else k.wanted for k in keys]) - geometry.nodes
            )
            wish = TargetPath(wanted, basis.steps(wanted, shot.transforms), exact=False)
        self.corrections = solve(wish=wish)
        for index, key in enumerate(keys[len(settled) : end], len(settled)):
            matrix = basis.matrices(self.corrections[index])
            mesh = np.asarray(cv2.perspectiveTransform(geometry.nodes, matrix))
            if key.local is not None:
                mesh += geometry.sample(key.local, mesh)
            donors = key.seams.donors(shot, index, mesh) if key.seams else []
            plan = Plan(key.motion, matrix, mesh, tuple((keys[i].number, m) for i, m in donors))
            yield from self._with_followers(key, plan, self.corrections[index, ZOOM])

    def _survey(self, shot: Shot, keys: list[_Key]) -> None:
        """Find each key's local correction and seams, unless an earlier window held all that they depend on."""
        numbers, shaken = np.array([key.number for key in keys]), shake(shot, self.basis)
        stretch = (shot.confidences == 0).cumsum()  # Pixels cannot be followed across a move that was not measured.
        firsts = numbers.searchsorted(numbers + [len(key.followers) for key in keys] - self.reach)
        firsts = np.maximum(firsts, stretch.searchsorted(stretch))
        lasts = (
            np.minimum(numbers.searchsorted(numbers + self.reach, "right"), stretch.searchsorted(stretch, "right")) - 1
        )
        for index, key in enumerate(keys):
            if key.surveyed:
                continue
            key.surveyed = index + CONTEXT_FRAMES < len(keys)
            if key.wanted is not None and not self.options.rigid:
                key.local = self._beyond_homography(key.wanted)
            elif not self.options.rigid:
                key.local = wobble(shot, index, shaken)
            if self.options.borders == "fill":
                key.seams = Seams(shot, self.rim, index, min(int(firsts[index]), index), int(lasts[index]))

    def _beyond_homography(self, mesh: Array) -> NDArray[np.float32]:
        nodes = self.geometry.nodes
        matrix = self.basis.matrices(self.basis.fitted(mesh - nodes))
        rest = (mesh - transformed(matrix, nodes)).astype(np.float32)
        return self.geometry.sample(rest, transformed(np.linalg.inv(matrix), nodes))

    def _bounds(self, keys: list[_Key], margin: float) -> Bounds:
        rim, unfilled = self.rim, FREE_DEPTH if self.options.borders == "crop" else MAX_DEPTH
        room = np.empty((len(keys), len(rim.nodes)))
        for row, key in zip(room, keys, strict=True):
            row[:] = (key.seams.depth if key.seams else unfilled) * (1 - margin)
            if key.local is not None:
                row -= (key.local.reshape(-1, 2)[rim.nodes] * rim.normals).sum(axis=-1)
        # Some correction must always be allowed, whatever the local one asks.
        least = FREE_DEPTH / 2 - (1 - 1 / self.max_zoom) * rim.edges / 2
        return bounded(Bounds(self.basis.along(rim.points, rim.normals), np.maximum(room, least) / PX), self.max_zoom)

    def _with_followers(self, key: _Key, plan: Plan, zoom: float) -> Iterator[Plan]:
        yield plan
        for motion in key.followers:
            if motion.kind == "repeat":
                yield replace(plan, motion=motion)
            else:
                matrix = self.basis.matrices(np.eye(COUNT)[ZOOM] * max(zoom, 0))
                yield Plan(motion, matrix, transformed(matrix, self.geometry.nodes))
