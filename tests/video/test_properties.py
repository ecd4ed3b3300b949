"""Seeded sizes, lengths, pixel formats and timestamps, through the real methods."""

import numpy as np
import pytest

import stabilize
from stabilize.video import open_clip
from tests.clips import make_clip, probe, shaken

FORMATS = ["yuv420p", "yuv422p10le", "yuv444p16le", "gray", "yuv411p", "gbrp12le", "yuva420p", "yuv440p", "gray16le"]
SIDES = [2, 3, 7, 16, 17, 33, 64, 95, 130]
CASES = [("guided", seed) for seed in range(18)] + [(method, seed) for method in ("blind", "dgp") for seed in range(5)]


def random_clip(folder, seed, pix_fmt):
    rng = np.random.default_rng(seed)
    size, count = tuple(rng.choice(SIDES, 2).tolist()), int(rng.choice([1, 2, 3, 4, 5, 9]))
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
    clip = random_clip(tmp_path, 100 + seed, FORMATS[seed % len(FORMATS)])
    before = probe(clip)
    try:
        after = probe(rewrite(clip, name, codec=codec).output)
    except stabilize.OptionError:
        assert codec == "hevc" and min(before.rgb.shape[1:3]) < 64  # Only x265 may refuse, and only so little.
        return
    assert after.rgb.shape == before.rgb.shape
    assert after.times == pytest.approx(before.times, abs=1e-3)
    assert after.rgb.mean() == pytest.approx(before.rgb.mean(), abs=4)
