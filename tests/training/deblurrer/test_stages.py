"""The deblurrer's training: its data, its three stages, and the shipped weights."""

import json
from dataclasses import replace

import numpy as np
import pytest
import torch
from safetensors.torch import save_file

from stabilize.networks import deblurrer_cells, frozen_deblurrer, store
from stabilize.networks.deblurrer import Deblurrer
from stabilize.render.deblur import bands
from stabilize.training.deblurrer import data, stages
from stabilize.training.loop import train
from stabilize.training.scenes import photos
from stabilize.training.task import Config
from stabilize.video import write_rgb
from tests.clips import shaken
from tests.training.stabilizer import backbone_files


@pytest.fixture(autouse=True)
def empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(photos, "PAINTINGS", 2)


def unseen(count):
    return data.batch_of(data.banked(data.bursts(data.photos([None], 77), [], count, 77), count), torch.device("cpu"))


@torch.no_grad()
def test_the_shipped_weights_beat_untrained_ones_by_a_decibel():
    torch.manual_seed(0)
    batch = unseen(12)
    trained, untrained = (stages.validate(one, batch).scores for one in (frozen_deblurrer.load_module(), Deblurrer()))
    assert trained["gain_db"] > max(untrained["gain_db"] + 1, 2)
    assert trained["edges"] < 1 and trained["flicker"] < 1


@torch.no_grad()
def test_training_mixes_bands_as_run_does():
    donors, side = deblurrer_cells.DONORS, 6 * deblurrer_cells.CELL_PX
    pictures = np.random.default_rng(0).random((1 + donors, side, side), np.float32)
    offers = torch.from_numpy(bands.split(bands.levels_of(list(pictures[1:]))))
    features, network = torch.randn(donors, deblurrer_cells.EVIDENCE, 6, 6), Deblurrer()
    features[:, -1] = 1
    expected = bands.mixed(bands.levels_of(list(pictures)), network.shares(features)[:, :-1].contiguous().numpy())
    misfits = torch.zeros(donors, side // 2, side // 2)
    found = stages.restored(network, data.Batch(torch.zeros(1, 1, side, side), None, offers, misfits, features))
    assert np.abs(found[0, 0].numpy() - expected).max() < 1e-5 < np.abs(expected).mean()


def test_training_lowers_the_loss(tmp_path):
    config = Config(model="deblurrer", steps=20, output=tmp_path, settings={"bursts": 3})
    torch.manual_seed(0)
    built = stages.task(config)
    batch = built.sample(0, 3)
    before = sum(built.losses(batch).values()).item()
    train(lambda _: replace(built, sample=lambda *_: batch), config)
    assert sum(built.losses(batch).values()).item() < 0.95 * before


def test_each_stage_starts_from_the_one_before(cli, tmp_path):
    save_file(backbone_files.resnet18().state_dict(), "resnet.safetensors")
    (tmp_path / "clips").mkdir()
    write_rgb(tmp_path / "clips/one.mp4", shaken(12), fps=30)
    for stage, origin in enumerate(["random weights", "runs/deblurrer1", "runs/deblurrer2"], 1):
        options = f"--stage {stage} --steps 1 --batch 1 --data clips --backbone resnet.safetensors"
        ended = cli("train", "--model", "deblurrer", *options.split())
        assert ended.status == 0 and f"starting from {origin}" in ended.err
    losses = json.loads((tmp_path / "runs/deblurrer3/log.jsonl").read_text().splitlines()[-1])["losses"]
    assert losses.keys() >= {"pixels", "gradient", "perceptual", "image_gan", "temporal", "temporal_gan"}
    assert store.read_header(store.locate("runs/deblurrer3", "deblurrer")).provenance["start"]["stage"] == 2
    assert (tmp_path / "runs/deblurrer3/deblurrer.onnx").exists()


def test_a_folder_without_clips_is_refused(cli):
    ended = cli("train", "--model", "deblurrer", "--data", ".", "--steps", 1)
    assert ended.status == 1 and "holds no clips" in ended.err
