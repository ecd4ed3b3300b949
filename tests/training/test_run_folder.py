"""Weights and checkpoints of format version 1 still open.

`version_1/` holds what the first release left of the runs in RUNS, each stopped after the first of its two steps.
Never write these files again: users hold their like.
"""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import stabilize
from stabilize.networks import frozen, frozen_refiner, store, synthesis
from tests.alignment import room
from tests.clips import shaken

STORED = Path(__file__).with_name("version_1")
RUNS = {
    "warp": ("stage1", "--set width=4 --set patch=72"),
    "synthesis": ("stage1", "--arch synthesis --set width=4 --set blocks=1 --set patch=32"),
    "refiner": ("refiner", "--model refiner --set width=2 --set blocks=1 --set pairs=2"),
    "aligner": ("aligner", "--model aligner --set modules=B --set width=2 --set size=64"),
}


@pytest.mark.parametrize(("steps", "plan"), [(2, "resuming"), (3, "extending")])
@pytest.mark.parametrize("name", RUNS)
def test_a_checkpoint_goes_on_from_where_it_stopped(cli, tmp_path, monkeypatch, name, steps, plan):
    monkeypatch.chdir(tmp_path)
    place, options = RUNS[name]
    folder = shutil.copytree(STORED / name, tmp_path / "runs" / place)
    history = store.read_header(folder / "checkpoint.safetensors").provenance["position"]["history"]

    ended = cli("train", "--steps", steps, "--batch", 1, *options.split())

    assert ended.status == 0 and f"{plan} runs/{place}" in ended.err
    log = [json.loads(line) for line in (folder / "log.jsonl").read_text().splitlines()]
    assert log[:2] == history and [entry["step"] for entry in log] == list(range(steps + 1))
    assert store.read(folder / "checkpoint.safetensors")[1]["optimizer.0.step"] == steps


def test_weights_of_the_stabilizer_find_a_shift():
    picture = shaken(1, (132, 96))[0].mean(2, dtype=np.float32) / 255
    flow = frozen.load_network(str(STORED / "warp"), "cpu").flow(picture[:, 2:-2], picture[:, :-4], levels=3)
    assert np.median(flow, (0, 1)) == pytest.approx((2, 0), abs=0.2)


def test_weights_that_paint_give_the_middle_frame_that_one_step_leaves():
    frames = np.stack(shaken(5, (96, 64)))
    painted = stabilize.stabilize_arrays(frames, method="blind", weights=str(STORED / synthesis.ARCHITECTURE))
    assert np.abs(np.array(list(painted), float) - frames).mean() < 2


def test_weights_of_the_refiner_run_without_their_graph():
    stacks = np.random.default_rng(0).uniform(0.4, 0.45, (1, 5, 24, 32)).astype(np.float32)
    assert 0 < np.abs(frozen_refiner.load_refiner(str(STORED / "refiner"), "cpu")(stacks)).max() < 0.05


def test_weights_of_the_aligner_align():
    found = stabilize.align(*room.pair(), method="learned", weights=str(STORED / "aligner"))
    assert max(room.error(found.transform, room.SMALL)) < 0.3
