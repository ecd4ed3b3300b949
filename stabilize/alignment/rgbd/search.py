"""A start that survives wide baselines: refine a few hundred motions at once, on few points, and keep the best."""

from itertools import product

import numpy as np
from numpy.typing import NDArray

from stabilize.alignment.keypoints import rigid_starts
from stabilize.alignment.rgbd.evidence import both_ways, one_way
from stabilize.alignment.rgbd.rigid import from_twist
from stabilize.alignment.rgbd.surface import Surface, SurfaceLevel, Transforms
from stabilize.alignment.settings import Settings
from stabilize.motion.solver import solve

Pair = tuple[Surface, Surface]

# The grid of starts. Each step is about twice as far as the solver reaches from one.
SHIFT_STEP_PX = 4.2  # at the coarsest size: 15 degrees for a usual camera
SHIFTS = (range(-3, 4), range(-1, 2))  # steps across and down
ROLLS = (0.44, -0.44)  # radians about the line of sight
ADVANCES = (0.3, -0.3)  # shares of the scene's distance
ORBITS = (0.44, -0.44)  # radians around the scene

SEARCH_LEVELS = 2
FEWEST_POINTS = 50
ENOUGH = (0.45, 0.33)  # the scores that end the search from rest, and the one from everywhere
NOISE = (0.06, 0.035)  # of brightness, and of distance as a share of depth, at the coarsest size
DAMPING = 0.01
SURVIVORS = (48, 10)
SAME = 0.05  # transforms nearer than this, in radians or shares of the scene's distance, are one


def paired(first: list[Surface], second: list[Surface]) -> list[Pair]:
    """Return both pyramids' levels, finest first. A small object has too few points for the coarse ones."""
    pairs = list(zip(first, second, strict=True))
    return pairs[:1] + [pair for pair in pairs[1:] if len(pair[0].pixels) >= FEWEST_POINTS]


def judging(pairs: list[Pair]) -> Pair:
    """Return the size at which transforms are judged: one finer than those that the search refines at."""
    return pairs[-SEARCH_LEVELS - 1 :][0]


def starts(pairs: list[Pair]) -> Transforms:
    """Return distinct transforms, (count, 4, 4), best first. Each wider search runs only if those before it fail."""
    found, scores = np.empty((0, 4, 4)), np.empty(0)
    for search, enough in zip((_from_rest, _from_everywhere, _from_keypoints), (*ENOUGH, np.inf), strict=True):
        if len(more := search(pairs)):
            more = _refined(pairs[-SEARCH_LEVELS:][0], more, 0.5, iterations=5)
            found, scores = np.concatenate([found, more]), np.append(scores, both_ways(*judging(pairs), more).score)
        if scores.max() > enough:
            break
    return _best(found, scores, pairs[0][0].distance)


def _from_rest(pairs: list[Pair]) -> Transforms:
    return _refined(pairs[-1], np.eye(4), 1.0, iterations=8)[None]


def _from_keypoints(pairs: list[Pair]) -> Transforms:
    return rigid_starts(*(surface.view for surface in pairs[0]))


def _from_everywhere(pairs: list[Pair]) -> Transforms:
    coarsest, distance = pairs[-1], pairs[-1][0].distance
    found = _refined(coarsest, _grid(coarsest[0]), 1.0, iterations=3)
    found = _best(found, one_way(*coarsest, found).score, distance)[: SURVIVORS[0]]
    found = _refined(coarsest, found, 1.0, iterations=4)
    found = _best(found, both_ways(*coarsest, found).score, distance)[: SURVIVORS[1]]
    return np.concatenate([found, np.eye(4)[None]])  # the coarsest size can mislead even where nothing moved


def apart(transforms: Transforms, others: Transforms, distance: float) -> NDArray[np.float64]:
    """Return how far each transform is from each of the others, in radians or shares of the scene's distance."""
    units = np.array([0.5**0.5] * 3 + [1 / distance])
    ours, theirs = ((each[..., :3, :] * units).reshape(-1, 12) for each in (transforms, others))
    squares = (ours * ours).sum(1)[:, None] + (theirs * theirs).sum(1) - 2 * ours @ theirs.T
    return np.asarray(np.sqrt(np.maximum(squares, 0)))


def _refined(pair: Pair, transforms: Transforms, noise_share: float, *, iterations: int) -> Transforms:
    level = SurfaceLevel(*pair, Settings(), (NOISE[0] * noise_share, NOISE[1] * noise_share))
    return solve([level], transforms, iterations=iterations, damping=lambda *_: DAMPING)


def _best(transforms: Transforms, scores: NDArray[np.float64], distance: float) -> Transforms:
    """Return the transforms from best to worst, without those that repeat a better one."""
    ranked = transforms[np.argsort(-scores, kind="stable")]
    return np.asarray(ranked[~np.tril(apart(ranked, ranked, distance) < SAME, -1).any(1)])


def _grid(surface: Surface) -> Transforms:
    """Return turns of the camera, alone and after a roll, an advance or an orbit of the scene."""
    step = SHIFT_STEP_PX / surface.focal_px
    turns = from_twist(np.array([(0, 0, 0, down * step, across * step, 0) for across, down in product(*SHIFTS)]))
    centre = np.median(surface.points[:3], axis=1).astype(np.float64)
    axes = [roll * centre / np.linalg.norm(centre) for roll in ROLLS] + [np.array([0, orbit, 0]) for orbit in ORBITS]
    twists = [np.zeros(6), *(np.r_[np.cross(centre, axis), axis] for axis in axes)]
    twists += [np.r_[advance * centre, 0, 0, 0] for advance in ADVANCES]
    return np.asarray((turns[:, None] @ from_twist(np.array(twists))).reshape(-1, 4, 4))
