"""Weights files: what they say about themselves, and how wrong, damaged and newer ones are refused."""

import pickle
from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors.numpy import save_file
from torch import nn

from stabilize.errors import WeightsError
from stabilize.networks import store

HEADER = store.Header("stabilizer", "line", {"in_features": 3, "out_features": 2}, {"steps": 7})


@pytest.fixture
def saved(tmp_path):
    module = nn.Linear(3, 2)
    return module, store.save(tmp_path, module, HEADER)


def load(reference, model="stabilizer"):
    return store.load(reference, model, {"line": nn.Linear})


def test_a_file_or_its_folder_gives_the_module_back(saved):
    module, path = saved
    assert store.read_header(path) == HEADER
    for reference in (path, str(path.parent)):
        assert torch.equal(load(reference).weight, module.weight)


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda data: b"", "damaged"),
        (lambda data: data[:-5], "damaged"),
        (lambda data: data[:-4] + bytes([data[-4] ^ 1]) + data[-3:], "checksum"),
        (lambda data: data.replace(b"architecture", b"architectur_"), "damaged"),
        (lambda data: data.replace(b'format_version\\": 1', b'format_version\\": 9'), "version 9, newer.*upgrade"),
        (lambda data: data.replace(b'in_features\\": 3', b'in_features\\": 4'), "does not fit"),
        (lambda data: data.replace(b"line", b"cube"), "architecture 'cube'"),
        (lambda data: b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 1\n", "Git LFS pointer"),
    ],
)
def test_a_changed_file_is_refused(saved, damage, message):
    path = saved[1]
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(WeightsError, match=message):
        load(path)


def test_weights_of_another_model_or_program_are_refused(saved, tmp_path):
    with pytest.raises(WeightsError, match="holds the stabilizer, not the refiner"):
        load(saved[1], "refiner")
    save_file({"weight": np.zeros(3)}, tmp_path / "other.safetensors")
    with pytest.raises(WeightsError, match="not written by stabilize"):
        load(tmp_path / "other.safetensors")


def test_weights_that_are_not_numbers_are_refused(tmp_path):
    store.write(tmp_path / "nan.safetensors", HEADER, {"weight": np.array([np.nan])})
    with pytest.raises(WeightsError, match="not finite"):
        load(tmp_path / "nan.safetensors")


def test_a_pickle_is_never_run(tmp_path):
    class Touch:
        def __reduce__(self):
            return Path.touch, (tmp_path / "ran",)

    (tmp_path / "weights.pth").write_bytes(pickle.dumps(Touch()))
    with pytest.raises(WeightsError, match="pickles are never loaded"):
        load(tmp_path / "weights.pth")
    assert not (tmp_path / "ran").exists()


def test_a_wrong_place_is_named_with_the_runs_that_are_near(tmp_path):
    store.save(tmp_path / "stage2", nn.Linear(3, 2), HEADER)
    with pytest.raises(WeightsError, match=r"holds no stabilizer.safetensors; try .*stage2"):
        load(tmp_path)
    with pytest.raises(WeightsError, match="no weights at"):
        load(tmp_path / "absent")
