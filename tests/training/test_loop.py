"""The training loop, on a task small enough to run in milliseconds."""

import json
import subprocess
import sys
from dataclasses import replace
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
import torch
from torch import nn

from stabilize.errors import OptionError, TrainingError, WeightsError
from stabilize.networks import store
from stabilize.training import processes
from stabilize.training.learner import rate_share
from stabilize.training.loop import train
from stabilize.training.task import Config, Task, Validation

TRUTH = torch.tensor([0.5, -1.0, 2.0])


def line_task(config, *, interrupt_at=None, poison_at=None):
    """Fit a linear function, with a critic that has a loss of its own."""
    network, critic = nn.Linear(3, 1), nn.Linear(3, 1)
    calls = []

    def sample(seed, size):
        calls.append(seed)
        if len(calls) == interrupt_at:
            raise KeyboardInterrupt
        return torch.randn(size, 3) * (float("nan") if len(calls) == poison_at else 1)

    def error(module, x):
        return (module(x)[:, 0] - x @ TRUTH).square().mean()

    return Task(
        network=network,
        architecture="line",
        settings={"in_features": 3, "out_features": 1},
        sample=sample,
        losses=lambda x: {"fit": error(network, x), "critic": error(critic, x)},
        validate=lambda module: Validation({"error": error(module, torch.randn(64, 3))}, torch.rand(2, 3, 1, 8, 8)),
        steps=20,
        batch=8,
        rate=0.2,
        critics=critic,
    )


def arrays(folder, name="stabilizer"):
    return store.read(store.path_in(folder, name))[1]


def log(folder):
    return [json.loads(line) for line in (folder / "log.jsonl").read_text().splitlines()]


def test_learns_and_leaves_a_folder_to_publish(tmp_path):
    folder = train(line_task, Config(output=tmp_path, steps=100))
    assert store.load(folder, "stabilizer", {"line": nn.Linear}).weight[0].tolist() == pytest.approx(TRUTH, abs=0.05)
    assert log(folder)[-1]["validation"]["error"] < log(folder)[0]["validation"]["error"] / 100
    names = {"README.md", "stabilizer.safetensors", "checkpoint.safetensors", "log.jsonl", "curves.svg", "samples.png"}
    assert {path.name for path in folder.iterdir()} == names
    assert not any(str(tmp_path).encode() in path.read_bytes() for path in folder.iterdir())


def test_the_seed_decides_the_weights(tmp_path):
    first, same, other = (
        store.checksum(arrays(train(line_task, Config(output=tmp_path / str(n), seed=seed))))
        for n, seed in enumerate((1, 1, 2))
    )
    assert first == same != other


def test_an_interrupted_run_resumes_to_the_same_bits(tmp_path):
    whole = train(line_task, Config(output=tmp_path / "whole"))
    config, said = Config(output=tmp_path / "parts"), []
    with pytest.raises(KeyboardInterrupt):
        train(lambda config: line_task(config, interrupt_at=12), config)
    parts = train(line_task, replace(config, say=said.append))
    assert "at step 10 of 20" in said[0]
    assert store.checksum(arrays(parts, "checkpoint")) == store.checksum(arrays(whole, "checkpoint"))
    assert log(parts) == log(whole)


def test_a_loss_that_is_not_finite_stops_and_keeps_the_last_checkpoint(tmp_path):
    config = Config(output=tmp_path)
    with pytest.raises(TrainingError, match="not finite at step 7; the checkpoint of step 6 is kept"):
        train(lambda config: line_task(config, poison_at=7), config)
    assert store.read_header(store.path_in(config.folder, "stabilizer")).provenance["steps"] == 6
    assert log(train(line_task, config))[-1]["step"] == 20


def test_a_finished_run_is_not_trained_again(tmp_path):
    config, said = Config(output=tmp_path), []
    before = store.checksum(arrays(train(line_task, config)))
    train(lambda config: line_task(config, interrupt_at=1), replace(config, say=said.append))
    assert "already finished" in said[0]
    assert store.checksum(arrays(config.folder)) == before


def test_the_steps_are_announced_before_the_first(tmp_path):
    said = []
    with pytest.raises(KeyboardInterrupt):
        train(lambda config: line_task(config, interrupt_at=1), Config(output=tmp_path, say=said.append))
    assert said == [f"training {tmp_path / 'stage1'} for 20 steps, in batches of 8, on cpu"]


def test_more_steps_extend_a_finished_run(tmp_path):
    config, said = Config(output=tmp_path, steps=10), []
    first = log(train(line_task, config))
    longer = replace(config, steps=100, say=said.append)
    folder = train(lambda config: line_task(config, interrupt_at=91), longer)
    assert "from step 10 to 100" in said[0]
    assert log(folder)[: len(first)] == first and log(folder)[-1]["step"] == 100
    assert log(folder)[-1]["validation"]["error"] < first[-1]["validation"]["error"] / 100
    provenance = store.read_header(store.path_in(folder, "stabilizer")).provenance
    assert (provenance["steps"], provenance["extended_at"], provenance["finished"]) == (100, 10, True)
    with pytest.raises(TrainingError, match="give --steps above 100"):
        train(line_task, replace(config, steps=50))
    with pytest.raises(TrainingError, match="seed was 0"):
        train(line_task, replace(config, steps=200, seed=1))


def test_an_interrupted_extension_resumes_to_the_same_bits(tmp_path):
    whole, parts = (Config(output=tmp_path / name, steps=200) for name in ("whole", "parts"))
    for config in (whole, parts):
        train(line_task, replace(config, steps=4))
    with pytest.raises(KeyboardInterrupt):
        train(lambda config: line_task(config, interrupt_at=30), parts)
    assert len({store.checksum(arrays(train(line_task, config), "checkpoint")) for config in (whole, parts)}) == 1


def test_an_extension_warms_up_to_the_rate_of_a_run_of_its_whole_length():
    assert rate_share(501, 1000, extended_at=500) < rate_share(501, 1000) / 10
    assert rate_share(600, 1000, extended_at=500) == rate_share(600, 1000)


def test_the_curves_show_every_entry_of_the_log(tmp_path):
    folder = train(line_task, Config(output=tmp_path, steps=100))
    chart = ElementTree.parse(folder / "curves.svg")
    lines = {title: chart.find(f".//*[@id='{title}']") for title in ("loss: fit", "loss: critic", "held out: error")}
    heights = {title: [float(mark.get("y")) for mark in line.iterfind(".//{*}use")] for title, line in lines.items()}
    assert [len(each) for each in heights.values()] == [10, 10, 11]
    errors = [entry["validation"]["error"] for entry in log(folder)]
    assert np.corrcoef(heights["held out: error"], errors)[0, 1] == pytest.approx(-1)


def test_overwriting_keeps_every_file_that_the_run_does_not_write(tmp_path):
    config = Config(output=tmp_path, steps=2)
    mine = [train(line_task, config) / name for name in ("notes.txt", "stabilizer.onnx", "refiner.safetensors")]
    for path in mine:
        path.write_text("mine")
    train(line_task, replace(config, overwrite=True))
    assert [path.read_text() for path in mine] == ["mine"] * len(mine)


def test_a_different_run_is_replaced_only_when_asked(tmp_path):
    config = Config(output=tmp_path)
    before = store.checksum(arrays(train(line_task, config)))
    with pytest.raises(TrainingError, match=r"seed was 0, and is now 5.*--overwrite"):
        train(line_task, replace(config, seed=5))
    assert store.checksum(arrays(config.folder)) == before
    assert store.checksum(arrays(train(line_task, replace(config, seed=5, overwrite=True)))) != before


def test_a_folder_with_other_files_is_refused(tmp_path):
    (tmp_path / "stage1").mkdir()
    (tmp_path / "stage1/README.md").write_text("mine")
    with pytest.raises(TrainingError, match="not empty"):
        train(line_task, Config(output=tmp_path))
    assert (tmp_path / "stage1/README.md").read_text() == "mine"


def test_a_newer_checkpoint_is_refused(tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(store, "FORMAT_VERSION", store.FORMAT_VERSION + 1)
        train(line_task, Config(output=tmp_path))
    with pytest.raises(WeightsError, match="newer"):
        train(line_task, Config(output=tmp_path))


def test_minutes_cut_the_steps(tmp_path):
    folder = train(line_task, Config(output=tmp_path, steps=10**7, minutes=0.01))
    assert 1 < log(folder)[-1]["step"] < 10**5


@pytest.mark.parametrize("bad", [{"stage": 4}, {"steps": 0}, {"batch": -1}, {"rate": float("nan")}, {"seed": -1}])
def test_options_out_of_range_fail(bad):
    with pytest.raises(OptionError, match=next(iter(bad))):
        Config(**bad)


def test_settings_are_checked_against_their_defaults():
    assert Config(settings={"weight": 2}).chosen(weight=0.5, size=8) == {"weight": 2, "size": 8}
    with pytest.raises(OptionError, match="choose from size"):
        Config(settings={"sise": 2}).chosen(size=8)
    with pytest.raises(OptionError, match="like its default"):
        Config(settings={"size": "big"}).chosen(size=8)


def test_two_processes_see_different_data_and_learn_the_same_weights(tmp_path):
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2", "--local-addr=127.0.0.1"]
    loopback = ["--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0"]
    subprocess.run([*torchrun, *loopback, __file__, tmp_path], check=True, capture_output=True, timeout=300)
    first, second = (json.loads((tmp_path / f"{rank}.json").read_text()) for rank in range(2))
    assert first["weights"] == second["weights"] == pytest.approx(TRUTH, abs=0.1)
    assert not set(first["seeds"]) & set(second["seeds"])
    assert store.read_header(tmp_path / "stage1/stabilizer.safetensors").provenance["processes"] == 2


def one_of_two_processes(output):
    with processes.joined("cpu"):
        config, seeds = Config(output=output, steps=60), []
        task = line_task(config)
        spied = replace(task, sample=lambda seed, size: seeds.append(seed) or task.sample(seed, size))
        train(lambda config: spied, config)
        result = {"seeds": seeds, "weights": task.network.weight[0].tolist()}
        (output / f"{processes.rank()}.json").write_text(json.dumps(result))
        with pytest.raises(TrainingError, match="the processes differ"):
            train(line_task, Config(output=output / "apart", seed=processes.rank()))


if __name__ == "__main__":
    torch.manual_seed(0)
    one_of_two_processes(Path(sys.argv[1]))
    # A thread of the process group that is still there can abort the exit.
    assert not any("gloo" in name.read_text() for name in Path("/proc/self/task").glob("*/comm"))
