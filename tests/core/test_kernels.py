import numpy as np
import pytest

from stabilize.core.kernels import weighted_median


@pytest.mark.parametrize("count", [1, 2, 3, 10, 400])
def test_weighted_median_agrees_with_sorting(count):
    random = np.random.default_rng(count)
    for _ in range(30):
        values, weights = random.normal(size=count).round(1), random.random(count)
        expected = np.quantile(values, 0.5, weights=weights, method="inverted_cdf")
        assert weighted_median(values, weights) == expected


def test_weighted_median_ends_on_values_that_are_not_numbers():
    assert isinstance(weighted_median(np.array([np.nan, 1.0, np.nan]), np.ones(3)), float)
