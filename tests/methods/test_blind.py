"""`run --method blind` on each kind of hard footage, judged by where the output's pixels lie in the scene."""

import cv2
import numpy as np
import pytest
import torch

import stabilize
from stabilize.errors import OptionError
from stabilize.networks import frozen, store
from stabilize.networks.synthesis import Synthesis
from stabilize.video import read_rgb, write_rgb
from tests.methods import filming
from tests.methods.filming import HEIGHT, WIDTH, filmed, jitter, located, shake, still

SCENE, COUNT = still(), 30
PATH = shake(COUNT)


def run(pictures, ticks=None, **options):
    return filming.run(pictures, ticks, method="blind", **options)


def test_shake_goes_and_the_whole_frame_stays():
    out, _ = run(filmed(SCENE, PATH))
    assert jitter(located(out, SCENE)) < jitter(PATH) / 20
    left, right = (located(out, SCENE, left=left, width=60) for left in (10, 250))
    assert np.abs(left - right).max() < 0.5  # no zoom
    truths = filmed(SCENE, located(out, SCENE))
    assert np.median([cv2.PSNR(picture, truth) for picture, truth in zip(out, truths, strict=True)]) > 33


def test_all_motion_comes_from_the_network(monkeypatch):
    real = frozen.OnnxNetwork.flow
    monkeypatch.setattr(frozen.OnnxNetwork, "flow", lambda *args, **options: 0 * real(*args, **options))
    pictures = filmed(SCENE, shake(8, px=0.4))
    assert np.abs(np.float32(run(pictures)[0]) - pictures).max() <= 1


def test_rolling_shutter_is_straightened():
    out, _ = run(filmed(SCENE, PATH, next_rows=np.gradient(PATH, axis=0)))
    top, bottom = (located(out, SCENE, top=top, height=30) for top in (15, 135))
    assert max(jitter(top), jitter(bottom)) < jitter(PATH) / 10


def test_a_still_camera_stays_still_behind_a_crowd():
    pictures, crowd = filmed(SCENE, np.zeros((COUNT, 2))), filmed(still(5), PATH + np.arange(COUNT)[:, None])
    for picture, moving in zip(pictures, crowd, strict=True):
        picture[20:160, 130:295] = moving[20:160, 130:295]
    assert np.abs(located(run(pictures)[0], SCENE, left=10)).max() < 0.25


def test_a_repeat_moves_on_with_the_path():
    twins = np.arange(COUNT * 3 // 2) * 2 // 3
    out, kinds = run(filmed(SCENE, PATH[twins] + np.outer(3 * twins - 45, [1, 0])))
    assert [kind == "repeat" for kind in kinds] == [False, *(np.diff(twins) == 0)]
    assert np.diff(located(out, SCENE)[:, 0]).min() > 1
    assert jitter(located(out, SCENE)) < jitter(PATH[twins]) / 10


def test_a_pan_with_missing_frames_follows_its_timestamps():
    ticks = np.delete(np.arange(COUNT + 6), [7, 8, 15, 20, 21, 22])
    pan = np.outer(2 * ticks - COUNT, [1, 0])
    assert np.abs(located(run(filmed(SCENE, pan), ticks)[0], SCENE) - pan).max() < 0.3


def test_nothing_crosses_a_cut():
    first, second = filmed(SCENE, PATH[:10]), filmed(still(7), PATH[10:20])
    out, kinds = run(first + second)
    assert [index for index, kind in enumerate(kinds) if kind == "first"] == [0, 10]
    assert np.abs(np.float32(out) - (run(first)[0] + run(second)[0])).max() <= 1


@pytest.mark.parametrize(("hidden", "level"), [(range(12, 13), 255), (range(10, 20), 30)], ids=["flash", "hand"])
def test_hidden_frames_do_not_end_the_shot(hidden, level):
    pictures = filmed(SCENE, PATH)
    for index in hidden:
        pictures[index][:] = level
    out, kinds = run(pictures)
    assert [index for index, kind in enumerate(kinds) if kind != "moved"] == [0, *hidden]
    assert jitter(located(np.delete(out, hidden, 0), SCENE)) < jitter(PATH) / 10


def test_a_whip_pan_is_followed_without_a_dark_band():
    scene = still(3, 3 * WIDTH)
    path = PATH / 3 + np.outer(np.clip(np.arange(COUNT) - 11, 0, 8), [WIDTH / 8, 0])
    out, _ = run(filmed(scene, path))
    found = located(out, scene)
    assert np.abs(found - path).max() < WIDTH / 8
    assert min(cv2.PSNR(picture, truth) for picture, truth in zip(out, filmed(scene, found), strict=True)) > 20
    assert np.mean(out, axis=1).min() > 50


def test_a_caption_does_not_pin_the_picture():
    pictures = filmed(SCENE, PATH)
    for picture in pictures:
        for line in (22, 150, 172):
            cv2.putText(picture, "2026-01-02 12:00:00 REC", (8, line), cv2.FONT_HERSHEY_SIMPLEX, 0.7, 255, 2)
    # Text at the rim cannot be filled around invisibly, so the correction needs room to zoom.
    assert jitter(located(run(pictures, max_zoom=1.2)[0], SCENE)) < jitter(PATH) / 10


def test_a_fade_to_black_is_steadied_while_it_shows():
    pictures = [cv2.convertScaleAbs(p, alpha=min(1, (COUNT - 1 - i) / 15)) for i, p in enumerate(filmed(SCENE, PATH))]
    assert jitter(located(run(pictures)[0][:-3], SCENE)) < jitter(PATH) / 10


@pytest.mark.parametrize("noise", [0, 3])
def test_without_evidence_nothing_moves(noise):
    pictures = list(np.random.default_rng(0).normal(12, noise, (8, HEIGHT, WIDTH)).clip(0).astype(np.uint8))
    assert np.array_equal(run(pictures)[0], pictures)


@pytest.mark.parametrize("count", [1, 2, 4, 5])
def test_short_clips_keep_every_frame(count):
    assert len(run(filmed(SCENE, PATH[:count]))[0]) == count


def test_no_smoothing_moves_nothing():
    assert np.abs(located(run(filmed(SCENE, PATH[:6]), smooth=0)[0], SCENE) - PATH[:6]).max() < 0.2


@pytest.mark.parametrize(("option", "message"), [({"weights": "none"}, "network alone"), ({"path": "lock"}, "guided")])
def test_options_that_cannot_apply_fail(option, message):
    with pytest.raises(OptionError, match=message):
        run(filmed(SCENE, PATH[:2]), **option)


def test_painting_weights_run_a_shot_at_a_time(tmp_path):
    network = Synthesis(width=4, blocks=1).requires_grad_(False)
    for value in network.parameters():
        value.zero_()
    layers = [layer for layer in (*network.head, *network.tail) if isinstance(layer, torch.nn.Conv2d)]
    for layer, first in zip(layers, (9, 0, 0, 0), strict=True):  # paints the next frame
        layer.weight[:3, first : first + 3, 1, 1] = torch.eye(3)
    store.save(tmp_path, network, store.Header("stabilizer", "synthesis", {"width": 4, "blocks": 1}, {}))
    pictures = [np.dstack([p] * 3) for p in filmed(SCENE, PATH[:3]) + filmed(still(7), PATH[:3])]
    write_rgb(tmp_path / "in.mp4", pictures, fps=30)
    stabilize.run(tmp_path / "in.mp4", tmp_path / "out.mp4", method="blind", weights=str(tmp_path), device="cpu")
    shown = [np.argmax([cv2.PSNR(out, p) for p in pictures]) for out in read_rgb(tmp_path / "out.mp4")]
    assert shown == [1, 2, 2, 4, 5, 5]
