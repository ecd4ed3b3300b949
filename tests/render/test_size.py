"""An output of another size."""

from fractions import Fraction

import cv2
import numpy as np
import pytest

import stabilize
from stabilize.video import open_clip, read_rgb
from tests.clips import make_clip, shaken
from tests.methods.filming import filmed, shake, still


def steadied(pictures, **settings):
    return np.array(list(stabilize.stabilize_arrays(pictures, weights="none", **settings)), float)


def stripes(cycles_a_pixel):
    return np.tile(np.uint8(128.5 + 100 * np.sin(2 * np.pi * cycles_a_pixel * np.arange(640))), (360, 1))


@pytest.mark.parametrize("borders", ["fill", "black"])
@pytest.mark.parametrize("size", [(160, 90), (224, 126), (480, 270)], ids=str)
def test_it_is_the_same_picture_borders_included(size, borders):
    clip = filmed(still(), shake(12))
    expected = [cv2.resize(p, size, interpolation=cv2.INTER_CUBIC) for p in steadied(clip, borders=borders)]
    errors = np.abs(steadied(clip, size=size, borders=borders) - expected)
    assert errors.mean() < 2
    assert np.median(errors[:, :, :3]) < 2


@pytest.mark.parametrize("size", ["270p", "180p", "90p"])
def test_detail_that_fits_stays_and_finer_detail_does_not_alias(size):
    nyquist = int(size[:-1]) / 720
    coarse, fine = (steadied([stripes(nyquist * share)], size=size)[0, :, 9:-9].std() / 70.7 for share in (0.55, 1.3))
    assert coarse > 0.93
    assert fine < 0.12


def test_another_shape_is_cut_out_and_not_stretched():
    picture = filmed(still(), np.zeros((1, 2)))[0]
    assert np.abs(steadied([picture], size="180x180")[0] - picture[:, 70:250]).max() < 1


def test_letterbox_bars_are_scaled_with_the_picture():
    clip = np.array(filmed(still(), shake(8)))
    clip[:, :24] = clip[:, -24:] = 0
    small = steadied(clip, size="90p")
    assert max(small[:, :11].max(), small[:, -11:].max()) < 4
    assert np.abs(small - [cv2.resize(p, (160, 90), interpolation=cv2.INTER_AREA) for p in steadied(clip)]).mean() < 2


@pytest.mark.parametrize(
    ("setup", "size", "shown"),
    [
        (lambda stream: None, "48p", (64, 48)),
        (lambda stream: stream.set_display_rotation(90), "48p", (48, 64)),
        (lambda stream: stream.set_display_rotation(90), "36x48", (36, 48)),
        (lambda stream: setattr(stream.codec_context, "sample_aspect_ratio", Fraction(3, 2)), "48p", (96, 48)),
    ],
    ids=["plain", "turned", "turned and given", "anamorphic"],
)
@pytest.mark.parametrize("output", ["out.mp4", "out/"])
def test_the_size_is_that_of_the_picture_as_shown(tmp_path, setup, size, shown, output):
    clip = make_clip(tmp_path / "in.mp4", shaken(1, (128, 96)) * 3, setup=setup, pix_fmt="yuv420p10le")
    result = stabilize.run(clip, f"{tmp_path}/{output}", size=size, weights="none")
    assert open_clip(result.output).layout.pixel_aspect == 1
    expected = cv2.resize(next(read_rgb(clip)), shown, interpolation=cv2.INTER_AREA)
    assert np.abs(next(read_rgb(result.output)) - expected.astype(float)).mean() < 15
    assert sorted([result.width, result.height]) == sorted(shown)


@pytest.mark.parametrize("method", ["blind", "dgp"])
def test_every_method_takes_a_size(method):
    steady = stabilize.stabilize_arrays(shaken(4, (128, 96)), method=method, k=1, m=1, size=(96, 72))
    assert [picture.shape for picture in steady] == [(72, 96, 3)] * 4


def test_the_report_gives_the_size_that_the_codec_could_hold(tmp_path):
    result = stabilize.run(make_clip(tmp_path / "in.mp4", shaken(4, (128, 96))), size=(101, 75))
    layout = open_clip(result.output).layout
    assert (result.width, result.height) == (layout.width, layout.height) == (102, 76)
