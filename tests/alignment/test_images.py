"""Two plain images: each warp by each algorithm, and the verdict."""

import cv2
import numpy as np
import pytest

from stabilize.alignment.images import align_images
from stabilize.core.homography import transformed
from stabilize.errors import InputError, OptionError

CORNERS = np.array([[0, 0], [199, 0], [0, 149], [199, 149]], float)
WARPS = {
    "translation": [[1, 0, 7.3], [0, 1, -4.6], [0, 0, 1]],
    "similarity": [[1.03, -0.05, 4], [0.05, 1.03, -8], [0, 0, 1]],
    "affine": [[1.04, 0.03, -5], [-0.02, 0.97, 6], [0, 0, 1]],
    "homography": [[1.02, 0.03, -4], [-0.02, 0.99, 5], [1.5e-4, -1e-4, 1]],
}


def pictures(matrix, seed=0):
    """Return two windows on one large picture, the second seeing the first's pixels at `matrix`."""
    noise = np.random.default_rng(seed).standard_normal((3, 500, 500), np.float32)
    scene = 0.5 + sum(
        0.2 * sigma * cv2.GaussianBlur(n, (0, 0), sigma) for n, sigma in zip(noise, (2, 4, 9), strict=True)
    )
    window = np.array([[1, 0, -150], [0, 1, -175], [0, 0, 1.0]])
    return [cv2.warpPerspective(scene, m @ window, (200, 150), flags=cv2.INTER_CUBIC) for m in (np.eye(3), matrix)]


def error_px(found, matrix):
    return np.abs(transformed(found.transform, CORNERS) - transformed(np.array(matrix, float), CORNERS)).max()


@pytest.mark.parametrize("method", ["lucas-kanade", "inverse-compositional", "robust"])
@pytest.mark.parametrize("warp", WARPS)
def test_each_warp_is_found_to_a_fraction_of_a_pixel(warp, method):
    found = align_images(*pictures(WARPS[warp]), warp=warp, method=method, start="identity")
    assert error_px(found, WARPS[warp]) < 0.2
    assert found.converged


def test_the_robust_method_ignores_an_intruder_and_the_exposure():
    first, second = pictures(WARPS["homography"])
    second[20:80, 30:100] = pictures(np.eye(3), seed=1)[0][20:80, 30:100]
    robust, plain = (
        error_px(align_images(first, 0.7 * second, method=method, start="identity"), WARPS["homography"])
        for method in ("robust", "inverse-compositional")
    )
    assert robust < 0.3 < 1 < plain


@pytest.mark.parametrize("warp", ["similarity", "affine", "homography"])
def test_only_the_search_finds_a_large_turn(warp):
    matrix = np.vstack([cv2.getRotationMatrix2D((90, 70), 100, 1.2), [0, 0, 1]])
    assert not align_images(*pictures(matrix), warp=warp, start="identity").converged
    found = align_images(*pictures(matrix), warp=warp)
    assert found.converged and error_px(found, matrix) < 0.5


def test_unrelated_blank_and_striped_pictures_do_not_converge():
    first = pictures(np.eye(3))[0]
    stripes = np.tile(first[:1], (150, 1))
    assert align_images(first, pictures(np.eye(3), seed=1)[0]).doubt == "the pictures do not match"
    assert align_images(0 * first, 0 * first).doubt == "the pictures do not match"
    assert align_images(stripes, stripes).doubt == "the pictures do not pin the motion down"


def test_bad_pictures_and_choices_fail():
    first = pictures(np.eye(3))[0]
    with pytest.raises(InputError, match="is 200x150 but the second is 200x100"):
        align_images(first, first[:100])
    with pytest.raises(OptionError, match="choose from lucas-kanade"):
        align_images(first, first, method="learned")
