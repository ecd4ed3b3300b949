"""Where outputs go, and that none takes the place of an input or of another's file."""

import json
from pathlib import Path, PureWindowsPath

import pytest

import stabilize
from stabilize.api.naming import shortened
from stabilize.video.clips import write_rgb
from tests.clips import make_clip, numbered, probe


@pytest.fixture(autouse=True)
def clip(tmp_path, monkeypatch, unmoved):
    monkeypatch.chdir(tmp_path)
    return make_clip(Path("card/one.mp4"), numbered(3))


def make_frames(folder, count=3):
    Path(folder).mkdir(parents=True, exist_ok=True)
    write_rgb(folder, numbered(count), fps=30, overwrite=True)


def files(folder="."):
    return {str(path.relative_to(folder)): path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def pngs(folder, count=3):
    return {str(Path(folder, f"{number + 1:06d}.png")) for number in range(count)}


@pytest.mark.parametrize("folder", ["done", "new/done", "cut.v2", "done.mp4"])
def test_a_trailing_slash_means_a_folder_for_the_video(clip, cli, folder):
    assert cli("run", clip, "-o", f"cli/{folder}/").status == 0
    assert stabilize.run(clip, f"api/{folder}/").output == Path("api", folder, "one.mp4")
    assert [outcome.error for outcome in stabilize.run_many([clip], f"many/{folder}/")] == [None]
    assert cli("run", "card", "-o", f"batch/{folder}/").status == 0
    for root in ("cli", "api", "many", "batch"):
        assert list(files(root)) == [f"{folder}/one.mp4"]
        assert probe(Path(root, folder, "one.mp4")).numbers == [0, 1, 2]


@pytest.mark.parametrize(
    ("line", "folder"),
    [
        ("card/one.mp4 -o out", "out"),
        ("card/one.mp4 -o out/ --codec png", "out"),
        ("card/one.mp4 -o cut.v2/ --codec png", "cut.v2"),
        ("take.v1 -o out/", "out"),
        ("take.v1 -o cut.v2/", "cut.v2"),
    ],
)
def test_images_are_still_written_where_they_are_meant(cli, line, folder):
    make_frames("take.v1")
    assert cli("run", *line.split()).status == 0
    assert files(folder).keys() == pngs("")


def test_a_batch_keeps_a_folder_of_images_whose_name_has_a_dot(cli):
    make_frames("take.v1")
    assert cli("run", "take.v1", "card", "-o", "done").status == 0
    assert files("done").keys() == {"one.mp4", *pngs("take.v1")}


@pytest.mark.parametrize(
    "line", ["card -o -", "card - -o done", "card --save-motion -", "card/one.mp4 --save-motion -"]
)
def test_a_dash_where_no_pipe_can_serve_gets_one_line_and_makes_nothing(cli, line):
    ended = cli("run", *line.split())
    assert (ended.status, ended.err.count("\n"), "pipe" in ended.err) == (1, 1, True)
    assert list(Path().iterdir()) == [Path("card")]


def test_a_path_to_a_dash_is_no_pipe(clip, cli):
    assert cli("run", clip, "-o", "./-").status == 0
    assert files("-").keys() == pngs("")
    assert cli("run", "./-", "-o", "back.mp4").status == 0


@pytest.mark.parametrize(
    ("paths", "names"),
    [
        ([r"E:\DCIM\a.mp4", r"F:\DCIM\a.mp4"], ["E/DCIM/a.mp4", "F/DCIM/a.mp4"]),
        ([r"E:\a.mp4", r"\\nas\video\a.mp4"], ["E/a.mp4", "nas_video/a.mp4"]),
        ([r"E:\DCIM\1\a.mp4", r"e:\dcim\2\a.mp4"], ["1/a.mp4", "2/a.mp4"]),
        ([r"E:\DCIM\a.mp4"], ["a.mp4"]),
    ],
)
def test_paths_are_told_apart_even_on_two_drives(paths, names):
    assert shortened([PureWindowsPath(path) for path in paths]) == [Path(name) for name in names]


@pytest.mark.parametrize(
    "line",
    [
        "card/one.mp4 card/one_stabilized.mp4",
        "frames frames_stabilized",
        "frames picks -o old",  # whose frames are links into old/frames
        "card linked -o old",  # whose video is a link to old/one.mp4
        "card/one.mp4 m/one.mp4.json -o done --save-motion m",
    ],
)
def test_a_batch_replaces_none_of_its_inputs(cli, line):
    for name in ("card/one_stabilized.mp4", "old/one.mp4", "m/video.mp4"):
        make_clip(Path(name))
    Path("m/video.mp4").rename("m/one.mp4.json")
    for folder in ("frames", "frames_stabilized", "old/frames"):
        make_frames(folder, len(folder))
    for link, target in {"picks/7.png": "old/frames/000001.png", "linked/other.mp4": "old/one.mp4"}.items():
        Path(link).parent.mkdir()
        Path(link).symlink_to(Path(target).absolute())
    before = files()
    ended = cli("run", *line.split(), "--overwrite")
    assert (ended.status, ended.err.count("\n"), "an input" in ended.err) == (1, 1, True)
    assert files() == before


def test_earlier_outputs_are_no_inputs_however_they_were_named(cli):
    make_clip(Path("card/one.h264"), numbered(3))
    make_clip(Path("card/one.mkv"), numbered(3))
    assert cli("run", "card").err == "3 stabilized, 0 skipped, 0 failed\n"
    assert cli("run", "card", "--overwrite").err == "3 stabilized, 0 skipped, 0 failed\n"
    assert cli("run", *Path("card").iterdir()).err.endswith("0 stabilized, 3 skipped, 0 failed\n")


def test_a_batch_replaces_motion_files_but_no_sidecar_of_the_same_name(cli):
    line = ("run", "card", "-o", "done", "--save-motion", "card", "--overwrite")
    assert cli(*line).status == cli(*line).status == 0
    Path("card/one.mp4.json").write_text(json.dumps({"title": "From the photo library"}))
    before = files()
    ended = cli(*line)
    assert (ended.status, ended.err.count("\n"), "card/one.mp4.json" in ended.err) == (1, 1, True)
    assert files() == before


def test_a_folder_in_the_place_of_a_batchs_video_fails_that_clip(cli):
    make_clip(Path("done/one.mp4/one.mp4"))
    before = files()
    assert cli("run", "card", "-o", "done", "--overwrite").status == 1
    assert files() == before


@pytest.mark.parametrize("jobs", [1, 2])
def test_a_sequence_does_not_share_its_output_with_the_clips_below_it(cli, jobs):
    make_frames("shots/a")
    make_frames("shots/a/b", 4)
    assert cli("run", "shots", "-o", "done", "--jobs", jobs).err == "2 stabilized, 0 skipped, 0 failed\n"
    assert files("done").keys() == pngs("a_frames") | pngs("a/b", 4)
