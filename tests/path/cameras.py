"""Camera paths as motions, with no pictures behind them, and what plans make of them."""

import numpy as np

from stabilize.core.frames import Layout
from stabilize.core.geometry import PX, Geometry
from stabilize.core.homography import increment, transformed
from stabilize.motion.record import Motion
from stabilize.options import Options
from stabilize.path.planner import plans

LAYOUT = Layout(640, 360)
GEOMETRY = Geometry(LAYOUT)
POINTS = GEOMETRY.nodes[4::10, 6::20].reshape(-1, 2)
FLAT = np.full((GEOMETRY.size[1] // 2, GEOMETRY.size[0] // 2), 128, np.uint8)


def moving(steps_px, fps=30, thumbnail=FLAT):
    """Yield the motions of a camera with these steps: across, down, and any more of a homography's parameters."""
    for number, step in enumerate(steps_px):
        transform = increment(step * PX * bool(number))
        yield Motion(number / fps, "moved" if number else "first", transform, float(bool(number)), thumbnail)


def planned(steps_px, fps=30, thumbnail=FLAT, **options):
    return list(plans(((motion, None) for motion in moving(steps_px, fps, thumbnail)), LAYOUT, fps, Options(**options)))


def jitters(plans, corrected=True):
    """Return each inner frame's RMS acceleration of points of the scene, in pixels."""
    matrices = np.array([plan.correction if corrected else np.eye(3) for plan in plans])
    back = np.linalg.solve(matrices[:-1], np.array([plan.motion.transform for plan in plans[1:]]) @ matrices[1:])
    changes = transformed(back[:-1], POINTS) + transformed(np.linalg.inv(back[1:]), POINTS) - 2 * POINTS
    return np.sqrt((changes**2).sum(axis=-1).mean(axis=-1)) / PX


def zooms(plans):
    """Return how much each frame is enlarged at its centre, across."""
    ends = transformed(np.array([plan.correction for plan in plans]), np.array([[-PX, 0], [PX, 0]]))
    return 2 * PX / np.linalg.norm(ends[:, 1] - ends[:, 0], axis=1)


def beyond_px(plans):
    """Return how far outside its own picture each frame is sampled."""
    return np.array([(np.abs(plan.mesh) - GEOMETRY.limit).max() for plan in plans]) / PX
