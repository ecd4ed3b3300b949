"""The authors' architecture, and running it in tiles."""

import numpy as np
import pytest
import torch

from stabilize.networks import store
from stabilize.networks.synthesis import ARCHITECTURE, Synthesis, paint


def test_the_default_size_is_the_authors():
    assert sum(value.numel() for value in Synthesis().parameters()) == pytest.approx(4.78e6, abs=0.005e6)


@torch.no_grad()
def test_tiles_leave_no_seam():
    torch.manual_seed(0)
    network, window = Synthesis(width=8, blocks=2), torch.rand(1, 5, 3, 37, 50)
    for value in network.parameters():
        value.normal_(std=0.2)
    assert torch.allclose(network.tiled(window, tile_px=16), network(window), atol=1e-4)


@pytest.mark.parametrize("count", [0, 1, 2, 7])
def test_each_frame_is_painted_from_its_own_window(tmp_path, count):
    torch.manual_seed(0)
    settings = {"width": 8, "blocks": 1}
    store.save(tmp_path, Synthesis(**settings), store.Header("stabilizer", ARCHITECTURE, settings, {}))
    levels = [30 + 30 * index for index in range(count)]
    painted = paint((np.full((9, 11, 3), level, np.uint8) for level in levels), tmp_path)
    assert [frame.mean() for frame in painted] == pytest.approx(levels, abs=10)  # untrained, it copies the middle one
