"""Footage in which the boldest motion is not the camera's, and footage with no shake at all."""

import cv2
import numpy as np
import pytest

import stabilize
from stabilize.core.progress import silent
from stabilize.methods import stabilized
from stabilize.options import Options
from tests.methods.filming import FPS, HEIGHT, MARGIN_PX, WIDTH, Pictures, filmed, jitter, located, run, shake, still

SCENE, COUNT = still(), 36
PATH, RESTING = shake(COUNT, 1.5), np.zeros((COUNT, 2))
Y, X = np.mgrid[:HEIGHT, :WIDTH]
EASED = (1 - np.cos(np.pi * np.clip((np.arange(COUNT) - 8) / 18, 0, 1))) / 2


def test_a_grille_is_not_taken_for_its_next_bar():
    y, x = np.indices(SCENE.shape) * 2 * np.pi / 9.3
    scene = np.uint8(110 + (SCENE - 128.0) / 4 + 45 * np.sin(x) + 45 * np.sin(y))
    assert jitter(located(run(filmed(scene, PATH / 2))[0], scene)) < jitter(PATH / 2) / 8


@pytest.mark.parametrize("fixed", [Y > 135, np.hypot(X - 160, Y - 90) > 86], ids=["dashboard", "eyepiece"])
def test_what_is_fixed_to_the_camera_does_not_stop_the_correction(fixed):
    cover = still(4)[:HEIGHT, :WIDTH] * (fixed.mean() < 0.5)
    pictures, _ = run([np.where(fixed, cover, p) for p in filmed(SCENE // 3 + 80, PATH)])
    assert jitter(located(pictures, SCENE)) < jitter(PATH) / 8


def passed_by_lorry(speed_px, length_px, top_px, method="guided"):
    """Return where the camera looks in each frame, before and after."""
    path, side = shake(30 + (WIDTH + length_px) // speed_px, 0.7), still(4, length_px)
    (y, x), clip, plans = np.indices(SCENE.shape), [], []
    for t, offset in enumerate(path):
        along = x - WIDTH - MARGIN_PX + speed_px * (t - 15)
        covered = (along >= 0) & (along < length_px) & (y > MARGIN_PX + top_px - 10)
        clip += filmed(np.where(covered, side[y, along.clip(0, length_px - 1)], SCENE), offset[None])
    options = Options(method=method, device="cpu")
    list(stabilized(Pictures(clip, np.arange(len(clip)) / FPS), options, silent, lambda _, p, box: plans.append(p)))
    return path, path + [plan.correction[:2, 2] * WIDTH / 2 for plan in plans]


@pytest.mark.parametrize("lorry", [(8, 200, 70), (8, 420, 0), (15, 420, 0)])
def test_a_passing_lorry_does_not_swing_the_view(lorry):
    before, after = passed_by_lorry(*lorry)
    assert np.ptp(after, axis=0).max() < WIDTH / 20
    assert jitter(after) < jitter(before) / 5


@pytest.mark.parametrize("method", ["blind", "dgp"])
def test_a_fast_lorry_gives_the_averaging_methods_no_jolt(method):
    before, after = (np.abs(np.diff(path, 2, axis=0)).max() for path in passed_by_lorry(24, 420, 0, method))
    assert after < 1.05 * before


def test_a_small_disc_is_shifted_and_not_warped():
    y, x = np.indices(SCENE.shape)
    sky = cv2.GaussianBlur(np.uint8(SCENE * (np.hypot(x - 220, y - 150) < 6)), (0, 0), 0.7)
    moments = [cv2.moments(picture) for picture in run(filmed(sky, PATH))[0]]
    assert jitter(np.array([[m["m10"] / m["m00"], m["m01"] / m["m00"]] for m in moments])) < jitter(PATH) / 8
    assert np.ptp([m["m00"] for m in moments]) < 0.05 * moments[0]["m00"]


def test_rolling_bands_of_light_are_not_the_scene():
    bands = [0.8 + 0.2 * np.tanh(3 * np.sin((Y - 3 * t) / 4)) for t in range(COUNT)]
    pictures, _ = run([np.uint8(p * band) for p, band in zip(filmed(SCENE // 3 + 90, PATH), bands, strict=True)])
    evened = [np.uint8(np.clip(p / p.mean(axis=1, keepdims=True) * 128, 0, 255)) for p in pictures]
    assert jitter(located(evened, SCENE)) < jitter(PATH) / 5


@pytest.mark.parametrize("method", ["guided", "blind", "dgp"])
def test_a_sweeping_beam_does_not_move_a_still_camera(method):
    beams = [np.clip(20 - np.abs(X - Y / 2 - 110 - 90 * np.sin(t / 5)), 0, 1) for t in range(20)]
    clip = [np.uint8(filmed(SCENE, RESTING[:1])[0] * (0.15 + 0.8 * beam)) for beam in beams]
    assert np.abs(np.float32(run(clip, method=method)[0]) - clip).mean() < 0.5


def danced(rooms, poses):
    """Return the rooms with a bold subject before each, which takes up most of the picture."""
    body = np.float32(np.hypot((X - 160) / 105, (Y - 110) / 130) < 1)
    clip = []
    for room, pose in zip(rooms, poses, strict=True):
        skin, cover = (cv2.warpAffine(one, pose, (WIDTH, HEIGHT)) for one in (still(4)[:HEIGHT, :WIDTH], body))
        clip.append(np.uint8(room * (1 - cover) + skin * cover))
    return clip


def test_a_bouncing_dancer_does_not_move_a_still_camera():
    poses = [np.float32([[1, 0, 6 * np.sin(t / 3)], [0, 1, 9 * abs(np.sin(t / 3))]]) for t in range(COUNT)]
    clip = danced(filmed(SCENE // 6 + 100, RESTING), poses)
    assert np.array_equal(run(clip)[0], clip)


def test_a_swaying_dancer_does_not_rock_the_room():
    room, sways = SCENE // 3 + 80, [cv2.getRotationMatrix2D((160, 200), 7 * np.sin(t / 3), 1) for t in range(COUNT)]
    poses = [sway - np.outer(offset, (0, 0, 1)) for sway, offset in zip(sways, PATH, strict=True)]
    pictures, _ = run(danced(filmed(room, PATH), poses))
    assert jitter(located(pictures, pictures[0], 20, 12, 50, 32)) < jitter(PATH) / 4


def test_a_tripod_pan_passes_through_untouched():
    clip = filmed(SCENE, np.outer(EASED - 0.5, [90, 0]))
    assert np.array_equal(run(clip)[0], clip)


def test_a_tripod_zoom_passes_through_untouched():
    views = [cv2.getRotationMatrix2D((220, 150), 0, 1 + share / 2) - [[0, 0, 60], [0, 0, 60]] for share in EASED]
    clip = [cv2.warpAffine(SCENE, view, (WIDTH, HEIGHT), flags=cv2.INTER_CUBIC) for view in views]
    assert np.array_equal(run(clip)[0], clip)


@pytest.mark.parametrize("method", ["guided", "blind", "dgp"])
def test_a_scrolling_page_passes_through_untouched(method):
    scrolled = np.cumsum([6 * (t % 14 > 9) for t in range(COUNT)])
    clip = [np.where(X < 60, SCENE[:HEIGHT, :WIDTH], SCENE[y : y + HEIGHT, 60 : 60 + WIDTH]) for y in scrolled]
    assert np.array_equal(run(clip, method=method)[0], clip)


@pytest.mark.parametrize("fps", [1, 240])
def test_shake_goes_at_any_rate(fps):
    pictures = list(stabilize.stabilize_arrays(filmed(SCENE, PATH), fps=fps))
    assert jitter(located(pictures, SCENE)) < jitter(PATH) / 15


def test_a_sliver_of_sixteen_bits_is_stabilized():
    counts = [np.uint16(np.rint(115 + (p - 128.0) / 7)) for p in filmed(SCENE, PATH)]
    pictures = [np.uint8(np.clip((p - 115.0) * 7 + 128, 0, 255)) for p in stabilize.stabilize_arrays(counts)]
    assert jitter(located(pictures, SCENE)) < jitter(PATH) / 10


def test_a_late_timestamp_with_no_frames_missing_invents_no_jump():
    ticks, pan = np.r_[0, 1, 5 : COUNT + 3], np.outer(np.arange(COUNT) - 18, [2.5, 0])
    found = located(run(filmed(SCENE, pan + PATH / 3), ticks)[0], SCENE)
    assert np.abs(np.diff(found, 2, axis=0)).max() < 0.3
