import json

import numpy as np
import pytest

from stabilize.errors import InputError
from stabilize.metrics import score_arrays
from stabilize.metrics.motion import Step, worst_second
from tests.metrics.known import shake, shot


def test_jitter_is_the_acceleration_at_640_pixels():
    path = shake(20)
    expected = 2 * np.linalg.norm(np.diff(path, 2, axis=0), axis=1).mean()
    scores = score_arrays(shot(*point) for point in path)
    assert scores.jitter == pytest.approx(expected, rel=0.01)
    np.testing.assert_allclose(scores.path[:, 1:3], 2 * (path - path[0]), atol=0.2)


@pytest.mark.parametrize("fps", [8, 16])
def test_the_worst_second_is_found_by_time(fps):
    jolts = [(-1) ** index * (20 < index < 19 + fps) for index in range(48)]
    scores = score_arrays((shot(x) for x in jolts), fps=fps)
    assert (scores.worst_second_frame, scores.worst_second_start_s) == (20, 20 / fps)
    assert scores.worst_second_jitter == pytest.approx(2 * np.abs(np.diff(jolts, 2)).sum() / fps, rel=0.01)


@pytest.mark.parametrize(
    ("times_s", "accelerations", "expected"),
    [
        ([0, 0.1, 0.2, 0.3], [np.nan, 1, 3, np.nan], (0, 2)),
        ([0, 0.5, 1, 1.25, 1.5, 1.75, 2, 2.5], [1, 1, 4, 4, 4, 4, 1, 1], (2, 4)),
        (np.arange(12) / 4, [1, 1, 1, 1, np.nan, np.nan, np.nan, 9, np.nan, np.nan, np.nan, 1], (0, 1)),
        ([0, 5, 10, 15], [np.nan, 1, 3, np.nan], (2, 3)),
        ([0, 1], [np.nan, np.nan], None),
    ],
    ids=["short", "variable rate", "hardly measured", "timelapse", "unmeasured"],
)
def test_the_worst_second_of_awkward_clips(times_s, accelerations, expected):
    steps = [Step(time_s, (0, 0, 0), value) for time_s, value in zip(times_s, accelerations, strict=True)]
    assert worst_second(steps) == expected


def test_a_steady_pan_has_no_jitter():
    assert score_arrays(shot(x=2.3 * index) for index in range(8)).jitter < 0.2  # as exact as cubic resampling is


def test_stability_is_the_share_of_energy_in_the_five_lowest_frequencies():
    turn = np.arange(48) / 48 * 2 * np.pi
    across = 6 * np.sin(5 * turn) + 3 * np.sin(6 * turn)
    degrees = 0.5 * np.sin(turn) + np.sin(11 * turn)
    scores = score_arrays(shot(x, 0, angle) for x, angle in zip(across, degrees, strict=True))
    assert scores.stability_translation == pytest.approx(36 / 45, abs=0.02)
    assert scores.stability_rotation == pytest.approx(0.25 / 1.25, abs=0.02)
    assert scores.stability == scores.stability_rotation
    np.testing.assert_allclose(scores.path[:, 3], degrees, atol=0.05)


def test_a_picture_that_never_moves_is_stable():
    scores = score_arrays([shot()] * 16)
    assert (scores.stability, scores.notes) == (1, ())
    assert scores.jitter < 0.01


def test_a_cut_is_reported_and_adds_no_jitter():
    scores = score_arrays(shot(x=index, seed=index // 5) for index in range(10))
    assert scores.unmatched_frames == (5,)
    assert scores.jitter < 0.1
    assert np.isnan(scores.path[5, 1:]).all()
    assert "1 of 10 frames (5)" in scores.notes[0]


def test_a_flash_and_a_jump_of_a_third_of_the_frame_are_followed():
    scores = score_arrays([shot(), shot(x=2) // 3 + 170, shot(x=110)])
    assert scores.unmatched_frames == ()
    assert scores.path[:, 1] == pytest.approx([0, 4, 220], abs=0.5)


@pytest.mark.parametrize("noise", [0, 3])
def test_flat_frames_get_no_figures(noise):
    frames = np.random.default_rng(0).normal(40, noise, (18, 90, 160)).astype(np.uint8)
    scores = score_arrays(frames, frames[::-1])
    assert scores.jitter is scores.stability is scores.cropping is scores.distortion is scores.sharpness is None
    assert scores.unmatched_frames == tuple(range(1, 18))
    assert json.loads(json.dumps(scores.to_dict(), allow_nan=False))["jitter"] is None


@pytest.mark.parametrize("count", [1, 2, 3])
def test_short_clips_get_only_what_they_can_show(count):
    scores = score_arrays([shot()] * count)
    assert (scores.frames, scores.stability, scores.jitter is None) == (count, None, count < 3)
    assert any("no stability" in note for note in scores.notes)


@pytest.mark.parametrize("size", [(1, 1), (700, 3), (3, 700)])
def test_pictures_too_small_to_match_are_reported(size):
    frames = [shot(size=size)] * 3
    assert score_arrays(frames, frames).unmatched_frames == (1, 2)


@pytest.mark.parametrize(
    ("frames", "message"),
    [([], "no frames"), ([shot() / 255], "must be uint8"), ([shot(), shot().T], "the first has")],
)
def test_bad_arrays_fail(frames, message):
    with pytest.raises(InputError, match=message):
        score_arrays(frames)
