"""What is burnt into the picture stays, and the scene moves beneath it."""

import cv2
import numpy as np
import pytest

import stabilize
from tests.methods.filming import HEIGHT, WIDTH, filmed, jitter, located, run, shake, still

SCENE, PATH = still() // 2 + 30, shake(45)


def lettered(text, at=(12, 165)):
    """Return white text with a black outline, and where it is."""
    ink = cv2.putText(np.zeros((HEIGHT, WIDTH), np.uint8), text, at, cv2.FONT_HERSHEY_SIMPLEX, 0.55, 255, 1)
    return ink, cv2.dilate(ink, np.ones((3, 3))) > 64


def stamped(pictures, texts):
    layers = [lettered(text) for text in texts]
    return [np.where(where, ink, picture) for picture, (ink, where) in zip(pictures, layers, strict=True)], layers


def scene_errors(pictures, layers):
    """Return each picture's largest difference from the bare scene, away from its stamp."""
    truths = filmed(SCENE, located(pictures, SCENE))
    away = [cv2.dilate(np.uint8(where), np.ones((9, 9))) == 0 for _, where in layers]
    return [cv2.blur(cv2.absdiff(p, t), (2, 2))[a].max() for p, t, a in zip(pictures, truths, away, strict=True)]


@pytest.mark.parametrize("method", ["guided", "blind"])
def test_a_clock_stays_and_leaves_no_copy(method):
    clip, layers = stamped(filmed(SCENE, PATH), [f"2024-05-17 14:02:{10 + t // 20}" for t in range(45)])
    pictures, _ = run(clip, method=method)
    assert min(cv2.PSNR(p[where], ink[where]) for p, (ink, where) in zip(pictures, layers, strict=True)) > 30
    assert max(scene_errors(pictures, layers)) < 45  # A copy would differ by over 100.
    assert jitter(located(pictures, SCENE)) < jitter(PATH) / 20


def test_a_subtitle_comes_and_goes():
    clip, layers = stamped(filmed(SCENE, PATH), ["Who goes there now?" * (9 <= t < 37) for t in range(45)])
    pictures, _ = run(clip)
    assert min(cv2.PSNR(pictures[t][layers[t][1]], clip[t][layers[t][1]]) for t in range(9, 37)) > 30
    assert max(scene_errors(pictures, layers)) < 45


def test_a_coloured_logo_stays_with_its_plate():
    clip = np.stack([np.dstack([p, p, 255 - p]) for p in filmed(SCENE, PATH)]).astype(np.uint16) * 257
    ink = lettered("TV 9", (250, 34))[0][16:42, 242:298, None] / 255
    clip[:, 16:42, 242:298] = 257 * (ink * 255 + (1 - ink) * [150, 10, 10])
    pictures = np.array(list(stabilize.stabilize_arrays(clip)))
    assert np.array_equal(pictures[:, 16:42, 242:298], clip[:, 16:42, 242:298])
    pictures[:, 12:46, 238:302] = 0
    assert not (pictures[..., 0] > pictures[..., 1] + 60 * 257).any()


def test_a_sign_in_the_scene_is_no_stamp():
    scene = cv2.putText(SCENE.copy(), "HARBOUR 14", (100, 200), cv2.FONT_HERSHEY_SIMPLEX, 0.55, 255, 1)
    path = np.vstack([np.zeros((30, 2)), shake(30)])
    pictures, _ = run(filmed(scene, path))
    truths = filmed(scene, located(pictures, scene))
    assert min(cv2.PSNR(p[120:150, 30:160], t[120:150, 30:160]) for p, t in zip(pictures, truths, strict=True)) > 28


def test_a_translucent_watermark_does_not_mislead_the_motion():
    mark = np.zeros((HEIGHT, WIDTH), np.uint8)
    for y in (40, 160):
        cv2.putText(mark, "PREVIEW COPY", (10, y), cv2.FONT_HERSHEY_SIMPLEX, 1.3, 70, 4)
    assert jitter(located(run([p + mark for p in filmed(SCENE, PATH)])[0], SCENE)) < jitter(PATH) / 15


@pytest.mark.parametrize("size", [(130, 130), (200, 160), (300, 240)], ids=str)
def test_a_size_of_another_shape_scales_and_cuts_a_stamp_with_the_picture(size):
    clip, layers = stamped(filmed(SCENE, PATH[:20]), ["2024-05-17 14:02:10 CAM 2"] * 20)

    def resized(pictures):
        return list(stabilize.stabilize_arrays(pictures, size=size, weights="none"))

    (unmoved,), (letters,) = resized(clip[10:11]), resized([np.where(layers[10][1], 255, 60).astype(np.uint8)])
    assert cv2.PSNR(resized(clip)[10][letters > 200], unmoved[letters > 200]) > 25
