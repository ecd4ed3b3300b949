"""The planner on known camera paths: whatever the shake and the settings, it keeps to its limits and does no harm."""

import tracemalloc
from dataclasses import replace

import numpy as np
import pytest
from scipy.ndimage import gaussian_filter1d

from stabilize.core.geometry import PX
from stabilize.options import Options
from stabilize.path import choice, planner
from stabilize.path.borders import MAX_DEPTH
from stabilize.path.limits import MAX_STRETCH
from tests.path.cameras import FLAT, LAYOUT, beyond_px, jitters, moving, planned, zooms

SHARES = np.array([1, 1, 0.4, 0.1, 0.03, 0.03, 0.05, 0.05])  # of each parameter in a hand's shake


def shaken(random, count, px):
    return np.diff(random.normal(0, px, (count + 1, 8)) * SHARES, axis=0)


def hand_held(random, count):
    """Return the steps of shake, sway, a pan, a walk forward and perhaps a whip pan, each of any size."""
    sway = gaussian_filter1d(random.normal(0, random.uniform(0, 25), (count, 8)) * SHARES, 6, axis=0)
    steps = shaken(random, count, np.exp(random.uniform(0, 3))) + sway
    steps[:, [0, 3]] += random.uniform(0, [8, 3]) * (random.random(2) < 0.5)
    steps[:, 0] += random.choice([0, 120]) * np.exp(-(((np.arange(count) - random.uniform(0, count)) / 6) ** 2))
    return steps


@pytest.mark.parametrize("seed", range(24))
def test_any_shake_at_any_setting_is_solved_within_the_limits_and_is_never_shakier(seed, monkeypatch):
    monkeypatch.delattr(choice, "_given_up")
    random = np.random.default_rng(seed)
    steps, fps = hand_held(random, random.integers(30, 220)), random.choice([10, 24, 30, 60, 240]).item()
    options = {
        "smooth": np.exp(random.uniform(np.log(0.2), np.log(10))),
        "path": random.choice(["smooth", "smooth", "cinema", "lock"]).item(),
        "borders": random.choice(["fill", "crop", "black"]).item(),
        "max_zoom": random.choice([None, 1.0, 1.1, 1.5, 3.0]),
        "rigid": bool(random.random() < 0.2),
    }
    plans = planned(steps, fps, FLAT if seed % 2 else random.integers(0, 255, FLAT.shape, np.uint8), **options)
    assert len(plans) == len(steps)
    assert 1 / zooms(plans).max() > 1 / Options(**options).zoom_limit - MAX_STRETCH - 0.005
    assert beyond_px(plans).max() < (1 if options["borders"] == "crop" else MAX_DEPTH / PX + 1)
    second = np.ones(min(max(fps, 30), len(steps) - 2))
    before, after = (np.convolve(jitters(plans, on), second / len(second), "valid") for on in (False, True))
    assert (after < before + 0.1).all()


@pytest.mark.parametrize(
    "options", [{"smooth": 2}, {"smooth": 10}, {"path": "cinema"}, {"path": "lock"}, {"borders": "crop"}], ids=str
)
def test_stronger_settings_bring_no_shake_back_on_a_walk(options):
    t = np.arange(240)[:, None]
    steps = shaken(np.random.default_rng(0), 240, 3) + SHARES * (3 * np.sin(t / 3) + 4 * np.sin(t / 25))
    steps[:, [0, 3]] += 3, 2
    plans = planned(steps, **options)
    assert jitters(plans).mean() < jitters(plans, False).mean() / 50


@pytest.mark.parametrize("seed", range(3))
def test_stronger_smoothing_brings_no_shake_back_under_a_violent_roll(seed):
    steps = np.diff(np.random.default_rng(seed).normal(0, [10, 10, 25], (101, 3)), axis=0)
    usual, stronger = (jitters(planned(steps, 15, smooth=smooth)).mean() for smooth in (None, 3))
    assert stronger < 1.5 * usual


def test_a_whip_pan_is_no_more_abrupt_than_it_was():
    steps = np.zeros((150, 2))
    steps[:, 0] = 160 * np.exp(-(((np.arange(150) - 75) / 7) ** 2))
    plans = planned(steps + shaken(np.random.default_rng(0), 150, 1)[:, :2])
    assert jitters(plans).max() < jitters(plans, False).max()


def test_crop_holds_one_framing_while_the_shake_comes_and_goes():
    strength = 1 + 5 * (np.arange(300) // 50 % 2)[:, None]
    plans = planned(shaken(np.random.default_rng(0), 300, 1)[:, :3] * strength, borders="crop")
    assert zooms(plans).min() > 1.05
    assert np.ptp(zooms(plans)) < 0.005


def test_crop_changes_its_framing_too_slowly_to_notice():
    strength = np.where(np.arange(1200) < 60, 8, 0.5)[:, None]
    found = zooms(planned(shaken(np.random.default_rng(0), 1200, 1)[:, :3] * strength, 15, borders="crop"))
    assert found[0] > found[-1] + 0.01
    assert np.abs(found[15:] / found[:-15] - 1).max() < 0.008  # in a second


def test_crop_keeps_its_framing_through_frames_with_nothing_to_measure():
    motions = list(moving(shaken(np.random.default_rng(0), 30, 4)[:, :3]))
    motions += [replace(motions[0], time_s=1 + number / 30) for number in range(3)]
    found = zooms(list(planner.plans(((motion, None) for motion in motions), LAYOUT, 30, Options(borders="crop"))))
    assert found.min() > 1.03
    assert np.ptp(found) < 0.005


def test_memory_does_not_grow_with_the_length(monkeypatch):
    monkeypatch.setattr(planner, "LOOK_AHEAD_FRAMES", (30, 30))
    peaks = []
    for count in (10, 150, 450):  # The first loads the kernels.
        motions = moving(shaken(np.random.default_rng(0), count, 1), 60)
        tracemalloc.start()
        for _ in planner.plans(((motion, None) for motion in motions), LAYOUT, 60, Options(smooth=10, borders="black")):
            pass
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] < 1.3 * peaks[1]
