"""The loss that the stabilization network learns its flow from."""

import torch

from stabilize.networks.frozen import load_module
from stabilize.networks.stabilizer import Stabilizer
from stabilize.training.scenes.layers import draw
from stabilize.training.scenes.photos import load_photos
from stabilize.training.stabilizer.pair_loss import pair_loss


def test_the_pair_loss_ranks_trained_weights_first_and_reaches_every_weight():
    drawn, losses = draw(load_photos(side=128), count=8, frames=5, size=(96, 64), seed=0), []
    for model in (load_module(), Stabilizer()):
        torch.manual_seed(0)
        losses.append(pair_loss(model, drawn.shaky(), drawn.clean())[0])
    assert losses[0] < losses[1]
    losses[1].backward()
    assert all(value.grad.abs().sum() > 0 for value in model.parameters())
