"""A fisheye and a rolling shutter: found from the picture, reported, and allowed for."""

import json

import cv2
import numpy as np
import pytest
from scipy.interpolate import CubicSpline
from scipy.ndimage import gaussian_filter1d

import stabilize
from stabilize.errors import OptionError
from stabilize.options import Lens, Options
from stabilize.path.optics import field_degrees
from stabilize.video import write_rgb
from tests.methods.filming import HEIGHT, WIDTH, filmed, located, run, still

COUNT = 50
SHAKE = gaussian_filter1d(np.random.default_rng(0).normal(0, 14, (COUNT, 2)), 1.5, axis=0)
WORLD = cv2.resize(still(), (640, 440), interpolation=cv2.INTER_CUBIC)


def through(field_degrees, turns=SHAKE):
    """Film a turning camera behind a fisheye, or for None a pinhole."""
    focal = WIDTH / np.radians(field_degrees or 70)
    y, x = (np.indices((HEIGHT, WIDTH)) - np.array([HEIGHT - 1, WIDTH - 1])[:, None, None] / 2) / focal
    radius = np.hypot(x, y)
    rays = np.dstack([x, y, radius / np.tan(radius) if field_degrees else 1 + 0 * x])
    pictures = []
    for turn in turns / focal:
        right, down, ahead = np.moveaxis(rays @ cv2.Rodrigues(np.r_[turn, 0][:3])[0], 2, 0)
        angles = np.dstack([np.arctan2(right, ahead), np.arctan2(down, np.hypot(right, ahead))])
        pictures.append(cv2.remap(WORLD, np.float32(angles * focal + [320, 220]), None, cv2.INTER_CUBIC))
    return pictures


def found(pictures, folder):
    write_rgb(folder / "in.mp4", [np.dstack([picture] * 3) for picture in pictures], fps=30)
    (shot,) = stabilize.run(folder / "in.mp4", preset="ultrafast").shots
    return shot


def leaning(readout):
    path = SHAKE / 2 + np.outer(np.arange(COUNT), [9, 0])
    return filmed(still(width=3 * WIDTH), path, readout * CubicSpline(range(COUNT), path)(range(COUNT), 1))


@pytest.mark.parametrize("field", [None, 90, 130])
def test_the_lens_is_found_or_not_invented(field, tmp_path):
    shot = found(through(field), tmp_path)
    assert shot.lens_degrees == (field and pytest.approx(field, rel=0.12))
    assert shot.readout is None


def test_a_lock_holds_a_fisheyes_corners():
    def wander(**options):
        pictures = run(through(130), path="lock", **options)[0]
        corners = [located(pictures, pictures[25], top, left, 36, 48) for top in (16, 128) for left in (16, 256)]
        return np.std(corners, axis=1).mean()

    assert wander() < 0.75 * wander(lens="none")


def test_a_lock_holds_a_fisheye_that_circles():
    angles = np.arange(COUNT) / 3
    pictures = run(through(130, np.column_stack([np.cos(angles), np.sin(angles)]) * 9), path="lock")[0]
    corners = [located(pictures, pictures[25], top, left, 36, 48) for top in (20, 124) for left in (20, 252)]
    assert np.ptp(corners, axis=1).max() < 1


def test_a_long_lock_behind_a_fisheye_does_not_drift():
    turns = gaussian_filter1d(np.random.default_rng(1).normal(0, 16, (240, 3)), 1.5, axis=0)
    pictures = run(through(130, turns), path="lock")[0]
    for top, left in ((16, 16), (128, 256)):
        places = located(pictures[::3], pictures[120], top, left, 36, 48).reshape(8, -1, 2).mean(axis=1)
        assert np.ptp(places, axis=0).max() < 1.5


def test_verticals_stand_upright_in_a_fast_pan(tmp_path):
    assert found(leaning(0.7), tmp_path).readout == pytest.approx(0.7, abs=0.1)
    scene = still(width=3 * WIDTH)
    for readout in (0.7, 0):
        top, bottom = (located(run(leaning(readout))[0][5:-5], scene, top=y, height=20) for y in (20, 140))
        assert np.abs(top - bottom)[:, 0].mean() < 0.7  # It was 4.2 with the shutter.


def test_a_gyroflow_profile_is_read(tmp_path):
    model = {"camera_matrix": [[1700, 0, 1920], [0, 1700, 1080], [0, 0, 1]], "distortion_coeffs": [0.1, 0, 0, 0]}
    (tmp_path / "lens.json").write_text(
        json.dumps({"calib_dimension": {"w": 3840, "h": 2160}, "fisheye_params": model})
    )
    half = np.radians(field_degrees(Options(lens=tmp_path / "lens.json").lens) / 2)
    assert 1700 * half * (1 + 0.1 * half**2) == pytest.approx(1920, abs=1)
    assert Options(lens=120).lens == Options(lens="120").lens == Lens.fisheye(120)


@pytest.mark.parametrize(
    ("lens", "message"), [(400, "from 30 to 170"), ("wide", "No such file"), (__file__, "not a Gyroflow lens profile")]
)
def test_a_bad_lens_is_refused(lens, message):
    with pytest.raises(OptionError, match=message):
        Options(lens=lens)
