"""The three stages end to end, at a tiny size."""

import json
from dataclasses import replace

import pytest
from safetensors.torch import save_file

from stabilize.cli.app import build
from stabilize.errors import OptionError, TrainingError, WeightsError
from stabilize.networks import store
from stabilize.training.loop import train
from stabilize.training.stabilizer import stages, validation
from stabilize.training.task import Config
from tests.training.stabilizer import backbone_files

TINY = {"patch": 72}


@pytest.fixture(autouse=True)
def empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setitem(validation.BATCHES, "cpu", 1)
    save_file(backbone_files.resnet18().state_dict(), "resnet.safetensors")


def stabilize_train(options):
    common = "train --steps 1 --batch 1 --set patch=72 --backbone resnet.safetensors"
    build(["train"])(f"{common} {options}".split(), standalone_mode=False)


def read(reference, model="stabilizer"):
    header, arrays = store.read(store.locate(reference, model))
    return header, store.checksum(arrays)


@pytest.mark.parametrize(
    ("first", "origin"),
    [("", "the shipped weights"), ("--arch synthesis --set width=8 --set blocks=1", "random weights")],
)
def test_each_stage_starts_from_the_one_before_and_says_so(capsys, tmp_path, first, origin):
    stabilize_train(f"--stage 1 {first}")
    said = capsys.readouterr()
    assert f"starting from {origin}" in said.err
    assert "there is no pairs/, so training on scenes generated" in said.err
    assert said.out == "runs/stage1\n"
    for stage in (2, 3):
        stabilize_train(f"--stage {stage}")
        assert f"starting from runs/stage{stage - 1}" in capsys.readouterr().err
        (before, old), (after, new) = read(f"runs/stage{stage - 1}"), read(f"runs/stage{stage}")
        assert after.provenance["start"]["sha256"] == old != new
        assert after.architecture == before.architecture
    losses = json.loads((tmp_path / "runs/stage3/log.jsonl").read_text().splitlines()[-1])["losses"]
    assert losses.keys() >= {"perceptual", "contextual", "image_gan", "temporal_gan", "motion"}
    assert (tmp_path / "runs/stage3/stabilizer.onnx").exists() == (after.architecture == "warp")


def test_stage_2_resumes_to_the_same_bits_with_its_discriminator(tmp_path):
    config = Config(stage=2, steps=2, batch=1, backbone="resnet.safetensors", settings=TINY)
    whole = train(stages.task, replace(config, output=tmp_path / "whole"))
    assert read(whole)[0].provenance["start"]["sha256"] == read(None)[1]

    def interrupt(task, done, total):
        if done == 2:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        train(stages.task, replace(config, progress=interrupt))
    assert read(train(stages.task, config), "checkpoint")[1] == read(whole, "checkpoint")[1]


def test_stage_1_raises_the_held_out_score(monkeypatch):
    monkeypatch.setattr("stabilize.training.loop.CHECKPOINTS", 1)
    monkeypatch.setattr("stabilize.networks.synthesis.START_GAIN", 1.0)  # far from a copy of the input
    sizes = {"width": 8, "blocks": 1, "patch": 32}
    folder = train(stages.task, Config(arch="synthesis", steps=20, batch=2, rate=3e-3, settings=sizes))
    first, last = (
        json.loads(line)["validation"]["psnr_db"] for line in (folder / "log.jsonl").read_text().splitlines()
    )
    assert last > first + 3


def test_a_run_that_diverges_stops():
    with pytest.raises(TrainingError, match="not finite"):
        stabilize_train("--arch synthesis --set blocks=2 --rate 1e30 --steps 5")


def test_a_stage_of_another_architecture_is_not_passed_over():
    stabilize_train("--arch synthesis --set width=8 --set blocks=1")
    with pytest.raises(OptionError, match="runs/stage1 has architecture synthesis, not warp"):
        stabilize_train("--stage 2 --arch warp")


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ("--stage 2 --backbone absent.safetensors", WeightsError, "does not exist"),
        ("--init absent", WeightsError, "no weights at absent"),
        ("--set patch=100", OptionError, "multiple of 8"),
        ("--set width=0", OptionError, "width is 0"),
        ("--set reconstruction=-1", OptionError, "at least 0"),
        ("--set alignment=0 --set reconstruction=0", OptionError, "nothing to learn"),
        ("--set motion=1", OptionError, "unknown here"),
        ("--set motion", OptionError, "NAME=VALUE"),
        ("--model refiner --stage 2", OptionError, "for the stabilizer"),
        ("--device mps", OptionError, "use cpu"),
    ],
)
def test_bad_options_fail_before_anything_is_written(tmp_path, options, error, message):
    with pytest.raises(error, match=message):
        stabilize_train(options)
    assert not (tmp_path / "runs").exists()
