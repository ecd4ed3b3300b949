"""The solver on a problem small enough to check by hand, and every warp's Jacobian against finite differences."""

import cv2
import numpy as np
import pytest
import torch
from scipy.linalg import expm

from stabilize.alignment.learned.unrolled import RgbdBatch, TensorLevel
from stabilize.alignment.rgbd.rigid import from_twist, resize_camera
from stabilize.alignment.rgbd.surface import Surface, SurfaceLevel, look
from stabilize.alignment.settings import Settings
from stabilize.alignment.views import RgbdFrame
from stabilize.motion import planar
from stabilize.motion.solver import Normal, solve
from tests.alignment import room


class Arctangent:
    """Its root is 0, and plain Gauss-Newton diverges from beyond 1.39."""

    def normal(self, x):
        slope, residual = 1 / (1 + x * x), np.arctan(x)
        return Normal((slope * slope)[..., None], slope * residual, (residual * residual)[..., 0])

    def moved(self, x, step):
        return x - step

    def settled(self, step):
        return False


def test_damping_takes_back_the_steps_on_which_gauss_newton_diverges():
    assert abs(solve([Arctangent()], np.array([2.0]), iterations=3, damping=0)) > 100
    assert abs(solve([Arctangent()], np.array([2.0]), iterations=12)) < 1e-6


def test_each_problem_of_a_batch_has_its_own_damping():
    starts = np.array([[0.5], [2.0], [-4.0]])
    singly = [solve([Arctangent()], start, iterations=4) for start in starts]
    np.testing.assert_allclose(solve([Arctangent()], starts, iterations=4), singly)


def test_a_twist_gives_a_rigid_motion_near_its_exponential():
    x, y, z, a, b, c = twist = np.array([0.02, -0.01, 0.03, 0.01, 0.02, -0.015])
    transform = from_twist(twist)
    np.testing.assert_allclose(transform, expm([[0, -c, b, x], [c, 0, -a, y], [-b, a, 0, z], [0] * 4]), atol=1e-5)
    np.testing.assert_allclose(transform[:3, :3] @ transform[:3, :3].T, np.eye(3), atol=1e-12)


def test_a_halved_camera_keeps_its_centre_in_the_middle():
    assert resize_camera(np.array([100, 100, 79.5, 59.5]), 0.5, 0.5).tolist() == [50, 50, 39.5, 29.5]


def assert_derivatives(jacobian, residuals_at, step, usable):
    """Compare each row of `jacobian` with central differences of the residuals, where they are usable."""
    for row, unit in zip(jacobian, np.eye(len(jacobian)), strict=True):
        measured = (residuals_at(step * unit) - residuals_at(-step * unit))[usable] / (2 * step)
        assert usable.mean() > 0.4
        assert np.linalg.norm(row[usable] - measured) < 0.05 * np.linalg.norm(measured)


@pytest.mark.parametrize("model", planar.PARAMETERS)
@pytest.mark.parametrize("algorithm", ["ic", "lk"])
def test_planar_jacobians(model, algorithm):
    image = cv2.GaussianBlur(np.random.default_rng(0).random((120, 160), np.float32), (0, 0), 7)
    level = planar.PlanarLevel(planar.Template(image, (1, 0.75), 4, model), image, algorithm)
    warp = np.eye(3) if algorithm == "ic" else planar.increment(np.array([0.03, -0.02, 0.1, -0.1]))
    jacobian = level.template.jacobian if algorithm == "ic" else level._forward_jacobian(warp)
    inner = (np.abs(level.template.points[:2]) < [[0.85], [0.6]]).all(0)
    assert_derivatives(jacobian, lambda step: level.sampled(level.moved(warp, -step))[0], 0.015, inner)


def smooth_views(moved):
    """Return two views without edges of colour or depth, and which of the first's pixels are far from the frame."""
    views = []
    for transform in (np.eye(4), room.SMALL if moved else np.eye(4)):
        grey, depth, _ = room.shoot(transform @ room.motion((0, 0.2, -1.3), (10, 15, 0)), box=None, finest=8)
        views.append(RgbdFrame(grey, depth, np.array(room.camera())))
    inner = np.zeros(grey.shape, bool)
    inner[14:-14, 14:-14] = True
    return views, inner & (cv2.dilate(np.abs(cv2.Laplacian(1 / views[0].depth, -1)), np.ones((21, 21))) < 1e-4)


@pytest.mark.parametrize("method", ["inverse-compositional", "lucas-kanade"])
def test_rigid_jacobians_of_brightness_and_plane_distance(method):
    forward = method == "lucas-kanade"
    views, inner = smooth_views(moved=forward)
    first, second = (Surface(view, 3000) for view in views)
    level, warp = SurfaceLevel(first, second, Settings(method=method)), room.SMALL if forward else np.eye(4)
    jacobian = level._forward_jacobian(warp, look(first, second, warp)) if forward else first.jacobian
    for term in (0, 1):

        def residuals_at(step, term=term):
            return level.residuals(look(first, second, level.moved(warp, -step)))[0][term]

        assert_derivatives(jacobian[:, term], residuals_at, 0.005, inner.take(first.pixels))


@pytest.mark.parametrize("method", ["inverse-compositional", "lucas-kanade"])
def test_rigid_jacobians_in_torch(method):
    forward = method == "lucas-kanade"
    views, inner = smooth_views(moved=forward)
    both = RgbdBatch(
        *(torch.tensor(np.array([getattr(v, name) for v in views])).double() for name in RgbdBatch._fields)
    )
    level = TensorLevel(both, both.grey[:, None], 0, Settings(method=method), None, None, torch.zeros(1))
    warp = torch.tensor(room.SMALL if forward else np.eye(4))[None]
    jacobian = (level._forward_jacobian(warp) if forward else level.jacobian)[0].permute(3, 2, 0, 1).numpy()
    for term in (0, 1):

        def residuals_at(step, term=term):
            return level.look(level.moved(warp, -torch.tensor(step))[None]).residual[0, 0, ..., term].numpy()

        assert_derivatives(jacobian[:, term], residuals_at, 0.005, inner)
