"""The blind method's meshes: where each point of a frame lies on average over the frames around it."""

from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import islice, tee

import numpy as np

from stabilize.core.geometry import PX, Geometry
from stabilize.motion.record import Motion, by_shot
from stabilize.path.plan import Mesh
from stabilize.path.planner import Proposal
from stabilize.path.shot import SLOWEST_FPS, Shot
from stabilize.path.wobble import limited, line_fit, window

REACH = 3.0  # sigmas
MOST_REACH_FRAMES = 150
SURFACE_NODES = 13  # across and down: the surface is smooth, so few of its points need following
INVERSIONS = 2  # steps that turn where each point goes into where each node comes from


def proposals(motions: Iterable[Motion], geometry: Geometry, sigma_s: float, fps: float) -> Iterator[Proposal]:
    """Yield each frame's motion, and the mesh that moves it to its average over a window of `sigma_s` seconds."""
    reach = min(int(REACH * sigma_s * max(fps, SLOWEST_FPS)) + 1, MOST_REACH_FRAMES)
    for shot in by_shot(motions, lambda motion: motion.kind):
        frames, leading = tee(shot)
        keys = (motion for motion in leading if motion.kind != "hidden")
        before: deque[Motion] = deque(maxlen=reach)
        coming: deque[Motion] = deque()
        for motion in frames:
            if motion.kind == "hidden":
                yield motion, None
                continue
            coming.extend(islice(keys, reach + 1 - len(coming)))
            yield motion, _averaged([*before, *coming], len(before), geometry, sigma_s)
            before.append(coming.popleft())


def _averaged(motions: Sequence[Motion], index: int, geometry: Geometry, sigma_s: float) -> Mesh:
    """Return, for each node, the point of frame `index` whose average position over the frames is that node."""
    if len(motions) < 3 or not sigma_s:
        return geometry.nodes
    surfaces = Shot([replace(motion, residual=motion.curve) for motion in motions], geometry)
    shares = line_fit((surfaces.times_s - surfaces.times_s[index]) / sigma_s)
    sides = (np.linspace(-side, side, SURFACE_NODES) for side in geometry.limit)
    points = nodes = np.stack(np.meshgrid(*sides), -1).reshape(-1, 2)
    for _ in range(INVERSIONS):
        points = points + nodes - np.tensordot(shares, surfaces.follow(index, points, 0, len(motions) - 1)[0], 1)
    moves = (points - nodes).reshape(SURFACE_NODES, -1, 2)
    mesh = geometry.nodes + geometry.at_nodes(moves)

    first, last, shares = window(surfaces, index)
    points = mesh.reshape(-1, 2)
    on_surface = surfaces.follow(index, points, first, last)[0]
    strayed = Shot(motions[first : last + 1], geometry).follow(index - first, points, 0, last - first)[0] - on_surface
    shake_px = np.sqrt(2 * np.square(np.diff(on_surface, 2, axis=0)).mean()) / PX
    return np.asarray(mesh - limited(np.tensordot(shares, strayed, 1), shake_px, PX).reshape(mesh.shape))
