import numpy as np
import pytest

from stabilize.core.frames import Layout
from stabilize.core.geometry import PX, Geometry
from stabilize.core.kernels import eliminate
from stabilize.motion.record import Motion
from stabilize.motion.residual import Cells
from stabilize.motion.rows import fitted, turned_if
from stabilize.motion.shutter import split

GEOMETRY = Geometry(Layout(640, 360))
CENTRES = GEOMETRY.centres(28, 52)


def waves(points):
    x, y = np.moveaxis(points, 2, 0)
    return np.dstack([2 * np.sin(5 * y) + x, np.cos(4 * y) * (1 + x) + x * x]) * PX


@pytest.mark.parametrize("count", [3, 6])
def test_elimination_solves_the_leading_equations(count):
    random = np.random.default_rng(count)
    matrix, sides = np.cov(random.normal(size=(6, 20))), random.normal(size=(6, 2))
    eliminate(system := np.hstack([matrix, sides]), count)
    assert system[:count, 6:] == pytest.approx(np.linalg.solve(matrix[:count, :count], sides[:count]))


@pytest.mark.parametrize("turned", [False, True])
def test_rows_are_found_past_a_subject(turned):
    flow, ones = waves(CENTRES), np.ones(CENTRES.shape[:2])
    flow[8:20, 20:30] += 10 * PX
    weights = ones.T.copy() if turned else ones
    fit = fitted(turned_if(turned, flow), weights, 0 * weights, turned_if(turned, CENTRES), turned)
    found = turned_if(turned, fit.at(turned_if(turned, GEOMETRY.nodes)))
    assert np.abs(found - waves(GEOMETRY.nodes)).mean() < 0.15 * PX


def test_an_upright_edge_has_no_say_in_a_move_down():
    flow, facing = waves(CENTRES), np.zeros(CENTRES.shape[:2])
    upright = np.arange(52) % 3 > 0
    flow[:, upright, 1], facing[:, upright] = 0, 1
    heeding, ignoring = (
        np.abs(fitted(flow, np.ones_like(facing), given, CENTRES, False).at(GEOMETRY.nodes) - waves(GEOMETRY.nodes))
        for given in (facing, 0 * facing)
    )
    assert heeding.mean() < ignoring.mean() / 5


@pytest.mark.parametrize("degrees", [0, 30, 45, 90, 120])
def test_a_slide_along_an_edge_of_any_direction_moves_no_node(degrees):
    across, shape = np.exp(1j * np.radians(degrees)), CENTRES.shape[:2]
    flow = np.tile(np.array([across * (0.5 + 2j) * PX]).view(float), (*shape, 1))
    cells = Cells(flow, np.ones(shape), np.ones(shape), np.full(shape, across**2, np.complex64), 0.0, None)
    still = Motion(0.0, "moved", np.eye(3), 1.0, np.zeros((8, 8), np.uint8))
    moves = split(still, cells, GEOMETRY, False).residual / PX
    assert np.abs(moves[..., 0] + 1j * moves[..., 1] - 0.5 * across).max() < 0.02
