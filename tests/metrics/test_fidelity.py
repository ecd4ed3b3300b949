import cv2
import numpy as np
import pytest

from stabilize.metrics import score_arrays
from tests.metrics.known import shake, shot

SHAKY = [shot(*point) for point in shake(5, amplitude=5)]


@pytest.mark.parametrize(("zoom", "cropping"), [(1, 1), (1.05, 1 / 1.05), (1.25, 0.8), (2, 0.5), (0.8, 1)])
def test_cropping_is_one_over_the_zoom(zoom, cropping):
    scores = score_arrays([shot(degrees=3, linear=np.eye(2) * zoom)] * 5, SHAKY)
    assert scores.cropping == pytest.approx(cropping, abs=0.003)
    assert scores.distortion > 0.99
    assert scores.unmatched_reference_frames == ()


@pytest.mark.parametrize("linear", [((1.1, 0), (0, 1)), ((1, 0.1), (0, 1))], ids=["stretch", "shear"])
def test_distortion_is_the_worst_frames(linear):
    larger, smaller = np.linalg.svd(linear, compute_uv=False)
    scores = score_arrays([shot(), shot(), shot(linear=linear), shot(), shot()], SHAKY)
    assert scores.distortion == pytest.approx(smaller / larger, abs=0.003)


def test_sharpness_falls_with_blur_and_ignores_black_borders():
    assert score_arrays(SHAKY, SHAKY).sharpness == pytest.approx(1, abs=0.001)
    light, heavy = (score_arrays([cv2.GaussianBlur(SHAKY[0], (0, 0), s)], SHAKY[:1]).sharpness for s in (0.6, 1.5))
    assert heavy < 0.7 < light < 0.95
    bordered = np.pad(SHAKY[0][:-12, :-20], ((12, 0), (20, 0)))
    assert score_arrays([bordered], SHAKY[:1]).sharpness == pytest.approx(1, abs=0.02)


def test_a_reference_of_another_size_or_shape():
    large = shot(linear=np.eye(2) * 3, size=(960, 540))
    assert score_arrays([shot(linear=np.eye(2) * 1.25)], [large]).cropping == pytest.approx(0.8, abs=0.003)
    square = score_arrays([shot()[:, 70:250]], [shot()])
    assert square.cropping == pytest.approx(0.75, abs=0.003)
    assert square.distortion > 0.995


@pytest.mark.parametrize(("count", "note"), [(3, "only 3 frames were compared"), (7, "the reference is longer")])
def test_a_reference_of_another_length_is_reported(count, note):
    scores = score_arrays(SHAKY, (SHAKY * 2)[:count])
    assert (scores.frames, round(scores.cropping, 2)) == (5, 1)
    assert any(note in line for line in scores.notes)


def test_the_references_jitter_is_that_of_the_frames_that_were_compared():
    scores = score_arrays([shot()] * 5, SHAKY + [SHAKY[-1]] * 5)
    assert scores.reference_jitter == score_arrays(SHAKY).jitter


def test_the_wrong_reference_gives_no_figures():
    scores = score_arrays(SHAKY, [shot(seed=3)] * 5)
    assert scores.cropping is scores.distortion is scores.sharpness is scores.reference_jitter is None
    assert scores.unmatched_reference_frames == (0, 1, 2, 3, 4)
