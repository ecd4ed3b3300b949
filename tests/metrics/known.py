"""Pictures of one scene from known viewpoints."""

from functools import cache

import cv2
import numpy as np

SIZE = (320, 180)  # half the size at which lengths are reported


@cache
def scene(seed=0):
    rng = np.random.default_rng(seed)
    layers = [cv2.resize(rng.normal(size=(n, n)), (900, 900), interpolation=cv2.INTER_CUBIC) for n in (20, 60, 180)]
    return np.clip(128 + 25 * sum(layers), 0, 255).astype(np.uint8)


def shot(x=0.0, y=0.0, degrees=0.0, linear=((1, 0), (0, 1)), size=SIZE, seed=0):
    """The scene moved right by x and down by y, turned clockwise and deformed by `linear`, about the centre."""
    cos, sin = np.cos(np.radians(degrees)), np.sin(np.radians(degrees))
    part = np.array([[cos, -sin], [sin, cos]]) @ linear
    shift = (np.array(size) - 1) / 2 + (x, y) - part @ (449.5, 449.5)
    return cv2.warpAffine(scene(seed), np.column_stack([part, shift]), size, flags=cv2.INTER_CUBIC)


def shake(count, amplitude=3.0, seed=1):
    return np.random.default_rng(seed).normal(0, amplitude, (count, 2))
