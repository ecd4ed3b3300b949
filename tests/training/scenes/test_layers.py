"""The scene generator."""

from dataclasses import replace

import pytest
import torch

from stabilize.networks.frozen import load_module
from stabilize.networks.stabilizer import WINDOW, warp
from stabilize.training.scenes.layers import ALL, Scenes, Style, draw
from stabilize.training.scenes.photos import load_photos

PHOTOS = load_photos(side=128)
NONE = (0.0, 0.0)


def scenes(seed=0, count=4, frames=5, **style):
    return draw(PHOTOS, count=count, frames=frames, size=(96, 64), seed=seed, style=Style(**style))


def inner_error(a, b):
    return (a - b)[..., 12:-12, 12:-12].abs().mean()


def test_a_seed_gives_the_same_frames_in_any_chunks():
    whole = scenes().shaky()
    assert whole.shape == (4, 5, 3, 64, 96)
    assert (scenes().shaky(slice(2, 4)) - whole[:, 2:4]).abs().mean() < 1e-5
    assert (scenes(seed=1).shaky() - whole).abs().mean() > 0.05


def test_the_true_flow_takes_one_frame_to_another():
    drawn = scenes(shake_px=(2, 3))
    frames = drawn.clean()
    aligned = warp(frames[:, 1], drawn.true_flow(0, 1), mode="bicubic")
    assert inner_error(aligned, frames[:, 0]) < inner_error(frames[:, 1], frames[:, 0]) / 4


def test_the_path_is_the_motion_at_the_centre_of_the_picture():
    drawn = scenes(shake_px=(2, 3), travel_px=NONE, cutouts=0, rolling_shutter=0)
    centre = drawn.true_flow(0, 1)[:, :, 31:33, 47:49].mean((2, 3))
    step = drawn.shaky_path[:, 0, :2] - drawn.shaky_path[:, 1, :2]
    assert (centre - step).norm(dim=1).max() < 0.1 * step.norm(dim=1).max() + 0.15


def test_the_stable_twin_has_the_pan_and_not_the_shake():
    drawn = scenes(frames=40, shake_px=(3, 3), pan_px=(1, 1))
    assert drawn.stable_path[..., :2].diff(n=2, dim=1).abs().max() < 1e-3
    assert drawn.stable_path[..., 0].diff(dim=1).abs().mean() > 0.1
    assert 2 < (drawn.shaky_path - drawn.stable_path)[..., :2].square().mean().sqrt() < 4


def test_a_perfect_camera_adds_only_rounding():
    perfect, flawed = scenes(flaws=0), scenes(flaws=10)
    assert (perfect.shaky() - perfect.clean()).abs().max() < 1 / 255
    assert (flawed.shaky() - flawed.clean()).abs().mean() > 2 / 255


def test_the_network_moves_the_middle_frame_to_its_windows_average():
    drawn = scenes(shake_px=(1.5, 2), flaws=0)
    average = drawn.shaky_states.mT @ torch.tensor(WINDOW)
    frames, target = drawn.shaky(), replace(drawn, stable_states=average[:, None]).stable()[:, 0]
    assert inner_error(load_module()(frames), target) < inner_error(frames[:, 2], target) / 3


@pytest.mark.parametrize("size", [(32, 32), (200, 120)])
def test_rendering_cutouts_only_where_they_are_found_loses_none_of_them(monkeypatch, size):
    drawn = [draw(PHOTOS, count=1, frames=200, size=size, seed=seed) for seed in range(30)]
    quick = [scene.stable(slice(0, 1)) for scene in drawn]
    monkeypatch.setattr(Scenes, "_window", lambda *_: (ALL, ALL))
    for scene, picture in zip(drawn, quick, strict=True):
        assert (scene.stable(slice(0, 1)) - picture).abs().max() < 0.1 / 255
