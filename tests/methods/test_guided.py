"""The default method on the footage that trips stabilizers up."""

import cv2
import numpy as np
import pytest

from tests.methods.filming import HEIGHT, MARGIN_PX, WIDTH, filmed, jitter, located, run, shake, still

SCENE = still()
PAN = np.array([1.0, 0.0])


def spread(path):
    return np.linalg.norm(path - np.median(path, axis=0), axis=1).max()


def border_errors(pictures, scene=SCENE, gains=None):
    """Return each picture's RMS difference from the scene, along its edges."""
    rim = np.ones((HEIGHT, WIDTH), bool)
    rim[6:-6, 6:-6] = False
    errors = []
    for picture, at, gain in zip(pictures, located(pictures, scene), gains or [1] * len(pictures), strict=True):
        warp = cv2.findTransformECC(picture, scene, np.float32(np.c_[np.eye(2), at + MARGIN_PX]))[1]
        truth = cv2.warpAffine(scene, warp, (WIDTH, HEIGHT), flags=cv2.INTER_CUBIC | cv2.WARP_INVERSE_MAP)
        errors.append(np.sqrt(np.mean((picture - gain * truth.astype(float))[rim] ** 2)))
    return np.array(errors)


def zooms(pictures):
    left, right = (located(pictures, SCENE, left=x, width=40)[:, 0] for x in (30, 250))
    return 220 / (220 + right - left)


def crowded(pictures, moves):
    """Paste bold patches, 40% of the frame in all, that move together."""
    bold = np.clip((still(7).astype(int) - 128) * 2 + 128, 0, 255).astype(np.uint8)
    mask = np.zeros(bold.shape, np.uint8)
    mask[MARGIN_PX + 50 :][(np.arange(len(mask) - MARGIN_PX - 50) % 65 < 48)[:, None] & (np.arange(440) % 80 < 54)] = (
        255
    )
    return [np.where(m > 127, p, b) for b, p, m in zip(pictures, filmed(bold, moves), filmed(mask, moves), strict=True)]


def test_shake_goes_a_pan_stays_and_the_borders_are_the_scene():
    path = shake(50) + np.outer(np.arange(50) - 25, PAN)
    pictures, _ = run(filmed(SCENE, path))
    found = located(pictures, SCENE)
    assert jitter(found) < jitter(path) / 50
    assert np.diff(found, axis=0).mean(axis=0) == pytest.approx(PAN, abs=0.1)
    assert np.median(border_errors(pictures)) < 2.5
    assert zooms(pictures).mean() < 1.03


@pytest.mark.parametrize("speed", [0.3, 2.0, "swaying"])
def test_a_still_camera_stays_still_behind_a_crowd(speed):
    t = np.arange(45)
    moves = np.c_[12 * np.sin(t / 3), 3 * np.cos(t / 2)] if speed == "swaying" else np.outer(t - 22, [speed, 0])
    pictures, _ = run(crowded(filmed(SCENE, np.zeros((45, 2))), moves))
    assert np.abs(located(pictures, SCENE, top=4, height=36)).max() < 0.25


def test_a_crowd_does_not_steer_a_shaking_camera():
    t, path = np.arange(45), shake(45, 2.0)
    pictures, _ = run(crowded(filmed(SCENE, path), path + np.c_[12 * np.sin(t / 4), 0 * t]))
    assert jitter(located(pictures, SCENE, top=4, height=30)) < jitter(path) / 15


def test_rolling_shutter_leaves_straight_verticals():
    t = np.arange(41)[:, None]
    path = 4 * np.sin(t * [0.9, 1.3]) + 2 * np.sin(t * [2.1, 0.5] + 1)
    pictures, _ = run(filmed(SCENE, path[:-1], 0.8 * np.diff(path, axis=0)))
    top, bottom = (located(pictures, SCENE, top=y, height=30) for y in (15, 135))
    assert max(jitter(top), jitter(bottom)) < jitter(path) / 10
    assert np.abs(top - bottom)[3:-3, 0].max() < 0.5


def test_a_repeat_moves_on_with_the_path():
    path, order = shake(30) + np.outer(np.arange(30) - 15, 3 * PAN), np.arange(45) * 2 // 3
    unique = filmed(SCENE, path)
    pictures, kinds = run([unique[n] for n in order])
    repeats = np.flatnonzero(np.diff(order) == 0) + 1
    assert [n for n, kind in enumerate(kinds) if kind == "repeat"] == list(repeats)
    assert np.abs(np.diff(located(pictures, SCENE), axis=0) - 2 * PAN).max() < 0.4
    assert jitter(located(pictures, SCENE)) < jitter(path[order]) / 20


def test_a_frozen_start_is_a_camera_at_rest():
    path = np.vstack([np.zeros((10, 2)), shake(30).cumsum(axis=0) / 2])
    pictures, kinds = run(filmed(SCENE, path))
    assert "repeat" not in kinds
    assert np.abs(np.diff(located(pictures, SCENE), 2, axis=0)).max() < 0.2


def test_missing_frames_invent_no_jump():
    ticks = np.delete(np.arange(50), [10, 11, 12, 25, 33, 34])
    pan = np.outer(ticks - 25, 2 * PAN)
    pictures, _ = run(filmed(SCENE, pan + shake(len(ticks), 1.0)), ticks)
    speeds = np.diff(located(pictures, SCENE), axis=0) / np.diff(ticks)[:, None]
    assert np.abs(speeds - 2 * PAN).max() < 0.15


def test_nothing_crosses_a_cut():
    first, second = filmed(SCENE, shake(15)), filmed(still(1), shake(15)[::-1])
    pictures, kinds = run(first + second)
    assert [n for n, kind in enumerate(kinds) if kind == "first"] == [0, 15]
    assert np.abs(np.array(pictures, int) - (run(first)[0] + run(second)[0])).max() <= 1


@pytest.mark.parametrize(("hidden", "level"), [(1, 255), (10, 30)], ids=["flash", "hand"])
def test_hidden_frames_change_neither_path_nor_zoom(hidden, level):
    clear = filmed(SCENE, shake(45))
    pictures, kinds = run([np.full_like(p, level) if 20 <= n < 20 + hidden else p for n, p in enumerate(clear)])
    assert kinds.count("first") == 1
    assert all((picture == level).all() for picture in pictures[20 : 20 + hidden])
    seen = pictures[:20] + pictures[20 + hidden :]
    assert spread(located(seen, SCENE)) < 1.5
    assert np.median(border_errors(seen)) < 2.5
    assert zooms(seen).mean() < 1.02


def test_a_fade_is_steadied_while_it_shows():
    gains = np.linspace(1, 0, 30)
    pictures, _ = run([np.uint8(p * g) for p, g in zip(filmed(SCENE, shake(30)), gains, strict=True)])
    assert jitter(located(pictures[:24], SCENE)) < jitter(shake(30)) / 20
    assert not pictures[-1].any()


@pytest.mark.parametrize("blur_px", [1, 21])
def test_a_whip_pan_is_followed_with_no_band(blur_px):
    scene = still(width=3 * WIDTH)
    speeds = np.r_[np.zeros(20), np.full(8, WIDTH / 8), np.zeros(20)]
    path = np.outer(speeds.cumsum(), PAN) + shake(48, 1.0)
    clip = [cv2.blur(p, (blur_px if v else 1, 1)) for p, v in zip(filmed(scene, path), speeds, strict=True)]
    pictures, kinds = run(clip)
    assert kinds.count("first") == 1
    calm = np.r_[:17, 31:48]
    assert np.abs(located([pictures[n] for n in calm], scene) - path[calm]).max() < WIDTH / 5
    for picture in pictures:
        assert all(np.abs(np.diff(side.astype(int))).mean() > 0.2 for side in (picture[:, :6], picture[:, -6:]))


@pytest.mark.parametrize("noise", [0, 3])
def test_without_evidence_nothing_moves(noise):
    clip = list(np.random.default_rng(0).normal(12, noise, (12, HEIGHT, WIDTH)).clip(0).astype(np.uint8))
    assert np.array_equal(run(clip)[0], clip)


def test_exposure_changes_leave_no_seam():
    gains = list(0.75 + 0.25 * np.sin(np.arange(40) / 2))
    pictures, _ = run([np.uint8(p * g + 0.5) for p, g in zip(filmed(SCENE, shake(40)), gains, strict=True)])
    assert np.median(border_errors(pictures, gains=gains)) < 2.5


def test_a_caption_does_not_pin_the_picture():
    clip = filmed(SCENE // 3 + 80, shake(40))
    for picture in clip:
        for y in (20, 150, 170):
            for colour, thickness in ((0, 4), (255, 2)):
                cv2.putText(picture, "2024-05-17 Harbour 14:02", (14, y), 0, 0.65, colour, thickness)
    assert jitter(located(run(clip)[0], SCENE)) < jitter(shake(40)) / 20


@pytest.mark.parametrize("bars", [np.s_[24:-24], np.s_[:, 40:-40]], ids=["letterbox", "pillarbox"])
def test_bars_stay_and_never_fill(bars):
    inside = np.zeros((HEIGHT, WIDTH), bool)
    inside[bars] = True
    pictures, _ = run([picture * inside for picture in filmed(SCENE, shake(30))])
    assert jitter(located(pictures, SCENE)) < jitter(shake(30)) / 30
    assert not np.array(pictures)[:, ~inside].any()
    assert np.array(pictures)[:, inside].min() > 5


@pytest.mark.parametrize("path", ["smooth", "cinema", "lock"])
@pytest.mark.parametrize("count", [1, 2, 3, 4, 5])
def test_short_clips_keep_every_frame(count, path):
    assert len(run(filmed(SCENE, shake(count)), path=path)[0]) == count


def test_windows_join_without_a_jolt():
    path = shake(260, 2.0) + 15 * np.sin(np.arange(260) / 30)[:, None]
    found = located(run(filmed(SCENE, path), weights="none")[0], SCENE)
    assert np.abs(np.diff(found, 2, axis=0)).max() < 0.25


def test_a_lock_holds_one_view_through_dim_frames():
    noise = np.random.default_rng(2).normal(0, 1, (7, HEIGHT, WIDTH))
    clip = filmed(SCENE, shake(520))
    clip = [np.uint8((p - 128.0) * (0.2 if n % 60 > 50 else 0.9) + 128 + noise[n % 7]) for n, p in enumerate(clip)]
    pictures = run(clip, path="lock")[0][::4]
    for left, top in ((20, 15), (220, 120)):
        assert spread(located(pictures, SCENE, top, left, 45, 80)) < 0.5


def test_a_cinema_path_is_still_or_at_constant_speed():
    speeds = np.r_[np.zeros(45), np.full(100, 0.9), np.zeros(45)]
    path = np.outer(speeds.cumsum() - 45, PAN) + shake(190, 1.0)
    found = np.diff(located(run(filmed(SCENE, path), path="cinema")[0], SCENE), axis=0)
    assert np.abs(found[:20]).max() < 0.1
    assert np.abs(found[-20:]).max() < 0.1
    assert np.ptp(found[80:110, 0]) < 0.1
    assert found[80:110, 0].mean() > 0.6


def test_crop_shows_no_border_and_keeps_to_the_zoom_limit():
    clip = filmed(SCENE, shake(30))
    assert border_errors(run(clip, borders="crop")[0]).max() < 3
    assert 1.01 < zooms(run(clip, borders="crop", max_zoom=1.03)[0]).max() < 1.033


def test_black_borders_do_not_zoom():
    pictures, _ = run(filmed(SCENE, shake(30)), borders="black")
    assert 0.005 < (np.array(pictures) == 0).mean() < 0.1
    assert zooms(pictures) == pytest.approx(1, abs=0.003)


def test_rigid_neither_scales_nor_shears():
    t = np.arange(31)[:, None]
    path = 4 * np.sin(t * [0.9, 1.3])
    clip = filmed(SCENE, path[:-1], np.diff(path, axis=0))
    for before, after in zip(clip, run(clip, rigid=True)[0], strict=True):
        start = np.float32(np.c_[np.eye(2), cv2.phaseCorrelate(np.float32(after), np.float32(before))[0]])
        start[:, 2] += 20
        warp = cv2.findTransformECC(after[20:-20, 20:-20], before, start)[1]
        assert np.linalg.svd(warp[:, :2], compute_uv=False) == pytest.approx(1, abs=0.001)


def test_a_thread_for_each_step_gives_the_same_pictures(monkeypatch):
    clip = filmed(SCENE, shake(40))
    found = []
    for workers in (1, 4):
        monkeypatch.setattr("stabilize.core.threads.WORKERS", workers)
        found.append(run(clip)[0])
    assert np.array_equal(*found)
