"""Seeded sizes, lengths, pixel formats and timestamps, through the real methods."""

import numpy as np
import pytest

import stabilize
from stabilize.video import open_clip
from tests.clips import EXACT, make_clip, probe, shaken

FORMATS = ["yuv420p", "yuv422p10le", "yuv444p16le", "gray", "yuv411p", "gbrp12le", "yuva420p", "yuv440p", "gray16le"]
SIDES = [2, 3, 7, 16, 17, 33, 64, 95, 130]
CASES = [("guided", seed) for seed in range(18)] + [(method, seed) for method in ("blind", "dgp") for seed in range(5)]


def random_clip(folder, seed, pix_fmt, margin=(0, 0)):
    rng = np.random.default_rng(seed)
    size, count = tuple((rng.choice(SIDES, 2) + margin).tolist()), int(rng.choice([1, 2, 3, 4, 5, 9]))
    times_ms = (rng.choice([0, 700]) + np.cumsum(rng.choice([1, 17, 33, 40, 400], count))).tolist()
    pictures = shaken(count, size, seed, shake_px=1)
    return make_clip(
        folder / "in.mkv", pictures, codec="ffv1", pix_fmt=pix_fmt, options={"slices": "1"}, times_ms=times_ms
    )


@pytest.mark.parametrize(("method", "seed"), CASES)
def test_every_method_keeps_layout_times_and_brightness(tmp_path, method, seed):
    clip = random_clip(tmp_path, seed, FORMATS[seed % len(FORMATS)])
    result = stabilize.run(clip, method=method, k=1, m=1)
    before, after = probe(clip), probe(result.output)
    assert open_clip(result.output).layout == open_clip(clip).layout
    assert after.times == before.times
    assert after.rgb.mean() == pytest.approx(before.rgb.mean(), abs=15)
    assert (result.frames, result.notes, result.damage) == (len(before.times), (), None)


@pytest.mark.parametrize("seed", range(36))
def test_any_picture_can_go_to_any_common_codec(tmp_path, rewrite, seed):
    name, codec = [("a.mp4", None), ("a.webm", None), ("a.mov", "prores"), ("a.mp4", "hevc")][seed % 4]
    smallest = (62, 14) if codec == "hevc" else (0, 0)  # x265 starts at 64x16.
    clip = random_clip(tmp_path, 100 + seed, FORMATS[seed % len(FORMATS)], smallest)
    before, after = probe(clip), probe(rewrite(clip, name, codec=codec).output)
    count, height, width, _ = before.rgb.shape
    step = 2 if after.codec in ("h264", "hevc") else 1
    assert after.codec == (codec or after.codec)
    assert after.rgb.shape == (count, height + height % step, width + width % step, 3)
    assert after.times == pytest.approx(before.times, abs=1e-3)
    sampled = [frame.reformat(format=after.frames[0].format, interpolation=EXACT) for frame in before.frames]
    expected = [frame.to_ndarray(format="rgb24", interpolation=EXACT) for frame in sampled]
    assert after.rgb[:, :height, :width].mean() == pytest.approx(np.mean(expected), abs=4)


@pytest.mark.parametrize("size", [(62, 64), (64, 14)])
def test_x265_refuses_tiny_pictures_in_one_line_and_is_not_chosen_for_them(tmp_path, rewrite, size):
    clip = make_clip(tmp_path / "in.mkv", shaken(2, size), codec="ffv1", pix_fmt="yuv420p10le")
    with pytest.raises(stabilize.OptionError, match="libx265"):
        rewrite(clip, "a.mp4", codec="hevc")
    assert rewrite(clip, "a.mp4").codec == "av1"
