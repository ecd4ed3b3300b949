"""`stabilize dgp`: the pair folder, resuming, and what becomes of bad clips."""

import json
import shutil

import cv2
import numpy as np
import pytest

from stabilize.api.pairs import make_pairs
from stabilize.methods.dgp import pair_folder
from stabilize.video import read_rgb
from tests.clips import make_clip, shaken

SIZE = (160, 96)
QUICK = ("--k", 2, "--m", 2)


@pytest.fixture
def raw(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    make_clip(tmp_path / "raw/walk.mp4", shaken(12, SIZE))
    return tmp_path / "raw"


def listed(folder):
    return {pair.name: pair for pair in pair_folder.read(folder)}


def test_videos_and_frame_folders_become_scored_lossless_twins(cli, raw, tmp_path):
    (raw / "day 2/frames").mkdir(parents=True)
    pictures = shaken(6, SIZE, seed=1) + shaken(6, SIZE, seed=2)
    for number, picture in enumerate(pictures):
        cv2.imwrite(str(raw / f"day 2/frames/{number}.png"), picture[..., ::-1])

    ended = cli("dgp", "raw", "--jobs", 2, *QUICK)

    assert ended.status == 0, ended.err
    folder = tmp_path / "pairs"
    assert json.loads((folder / "manifest.json").read_text())["version"] == 1
    walk, frames = listed(folder)["walk"], listed(folder)["day 2_frames"]
    assert (walk.frames, walk.width, walk.height, walk.usable) == (12, *SIZE, True)
    assert (walk.settings["k"], walk.settings["m"], walk.cuts, frames.cuts) == (2, 2, [], [6])
    assert walk.scores["jitter"] < walk.scores["input_jitter"] / 7
    assert np.array_equal(list(read_rgb(frames.path(folder, "unstable"))), pictures)
    assert len(list(read_rgb(walk.path(folder, "stable")))) == 12


def test_a_bad_file_stops_nothing_and_a_bad_pair_is_marked(cli, raw, tmp_path):
    (raw / "broken.mp4").write_bytes(b"not a video")
    make_clip(raw / "black.mp4", [np.zeros((96, 160, 3), np.uint8)] * 8)
    make_clip(raw / "short.mp4", shaken(2, SIZE))

    ended = cli("dgp", "raw", "--json", *QUICK)

    statuses = {row["input"]: row["status"] for row in json.loads(ended.out)}
    assert statuses == {
        "black.mp4": "marked bad",
        "broken.mp4": "failed",
        "short.mp4": "marked bad",
        "walk.mp4": "made",
    }
    assert ended.status == 1 and "broken.mp4" in ended.err
    assert "fewer than 5 frames" in listed(tmp_path / "pairs")["short"].problem
    assert [pair.name for pair in pair_folder.usable(tmp_path / "pairs")] == ["walk"]


def test_an_interrupted_run_resumes_without_redoing_clips(cli, raw, tmp_path):
    make_clip(raw / "zoo.mp4", shaken(6, SIZE, seed=3))
    outcomes = make_pairs(raw, k=2, m=2)
    assert next(outcomes).result.name == "walk"
    outcomes.close()
    shutil.rmtree(tmp_path / "pairs/zoo", ignore_errors=True)
    (tmp_path / "pairs/manifest.json").unlink()  # as if killed between finishing a pair and listing it
    made = (tmp_path / "pairs/walk/stable.mkv").stat().st_mtime_ns

    ended = cli("dgp", "raw", *QUICK)

    assert "1 skipped" in ended.err and ended.status == 0
    assert (tmp_path / "pairs/walk/stable.mkv").stat().st_mtime_ns == made
    assert sorted(path.name for path in (tmp_path / "pairs").iterdir()) == ["manifest.json", "walk", "zoo"]
    assert set(listed(tmp_path / "pairs")) == {"walk", "zoo"}


def test_nothing_is_replaced_unasked(cli, raw, tmp_path):
    cli("dgp", ".", "--k", 1, "--m", 1)
    first = (tmp_path / "pairs/raw_walk/stable.mkv").read_bytes()
    assert "another m" in cli("dgp", ".", "--k", 1, "--m", 2).err

    make_clip(raw / "walk.mp4", shaken(6, SIZE, seed=4))  # the camera has reused the name
    cli("dgp", ".", "--k", 1, "--m", 1)
    assert set(listed(tmp_path / "pairs")) == {"raw_walk", "raw_walk-2"}
    assert (tmp_path / "pairs/raw_walk/stable.mkv").read_bytes() == first

    mine = [tmp_path / "pairs/raw_walk-2" / name for name in ("notes.txt", ".hidden")]
    for path in mine:
        path.write_text("mine")
    assert cli("dgp", ".", "--k", 1, "--m", 2, "--overwrite").status == 0
    assert listed(tmp_path / "pairs")["raw_walk-2"].settings["m"] == 2
    assert [path.read_text() for path in mine] == ["mine", "mine"]


def test_a_clip_is_never_replaced_by_its_own_pair(cli, raw, tmp_path):
    make_clip(raw / "stable.mkv", shaken(6, SIZE))
    cli("dgp", "raw/stable.mkv", *QUICK)
    twin = tmp_path / "pairs/stable/stable.mkv"
    before = twin.read_bytes()
    ended = cli("dgp", twin, *QUICK, "--overwrite")
    assert ended.status == 1 and "is the input" in ended.err and twin.read_bytes() == before


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["nowhere"], "does not exist"),
        (["empty"], "holds no videos"),
        (["raw", "-o", "raw"], "another folder"),
        (["raw", "-o", "raw/walk.mp4"], "not a folder"),
        (["raw", "--k", 0], "k is 0"),
        (["raw", "--k", 32, "--m", 32], "k times m"),
        (["raw", "--weights", "none"], "two networks"),
        (["raw", "--weights", "empty"], "holds no stabilizer"),
        (["raw", "-o", "newer"], "format version 2"),
    ],
)
def test_what_cannot_work_gets_one_line(cli, raw, tmp_path, arguments, message):
    (tmp_path / "empty").mkdir()
    (tmp_path / "newer").mkdir()
    (tmp_path / "newer/manifest.json").write_text(json.dumps({"format": pair_folder.FORMAT, "version": 2, "pairs": []}))
    ended = cli("dgp", *arguments)
    assert ended.status == 1 and message in ended.err and ended.err.count("\n") == 1
    assert not (tmp_path / "pairs").exists()
