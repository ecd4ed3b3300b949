"""Our trunks against plain modules of the published layouts."""

from pathlib import Path

import pytest
import torch
from safetensors.torch import save_file

from stabilize.errors import WeightsError
from stabilize.networks import hub
from stabilize.training.stabilizer import backbones
from tests.training.stabilizer import backbone_files


def saved(network, path):
    (save_file if path.suffix == ".safetensors" else torch.save)(network.state_dict(), path)
    return str(path)


def normalised(pixels, statistics):
    mean, deviation = (torch.tensor(values).view(3, *[1] * (pixels.dim() - 2)) for values in statistics)
    return (pixels - mean) / deviation


@pytest.mark.parametrize(
    ("build", "cut"),
    [
        (backbone_files.resnet18, lambda network: network[:6]),  # to layer2
        (backbone_files.vgg19, lambda network: network.features[:16]),  # to relu3_3
    ],
)
def test_an_image_trunk_gives_the_features_of_its_file(tmp_path, build, cut):
    network, pictures = build(), torch.rand(2, 3, 40, 48)
    trunk = backbones.image_trunk(saved(network, tmp_path / "model.safetensors"))
    assert torch.allclose(trunk(pictures), cut(network)(normalised(pictures, backbones.IMAGENET)), atol=1e-3)


def test_r3d_18_is_read_from_torchvisions_file(tmp_path):
    network, clips = backbone_files.r3d_18(), torch.rand(1, 3, 12, 32, 32)
    trunk = backbones.video_trunk(saved(network, tmp_path / "r3d_18.pth"))
    assert torch.allclose(trunk(clips), network(normalised(clips, backbones.KINETICS)), atol=1e-3)


def test_an_inflated_resnet_sees_a_still_clip_as_its_picture(tmp_path):
    network, picture = backbone_files.resnet18(), torch.rand(1, 3, 32, 32)
    trunk = backbones.video_trunk(saved(network, tmp_path / "model.safetensors"))
    features = trunk(picture[:, :, None].repeat(1, 1, 64, 1, 1))
    assert torch.allclose(features[:, :, 8], network[:7](normalised(picture, backbones.IMAGENET)), atol=1e-3)


def test_a_hub_id_is_fetched_and_a_failure_is_an_error(tmp_path, monkeypatch):
    def fetch(reference, name):
        if (reference, name) != ("hf://timm/vgg19.tv_in1k", "model.safetensors"):
            raise WeightsError(f"cannot fetch {reference}")
        return Path(saved(backbone_files.vgg19(), tmp_path / name))

    monkeypatch.setattr(hub, "fetch", fetch)
    assert backbones.image_trunk("timm/vgg19.tv_in1k")(torch.rand(1, 3, 32, 32)).shape == (1, 16, 8, 8)
    assert backbones.to_inflate("timm/vgg19.tv_in1k") == backbones.DEFAULT
    with pytest.raises(WeightsError, match=r"backbone.*cannot fetch hf://timm/resnet18"):
        backbones.image_trunk(backbones.DEFAULT)


def test_wrong_files_are_refused(tmp_path):
    state = backbone_files.resnet18().state_dict()
    del state["layer2.1.bn2.bias"]
    save_file(state, tmp_path / "partial.safetensors")
    (tmp_path / "cut.safetensors").write_bytes(b"\0" * 20)
    torch.save({"folder": tmp_path}, tmp_path / "objects.pth")
    saved(backbone_files.r3d_18(), tmp_path / "video.pth")
    messages = {
        "partial.safetensors": "neither ResNet-18 nor VGG-19",
        "cut.safetensors": "damaged",
        "objects.pth": "more than named tensors",
        "video.pth": "--video-backbone",
        "absent.pth": "does not exist",
    }
    for name, message in messages.items():
        with pytest.raises(WeightsError, match=message):
            backbones.image_trunk(str(tmp_path / name))
    with pytest.raises(WeightsError, match="neither r3d_18"):
        backbones.video_trunk(saved(backbone_files.vgg19(), tmp_path / "vgg.safetensors"))
