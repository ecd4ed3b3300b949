"""Every loss reaches the network, and ranks a better output below a worse one."""

import pytest
import torch
from safetensors.torch import save_file
from torch import nn
from torch.nn import functional as F

from stabilize.networks.frozen import load_module
from stabilize.networks.synthesis import Synthesis
from stabilize.training.stabilizer.clips import Clips
from stabilize.training.stabilizer.footage import MIDDLE
from stabilize.training.stabilizer.objective import Objective
from stabilize.training.stabilizer.stages import RECIPES
from stabilize.training.task import Config
from tests.training.stabilizer import backbone_files

SIDE, FRAMES = 32, 8
TERMS = sorted({(arch, name) for arch, stages in RECIPES.items() for stage in stages for name in stage.weights})


@pytest.fixture(scope="module")
def config(tmp_path_factory):
    path = tmp_path_factory.mktemp("backbone") / "model.safetensors"
    save_file(backbone_files.resnet18().state_dict(), path)
    return Config(backbone=str(path))


def filmed(shake_px, seed=0, side=SIDE):
    """Return two clips of textures, from a camera that shakes by up to this much."""
    torch.manual_seed(seed)
    walls = F.interpolate(torch.rand(2, 3, 30, 30), scale_factor=3, mode="bicubic").clamp(0, 1)
    corners = 8 + (shake_px * (2 * torch.rand(FRAMES, 2) - 1)).round().int()
    return torch.stack([walls[..., y : y + side, x : x + side] for y, x in corners.tolist()], 1)


def batch(seed=0, side=SIDE):
    shaky, steady = filmed(3, seed, side), filmed(0, seed, side)[:, MIDDLE]
    return Clips(shaky, shaky, steady, steady)


def blurred(clips):
    return F.avg_pool3d(clips, (1, 5, 5), 1, (0, 2, 2), count_include_pad=False)


class Fixed(nn.Module):
    """Stands in for a network: it gives whatever output it is told to."""

    def forward(self, windows):
        return self.output.flatten(0, 1)


def judged(objective, output, seed=0):
    objective.network.output = output
    return objective(batch(seed))


@pytest.mark.parametrize(("arch", "name"), TERMS)
def test_the_gradient_reaches_every_layer(config, monkeypatch, arch, name):
    monkeypatch.setattr("stabilize.networks.synthesis.START_GAIN", 1.0)  # a copy of the input has no contextual loss
    monkeypatch.setattr(
        "stabilize.training.stabilizer.losses.MOTION_MARGIN", 1e3
    )  # nor is the margin to be met already
    clips = batch(side=72 if name == "alignment" else SIDE)
    network = load_module() if arch == "warp" else Synthesis(width=8, blocks=1)
    objective = Objective(network, {name: 1.0}, config)
    objective(clips)[name].backward()
    assert all(value.grad.isfinite().all() and value.grad.any() for value in network.parameters())
    assert all(value.grad is None for value in objective.critics.parameters())


@pytest.mark.parametrize("name", ["reconstruction", "perceptual", "motion"])
def test_a_steadier_output_ranks_lower(config, name):
    objective = Objective(Fixed(), {name: 1.0}, config)
    steady, calmer, shaky = (judged(objective, filmed(shake_px)[:, MIDDLE])[name] for shake_px in (0, 1, 3))
    assert steady <= calmer < shaky


@pytest.mark.parametrize("name", ["reconstruction", "perceptual", "contextual"])
def test_a_sharp_output_ranks_below_a_blurred_one_and_a_blank_one(config, name):
    objective, sharp = Objective(Fixed(), {name: 1.0}, config), batch().target
    losses = [judged(objective, output)[name] for output in (sharp, blurred(sharp), torch.full_like(sharp, 0.5))]
    assert losses[0] < losses[1] < losses[2]


@pytest.mark.parametrize(
    ("name", "spoiled"),
    [("image_gan", lambda clips: blurred(clips.target)), ("temporal_gan", lambda clips: clips.unstable[:, MIDDLE])],
)
def test_a_discriminator_learns_to_rank_a_good_output_lower(config, name, spoiled):
    torch.manual_seed(0)
    objective = Objective(Fixed(), {name: 1.0}, config)
    optimizer = torch.optim.Adam(objective.critics.parameters(), 1e-3)
    for seed in range(1, 16):
        optimizer.zero_grad()
        judged(objective, spoiled(batch(seed)), seed)[f"{name}_critic"].backward()
        optimizer.step()
    unseen = batch()
    assert judged(objective, unseen.target)[name] < 0.7 * judged(objective, spoiled(unseen))[name]


def test_a_discriminators_loss_does_not_reach_the_network(config):
    network = Synthesis(width=8, blocks=1)
    Objective(network, {"temporal_gan": 1.0}, config)(batch())["temporal_gan_critic"].backward()
    assert all(value.grad is None for value in network.parameters())


def test_alignment_ranks_the_true_flow_lowest(config):
    network = load_module()
    objective = Objective(network, {"alignment": 1.0}, config)
    found = objective(batch(side=72))["alignment"]
    network.block.register_forward_hook(lambda module, inputs, flow: 0 * flow)
    assert found < objective(batch(side=72))["alignment"] / 2
