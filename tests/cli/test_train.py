"""`stabilize train`: what it must not replace."""

import shutil

import cv2
import pytest

from stabilize.networks import store
from stabilize.training.scenes import photos
from tests.clips import shaken


@pytest.fixture(autouse=True)
def empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(photos, "PAINTINGS", 2)


@pytest.mark.parametrize(("model", "name"), [("stabilizer", "stage1"), ("refiner", "refiner"), ("aligner", "aligner")])
def test_the_weights_to_start_from_are_never_replaced(cli, tmp_path, model, name):
    folder = tmp_path / "runs" / name
    folder.mkdir(parents=True)
    shutil.copy(store.locate(None, model), folder)
    sizes = ("--set", "shared=false") if model == "aligner" else ()
    ended = cli("train", "--model", model, "--init", folder, "--steps", 1, "--overwrite", *sizes)
    assert ended.status == 1 and "is the input" in ended.err
    assert [path.read_bytes() for path in folder.iterdir()] == [store.locate(None, model).read_bytes()]


def test_a_photo_is_never_replaced_by_the_samples(cli, tmp_path):
    photo = tmp_path / "runs/refiner/samples.png"
    photo.parent.mkdir(parents=True)
    cv2.imwrite(str(photo), shaken(1, (300, 300))[0])
    before = photo.read_bytes()
    ended = cli("train", "--model", "refiner", "--photos", ".", "--steps", 1, "--overwrite")
    assert ended.status == 1 and "is the input" in ended.err and photo.read_bytes() == before
