"""What `run` says that it did."""

import json

import numpy as np
import pytest

import stabilize
from tests.clips import make_clip, probe
from tests.methods.filming import filmed, jitter, located, shake, still

SCENE = still()


def clip(folder, pictures):
    return make_clip(folder / "in.mkv", [np.dstack([picture] * 3) for picture in pictures])


def stretches(result):
    return [(one.reason, one.start_s, one.end_s) for one in result.trouble]


def test_the_shots_and_a_covered_lens_are_reported_with_their_times(tmp_path, cli):
    pictures = filmed(SCENE, shake(25)) + filmed(still(1), shake(35))
    pictures[40:45] = [np.full_like(pictures[0], 30)] * 5
    command = ["run", clip(tmp_path, pictures), "--overwrite", "--zoom", 1.25]
    found = json.loads(cli(*command, "--json").out)
    assert found["shots"] == [
        {"start_s": 0, "end_s": 1, "zoom": pytest.approx(1.25, abs=0.01), "lens_degrees": None, "readout": None},
        {"start_s": 1, "end_s": 2.4, "zoom": pytest.approx(1.25, abs=0.01), "lens_degrees": None, "readout": None},
    ]
    assert found["trouble"] == [{"start_s": 1.6, "end_s": 1.8, "reason": "lost track"}]
    _, summary, trouble = cli(*command).out.splitlines()
    assert summary == f"  about {found['shake_removed']:.0%} less shake, 64% of the view kept, 2 shots"
    assert trouble.startswith("  lost track at 0:01.6-0:01.8: ")


@pytest.mark.parametrize(("borders", "reasons"), [("crop", ["corrected less"]), ("black", [])])
def test_the_shake_that_is_said_to_go_does(tmp_path, borders, reasons):
    result = stabilize.run(clip(tmp_path, filmed(SCENE, shake(40, 2))), borders=borders, max_zoom=1.01)
    left = jitter(located([picture[..., 1] for picture in probe(result.output).rgb], SCENE)) / jitter(shake(40, 2))
    assert result.shake_removed == pytest.approx(1 - left, abs=0.08)
    assert [one.reason for one in result.trouble] == reasons


def test_a_steady_clip_is_said_to_be_left_and_black_frames_are_no_shots(tmp_path):
    pan = filmed(SCENE, np.outer(np.arange(30), [1, 0]))
    result = stabilize.run(clip(tmp_path, [0 * pan[0]] * 5 + pan + [0 * pan[0]] * 15))
    assert stretches(result) == [("lost track", 0, 0.2), ("no shake", 0.2, 1.4), ("lost track", 1.4, 2)]
    assert (result.shots, result.view_kept) == ((stabilize.Shot(0, 2, 1),), 1)
    assert result.shake_removed == pytest.approx(0, abs=0.01)


def test_a_lock_that_cannot_hold_says_so_in_the_times_of_the_input(tmp_path):
    pictures = filmed(still(width=800), np.outer(np.arange(60), [4, 0]) + shake(60, 1))
    result = stabilize.run(clip(tmp_path, pictures), path="lock", start=0.4)
    assert stretches(result) == [("lock let go", 0.4, 2.4)]
