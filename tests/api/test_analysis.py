"""The analysis file, and the three steps that the API offers around it."""

import gc
import json
import shutil
from zipfile import ZipFile

import numpy as np
import pytest

import stabilize
from tests.clips import make_clip, probe, shaken

PICTURES = shaken(14, (128, 96), shake_px=2)
LOSSLESS = {"codec": "ffv1"}


@pytest.fixture(scope="module")
def measured(tmp_path_factory):
    folder = tmp_path_factory.mktemp("measured")
    clip = make_clip(folder / "in.mkv", PICTURES)
    stabilize.run(clip, folder / "first.mkv", analysis=folder / "in.analysis", **LOSSLESS)
    return clip, folder / "in.analysis"


def pictures(path):
    return np.array(probe(path).rgb)


def rewritten(source, target, member, change):
    with ZipFile(source) as old, ZipFile(target, "w") as new:
        for name in old.namelist():
            new.writestr(name, change(old.read(name)) if name == member else old.read(name))


@pytest.mark.parametrize(
    "settings",
    [{}, {"smooth": 0.1}, {"path": "lock"}, {"path": "cinema"}, {"borders": "crop"}, {"zoom": 1.1, "size": "48p"}],
    ids=str,
)
def test_an_analysis_gives_the_picture_of_a_fresh_run_and_nothing_is_measured(
    measured, tmp_path, monkeypatch, settings
):
    clip, analysis = measured
    fresh = stabilize.run(clip, tmp_path / "fresh.mkv", **settings, **LOSSLESS)
    monkeypatch.delattr("stabilize.methods.guided.measure")
    again = stabilize.run(clip, tmp_path / "again.mkv", analysis=analysis, **settings, **LOSSLESS)
    assert np.array_equal(pictures(again.output), pictures(fresh.output))
    assert (again.shake_removed, again.shots) == (fresh.shake_removed, fresh.shots)
    assert np.array_equal(pictures(again.output), pictures(clip.with_name("first.mkv"))) == (not settings)


@pytest.mark.parametrize("settings", [{"method": "blind"}, {"follow": "30,20,50,40"}, {"ignore": "0,0,40,40"}], ids=str)
def test_what_changes_the_measuring_needs_an_analysis_of_its_own(measured, tmp_path, settings):
    clip, analysis = measured
    with pytest.raises(stabilize.OptionError, match=f"measured with another --{next(iter(settings))}"):
        stabilize.run(clip, tmp_path / "out.mkv", analysis=analysis, **settings)
    stabilize.run(clip, tmp_path / "fresh.mkv", **settings, **LOSSLESS)
    stabilize.run(clip, tmp_path / "kept.mkv", analysis=tmp_path / "own", **settings, **LOSSLESS)
    assert np.array_equal(pictures(tmp_path / "kept.mkv"), pictures(tmp_path / "fresh.mkv"))


@pytest.mark.parametrize(
    "other",
    [shaken(14, (128, 96), seed=1), shaken(14), PICTURES[:-1], PICTURES + PICTURES[:1], PICTURES[:-1] + PICTURES[:1]],
    ids=["scene", "size", "shorter", "longer", "last frame"],
)
def test_an_analysis_is_refused_for_another_clip(measured, tmp_path, cli, other):
    clip = make_clip(tmp_path / "other.mkv", other)
    ended = cli("run", clip, "--analysis", measured[1])
    assert (ended.status, ended.err.count("\n")) == (1, 1)
    assert "the analysis of another clip" in ended.err
    assert list(tmp_path.iterdir()) == [clip]


def test_an_analysis_serves_a_renamed_clip_but_not_a_part_of_it(measured, tmp_path):
    clip = shutil.copy(measured[0], tmp_path / "renamed.mkv")
    assert stabilize.run(clip, analysis=measured[1]).frames == len(PICTURES)
    with pytest.raises(stabilize.InputError, match="another part"):
        stabilize.run(clip, tmp_path / "part.mkv", analysis=measured[1], start=0.2)


@pytest.mark.parametrize(
    ("member", "change", "words"),
    [
        (None, lambda data: b"", "damaged"),
        (None, lambda data: data[: len(data) // 2], "damaged"),
        (None, lambda data: data[:3000] + bytes([data[3000] ^ 1]) + data[3001:], "damaged"),
        ("motions", lambda data: data[:-9], "damaged"),
        ("motions", lambda data: b"\xff" * len(data), "damaged"),
        ("checksums", lambda data: data[4:], "damaged"),
        ("header.json", lambda data: b"[]", "damaged"),
        ("header.json", lambda data: json.dumps(json.loads(data) | {"fps": 0}), "damaged"),
        ("header.json", lambda data: json.dumps(json.loads(data) | {"picture": [0, 0, 0, 0]}), "damaged"),
        ("header.json", lambda data: json.dumps({"format_version": 99}), "version 99: upgrade"),
    ],
)
def test_a_damaged_or_newer_analysis_is_refused_and_left_as_it_is(measured, tmp_path, member, change, words):
    (clip, analysis), bad = measured, tmp_path / "bad"
    if member:
        rewritten(analysis, bad, member, change)
    else:
        bad.write_bytes(change(analysis.read_bytes()))
    before = bad.read_bytes()
    with pytest.raises(stabilize.InputError, match=words):
        stabilize.run(clip, tmp_path / "out.mkv", analysis=bad, overwrite=True)
    assert (list(tmp_path.iterdir()), bad.read_bytes()) == ([bad], before)


def test_a_batch_keeps_an_analysis_for_each_clip(tmp_path, cli, monkeypatch):
    for seed, name in enumerate(["a/x.mkv", "b/x.mkv"]):
        (tmp_path / "card" / name).parent.mkdir(parents=True)
        make_clip(tmp_path / "card" / name, shaken(6, (128, 96), seed))
    command = ["run", tmp_path / "card", "--analysis", tmp_path / "kept", "--codec", "ffv1", "-o"]
    assert cli(*command, tmp_path / "one").status == 0
    assert (tmp_path / "kept/b/x.mkv.analysis").is_file()
    monkeypatch.delattr("stabilize.methods.guided.measure")
    assert cli(*command, tmp_path / "two").status == 0
    assert np.array_equal(pictures(tmp_path / "one/b/x.mkv"), pictures(tmp_path / "two/b/x.mkv"))


@pytest.mark.parametrize("settings", [{"path": "lock"}, {"path": "lock", "follow": "30,20,50,40"}], ids=str)
def test_the_three_steps_give_what_run_does(measured, tmp_path, settings):
    clip, _ = measured
    stabilize.run(clip, tmp_path / "run.mkv", save_motion=tmp_path / "motion.json", **settings, **LOSSLESS)
    assert stabilize.measure(clip, tmp_path / "kept", **settings).frames == len(PICTURES)
    plan = stabilize.plan(tmp_path / "kept", **settings)
    assert list(plan) == json.loads((tmp_path / "motion.json").read_text())["frames"]
    result = stabilize.render_clip(clip, plan, tmp_path / "steps.mkv", **LOSSLESS)
    assert np.array_equal(pictures(result.output), pictures(tmp_path / "run.mkv"))


@pytest.mark.parametrize("given", [list, iter])
def test_the_three_steps_give_what_stabilize_arrays_does(given):
    analysis = stabilize.measure_arrays(given(PICTURES), fps=24)
    for settings in ({"smooth": 0.1}, {"borders": "crop"}):
        steady = stabilize.render_arrays(given(PICTURES), stabilize.plan(analysis, **settings))
        assert np.array_equal(list(steady), list(stabilize.stabilize_arrays(PICTURES, fps=24, **settings)))
    for other in (PICTURES[::-1], []):
        with pytest.raises(stabilize.InputError, match="another clip"):
            list(stabilize.render_arrays(given(other), stabilize.plan(analysis)))


def test_an_analysis_without_a_name_is_removed_with_its_object():
    analysis = stabilize.measure_arrays(PICTURES[:3])
    path = analysis.path
    assert path.is_file()
    del analysis
    gc.collect()
    assert not path.parent.exists()


def test_the_steps_refuse_what_belongs_to_another_and_replace_nothing(measured):
    clip, analysis = measured
    with pytest.raises(stabilize.OptionError, match="unknown setting 'crf'"):
        stabilize.plan(analysis, crf=20)
    with pytest.raises(stabilize.OptionError, match="unknown setting 'smooth'"):
        stabilize.render_clip(clip, stabilize.plan(analysis), smooth=1)
    with pytest.raises(stabilize.OptionError, match="measured with another --follow"):
        stabilize.plan(analysis, follow="1,1,20,20")
    for taken in (analysis, clip):
        with pytest.raises(stabilize.OutputError):
            stabilize.measure(clip, taken, overwrite=taken == clip)
    with pytest.raises(stabilize.InputError, match="no pictures"):
        stabilize.measure_arrays([])
