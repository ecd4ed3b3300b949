import numpy as np
import pytest

from stabilize.core.kernels import kernel
from stabilize.motion.window_sums import window_sums


@kernel
def sums(first, second, across, down):
    return window_sums(first, 2 * 20 + 3, second, 5 * 20 + 11, 20, across, down)


def test_the_vector_sums_are_numpys():
    first, second = np.random.default_rng(0).normal(size=(2, 14, 20)).astype(np.float32)
    y, x = (slope[2:10, 3:11] for slope in np.gradient(first))
    lines = 0.75 * second[5:, 11:19] + 0.25 * second[5:, 12:]
    a, b = first[2:10, 3:11], 0.4 * lines[:-1] + 0.6 * lines[1:]
    expected = [product.sum() for product in (x * b, y * b, a * b, b * b, x * x, y * y, x * y)]
    assert sums(first, second, 0.25, 0.6) == pytest.approx(expected, abs=1e-4)
