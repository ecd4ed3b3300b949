"""Turns of a sensor that sees flat walls tilted and dished."""

import numpy as np
import pytest
import torch

from stabilize.alignment.api import align
from stabilize.alignment.rgbd import depth_bias
from stabilize.alignment.rgbd.sequence import RIGHT_CM
from tests.alignment import room
from tests.alignment.room import error, motion

ROOM_SCALE = 1.5  # puts the far wall at 3.6 m


def turn(seed, strength=0.03):
    """Return the arguments of `align` and the truth. The sensor's error is a wave, which is not the model's form."""
    random = np.random.default_rng(seed)
    truth = motion(random.normal(0, 0.02, 3), (random.normal(0, 4), random.choice([-1, 1]) * random.uniform(18, 26), 0))
    fx, fy, cx, cy = room.camera()
    rows, columns = np.mgrid[:120, :160]
    wave = np.sin(1.5 * (columns - cx) / fx + random.normal(0, 0.5) * (rows - cy) / fy + random.normal(0, 0.3)) / 1.5
    wrong = random.choice([-1, 1]) * strength * wave
    views = []
    for grey, depth, _ in (room.shoot(seed=seed), room.shoot(truth, seed=seed)):
        nearness = 1 / (ROOM_SCALE * depth) + wrong + random.normal(0, 0.001, depth.shape)
        views += [grey + random.normal(0, 0.03, grey.shape), 1 / nearness]
    truth[:3, 3] *= ROOM_SCALE
    return (*views, room.camera()), truth


def test_a_turn_is_not_taken_for_an_advance(monkeypatch):
    cases = [turn(seed) for seed in range(20)]

    def errors_cm():
        """Of the pairs that converge."""
        results = ((align(*views), truth) for views, truth in cases)
        return np.array([error(found.transform, truth)[0] for found, truth in results if found.converged])

    corrected = errors_cm()
    assert len(corrected) == len(cases) and corrected.max() < RIGHT_CM and np.median(corrected) < 1
    monkeypatch.setattr(depth_bias, "LEAST_EFFECT", np.inf)
    assert (errors_cm() > RIGHT_CM).sum() >= 2


@pytest.mark.parametrize("method", ["robust", "learned"])
def test_tensors_are_corrected_too_and_keep_their_gradients(method):
    views, truth = turn(0)
    tensors = [torch.tensor(each, dtype=torch.float32, requires_grad=True) for each in views]
    found = align(*tensors, method=method)
    assert max(error(found.transform.detach(), truth)) < 3 and found.converged
    found.transform.sum().backward()
    assert all(each.grad.isfinite().all() and each.grad.any() for each in tensors)


def test_the_learned_method_is_corrected_for_arrays():
    views, truth = turn(0)
    found = align(*views, method="learned")
    assert max(error(found.transform, truth)) < 3 and found.converged


def test_a_true_sensor_is_left_alone(monkeypatch):
    views, _ = turn(0, strength=0)
    found = align(*views).transform
    monkeypatch.setattr(depth_bias, "LEAST_EFFECT", np.inf)
    np.testing.assert_array_equal(found, align(*views).transform)
