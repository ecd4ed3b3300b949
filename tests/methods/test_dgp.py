"""The cycle as a whole: what it removes, what it keeps, and the footage that trips stabilizers up."""

import weakref
from dataclasses import replace
from itertools import pairwise

import cv2
import numpy as np
import pytest

import stabilize
from stabilize.core.frames import Frame, Layout
from stabilize.core.progress import silent
from stabilize.methods import stabilized
from stabilize.methods.dgp import method as dgp
from stabilize.networks.frozen import load_network
from stabilize.options import Options
from tests.clips import make_clip, probe, shaken

WIDTH, HEIGHT = 160, 96
ORIGIN = np.array([40, 40])


def still(seed=0):
    noise = np.random.default_rng(seed).normal(size=(HEIGHT + 80, 3 * WIDTH))
    texture = sum(sigma * cv2.GaussianBlur(noise, (0, 0), sigma) for sigma in (0.8, 2, 5))
    return (128 + 35 * texture / texture.std()).clip(20, 235).astype(np.uint8)


def film(path, scene=None):
    """Return the windows onto a still whose corners follow a path (x, y)."""
    scene, flags = still() if scene is None else scene, cv2.INTER_LANCZOS4 | cv2.WARP_INVERSE_MAP
    return [cv2.warpAffine(scene, np.c_[np.eye(2), ORIGIN + at], (WIDTH, HEIGHT), flags=flags) for at in path]


def shake(count, seed=0):
    return np.random.default_rng(seed).uniform(-3, 3, (count, 2))


class Grey:
    layout, fps = Layout(WIDTH, HEIGHT, "gray", full_range=True), 30.0

    def __init__(self, pictures, times_s=None):
        self.pictures, self.frame_count = pictures, len(pictures)
        self.times_s = np.arange(len(pictures)) / self.fps if times_s is None else times_s

    def frames(self):
        return (Frame((picture,), float(time_s)) for picture, time_s in zip(self.pictures, self.times_s, strict=True))


def run(pictures, times_s=None, **settings):
    frames = stabilized(Grey(pictures, times_s), Options(method="dgp", device="cpu", **settings), silent)
    return [frame.planes[0] for frame in frames]


def path_of(pictures, part=np.s_[16:-16, 16:-16]):
    """Return where each picture lies in the still, judging by one part of it."""
    scene, found = still(), []
    corner = np.array([part[1].start, part[0].start])
    for picture in pictures:
        start = cv2.minMaxLoc(cv2.matchTemplate(scene, picture[part], cv2.TM_CCOEFF_NORMED))[3]
        warp = cv2.findTransformECC(picture[part], scene, np.c_[np.eye(2), start].astype(np.float32), 0)[1]
        found.append(warp[:, 2] - corner - ORIGIN)
    return np.array(found)


def jitter(path):
    return np.linalg.norm(np.diff(path, 2, axis=0), axis=1).mean()


def errors(pictures):
    """Return each picture's RMS difference from the best view of the still, borders and all."""
    scene, found = still(), []
    for picture, at in zip(pictures, path_of(pictures), strict=True):
        warp = cv2.findTransformECC(picture, scene, np.c_[np.eye(2), ORIGIN + at].astype(np.float32))[1]
        ideal = cv2.warpAffine(scene, warp, (WIDTH, HEIGHT), flags=cv2.INTER_LANCZOS4 | cv2.WARP_INVERSE_MAP)
        found.append(np.sqrt(np.mean((picture - ideal.astype(float)) ** 2)))
    return np.array(found)


def test_shake_goes_and_a_pan_stays():
    pan = np.outer(np.arange(24), (2, 0))
    out = run(film(pan + shake(24)))
    assert jitter(path_of(out)) < jitter(shake(24)) / 30
    assert np.abs(path_of(out) - pan).max() < 3.1
    assert np.median(errors(out)) < 4


@pytest.mark.parametrize(("k", "m"), [(1, 1), (4, 2)])
def test_shake_that_alternates_every_frame_goes(k, m):
    path = np.outer((-1) ** np.arange(16), (2, 1))
    assert jitter(path_of(run(film(path), k=k, m=m))[1:-1]) < jitter(path) / 50


def test_more_passes_are_steadier():
    pictures = film(shake(16))
    few, more, most = (jitter(path_of(run(pictures, k=k, m=m))) for k, m in ((1, 1), (3, 1), (3, 3)))
    assert few > 1.5 * more > 2.25 * most


@pytest.mark.parametrize("count", [1, 2, 4, 5])
def test_short_clips_lose_no_frame(count):
    assert len(run(film(shake(count)))) == count


def test_nothing_crosses_a_cut():
    first, second = film(shake(6)), film(shake(6, 1), still(1))
    assert np.abs(np.array(run(first + second), int) - (run(first) + run(second))).max() <= 1


def test_a_flash_or_a_hand_neither_cuts_nor_leaks():
    pictures = film(shake(20))
    pictures[6] = np.full_like(pictures[6], 255)
    pictures[12:15] = [np.full_like(pictures[6], 5)] * 3
    out = run(pictures)
    seen = np.r_[:6, 7:12, 15:20]
    assert out[6].min() == 255 and max(picture.max() for picture in out[12:15]) == 5
    speeds = np.diff(path_of([out[t] for t in seen]), axis=0) / np.diff(seen)[:, None]
    assert np.abs(np.diff(speeds, axis=0)).max() < 0.3 and np.median(errors([out[t] for t in seen])) < 4


def test_repeats_move_on_with_the_path():
    moments = np.arange(21) * 2 // 3
    out = run(film(shake(14)[moments] + np.outer(moments, (3, 0))))
    assert np.diff(path_of(out)[:, 0]).min() > 1
    assert jitter(path_of(out)) < jitter(shake(14)[moments]) / 10


def test_missing_frames_invent_no_jump():
    kept = np.r_[:6, 9:12, 13:18]
    pan = np.outer(kept, (3, 0))
    assert np.abs(path_of(run(film(pan), kept / 30)) - pan).max() < 0.2


def test_a_whip_pan_is_followed_with_no_band():
    path = np.outer(np.clip(np.arange(20) - 6, 0, 8), (WIDTH / 8, 0))
    out = run(film(path))
    assert np.all(np.diff(path_of(out)[:, 0]) > -0.5) and errors(out).max() < 6


def test_subjects_before_a_still_camera_neither_move_the_scene_nor_ghost():
    pictures, subject = film(np.zeros((16, 2))), still(2)[:48, :64] // 2
    places = [np.s_[40:88, (x := round(48 + 30 * np.sin(t / 2))) : x + 64] for t in range(16)]
    for picture, place in zip(pictures, places, strict=True):
        picture[place] = subject
    out = run(pictures)
    assert np.abs(path_of(out, part=np.s_[4:36, 4:-4])).max() < 0.1
    assert np.percentile(np.abs(np.array(out, int) - pictures), 99.5) < 12


def test_rolling_shutter_leaves_straight_verticals():
    path, y, x = shake(17), *np.mgrid[:HEIGHT, :WIDTH]
    readout = [np.stack([x, y], -1) + ORIGIN + a + 0.5 * (b - a) * y[..., None] / HEIGHT for a, b in pairwise(path)]
    pictures = [cv2.remap(still(), where.astype(np.float32), None, cv2.INTER_LANCZOS4) for where in readout]
    out = run(pictures)
    for part in (np.s_[8:32, 16:-16], np.s_[64:88, 16:-16]):
        assert jitter(path_of(out, part=part)) < jitter(path_of(pictures, part=part)) / 10


def test_a_caption_and_bars_do_not_pin_the_picture():
    pictures = film(shake(16))
    for picture in pictures:
        picture[:8] = picture[-8:] = 0
        cv2.putText(picture, "12:30", (8, 84), cv2.FONT_HERSHEY_SIMPLEX, 0.5, 255, 2)
    out = run(pictures)
    assert jitter(path_of(out, part=np.s_[20:60, 16:-16])) < jitter(shake(16)) / 10
    assert not np.array(out)[:, :8].any() and not np.array(out)[:, -8:].any()


def test_a_fade_keeps_each_frames_exposure():
    gains = np.linspace(1, 0.4, 14)
    out = run([(picture * gain).round().astype(np.uint8) for picture, gain in zip(film(shake(14)), gains, strict=True)])
    assert np.median(errors([cv2.convertScaleAbs(p, alpha=1 / gain) for p, gain in zip(out, gains, strict=True)])) < 4


def test_flat_frames_are_left_alone():
    assert np.array_equal(run([np.full((HEIGHT, WIDTH), 9, np.uint8)] * 6), np.full((6, HEIGHT, WIDTH), 9))


def test_a_locked_path_holds_one_view():
    path = path_of(run(film(shake(16)), path="lock", max_zoom=1))
    assert np.abs(path - path.mean(axis=0)).max() < 1


def test_the_refiner_restores_detail():
    pictures = film(np.outer(np.arange(12), (1.4, 0.3)) + shake(12) / 3)
    refined = run(pictures)
    clip, options = Grey(pictures), Options(method="dgp")
    plans = dgp.plan(dgp.measure(clip, options, anchored=False), clip.layout, clip.fps, options)
    idle = dgp.cycled(clip, plans, options, load_network(device="cpu"), lambda stacks: 0 * stacks[:, 0], silent)
    assert np.median(errors(refined)) < 0.9 * np.median(errors([frame.planes[0] for frame in idle]))


def test_a_frame_larger_than_the_canvas_keeps_its_fine_detail(monkeypatch):
    monkeypatch.setattr("stabilize.methods.dgp.canvas.LONG_SIDE", WIDTH // 2)
    out = run(film(shake(12)))
    assert jitter(path_of(out)) < jitter(shake(12)) / 30 and np.median(errors(out)) < 3


def test_five_cycles_fade_no_colour():
    picture = shaken(1, (WIDTH, HEIGHT))[0]
    grain = np.random.default_rng(0).integers(-6, 7, (10, HEIGHT, WIDTH, 1))
    pictures = (picture + grain).clip(0, 255).astype(np.uint8)
    out = np.array(list(stabilize.stabilize_arrays(pictures, method="dgp")))
    assert np.abs(out.mean((1, 2)) - picture.mean((0, 1))).max() < 0.5
    assert np.abs(np.ptp(out, axis=3).mean((1, 2)) / np.ptp(picture, axis=2).mean() - 1).max() < 0.01


def test_the_frames_held_do_not_grow_with_length(monkeypatch):
    monkeypatch.setattr(
        dgp, "_camera_steadied", lambda clip, *_: ((f, "moved", 1.0) for f in map(noted, clip.frames()))
    )
    alive = weakref.WeakValueDictionary()

    def noted(frame):
        alive[frame.time_s] = copy = frame.planes[0].copy()
        return replace(frame, planes=(copy,))

    frames = stabilized(Grey(film(shake(100) / 9)), Options(method="dgp", k=2, m=2, device="cpu"), silent)
    assert max(len(alive) for _ in frames) < 40


def test_another_interpolator_paints_the_frames():
    calls = []

    def marked(first, second):
        calls.append(first.shape)
        between = cv2.addWeighted(first, 0.5, second, 0.5, 0)
        between[:8, :8] = (255, 0, 0)
        return between

    pictures = [np.dstack([picture] * 3) for picture in film(shake(8))]
    out = list(stabilize.stabilize_arrays(pictures, method="dgp", k=2, m=2, interpolator=marked))
    assert calls == [(HEIGHT, WIDTH, 3)] * (6 * 2 * 3)  # inner frames, cycles, and the first pass's two calls
    assert all(picture[4, 4, 0] > picture[4, 4, 1] + 150 for picture in out[1:-1])
    assert jitter(path_of([picture[..., 1].copy() for picture in out])) < jitter(shake(8)) / 7
    with pytest.raises(stabilize.OptionError, match="must return uint8"):
        list(stabilize.stabilize_arrays(pictures, method="dgp", interpolator=lambda a, b: a / 2 + b / 2))


def test_run_keeps_size_depth_sound_and_tags(cli, tmp_path):
    keep = {"codec": "ffv1", "pix_fmt": "yuv422p10le", "sound": ["flac"], "tags": {"title": "Walk"}}
    clip = make_clip(tmp_path / "in.mkv", shaken(8, (98, 65)), **keep)
    assert cli("run", clip, "-o", tmp_path / "out.mkv", "--method", "dgp", "--k", 4, "--m", 5).status == 0
    before, after = probe(clip), probe(tmp_path / "out.mkv")
    frame = after.frames[4]
    assert (frame.width, frame.height, frame.format.name) == (98, 65, "yuv422p10le")
    assert len(np.unique(np.frombuffer(frame.planes[0], np.uint16))) > 256
    assert (after.times, after.payloads["audio"], after.tags["title"]) == (
        before.times,
        before.payloads["audio"],
        "Walk",
    )
