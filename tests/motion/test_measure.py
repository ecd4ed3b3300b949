import cv2
import numpy as np
import pytest

from stabilize.core.frames import Layout
from stabilize.core.geometry import Geometry
from stabilize.core.homography import transformed
from stabilize.methods.guided import measure
from stabilize.options import Options
from tests.methods.filming import HEIGHT, WIDTH, Pictures, still

LAYOUT = Layout(WIDTH, HEIGHT, "gray", full_range=True)
CORNERS = np.array([[0.0, 0], [WIDTH - 1, 0], [0, HEIGHT - 1], [WIDTH - 1, HEIGHT - 1]])
SCENE = cv2.resize(still(), None, fx=2, fy=2, interpolation=cv2.INTER_CUBIC)
TO_SCENE = np.array([[1.0, 0, 280], [0, 1, 210], [0, 0, 1]])


def measured(warp, layout=LAYOUT):
    flags = cv2.INTER_LANCZOS4 | cv2.WARP_INVERSE_MAP
    pictures = [cv2.warpPerspective(SCENE, TO_SCENE @ w, (WIDTH, HEIGHT), flags=flags) for w in (np.eye(3), warp)]
    clip = Pictures(pictures, [0, 0.04])
    clip.layout = layout
    return list(measure(clip, Options(weights="none"), anchored=False))[1]


@pytest.mark.parametrize("size_px", [0.3, 3, 12])
@pytest.mark.parametrize("seed", range(4))
def test_a_homography_is_found_to_a_tenth_of_a_pixel(seed, size_px):
    random = np.random.default_rng(seed)
    moved = CORNERS + random.normal(0, size_px, 2) + random.normal(0, size_px / 3, (4, 2))
    motion = measured(cv2.getPerspectiveTransform(np.float32(CORNERS), np.float32(moved)))
    found = Geometry(LAYOUT).matrix_in_pixels(motion.transform)
    assert (motion.kind, motion.confidence) == ("moved", 1)
    assert np.abs(transformed(found, CORNERS) - moved).mean() < 0.1


def test_a_jump_of_a_quarter_of_the_frame_is_found():
    motion = measured(np.array([[1.0, 0, 80], [0, 1, -20], [0, 0, 1]]))
    assert Geometry(LAYOUT).matrix_in_pixels(motion.transform)[:2, 2] == pytest.approx([80, -20], abs=0.2)


def test_a_rotation_stays_one_with_wide_pixels():
    turn = np.vstack([cv2.getRotationMatrix2D((WIDTH, HEIGHT / 2), 2, 1), [0, 0, 1]])
    stored = np.diag([0.5, 1, 1]) @ turn @ np.diag([2, 1, 1])
    motion = measured(stored, Layout(WIDTH, HEIGHT, "gray", full_range=True, pixel_aspect=2))
    assert motion.transform[:2, :2] == pytest.approx(turn[:2, :2], abs=1e-3)
