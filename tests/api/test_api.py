"""The Python API, the saved motion, and the examples."""

import csv
import json
import subprocess
import sys

import numpy as np
import pytest

import stabilize
from tests.clips import make_clip, probe, shaken


def unsteadiness(pictures):
    return np.array(pictures, float)[:, 12:-12, 12:-12].std(axis=0).mean()


def test_every_public_name_loads_and_importing_loads_nothing_heavy():
    assert all(getattr(stabilize, name).__doc__ for name in stabilize.__all__)
    check = "import sys, stabilize; sys.exit('numpy' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", check], check=False).returncode == 0


def test_run_steadies_a_clip_reports_progress_and_prints_nothing(tmp_path, capfd):
    clip, calls = make_clip(tmp_path / "in.mp4", shaken(12, (128, 96), shake_px=1), sound=["aac"]), []
    result = stabilize.run(str(clip), path="lock", progress=lambda *call: calls.append(call))
    assert result.output == tmp_path / "in_stabilized.mp4"
    assert (result.frames, result.width, result.height, result.codec) == (12, 128, 96, "h264")
    assert unsteadiness(probe(result.output).rgb) < unsteadiness(probe(clip).rgb) / 5
    assert (12, 12) in [call[1:] for call in calls]
    assert capfd.readouterr() == ("", "")


def test_raising_from_progress_cancels_a_run(tmp_path):
    def cancel(task, done, total):
        if done == 3:
            raise LookupError

    clip = make_clip(tmp_path / "in.mp4")
    with pytest.raises(LookupError):
        stabilize.run(clip, progress=cancel, weights="none")
    assert list(tmp_path.iterdir()) == [clip]


@pytest.mark.parametrize("settings", [{"smoothing": 1}, {"method": "magic"}, {"crf": -1}, {"fields": "odd"}])
def test_bad_settings_raise_the_packages_error(tmp_path, settings):
    with pytest.raises(stabilize.OptionError, match=next(iter(settings))):
        stabilize.run(tmp_path / "in.mp4", **settings)


@pytest.mark.parametrize("given", [list, np.array, iter])
def test_arrays_are_steadied_however_they_come(given):
    pictures = shaken(10, (128, 96), shake_px=1)
    steady = list(stabilize.stabilize_arrays(given(pictures), path="lock", weights="none"))
    assert np.array(steady).shape == (10, 96, 128, 3)
    assert unsteadiness(steady) < unsteadiness(pictures) / 5


@pytest.mark.parametrize("channels", [0, [0], [0, 1, 2, 0]], ids=str)
def test_arrays_keep_their_shape_and_depth(channels):
    pictures = [picture[..., channels] * np.uint16(257) for picture in shaken(3)]
    steady = list(stabilize.stabilize_arrays(iter(pictures), weights="none"))
    assert [(picture.shape, picture.dtype) for picture in steady] == [(pictures[0].shape, np.uint16)] * 3
    assert np.mean(steady) == pytest.approx(np.mean(pictures), rel=0.03)


def test_a_reader_may_reuse_its_buffer():
    pictures, buffer = shaken(4), np.empty((48, 64, 3), np.uint8)
    reused = (np.add(picture, 0, out=buffer) for picture in pictures)
    steady, expected = (list(stabilize.stabilize_arrays(given, weights="none")) for given in (reused, pictures))
    assert np.array_equal(steady, expected)


def test_no_arrays_give_none():
    assert list(stabilize.stabilize_arrays([])) == []


@pytest.mark.parametrize(
    ("last", "words"),
    [(np.zeros((48, 64, 3)), "uint8 or uint16"), (np.zeros((9, 9, 3), np.uint8), "the first was"), ("a.png", "a str")],
)
def test_a_bad_array_is_named(last, words):
    with pytest.raises(stabilize.InputError, match=f"picture 2 .*{words}"):
        list(stabilize.stabilize_arrays(iter([*shaken(2), last]), weights="none"))


def test_saved_motion_is_the_true_motion_and_the_correction_undoes_it(tmp_path, cli):
    still, offsets = shaken(1, (160, 128))[0], np.array([(8, 8), (9, 7), (7, 8), (9, 9), (8, 7)])
    clip = make_clip(tmp_path / "in.mkv", [still[y : y + 96, x : x + 128].copy() for x, y in offsets])
    for name in ("m.json", "m.csv"):
        assert cli("run", clip, "--path", "lock", "--overwrite", "--save-motion", tmp_path / name).status == 0
    saved = json.loads((tmp_path / "m.json").read_text())
    assert (saved["format_version"], saved["width"], saved["height"]) == (1, 128, 96)
    frames, centre = saved["frames"], np.array([63.5, 47.5, 1])
    moved, sampled = (np.array([frame[key] for frame in frames]) @ centre for key in ("motion", "correction"))
    assert (moved[:, :2] / moved[:, 2:] - centre[:2])[1:] == pytest.approx(np.diff(offsets, axis=0), abs=0.2)
    assert np.ptp(sampled[:, :2] / sampled[:, 2:] + offsets, axis=0).max() < 0.5
    assert [frame["time_s"] for frame in frames] == pytest.approx(np.arange(5) / 25)
    assert min(frame["confidence"] for frame in frames[1:]) > 0.5
    with (tmp_path / "m.csv").open() as file:
        assert [float(row["motion_0_2"]) for row in csv.DictReader(file)] == [f["motion"][0][2] for f in frames]
