import csv
import json
import shutil
from pathlib import Path

import cv2
import numpy as np
import pytest

from stabilize import score
from tests.clips import make_clip
from tests.metrics.known import shake, shot

PATH = shake(16)
JITTER = 2 * np.linalg.norm(np.diff(PATH, 2, axis=0), axis=1).mean()
SHAKY = [shot(*point) for point in PATH]


def write(path, frames, **options):
    return make_clip(path, [np.dstack([frame] * 3) for frame in frames], **options)


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    folder = tmp_path_factory.mktemp("data")
    for name, zoom in {"walk/a": 1.25, "walk/b": 1, "run/a": 1.6}.items():
        seed = len(list(folder.glob("raw/*/*")))
        write(folder / f"raw/{name}.mov", [shot(*point, seed=seed) for point in PATH])
        write(folder / f"done/{name}_stabilized.mp4", [shot(linear=np.eye(2) * zoom, seed=seed)] * len(PATH))
    return folder


@pytest.fixture
def here(data, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(data, tmp_path / "data"))


def test_one_video_gives_one_object_and_several_a_list(cli, here):
    one = json.loads(cli("score", "raw/walk/a.mov", "--json").out)
    assert one["jitter"] == pytest.approx(JITTER, rel=0.01)
    assert one["stability"] == min(one["stability_translation"], one["stability_rotation"])
    assert one["cropping"] is None
    ended = cli("score", "raw/walk/a.mov", "done/walk/a_stabilized.mp4", "--reference", "raw/walk/a.mov", "--json")
    assert [row["cropping"] for row in json.loads(ended.out)] == pytest.approx([1, 0.8], abs=0.003)


def test_the_table_says_which_way_is_better_and_keeps_names_as_text(cli, here):
    name = Path("raw/walk/a.mov").rename("[red]a\x1b[2J.mov")
    verdict, _, _, head, _, jitter, *rest = cli("score", name).out.splitlines()
    assert (verdict, head.strip()) == (r"[red]a\x1b[2J.mov: very shaky", r"[red]a\x1b[2J.mov")
    assert float(jitter.split()[2]) == pytest.approx(JITTER, rel=0.01)
    (stability,) = (line for line in rest if line.startswith("stability"))
    assert jitter.endswith("lower is better") and stability.endswith("higher is better")
    assert "ignores how large the motion is" in " ".join(rest)


def test_a_verdict_and_the_worst_second_lead_every_form_of_output(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    path = shake(50)
    before = write(Path("in.mp4"), [shot(*point) for point in path])
    left = path * np.where(np.arange(50) < 25, 0.1, 0.4)[:, None]
    after = write(Path("out\N{IDEOGRAPHIC SPACE}1.mp4"), [shot(*point, linear=np.eye(2) * 1.25) for point in left])
    report = json.loads(cli("score", after, "--reference", before, "--json").out)
    gone = 1 - np.divide(*(np.linalg.norm(np.diff(one, 2, axis=0), axis=1).mean() for one in (left, path)))
    percent, words = report["verdict"].split("%", 1)
    assert (int(percent), words) == (pytest.approx(100 * gone, abs=1), " less shake, 20% cropped")
    assert (report["worst_second_frame"], report["worst_second_start_s"]) == (25, pytest.approx(1))
    assert cli("score", after, "--reference", before).out.splitlines()[:2] == [
        f"{after}: {report['verdict']}",
        f"  worst second: from 1.00 s (frame 25), with {report['worst_second_jitter']:.2f} px of jitter",
    ]
    (row,) = csv.DictReader(cli("score", after, "--reference", before, "--csv").out.splitlines())
    assert (row["name"], row["verdict"], row["worst_second_frame"]) == (str(after), report["verdict"], "25")
    assert list(row)[:4] == ["name", "kind", "jitter", "stability"]
    assert f"{after}: {percent}% less shake than in.mp4\n" in cli("score", before, after).out


def test_folders_pair_by_name_and_give_each_subfolders_means(cli, here):
    report = json.loads(cli("score", "done", "--reference", "raw", "--json").out)
    assert [clip["reference"] for clip in report["clips"]] == ["raw/run/a.mov", "raw/walk/a.mov", "raw/walk/b.mov"]
    means = {one["folder"]: one["cropping"] for one in (*report["subfolders"], report)}
    assert means == pytest.approx({"done/run": 0.625, "done/walk": 0.9, "done": 2.425 / 3}, abs=0.003)
    rows = list(csv.DictReader(cli("score", "done", "--reference", "raw", "--csv").out.splitlines()))
    assert {row["name"]: float(row["cropping"]) for row in rows if row["kind"] == "mean"} == means
    assert "done/walk (mean of 2): steady" in cli("score", "done").out
    assert report["subfolders"][1]["verdict"] == "99% less shake, 10% cropped"


def test_a_bad_or_unpaired_clip_is_named_and_left_out_of_the_means(cli, here):
    Path("done/run/a_stabilized.mp4").write_text("not a video")
    Path("raw/walk/b.mov").unlink()
    ended = cli("score", "done", "--reference", "raw", "--json")
    report = json.loads(ended.out)
    assert (ended.status, report["scored"], round(report["cropping"], 2)) == (1, 1, 0.8)
    assert "a_stabilized.mp4 is not a video" in ended.err and "b_stabilized.mp4 has no reference" in ended.err


def test_the_plot_has_both_paths_and_is_not_overwritten(cli, here):
    arguments = ("score", "done/walk/a_stabilized.mp4", "--reference", "raw/walk/a.mov", "--plot", "paths.png")
    assert cli(*arguments).status == 0
    top = cv2.imread("paths.png", cv2.IMREAD_COLOR_RGB)[40:250].astype(int)
    shaky, still = (np.abs(top - colour).max(axis=2) < 60 for colour in ((31, 119, 180), (255, 127, 14)))
    assert shaky.any(axis=1).sum() > 150 and 0 < still.any(axis=1).sum() < 6
    assert "paths.png exists" in cli(*arguments).err


@pytest.mark.parametrize(
    "inputs", [["frames"], ["."], ["a.mp4", "--reference", "frames"], ["a.mp4", "--reference", "link"], ["link"]]
)
def test_the_plot_never_replaces_a_frame(cli, tmp_path, monkeypatch, inputs):
    monkeypatch.chdir(tmp_path)
    Path("frames").mkdir()
    Path("link").symlink_to("frames")
    for number, frame in enumerate(SHAKY[:3], 1):
        cv2.imwrite(f"frames/{number:03}.png", frame)
    if "a.mp4" in inputs:
        write(Path("a.mp4"), SHAKY[:3])
    ended = cli("score", *inputs, "--plot", "frames/002.png", "--overwrite")
    assert (ended.status, ended.out, "is the input" in ended.err) == (1, "", True)
    np.testing.assert_array_equal(cv2.imread("frames/002.png", cv2.IMREAD_GRAYSCALE), SHAKY[1])
    Path("frames/paths.png").touch()  # It has no number, so it is no frame.
    assert cli("score", *inputs, "--plot", "frames/paths.png", "--overwrite").status == 0


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["gone.mp4"], "cannot read gone.mp4"),
        (["done", "--json", "--csv"], "not both"),
        (["done", "--plot", "paths.txt"], "must end in .png"),
        (["done/run/a_stabilized.mp4", "--reference", "raw"], "more than one reference"),
    ],
)
def test_bad_requests_fail_in_one_line(cli, here, arguments, message):
    ended = cli("score", *arguments)
    assert (ended.status, ended.out, ended.err.count("\n")) == (1, "", 1)
    assert message in ended.err


def test_a_reference_is_compared_as_players_show_it(tmp_path):
    turned = [np.rot90(frame, -1) for frame in SHAKY]
    options = {"codec": "ffv1", "pix_fmt": "yuv444p10le", "setup": lambda stream: stream.set_display_rotation(90)}
    scores = score(write(tmp_path / "a.mkv", SHAKY, codec="ffv1"), write(tmp_path / "b.mkv", turned, **options))
    assert (scores.cropping, scores.distortion, scores.sharpness) == pytest.approx((1, 1, 1), abs=0.03)


def test_a_video_with_frames_left_out_is_paired_by_time(tmp_path):
    scenes = [shot(seed=index // 2) for index in range(8)]
    half = write(tmp_path / "half.mp4", scenes[::2], times_ms=[0, 80, 160, 240])
    scores = score(half, write(tmp_path / "all.mp4", scenes))
    assert (scores.unmatched_frames, scores.unmatched_reference_frames) == ((1, 2, 3), ())


def test_shake_is_not_compared_with_a_reference_of_a_lower_rate(tmp_path):
    half = write(tmp_path / "half.mp4", SHAKY[::2], times_ms=range(0, 640, 80))
    scores = score(write(tmp_path / "all.mp4", SHAKY), half)
    assert (scores.reference_jitter, scores.verdict) == (None, "very shaky, not cropped")
    assert any("lower frame rate" in note for note in scores.notes)
