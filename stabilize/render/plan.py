"""From a stream of motions to a stream of plans: for each frame, where to sample it and its donors.

A shot is planned in overlapping windows, each starting from the corrections that the one before has settled. Memory
and time a frame therefore do not depend on the clip's length.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from stabilize.alignment.planar import Matrix, transformed
from stabilize.camera.correction import COUNT, ZOOM, Array, Basis
from stabilize.camera.motion import Motion
from stabilize.camera.path import Bounds, Wish, bounded, locked, solve_path
from stabilize.camera.shot import Shot
from stabilize.camera.view import PX, View
from stabilize.camera.wobble import wobble
from stabilize.options import Options
from stabilize.render.borders import FREE_DEPTH, MAX_DEPTH, Rim, Seams

Proposal = tuple[Motion, Array | None]
"""A frame's motion, and the mesh that a method wants for it at `View.nodes`; None leaves the path to `options.path`."""

DEFAULT_MAX_ZOOM = {"fill": 1.13, "crop": 1.25, "black": 1.0}
LOOK_AHEAD = 7.0  # in units of the smoothing time; a frame further away moves a correction by under 1%
LOOK_AHEAD_FRAMES = (60, 1500)
LOCK_LOOK_AHEAD_FRAMES = 300
LOCK_MARGIN = 0.5  # of the border, kept back when a lock chooses its zoom with more of the shot still to come
WINDOW_FRAMES = 240  # settled at a time, at least


@dataclass(frozen=True)
class Plan:
    """How to render one frame. Meshes are in unit coordinates, at `View.nodes`."""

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


def plans(proposals: Iterable[Proposal], view: View, options: Options, *, fps: float, reach: int) -> Iterator[Plan]:
    """Yield each frame's plan, with donors at most `reach` frames away."""
    planner = _Planner(view, options, reach)
    look_ahead = int(np.clip(LOOK_AHEAD * options.smooth * fps, *LOOK_AHEAD_FRAMES))
    look_ahead = LOCK_LOOK_AHEAD_FRAMES if options.path == "lock" else look_ahead
    context = max(reach, 8)
    keys: list[_Key] = []
    settled = np.zeros((0, COUNT))
    for number, (motion, wanted) in enumerate(proposals):
        if keys and motion.kind in ("repeat", "hidden"):
            keys[-1].followers.append(motion)
            continue
        if keys and motion.kind == "first":
            yield from planner.window(keys, settled, len(keys))
            keys, settled = [], settled[:0]
        elif len(keys) - len(settled) >= max(WINDOW_FRAMES, look_ahead) + look_ahead:
            end = len(keys) - look_ahead
            yield from planner.window(keys, settled, end)
            keys, settled = keys[end - context :], planner.corrections[end - context : end]
        keys.append(_Key(number, motion, wanted))
    if keys:
        yield from planner.window(keys, settled, len(keys))


class _Planner:
    def __init__(self, view: View, options: Options, reach: int) -> None:
        self.view, self.options, self.reach = view, options, reach
        self.basis, self.rim = Basis(view), Rim(view)
        default = 1.0 if options.rigid and options.borders == "fill" else DEFAULT_MAX_ZOOM[options.borders]
        self.max_zoom = options.max_zoom or default
        self.corrections = np.zeros((0, COUNT))

    def window(self, keys: list[_Key], settled: Array, end: int) -> Iterator[Plan]:
        """Yield the plans of the keys from the last settled one up to `end`."""
        view, basis, options = self.view, self.basis, self.options
        if len(keys) < 2:
            yield from self._with_followers(keys[0], Plan(keys[0].motion, np.eye(3), view.nodes), 0.0)
            return
        shot = Shot([key.motion for key in keys], view)
        wish, local = self._wish(shot, keys)
        seams = self._seams(shot, keys) if options.borders == "fill" else []
        depth = [seam.depth for seam in seams] if seams else FREE_DEPTH if options.borders == "crop" else MAX_DEPTH
        if options.path == "lock" and not len(settled) and end < len(keys):
            depth = np.multiply(depth, 1 - LOCK_MARGIN)
        outward = (local.reshape(len(keys), -1, 2)[:, self.rim.nodes] * self.rim.normals).sum(axis=-1)
        border = Bounds(basis.along(self.rim.points, self.rim.normals), (np.asarray(depth) - outward) / PX)
        bounds = bounded(border._replace(room=np.maximum(border.room, FREE_DEPTH / PX / 2)), self.max_zoom)
        solve = partial(solve_path, shot, basis, bounds, settled, smooth_s=options.smooth, rigid=options.rigid)
        if options.path == "cinema":
            from stabilize.camera.cinema import cinema  # SciPy's optimisers are slow to import

            wish = cinema(shot, basis, bounds, solve(), len(settled))
        self.corrections = solve(wish=locked(len(keys)) if options.path == "lock" else wish)
        for index in range(len(settled), end):
            matrix = basis.matrices(self.corrections[index])
            mesh = transformed(matrix, view.nodes)
            mesh += view.sample(local[index], mesh)
            donors = seams[index].donors(shot, mesh) if seams else []
            plan = Plan(keys[index].motion, matrix, mesh, tuple((keys[i].number, m) for i, m in donors))
            yield from self._with_followers(keys[index], plan, self.corrections[index, ZOOM])

    def _wish(self, shot: Shot, keys: list[_Key]) -> tuple[Wish | None, Array]:
        """Return the path to stay near, if any, and each frame's local correction, at the nodes of the source."""
        view, basis = self.view, self.basis
        local = np.zeros((len(keys), *view.nodes.shape), np.float32)
        if all(key.wanted is None for key in keys):
            return None, local if self.options.rigid else wobble(shot, basis)
        meshes = np.array([view.nodes if key.wanted is None else key.wanted for key in keys])
        corrections = basis.fitted(meshes - view.nodes)
        if not self.options.rigid:
            for index, matrix in enumerate(basis.matrices(corrections)):
                rest = (meshes[index] - transformed(matrix, view.nodes)).astype(np.float32)
                local[index] = view.sample(rest, transformed(np.linalg.inv(matrix), view.nodes))
        return Wish(corrections, basis.steps(corrections, shot.transforms), exact=False), local

    def _seams(self, shot: Shot, keys: list[_Key]) -> list[Seams]:
        numbers, thumbnails = np.array([key.number for key in keys]), np.array(shot.thumbnails)
        firsts = numbers.searchsorted(numbers + [len(key.followers) for key in keys] - self.reach)
        lasts = numbers.searchsorted(numbers + self.reach, side="right") - 1
        return [
            Seams(shot, self.rim, thumbnails, index, min(int(firsts[index]), index), int(lasts[index]))
            for index in range(len(keys))
        ]

    def _with_followers(self, key: _Key, plan: Plan, zoom: float) -> Iterator[Plan]:
        yield plan
        for motion in key.followers:
            if motion.kind == "repeat":
                yield replace(plan, motion=motion)
            else:
                matrix = self.basis.matrices(np.eye(COUNT)[ZOOM] * max(zoom, 0))
                yield Plan(motion, matrix, transformed(matrix, self.view.nodes))
