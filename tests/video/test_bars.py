import numpy as np

from stabilize.core.progress import silent
from stabilize.video.bars import Box, find_picture
from tests.methods.filming import HEIGHT, WIDTH, Pictures, filmed, shake, still

CLIP = np.array(filmed(still(), shake(6)))
WHOLE = Box(0, 0, WIDTH, HEIGHT)


def found(pictures):
    return find_picture(Pictures(list(pictures), range(len(pictures))), silent)


def test_bars_are_found_through_noise_subtitles_and_a_fade_in():
    clip = np.random.default_rng(0).integers(0, 8, CLIP.shape, np.uint8)
    clip[2:, 20:150, 10:300] = CLIP[2:, 20:150, 10:300]
    clip[4, 160:170, 60:250] = 255
    assert found(clip) == Box(10, 20, 300, 150)


def test_a_line_blended_with_the_bar_stays_with_it():
    clip = CLIP.copy()
    clip[:, :20], clip[:, 20] = 0, clip[:, 20] // 2
    assert found(clip) == Box(0, 21, WIDTH, HEIGHT)


def test_a_night_sky_is_no_bar():
    skyline = np.arange(HEIGHT)[:, None] > 50 + 20 * np.sin(np.arange(WIDTH) / 15)
    assert found(CLIP * skyline) == WHOLE


def test_bars_that_do_not_last_are_no_bars():
    clip = CLIP.copy()
    clip[:4, :20] = 0
    assert found(clip) == WHOLE


def test_a_lamp_in_the_dark_makes_no_bar():
    clip = np.zeros_like(CLIP)
    clip[:, 80:100, 150:] = 200
    assert found(clip) == WHOLE
