"""A camera's chapter files in a batch."""

import json
from pathlib import Path

import numpy as np
import pytest

import stabilize
from stabilize.api.chapters import series
from tests.clips import make_clip, probe
from tests.methods.filming import filmed, located, shake, still

SCENE = still()
PATH = shake(40, 1.5) + 12 * np.sin(np.arange(40) / 3)[:, None]
SETTINGS = {"weights": "none", "codec": "ffv1"}


def card(folder, names=("GX010042.mkv", "GX020042.mkv"), scenes=(SCENE, SCENE)):
    folder.mkdir()
    for name, scene, path in zip(names, scenes, (PATH[:24], PATH[24:]), strict=True):
        make_clip(folder / name, [np.dstack([picture] * 3) for picture in filmed(scene, path)], sound=["aac"])
    return folder


def pictures(*paths):
    return np.array([picture[..., 1] for path in paths for picture in probe(path).rgb])


def jump_px(folder):
    return np.abs(np.diff(located(pictures(*sorted(folder.iterdir()))[20:28], SCENE), 2, axis=0)).max()


@pytest.mark.parametrize(
    ("names", "runs"),
    [
        ("GX020042.MP4 GX010043.MP4 GX010042.MP4", "GX010042.MP4+GX020042.MP4 GX010043.MP4"),
        ("GP010007.MP4 GOPR0007.MP4 GOPR0008.MP4", "GOPR0007.MP4+GP010007.MP4 GOPR0008.MP4"),
        ("DJI_0009.MOV DJI_0010.MOV DJI_0012.MOV", "DJI_0009.MOV+DJI_0010.MOV DJI_0012.MOV"),
        ("DJI_20240101120000_0001_D.MP4 DJI_20240101120400_0002_D.MP4", "+"),
        ("a/GX010042.MP4 b/GX020042.MP4 take1.mp4 take2.mp4", None),
    ],
)
def test_chapters_are_known_by_their_names(names, runs):
    found = {"+".join(path.as_posix() for path in run) for run in series([Path(name) for name in names.split()])}
    assert found == set((names.replace(" ", "+") if runs == "+" else runs or names).split())


@pytest.mark.parametrize("path", ["smooth", "lock"])
def test_the_join_does_not_jump(tmp_path, path):
    for name, files in (("chapters", ("GX010042.mkv", "GX020042.mkv")), ("takes", ("a.mkv", "b.mkv"))):
        outcomes = list(
            stabilize.run_many([card(tmp_path / name, files)], tmp_path / f"{name}-out", path=path, **SETTINGS)
        )
        assert [(outcome.job.input.name, outcome.result.frames) for outcome in outcomes] == list(
            zip(files, (24, 16), strict=True)
        )
    assert jump_px(tmp_path / "chapters-out") < 0.2
    assert jump_px(tmp_path / "takes-out") > 2


def test_each_chapter_keeps_its_own_clock_and_a_batch_resumes_with_the_same_picture(tmp_path):
    folder, second = card(tmp_path / "card"), tmp_path / "out/GX020042.mkv"
    settings = SETTINGS | {"save_motion": tmp_path / "motion", "analysis": tmp_path / "kept"}
    *_, last = stabilize.run_many([folder], second.parent, **settings)
    saved = tmp_path / "motion/GX020042.mkv.json"
    frames, own = json.loads(saved.read_text())["frames"], probe(folder / second.name)
    assert [frame["frame"] for frame in frames] == list(range(16))
    assert frames[0]["time_s"] == pytest.approx(own.times[0], abs=0.002)
    assert last.result.shots[0].start_s < 0.1
    assert probe(second).times == pytest.approx(own.times, abs=0.002)
    whole = pictures(second)
    second.unlink(), saved.unlink()
    assert [bool(outcome.result) for outcome in stabilize.run_many([folder], second.parent, **settings)] == [0, 1]
    assert np.array_equal(pictures(second), whole)


def test_files_whose_pictures_do_not_join_are_stabilized_alone(tmp_path):
    folder = card(tmp_path / "card", ("DJI_0001.mkv", "DJI_0002.mkv"), (SCENE, still(1)))
    list(stabilize.run_many([folder], tmp_path / "out", analysis=tmp_path / "kept", **SETTINGS))
    assert sorted(path.name for path in (tmp_path / "kept").iterdir()) == [
        "DJI_0001.mkv.analysis",
        "DJI_0002.mkv.analysis",
    ]


def test_a_chapter_that_cannot_be_written_fails_alone(tmp_path):
    (tmp_path / "out/GX010042.mkv").mkdir(parents=True)
    first, second = stabilize.run_many([card(tmp_path / "card")], tmp_path / "out", **SETTINGS)
    assert "is a folder" in first.error
    assert second.result.frames == 16
