"""The aligner's scenes and its training."""

import numpy as np
import pytest
import torch

from stabilize.alignment.api import align
from stabilize.alignment.rgbd.sequence import align_sequence
from stabilize.errors import InputError, OptionError, WeightsError
from stabilize.networks import store
from stabilize.training.aligner.task import task
from stabilize.training.loop import train
from stabilize.training.scenes import rgbd_sequences
from stabilize.training.task import Config
from tests.alignment import room


@pytest.fixture(autouse=True)
def brief(monkeypatch):
    monkeypatch.setattr("stabilize.training.scenes.photos.PAINTINGS", 1)
    monkeypatch.setattr("stabilize.training.aligner.task.VALIDATION_BATCHES", 1)


@pytest.fixture(scope="module")
def scene(tmp_path_factory):
    return rgbd_sequences.write(tmp_path_factory.mktemp("scenes"), count=1, frames=3, size=(160, 120), seed=1)[0]


def test_the_written_poses_of_camera_and_object_agree_with_the_pictures(scene):
    camera, subject = align_sequence(scene, gap=2), align_sequence(scene, gap=2, masks=scene / "mask.txt")
    assert camera.pairs[0].errors.epe_cm < 1 and subject.pairs[0].errors.epe_cm < 1
    assert np.abs(camera.pairs[0].alignment.transform - subject.pairs[0].alignment.transform).max() > 0.02


def test_the_loss_reaches_every_module_at_every_level_and_falls(scene):
    torch.manual_seed(0)
    built = task(
        Config(model="aligner", data=scene, settings={"shared": False, "width": 4, "size": 80, "object_share": 0})
    )
    pairs, optimizer = built.sample(0, 2), torch.optim.Adam(built.network.parameters(), 2e-4)
    losses = []
    for _ in range(3):
        optimizer.zero_grad()
        losses.append(built.losses(pairs)["epe_m"])
        losses[-1].backward()
        optimizer.step()
    assert losses[-1] < losses[0]
    assert [name for name, value in built.network.named_parameters() if not value.grad.any()] == []


def test_a_run_on_a_tum_folder_leaves_weights_that_align_accepts(scene, tmp_path):
    settings = {"modules": "B", "width": 4, "size": 80, "recorded_share": 1.0}
    folder = train(task, Config(model="aligner", data=scene, steps=1, batch=1, output=tmp_path, settings=settings))
    assert scene.name in store.read_header(store.locate(folder, "aligner")).provenance["data"]
    found = align(*room.pair(), method="learned", weights=str(folder))
    assert max(room.error(found.transform, room.SMALL)) < 0.3
    with pytest.raises(WeightsError, match="holds no module A"):
        align(*room.pair(), method="learned", weights=str(folder), modules="A+B")


def test_nothing_to_train_or_to_train_on_fails(tmp_path):
    with pytest.raises(OptionError, match="nothing to train"):
        task(Config(model="aligner", settings={"modules": "none"}))
    with pytest.raises(InputError, match="holds no TUM sequence"):
        task(Config(model="aligner", data=tmp_path))
