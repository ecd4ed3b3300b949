"""The refiner: its loss, its training, and the shipped weights."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from stabilize.networks import frozen, frozen_refiner
from stabilize.training.loop import train
from stabilize.training.refiner.task import generated, gradient_map, prepared, task, validate
from stabilize.training.scenes import photos
from stabilize.training.task import Config


@pytest.fixture(autouse=True)
def few_paintings(monkeypatch):
    monkeypatch.setattr(photos, "PAINTINGS", 3)


def test_the_gradient_map_has_both_edges_of_each_colour():
    picture = torch.zeros(1, 3, 4, 4)
    picture[0, 0, :, 2:], picture[0, 2, 2:] = 1, 0.5
    assert gradient_map(picture + 0.25).sum((0, 2, 3)).tolist() == [3, 0, 0, 0, 0, 1.5]


def test_the_shipped_refiner_gains_a_decibel_on_unseen_scenes():
    network = frozen.load_module()
    examples = generated(photos.load_photos(side=256, seed=77), network, count=12, seed=77)
    with torch.no_grad():
        scores = validate(frozen_refiner.load_module(), prepared(network, examples)).scores
    assert scores["gain_db"] > 1 and scores["edges_before"] < scores["edges"] < 1.02


def test_the_frozen_graph_agrees_with_the_weights_at_any_size():
    stacks = np.random.default_rng(0).uniform(0.4, 0.45, (2, 5, 24, 32)).astype(np.float32)
    with torch.no_grad():
        expected = frozen_refiner.load_module()(*torch.from_numpy(stacks).split((1, 4), 1))[:, 0].numpy()
    restore = frozen_refiner.load_refiner(device="cpu")
    assert np.abs(restore(stacks) - expected).max() < 1e-5 < np.abs(expected).mean()
    assert restore(stacks[..., :21, :29]).shape == (2, 21, 29)


def test_training_lowers_the_loss(tmp_path):
    settings = {"pairs": 4, "width": 8, "blocks": 1}
    config = Config(model="refiner", steps=30, rate=3e-3, output=tmp_path, settings=settings)
    torch.manual_seed(0)
    built = task(config)
    batch = built.sample(0, 6)

    def loss():
        with torch.no_grad():
            return sum(built.losses(batch).values())

    before = loss()
    trained = frozen_refiner.load_module(train(lambda _: replace(built, sample=lambda *_: batch), config))
    assert loss() < before and trained.config == {"width": 8, "blocks": 1, "attention": True}
