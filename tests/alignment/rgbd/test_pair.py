"""RGB-D pairs as arrays: accuracy, reach, masks and the verdict."""

import pickle

import numpy as np
import pytest

from stabilize.alignment.api import align
from stabilize.alignment.rgbd.surface import Surface, SurfaceLevel, look
from stabilize.alignment.settings import Settings
from stabilize.alignment.views import RgbdFrame
from stabilize.errors import InputError, OptionError
from tests.alignment import room
from tests.alignment.room import SMALL, error, motion, pair


@pytest.mark.parametrize("method", ["lucas-kanade", "inverse-compositional", "robust"])
@pytest.mark.parametrize("depth_term", [True, False])
def test_each_classical_method_finds_a_small_motion_from_rest(method, depth_term):
    found = align(*pair(), method=method, depth_term=depth_term, start="identity")
    assert max(error(found.transform, SMALL)) < (0.1 if method == "robust" else 0.5)
    assert found.converged and found.doubt is None


@pytest.mark.parametrize("size", [(64, 48), (333, 187), (120, 200), (640, 480)])
def test_any_resolution_gives_the_same_motion(size):
    assert max(error(align(*pair(size=size)).transform, SMALL)) < 0.2


@pytest.mark.parametrize(
    "truth",
    [motion((0.1, 0, 0.1), (5, 38, 0)), motion((0.5, 0.1, -0.4), (12, -50, 20)), motion((0, 0, 0), (3, 5, 120))],
)
def test_the_search_survives_baselines_that_the_identity_does_not(truth):
    views = pair(truth)
    lost, found = align(*views, start="identity"), align(*views)
    assert max(error(lost.transform, truth)) > 5 and not lost.converged
    assert max(error(found.transform, truth)) < 0.3 and found.converged


def test_the_depth_term_aligns_a_room_with_no_texture():
    _, first, _, second, camera = pair()
    blank = np.full_like(first, 0.5)
    found = align(blank, first, blank, second, camera)
    assert max(error(found.transform, SMALL)) < 0.2 and found.converged
    assert error(align(blank, first, blank, second, camera, depth_term=False, start="identity").transform, SMALL)[0] > 5


def test_exposure_holes_and_a_moving_box_are_ignored():
    first, first_depth, _ = room.shoot()
    second, second_depth, _ = room.shoot(SMALL, box=motion((0.08, 0, 0)) @ room.BOX)
    holes = np.random.default_rng(0).random((2, *first.shape)) < 0.2
    first_depth[holes[0]], second_depth[holes[1]], second_depth[:20] = 0, np.nan, np.inf
    views = first, first_depth, 0.7 * second, second_depth, room.camera()
    assert max(error(align(*views).transform, SMALL)) < 0.15
    assert max(error(align(*views, method="inverse-compositional").transform, SMALL)) > 1


@pytest.mark.parametrize("shift", [0.01, 0.03, 0.06])
def test_a_near_box_that_creeps_does_not_drag_the_camera_along(shift):
    near = motion((0, 0, -0.25)) @ room.BOX
    views = room.shoot(box=near)[:2] + room.shoot(SMALL, box=motion((shift, 0, 0)) @ near)[:2]
    assert max(error(align(*views, room.camera()).transform, SMALL)) < 0.1


@pytest.mark.parametrize("shift", [(0.03, 0.02, 0), (-0.45, 0.1, 0.1)])
def test_a_mask_follows_the_object_and_not_the_camera(shift):
    box = motion(shift) @ room.BOX @ motion(turn_deg=(4, -6, 3))
    (*first, mask), (*second, _) = room.shoot(), room.shoot(SMALL, box=box)
    found = align(*first, *second, room.camera(), mask=mask)
    assert max(error(found.transform, SMALL @ box @ np.linalg.inv(room.BOX))) < 1 and found.converged


def test_points_behind_the_second_surface_are_hidden():
    views = (RgbdFrame(*room.shoot(box=box)[:2], np.array(room.camera())) for box in (None, room.BOX))
    first, second = (Surface(view, 160 * 120) for view in views)
    visible = SurfaceLevel(first, second, Settings()).residuals(look(first, second, np.eye(4)))[1][0]
    np.testing.assert_array_equal(visible.reshape(120, 160)[1:-1, 1:-1], ~room.shoot()[2][1:-1, 1:-1])


def test_another_room_of_the_same_shape_does_not_converge():
    assert align(*room.shoot()[:2], *room.shoot(SMALL, seed=5)[:2], room.camera()).confidence < 0.05


@pytest.mark.parametrize("noise", [0, 0.004, 0.02])
@pytest.mark.parametrize("pattern", ["blank", "stripes"])
def test_a_wall_that_could_have_slid_does_not_converge(pattern, noise):
    random, x = np.random.default_rng(1), np.mgrid[:120, :160][1]
    wall = {"blank": 0 * x, "stripes": np.sin(x * x / 300)}
    views = [mean + noise * random.normal(size=x.shape) for mean in (0.5 + 0.3 * wall[pattern], 1.5) * 2]
    assert not align(*views, room.camera()).converged


def test_a_result_survives_pickling():
    found = align(*pair())
    assert pickle.loads(pickle.dumps(found)).to_dict() == found.to_dict()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"camera": None}, "intrinsics are missing"),
        ({"camera": (0.8, 0.8, 0.5, 0.5)}, "does not fit a 160x120 picture"),
        ({"camera": (525, 525, 319.5, 239.5)}, "does not fit a 160x120 picture"),
        ({"camera": (0, 128, 80, 60)}, "fx and fy above zero"),
        ({"depth_scale": -1}, "must be above zero"),
        ({"depth_scale": 1000}, "implausible at a depth scale of 1000"),
        ({"mask": np.zeros((120, 160))}, "the mask covers too few pixels"),
        ({"mask": np.ones((60, 80))}, "is 160x120 but the mask is 80x60"),
        ({"method": "icp"}, "choose from"),
        ({"modules": "A"}, "for the learned method"),
        ({"method": "learned", "modules": "A+D"}, "any of A, B and C"),
    ],
)
def test_bad_arguments_fail(options, message):
    with pytest.raises((InputError, OptionError), match=message):
        align(*pair()[:4], **{"camera": room.camera(), **options})
