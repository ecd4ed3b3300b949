import numpy as np
import pytest
from scipy.optimize import minimize

from stabilize.path.quadratic import Term, minimise


@pytest.mark.parametrize("seed", range(4))
def test_the_banded_solver_agrees_with_a_general_one(seed):
    random, length = np.random.default_rng(seed), 12
    terms = [
        Term(np.ones((length, 1)), random.uniform(0.5, 2, (length, 2))),
        Term(np.tile([1.0, -2, 1], (length - 2, 1)), random.uniform(5, 20, (length - 2, 2))),
    ]
    offsets = [0.0, random.normal(0, 4, (length - 2, 2))]
    limits, room = random.normal(size=(4, 2)), random.uniform(0.2, 2, (length, 4))

    def cost(x):
        return sum((t.weights * (t.of(x.reshape(-1, 2)) + o) ** 2).sum() for t, o in zip(terms, offsets, strict=True))

    def slack(x):
        return (room - x.reshape(-1, 2) @ limits.T).ravel()

    general = minimize(
        lambda x: cost(x) / 1000, np.zeros(2 * length), constraints={"type": "ineq", "fun": slack}, tol=1e-10
    )
    found = minimise(terms, lambda _: offsets, limits, room)
    assert -1e-6 < slack(found).min() < 1e-3  # within the limits, and held by one
    assert found.ravel() == pytest.approx(general.x, abs=0.02)
