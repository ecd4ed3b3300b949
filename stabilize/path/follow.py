"""Following a subject: the path is chosen for a camera that moves as the subject does."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise

import cv2
import numpy as np
from numpy.typing import NDArray

from stabilize.core.homography import transformed
from stabilize.core.rates import frames_in
from stabilize.path.need import helping
from stabilize.path.shot import Shot

TREND_S = 0.5  # the scene's turning is let through beyond this time
HANDOVER_S = 1.0  # in which the path goes over to the scene, once the subject is lost
TURNS = np.array([0, 1, 1, 0, 0, 0])  # of a warp's first two columns: its rotation and shear


def followed(shot: Shot) -> NDArray[np.bool_]:
    """Return for each frame whether the subject was found in it, or in a later one."""
    return np.asarray(np.arange(shot.length) <= _sightings(shot).max(initial=-1))


def with_subject(shot: Shot, local: Sequence[NDArray[np.float32] | None]) -> Shot:
    """Return the shot with transforms that carry the subject, given each frame's `local` correction."""
    sightings = np.union1d(0, _sightings(shot))
    last = int(sightings[-1])
    if not last:
        return shot
    points = np.array([motion.subject for motion in shot.motions[: last + 1]])[:, None, :2]
    for point, field in zip(points, local, strict=False):
        point -= 0 if field is None else shot.geometry.sample(field, point[None])[0]
    handed = ((shot.times_s - shot.times_s[last]) / HANDOVER_S).clip(0, 1)
    shares = (1 + np.cos(np.pi * handed))[:, None, None] / 2
    # A walk makes the scene grow and slide around a subject that does neither. Only its quick turns are shake.
    transforms = shot.transforms.copy()
    shapes = (transforms - np.eye(3))[:, :, :2].reshape(-1, 6)
    shaken = (shapes - cv2.GaussianBlur(shapes, (1, 0), TREND_S * shot.fps)) * helping(shot)[:, None]
    transforms[:, :, :2] += (shaken * TURNS - shapes).reshape(-1, 3, 2) * shares
    shifts = np.zeros((shot.length, 2))
    shifts[1 : last + 1] = (points[:-1] - transformed(transforms[1 : last + 1], points[1:]))[:, 0]
    for before, again in pairwise(sightings + 1):  # Behind something, it is taken to go at an even pace.
        shifts[before:again] = shifts[before:again].mean(axis=0)
    shifts[last + 1 :] = shifts[1 : last + 1][-frames_in(TREND_S, shot.fps) :].mean(axis=0)
    transforms[:, :2, 2:] += shifts[..., None] * shares
    motions = [replace(motion, transform=one) for motion, one in zip(shot.motions, transforms, strict=True)]
    for n, one in enumerate(motions[: last + 1]):
        focus = None if one.subject is None else one.subject[:2]
        motions[n] = replace(one, confidence=1.0, jitter_px=None, missed_px=None, focus=focus)
    return Shot(motions, shot.geometry)


def _sightings(shot: Shot) -> NDArray[np.intp]:
    return np.flatnonzero([motion.subject is not None and motion.subject[2] > 0 for motion in shot.motions])
