"""`stabilize align` in its three forms."""

import json
import shutil
import subprocess
import sys

import cv2
import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from stabilize import OutputError, align_sequence
from stabilize.networks import store
from tests.alignment import room
from tests.alignment.room import error, motion

TRUTHS = [motion((0.02 * i, 0.004 * i * i, -0.01 * i), (0.5 * i, -1.5 * i, 0.2 * i * i)) for i in range(5)]
BOXES = [motion((-0.02 * i, 0.01 * i, 0)) @ room.BOX for i in range(5)]
CAMERA = ["--camera", ",".join(map(str, room.camera()))]
PAIR = ["seq/rgb/0.png", "seq/depth/0.png", "seq/rgb/2.png", "seq/depth/2.png"]
SCALE = ["--depth-scale", "5000"]


@pytest.fixture(scope="module")
def master(tmp_path_factory):
    return room.write_sequence(tmp_path_factory.mktemp("master"), TRUTHS, BOXES)


@pytest.fixture
def seq(master, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return shutil.copytree(master, tmp_path / "seq")


@pytest.fixture
def report(cli, seq):
    def run(*arguments):
        ended = cli("align", *arguments, "--json")
        assert ended.status == 0, ended.err
        return json.loads(ended.out)

    return run


def test_a_pair_prints_its_transform_and_convention_as_text_and_json(cli, report):
    found, lines = report(*PAIR, *CAMERA, *SCALE), cli("align", *PAIR, *CAMERA, *SCALE).out.splitlines()
    assert max(error(found["transform"], TRUTHS[2])) < 0.2
    assert found["converged"] is True and found["confidence"] > 0.9
    assert "from the first camera to the second" in found["convention"] and found["convention"] in lines[0]
    np.testing.assert_allclose(np.loadtxt(lines[1:5]), found["transform"], atol=1e-8)


def test_npy_depth_in_metres_needs_no_scale(report):
    for index in (0, 2):
        np.save(f"{index}.npy", cv2.imread(f"seq/depth/{index}.png", -1) / 5000)
    assert report(PAIR[0], "0.npy", PAIR[2], "2.npy", *CAMERA) == report(*PAIR, *CAMERA, *SCALE)


def test_masks_follow_the_object_in_a_pair_and_in_a_sequence(report):
    found = report(*PAIR, *CAMERA, *SCALE, "--mask", "seq/mask/0.png")
    assert max(error(found["transform"], TRUTHS[2] @ BOXES[2] @ np.linalg.inv(BOXES[0]))) < 1
    cv2.imwrite("cut-out.png", np.dstack([cv2.imread(PAIR[0]), cv2.imread("seq/mask/0.png", 0)]))
    assert report(*PAIR, *CAMERA, *SCALE, "--mask", "cut-out.png") == found
    sequence = report("seq", "--gap", "2", "--mask", "seq/mask.txt")
    assert sequence["pairs"][0]["transform"] == found["transform"]
    assert sequence["errors"]["epe_cm"]["mean"] < 0.2


def test_two_images_give_a_matrix_of_pixels(report):
    picture = cv2.imread(PAIR[0])
    cv2.imwrite("a.png", picture[:100, :140])
    cv2.imwrite("b.jpg", picture[4:104, 9:149])
    found = report("a.png", "b.jpg", "--warp", "translation")
    np.testing.assert_allclose(found["transform"], [[1, 0, -9], [0, 1, -4], [0, 0, 1]], atol=0.1)
    assert found["converged"]


@pytest.mark.parametrize("gap", [1, 2])
def test_a_sequence_gives_every_pair_its_errors_and_a_trajectory(report, gap):
    found = report("seq", "--gap", str(gap), "-o", "path.txt")
    assert [(pair["first"], pair["second"]) for pair in found["pairs"]] == [(i, i + gap) for i in range(5 - gap)]
    for pair in found["pairs"]:
        errors = error(pair["transform"], TRUTHS[pair["second"]] @ np.linalg.inv(TRUTHS[pair["first"]]))
        assert max(errors) < 0.2 and pair["converged"]
        assert [pair["errors"][name] for name in ("translation_cm", "rotation_deg")] == pytest.approx(errors, abs=2e-3)
    assert found["errors"]["success"] == 1 and 0 < found["errors"]["epe_cm"]["mean"] < 0.2
    assert_trajectory(range(0, 5, gap))


def assert_trajectory(frames):
    for index, (time_s, *values) in zip(frames, np.loadtxt("path.txt"), strict=True):
        pose = motion(values[:3], Rotation.from_quat(values[3:]).as_rotvec(degrees=True))
        assert time_s == pytest.approx(1305031102.175304 + index / 30, abs=1e-6)
        assert max(error(pose, np.linalg.inv(TRUTHS[index]))) < 0.4


def test_the_truth_never_reaches_the_estimate(cli, report, seq):
    assert "translation error: mean 0.0" in cli("align", "seq").out
    with_truth = report("seq")
    (seq / "groundtruth.txt").unlink()
    without = report("seq")
    assert without["errors"] is None
    assert without["pairs"] == [{k: v for k, v in pair.items() if k != "errors"} for pair in with_truth["pairs"]]


def test_a_frame_without_depth_fails_only_its_own_pairs(report):
    cv2.imwrite("seq/depth/2.png", np.zeros((120, 160), np.uint16))
    pairs = report("seq", "-o", "path.txt")["pairs"]
    assert [pair["converged"] for pair in pairs] == [True, False, False, True]
    assert "2.png is empty" in pairs[1]["doubt"]
    assert_trajectory([0, 1, 3, 4])


@pytest.mark.parametrize(
    "resave",
    [
        lambda text: "\ufeff" + text.replace("\n", "\r\n").replace("/", "\\"),
        lambda text: text.replace(".png", ".png checked").replace("\n", "\r").replace(" ", "\t"),
        lambda text: "\n" + text.replace(" ", ",").replace("\n", ",\n,,\n \n"),
        lambda text: '"' + text.strip().replace("# ", "").replace(" ", '";"').replace("\n", '"\n"') + '"',
    ],
)
def test_lists_read_the_same_however_they_were_saved(report, seq, resave):
    clean = report("seq", "--gap", "3")
    for path in seq.glob("*.txt"):
        path.write_bytes(resave(path.read_text()).encode())
    assert report("seq", "--gap", "3") == clean


def test_the_camera_option_stands_in_for_the_file(cli, report, seq):
    clean = report("seq", "--gap", "4")
    (seq / "camera.txt").unlink()
    assert report("seq", "--gap", "4", *CAMERA) == clean
    assert "has no camera.txt; give --camera" in cli("align", "seq").err


@pytest.mark.parametrize("inputs", [[*PAIR, *CAMERA, *SCALE], ["seq", "--gap", "3"], PAIR[::2]])
def test_each_form_draws_a_plot_and_keeps_an_earlier_one(cli, seq, inputs):
    assert cli("align", *inputs, "--plot", "plot.png").status == 0
    drawn = cv2.imread("plot.png")
    assert len(np.unique(drawn)) > 200
    assert "plot.png exists" in cli("align", *inputs, "--plot", "plot.png").err


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([*PAIR, *SCALE], "intrinsics are missing"),
        ([*PAIR, *CAMERA], "give --depth-scale"),
        ([*PAIR, *SCALE, "--camera", "1,2,3"], "four numbers"),
        ([*PAIR, *CAMERA, "--depth-scale", "1"], "implausible at a depth scale of 1"),
        ([*PAIR[:3], PAIR[2], *CAMERA, *SCALE], "2.png is 8-bit"),
        ([*PAIR[:3], "empty.png", *CAMERA, *SCALE], "empty.png is empty"),
        ([*PAIR[:3], "small.png", *CAMERA, *SCALE], "is 160x120 but small.png is 80x60"),
        ([*PAIR[:2], "small.png", "small.png", *CAMERA, *SCALE], "is 160x120 but small.png is 80x60"),
        ([*PAIR[:3], "seq/rgb.txt", *CAMERA, *SCALE], "neither an image nor a .npy"),
        ([*PAIR[:3], "pickle.npy", *CAMERA], "neither an image nor a .npy"),
        ([*PAIR[:3], "missing.png"], "missing.png does not exist"),
        (PAIR[:3], "give RGB DEPTH RGB DEPTH"),
        ([*PAIR[:2], *CAMERA], "--camera is for an RGB-D pair or a sequence"),
        (["seq/rgb"], "has no rgb.txt"),
        (["seq", "--gap", "5"], "5 frames, too few"),
        (["seq", "--gap", "0"], "at least 1"),
        (["seq", "--depth-scale", "1"], "implausible"),
        (["seq", "-o", "seq/groundtruth.txt", "--overwrite"], "is the input"),
        (["seq", "-o", "small.png"], "small.png exists"),
    ],
)
def test_bad_input_gets_one_line_that_names_the_cause(cli, seq, arguments, message):
    cv2.imwrite("empty.png", np.zeros((120, 160), np.uint16))
    cv2.imwrite("small.png", np.full((60, 80), 5000, np.uint16))
    np.save("pickle.npy", np.array([{}]))
    ended = cli("align", *arguments)
    assert (ended.status, ended.out, ended.err.count("\n")) == (1, "", 1)
    assert message in ended.err


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("rgb.txt", "1.0 rgb/0.png\nnoon rgb/1.png", "rgb.txt, line 2: expected a timestamp"),
        ("rgb.txt", "n/a rgb/0.png\n1.0 rgb/1.png", "rgb.txt, line 1: expected a timestamp"),
        ("rgb.txt", "# nothing", "lists nothing"),
        ("depth.txt", "5.0 depth/0.png", "no timestamp in"),
        ("camera.txt", "128,5 131,2 81,5 57,5 5000", "camera.txt, line 1: expected the numbers"),
        ("groundtruth.txt", "1 0 0 0 0 0 0 0", "line 1: qx qy qz qw is not a unit quaternion"),
    ],
)
def test_a_bad_list_is_named_with_its_line(cli, seq, name, text, message):
    (seq / name).write_text(text)
    assert message in cli("align", "seq").err


def test_the_default_method_imports_neither_torch_nor_numba(seq):
    script = "import sys, stabilize; stabilize.align_sequence('seq', gap=4)\n"
    script += "sys.exit(len({'torch', 'numba'} & {*sys.modules}))"
    subprocess.run([sys.executable, "-c", script], check=True)


def test_a_trajectory_is_reported_by_its_summary_alone(cli, seq):
    rows, summary = (cli("align", "seq", *options).out.splitlines() for options in ((), ("-o", "path.txt")))
    assert summary[0] == "4 pairs at gap 1, 4 converged" and "within 5 cm" in summary[-1]
    assert rows[5:] == summary and rows[0].startswith("first  second")


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize(
    "arguments",
    [
        ["seq", "--plot", "seq/rgb/1.png"],
        ["seq", "--plot", "seq/depth/4.png"],
        ["seq", "--plot", "link/rgb/1.png"],
        ["seq", "-o", "seq/depth/1.png"],
        ["seq", "-o", "seq/rgb.txt"],
        ["seq", "--mask", "seq/mask.txt", "--plot", "seq/mask/3.png"],
        ["seq", "--method", "learned", "--weights", "mine", "-o", "mine/aligner.safetensors"],
        [*PAIR, *CAMERA, *SCALE, "--plot", PAIR[3]],
        [*PAIR, *CAMERA, *SCALE, "--mask", "seq/mask/0.png", "--plot", "seq/mask/0.png"],
        [*PAIR[::2], "--plot", PAIR[0]],
    ],
)
def test_no_output_replaces_an_input(cli, seq, tmp_path, arguments):
    (tmp_path / "link").symlink_to(seq)
    (tmp_path / "mine").mkdir()
    shutil.copy(store.locate(None, "aligner"), "mine")
    before = contents(tmp_path)
    ended = cli("align", *arguments, "--overwrite")
    assert ended.status == 1 and "is the input" in ended.err and contents(tmp_path) == before


def test_outputs_may_lie_among_the_inputs(cli, seq):
    before = contents(seq)
    for _ in range(2):
        assert cli("align", "seq", "-o", "seq/path.txt", "--plot", "seq/rgb/plot.png", "--overwrite").status == 0
    assert before.items() < contents(seq).items()


def test_the_api_writes_no_trajectory_over_its_sequence(seq):
    with pytest.raises(OutputError, match="is the input"):
        align_sequence("seq", gap=4).write_trajectory("seq/groundtruth.txt", overwrite=True)
