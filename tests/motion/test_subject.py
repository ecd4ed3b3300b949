"""A subject in its background's colours is kept, or else given up: the background never passes for it."""

import cv2
import numpy as np
import pytest

from stabilize.motion.record import Motion
from stabilize.motion.subject import tracked
from stabilize.options import Area
from tests.methods.filming import FPS, HEIGHT, WIDTH, Pictures, still

COUNT, START, SIDE, SPEED = 70, (60, 90), 48, 2.5  # frames, and pixels


def crossing(seed, opacities):
    """A grey figure whose pattern and outline keep changing walks across a still scene of the same greys."""
    scene, looks = still(seed)[:HEIGHT, :WIDTH], [still(10 * seed + n + 10)[:HEIGHT, :WIDTH] for n in range(6)]
    for number, opacity in enumerate(opacities):
        index, share = divmod(number / 15, 1)
        look = 128 + (looks[int(index)] - 128.0) * (1 - share) ** 0.5 + (looks[int(index) + 1] - 128.0) * share**0.5
        axes = SIDE / 2 * (0.85 + 0.15 * np.sin(number / 3 + np.array([0, np.pi])))
        outline = cv2.ellipse(np.zeros(scene.shape), START, axes.astype(int), 0, 0, 360, opacity, cv2.FILLED)
        look, outline = (np.roll(layer, round(SPEED * number), axis=1) for layer in (look, outline))
        yield np.uint8((scene + (look - scene) * outline).clip(0, 255))


def errors_px(pictures):
    """Return how far the tracker is from the figure, by the number of each frame in which it claims to see it."""
    times_s = [number / FPS for number in range(len(pictures))]
    still_camera = [Motion(t, "moved" if t else "first", np.eye(3), 1.0, np.zeros((1, 1))) for t in times_s]
    box = Area(tuple(np.array([*np.subtract(START, SIDE / 2), SIDE, SIDE]) / [WIDTH, HEIGHT, WIDTH, HEIGHT]))
    return {
        number: np.linalg.norm(one.subject[:2] * WIDTH / 2 + [WIDTH / 2 - SPEED * number, HEIGHT / 2] - START)
        for number, one in enumerate(tracked(still_camera, Pictures(pictures, times_s), box))
        if one.subject is not None and one.subject[2]
    }


@pytest.mark.parametrize("seed", range(3))
def test_a_changing_subject_in_its_backgrounds_colours_is_kept(seed):
    errors = errors_px(list(crossing(seed, np.ones(COUNT))))
    assert len(errors) > 0.9 * COUNT
    assert max(errors.values()) < SIDE / 3


@pytest.mark.parametrize("seed", range(3))
def test_a_subject_that_melts_into_its_background_is_given_up(seed):
    errors = errors_px(list(crossing(seed, np.interp(np.arange(COUNT), (20, 45), (1, 0)))))
    assert 20 < max(errors) < 50
    assert max(errors.values()) < SIDE / 2
