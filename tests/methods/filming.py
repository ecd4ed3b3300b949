"""Grey clips made by moving a window over a still, and finding where each output frame looks."""

from dataclasses import dataclass

import cv2
import numpy as np

from stabilize.core.frames import Frame, Layout
from stabilize.core.progress import silent
from stabilize.methods import stabilized
from stabilize.options import Options

WIDTH, HEIGHT, FPS = 320, 180, 30
MARGIN_PX = 60


def still(seed=0, width=WIDTH + 2 * MARGIN_PX):
    random, size = np.random.default_rng(seed), (width, HEIGHT + 2 * MARGIN_PX)
    grains = (random.normal(size=(size[1] // px, size[0] // px)) for px in (3, 8, 24, 60))
    layers = sum(cv2.resize(grain, size, interpolation=cv2.INTER_CUBIC) for grain in grains)
    return np.clip(128 + 22 * layers, 20, 235).astype(np.uint8)


def shake(count, px=3.0):
    return np.random.default_rng(1).normal(0, px, (count, 2))


def filmed(scene, path, next_rows=None):
    """Return a window at each offset. With `next_rows`, that is how much further on its last row is than its first."""
    x, y = np.meshgrid(np.arange(WIDTH) + MARGIN_PX, np.arange(HEIGHT) + MARGIN_PX)
    later = (y - y.mean()) / HEIGHT
    skews = np.zeros_like(path) if next_rows is None else next_rows
    maps = (np.dstack([x, y]) + offset + later[..., None] * skew for offset, skew in zip(path, skews, strict=True))
    return [cv2.remap(scene, where.astype(np.float32), None, cv2.INTER_CUBIC) for where in maps]


@dataclass
class Pictures:
    pictures: list
    times_s: list
    fps = FPS
    frame_count = None

    def __post_init__(self):
        self.layout = Layout(*self.pictures[0].shape[::-1], "gray", full_range=True)

    def frames(self):
        return (Frame((picture,), time_s) for picture, time_s in zip(self.pictures, self.times_s, strict=True))


def run(pictures, ticks=None, **options):
    """Return the stabilized pictures and each one's kind."""
    times_s = [tick / FPS for tick in (range(len(pictures)) if ticks is None else ticks)]
    plans = []
    frames = list(
        stabilized(
            Pictures(pictures, times_s),
            Options(device="cpu", **options),
            silent,
            lambda _, plan, box: plans.append(plan),
        )
    )
    assert [frame.time_s for frame in frames] == times_s
    return [frame.planes[0] for frame in frames], [plan.motion.kind for plan in plans]


def located(pictures, scene, top=60, left=110, height=50, width=100):
    """Return the offset at which a patch of each picture lies in the scene, to a small part of a pixel."""
    found = []
    for picture in pictures:
        patch = picture[top : top + height, left : left + width]
        x, y = cv2.minMaxLoc(cv2.matchTemplate(scene, patch, cv2.TM_CCOEFF_NORMED))[3]
        _, warp = cv2.findTransformECC(patch, scene, np.float32([[1, 0, x], [0, 1, y]]), cv2.MOTION_TRANSLATION)
        found.append(warp[:, 2] - [left + MARGIN_PX, top + MARGIN_PX])
    return np.array(found)


def jitter(path):
    return np.linalg.norm(np.diff(path, 2, axis=0), axis=1).mean()
