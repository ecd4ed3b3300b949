import numpy as np
import pytest
from scipy.optimize import minimize

from stabilize.path.quadratic import Limits, Term, minimise


@pytest.mark.parametrize("seed", range(4))
def test_the_banded_solver_agrees_with_a_general_one(seed):
    random, length = np.random.default_rng(seed), 12
    terms = [
        Term(np.ones((length, 1)), random.uniform(0.5, 2, (length, 2))),
        Term(np.tile([1.0, -2, 1], (length - 2, 1)), random.uniform(5, 20, (length - 2, 2))),
    ]
    offsets = [np.zeros((length, 2)), random.normal(0, 4, (length - 2, 2))]
    limits, room = random.normal(size=(4, 2)), random.uniform(0.2, 2, (length, 4))

    def cost(x):
        values = x.reshape(-1, 2), np.diff(x.reshape(-1, 2), 2, axis=0)
        return sum((t.weights * (v + o) ** 2).sum() for t, v, o in zip(terms, values, offsets, strict=True))

    def slack(x):
        return (room - x.reshape(-1, 2) @ limits.T).ravel()

    general = minimize(
        lambda x: cost(x) / 1000, np.zeros(2 * length), constraints={"type": "ineq", "fun": slack}, tol=1e-10
    )
    found = minimise(
        terms, lambda _: offsets, [Limits(limits, room)], np.zeros((length, 2)), np.ones((length, 2), bool)
    )
    assert -1e-6 < slack(found).min() < 1e-3  # within the limits, and held by one
    assert found.ravel() == pytest.approx(general.x, abs=0.02)


def test_limits_that_nothing_meets_give_no_solution():
    terms, limits = [Term(np.ones((4, 1)), np.ones((4, 1)))], [Limits(np.array([[1.0], [-1.0]]), -np.ones((4, 2)))]
    assert minimise(terms, lambda x: [0 * x], limits, np.zeros((4, 1)), np.ones((4, 1), bool)) is None
