"""`stabilize synth`: each kind, its truth, and its seed."""

import cv2
import numpy as np
import pytest

from stabilize.methods.dgp import pair_folder
from stabilize.training.scenes import photos
from stabilize.video import read_rgb
from tests.clips import shaken

SMALL = ("--count", 1, "--size", "128x96")


@pytest.fixture(autouse=True)
def few_paintings(monkeypatch):
    monkeypatch.setattr(photos, "PAINTINGS", 2)


def twin(folder, role):
    return np.array(list(read_rgb(pair_folder.usable(folder)[0].path(folder, role))))


def test_the_true_path_is_the_one_that_the_pictures_take(cli, tmp_path):
    (tmp_path / "photos").mkdir()
    cv2.imwrite(str(tmp_path / "photos/still.png"), shaken(1, (300, 300))[0])
    assert cli("synth", tmp_path / "photos", "-o", tmp_path / "out", "--frames", 12, *SMALL).status == 0

    path = np.genfromtxt(tmp_path / "out/shaky-0000/path.csv", delimiter=",", names=True)
    shake = np.column_stack([path[f"unstable_{axis}_px"] - path[f"stable_{axis}_px"] for axis in "xy"])
    unstable, stable = (twin(tmp_path / "out", role)[..., 1].copy() for role in ("unstable", "stable"))
    flow = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_MEDIUM)
    measured = [np.median(flow.calc(a, b, None), axis=(0, 1)) for a, b in zip(unstable, stable, strict=True)]
    assert np.abs(measured - shake).mean() < np.abs(shake).mean() / 3


def test_the_seed_decides_the_pictures(cli, tmp_path):
    for name, seed in (("a", 1), ("b", 1), ("c", 2)):
        cli("synth", "-o", tmp_path / name, "--frames", 2, "--seed", seed, *SMALL)
    a, b, c = (twin(tmp_path / name, "unstable") for name in "abc")
    assert a.shape == (2, 96, 128, 3) and np.array_equal(a, b) and not np.array_equal(a, c)
    assert "--overwrite" in cli("synth", "-o", tmp_path / "a", "--frames", 2, *SMALL).err
    assert np.array_equal(twin(tmp_path / "a", "unstable"), a)


def test_refiner_pairs_are_degraded_where_the_truth_is_and_can_be_trained_on(cli, tmp_path):
    assert cli("synth", "-o", tmp_path / "out", "--kind", "refiner", "--count", 2, "--size", "96x96").status == 0
    pair = pair_folder.usable(tmp_path / "out", "refiner")[1]
    pictures = {role: cv2.imread(str(pair.path(tmp_path / "out", role))) for role in pair.files}
    degraded, far = (cv2.PSNR(pictures[role], pictures["truth"]) for role in ("degraded", "neighbour0"))
    assert pair.settings["passes"] == 3 and far < degraded < 60

    ended = cli("train", "--model", "refiner", "--data", tmp_path / "out", "--steps", 2, "-o", tmp_path / "runs")
    assert "2 patches of stored pairs" in ended.err and (tmp_path / "runs/refiner/refiner.onnx").exists()


def test_rgbd_scenes_have_depth_and_poses(cli, tmp_path):
    assert cli("synth", "-o", tmp_path, "--kind", "rgbd", "--frames", 2, *SMALL).status == 0
    depths = [cv2.imread(str(path), cv2.IMREAD_UNCHANGED) for path in (tmp_path / "rgbd-0000/depth").iterdir()]
    assert [depth.shape for depth in depths] == [(96, 128)] * 2 and depths[0].any()
    assert len(np.loadtxt(tmp_path / "rgbd-0000/groundtruth.txt")) == 2


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--size", "big"], "640x360"),
        (["--size", "8x8"], "width is 8"),
        (["--count", 0], "count is 0"),
        (["--seed", -1], "seed is -1"),
        (["--kind", "refiner", "--frames", 3], "--frames"),
        (["nowhere"], "holds no photos"),
    ],
)
def test_what_cannot_work_gets_one_line(cli, tmp_path, arguments, message):
    ended = cli("synth", "-o", tmp_path / "out", *arguments)
    assert ended.status == 1 and message in ended.err and not (tmp_path / "out").exists()


@pytest.mark.parametrize("kind", ["shaky", "refiner", "rgbd"])
def test_overwriting_replaces_the_scene_and_keeps_all_else(cli, tmp_path, kind):
    command = ("synth", "-o", tmp_path, "--kind", kind, *SMALL, *(() if kind == "refiner" else ("--frames", 2)))
    cli(*command)
    scene = tmp_path / f"{kind}-0000"
    picture = max((path for path in scene.rglob("*") if path.is_file()), key=lambda path: path.stat().st_size)
    before = picture.read_bytes()
    mine = [scene / name for name in ("notes.txt", ".hidden", "rgb/mine.png", "results/path.txt")]
    for path in mine:
        path.parent.mkdir(exist_ok=True)
        path.write_text("mine")

    assert cli(*command, "--seed", 1, "--overwrite").status == 0

    assert picture.read_bytes() != before
    assert [path.read_text() for path in mine] == ["mine"] * len(mine)


@pytest.mark.parametrize(("kind", "name"), [("refiner", "truth.png"), ("rgbd", "rgb/0.000000.png")])
def test_a_photo_is_never_replaced_by_a_scene(cli, tmp_path, kind, name):
    photo = tmp_path / f"{kind}-0000" / name
    photo.parent.mkdir(parents=True)
    cv2.imwrite(str(photo), shaken(1, (300, 300))[0])
    before = photo.read_bytes()
    ended = cli("synth", tmp_path, "-o", tmp_path, "--kind", kind, *SMALL, "--overwrite")
    assert ended.status == 1 and "is the input" in ended.err and photo.read_bytes() == before
