"""What the compiled inner loops share."""

from collections.abc import Callable
from typing import Any, cast

import numpy as np
from numba import njit
from numpy.typing import NDArray

from stabilize.core.kernel_cache import KernelCache


def kernel[F: Callable[..., Any]](function: F) -> F:
    """Compile a function on first use and keep it on disk. It runs without the GIL, so threads overlap."""
    compiled = njit(nogil=True, fastmath=True, error_model="numpy", no_cfunc_wrapper=True)(function)
    compiled._cache = KernelCache(function)
    return cast(F, compiled)


def inlined[F: Callable[..., Any]](function: F) -> F:
    """Compile a small function into each kernel that calls it."""
    return cast(F, njit(fastmath=True, error_model="numpy", inline="always")(function))


@inlined
def bilinear(image: NDArray[Any], x: float, y: float) -> Any:
    """Sample a 2-D array between its elements; beyond its edge, the edge holds."""
    x, y = min(max(x, 0.0), image.shape[1] - 1.001), min(max(y, 0.0), image.shape[0] - 1.001)
    i, j, one = np.uint64(int(x)), np.uint64(int(y)), np.uint64(1)  # unsigned, or Numba checks for negative indices
    x, y = x - int(x), y - int(y)
    upper = image[j, i] * (1 - x) + image[j, i + one] * x
    lower = image[j + one, i] * (1 - x) + image[j + one, i + one] * x
    return upper * (1 - y) + lower * y


@kernel
def weighted_median(values: NDArray[Any], weights: NDArray[Any]) -> float:
    """Return the least of some finite values that has half of the weight at or below it."""
    half, low, high, count = 0.0, -1e38, 1e38, len(values)
    candidates = np.empty(count)
    for n in range(count):
        half, candidates[n] = half + weights[n] / 2, values[n]
    while count:
        pivot, below, kept = candidates[count // 2], 0.0, 0
        for n in range(len(values)):
            below += weights[n] * (values[n] <= pivot)
        low, high = (low, pivot) if below >= half else (pivot, high)
        for n in range(count):
            candidates[np.uint64(kept)] = candidates[n]
            kept += (low < candidates[n]) & (candidates[n] < high)
        count = min(kept, count - 1)
    return high if high < 1e38 else low


@kernel
def eliminate(system: NDArray[np.float64], count: int) -> None:
    """Solve in place the first `count` of some positive definite equations, for the right sides after their matrix.

    This is for kernels, where LAPACK would take seconds to compile. A band costs only as much as its width.
    """
    for k in range(count):
        for i in range(k + 1, count):
            if system[i, k] != 0:
                factor = system[i, k] / system[k, k]
                for j in range(np.uint64(k + 1), np.uint64(system.shape[1])):
                    system[i, j] -= factor * system[k, j]
    for side in range(len(system), system.shape[1]):
        for k in range(count - 1, -1, -1):
            for i in range(k + 1, count):
                system[k, side] -= system[k, i] * system[i, side]
            system[k, side] /= system[k, k]
