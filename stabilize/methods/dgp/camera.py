"""The camera's part of all the passes, done on homographies before any pixel is touched.

Interpolating between frames that lie far apart tears them, and leaves nothing to show at the borders. A pass is
linear in the camera's motion, so that part can be taken first, in one resampling with filled borders. The passes
over pixels then start from frames that nearly agree.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from stabilize.core.geometry import Geometry
from stabilize.core.homography import Matrix, transformed
from stabilize.methods.dgp.schedule import share_of_later, taking_part, windows
from stabilize.motion.record import Motion
from stabilize.path.planner import Proposal


@dataclass(frozen=True)
class _Pose:
    shot: int
    time_s: float
    motion: Motion
    transform: Matrix
    correction: Matrix  # from the output to the source frame
    followers: list[Motion]


def proposals(motions: Iterable[Motion], geometry: Geometry, pulls: Sequence[float]) -> Iterator[Proposal]:
    """Yield each frame's motion, and the mesh that the passes of `pulls` take it to."""
    poses: Iterable[_Pose] = (
        _Pose(shot, motion.time_s, motion, _flat(motion, geometry), np.eye(3), followers)
        for shot, motion, followers in taking_part(motions, lambda motion: motion.kind, "hidden")
    )
    for pull in pulls:
        poses = _pass(poses, pull)
    for pose in poses:
        yield pose.motion, transformed(pose.correction, geometry.nodes)
        yield from ((motion, None) for motion in pose.followers)


def _flat(motion: Motion, geometry: Geometry) -> Matrix:
    """Return the motion's homography with a rolling shutter's shear and stretch, which the passes smooth too."""
    nodes, warp = geometry.nodes.reshape(-1, 2), np.eye(3)
    if motion.curve is not None:
        warp[:2, :2] += np.linalg.lstsq(nodes, motion.curve.reshape(-1, 2).astype(np.float64))[0].T
    return np.asarray(motion.transform @ warp)


def _pass(poses: Iterable[_Pose], pull: float) -> Iterator[_Pose]:
    for earlier, pose, later in windows(poses):
        if not (earlier and later):
            yield pose
            continue
        before, after = earlier[0], later[0]
        back = np.linalg.solve(before.correction, pose.transform @ pose.correction)
        on = np.linalg.solve(after.transform @ after.correction, pose.correction)
        share = share_of_later(before, pose, after)
        between = (1 - share) * back / back[2, 2] + share * on / on[2, 2]
        trust = pull * min(pose.motion.confidence, after.motion.confidence)
        yield replace(pose, correction=pose.correction @ np.linalg.inv(trust * between + (1 - trust) * np.eye(3)))
