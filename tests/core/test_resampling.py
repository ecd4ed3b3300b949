"""Resampling through a mesh, against plain interpolation."""

import numpy as np
import pytest
from scipy.ndimage import map_coordinates

from stabilize.core.resampling import NEUTRAL, REPLACE, SKIP, paint


def painted(source, shift_px, modes):
    target = np.full_like(source, -1)
    paint(target, source, np.float32(shift_px), np.uint8(modes), peak=1, feather_px=1.0, crispness=NEUTRAL)
    return target


@pytest.mark.parametrize("seed", range(8))
def test_a_steep_warp_lands_where_it_should_in_any_cells(seed):
    random = np.random.default_rng(seed)
    height, width = random.integers(30, 90, 2)
    linear, move = random.uniform(-0.4, 0.4, (2, 2)), random.uniform(-5, 5, 2)
    pixels = np.dstack(np.meshgrid(np.arange(width), np.arange(height)))
    nodes = np.dstack(np.meshgrid(np.linspace(0, width - 1, 7), np.linspace(0, height - 1, 5)))
    modes = random.choice([SKIP, REPLACE], (4, 6))
    where = pixels + (pixels - 20) @ linear + move
    inside = ((where > 4) & (where < [width - 5, height - 5])).all(axis=-1)
    for axis in range(2):
        result = painted(np.float32(pixels[..., axis] + 100), (nodes - 20) @ linear + move, modes)
        assert (result != -1).mean() == pytest.approx(modes.mean(), abs=0.05)
        assert np.abs(result - 100 - where[..., axis])[inside & (result != -1)].max() < 0.01


@pytest.mark.parametrize("seed", range(30))
def test_beyond_the_edge_the_edge_is_repeated_however_small_the_plane(seed):
    random = np.random.default_rng(seed)
    source, move = random.random(random.integers(1, 25, 2), np.float32), random.integers(-60, 60, 2) // (1 + seed % 9)
    expected = map_coordinates(source, np.indices(source.shape) + move[::-1, None, None], order=0, mode="nearest")
    assert np.allclose(painted(source, np.tile(move, (3, 4, 1)), np.full((2, 3), REPLACE)), expected, atol=1e-5)


def test_a_folded_mesh_shows_only_the_source():
    shift_px = np.random.default_rng(0).normal(0, 40, (9, 9, 2))
    assert np.allclose(painted(np.full((50, 70), 0.5, np.float32), shift_px, np.full((8, 8), REPLACE)), 0.5, atol=1e-4)
