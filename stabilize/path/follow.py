"""Following a subject: the path is chosen for a camera that moves as the subject does."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise

import cv2
import numpy as np
from numpy.typing import NDArray

from stabilize.core.homography import transformed
from stabilize.path.need import helping
from stabilize.path.shot import Shot

TREND_S = 0.5  # the scene's turning is let through beyond this time
TURNS = np.array([0, 1, 1, 0, 0, 0])  # of a warp's first two columns: its rotation and shear


def followed(shot: Shot) -> NDArray[np.bool_]:
    """Return for each frame whether the subject was found in it, or in a later one."""
    return np.asarray(np.arange(shot.length) <= _sightings(shot).max(initial=-1))


def with_subject(shot: Shot, local: Sequence[NDArray[np.float32] | None]) -> Shot:
    """Return the shot with transforms that carry the subject, given each frame's `local` correction."""
    count = next((n for n, motion in enumerate(shot.motions) if motion.subject is None), shot.length)
    if count < 2:
        return shot
    found = np.array([motion.subject for motion in shot.motions[:count]])
    points, shares = found[:, None, :2], found[1:, 3, None]
    for point, field in zip(points, local, strict=False):
        point -= 0 if field is None else shot.geometry.sample(field, point[None])[0]
    # A walk makes the scene grow and slide around a subject that does neither. Only its quick turns are shake.
    transforms = shot.transforms[1:count].copy()
    shapes = (transforms - np.eye(3))[:, :, :2].reshape(-1, 6)
    shaken = (shapes - cv2.GaussianBlur(shapes, (1, 0), TREND_S * shot.fps)) * helping(shot)[1:count, None]
    transforms[:, :, :2] += (shaken * TURNS - shapes).reshape(-1, 3, 2) * shares[..., None]
    shifts = (points[:-1] - transformed(transforms, points[1:]))[:, 0]
    for last, again in pairwise(_sightings(shot)):  # Behind something, it is taken to go at an even pace.
        shifts[last:again] = shifts[last:again].mean(axis=0)
    transforms[:, :2] += (shifts * shares)[:, :, None] * transforms[:, 2:]
    motions, known = list(shot.motions), followed(shot)
    for n, transform in enumerate(transforms, 1):
        confidence = 1.0 if known[n] else motions[n].confidence
        motions[n] = replace(motions[n], transform=transform, confidence=confidence, jitter_px=None, missed_px=None)
    return Shot(motions, shot.geometry)


def _sightings(shot: Shot) -> NDArray[np.intp]:
    return np.flatnonzero([motion.subject is not None and motion.subject[2] > 0 for motion in shot.motions])
