"""The scripts in `examples/` do what they say."""

import re
import runpy
import sys
from pathlib import Path

import cv2
import pytest

from tests.clips import make_clip, probe, shaken

EXAMPLES = Path(__file__).parents[1] / "examples"


@pytest.fixture
def example(monkeypatch, capsys, tmp_path):
    """Run a script in the test's folder, and return the numbers that it printed."""

    def run(name, *arguments):
        monkeypatch.setattr(sys, "argv", [name, *arguments])
        runpy.run_path(str(EXAMPLES / name), run_name="__main__")
        return [float(number) for number in re.findall(r"(?<= )-?\d+\.?\d*", capsys.readouterr().out)]

    monkeypatch.chdir(tmp_path)
    return run


def test_stabilize_and_score(example):
    make_clip(Path("in.mp4"), shaken(12, (256, 144), shake_px=2))
    before, after, view = example("stabilize_and_score.py", "in.mp4", "out.mp4")
    assert after < before / 5
    assert view > 0.9


def test_long_exposure(example):
    pictures = probe(make_clip(Path("in.mp4"), shaken(10, (256, 144), shake_px=2))).rgb
    example("long_exposure.py", "in.mp4", "out.png")
    assert cv2.imread("out.png").std() > 1.1 * pictures.mean(axis=0).std()  # Shake would blur the contrast away.


def test_whole_card(example):
    make_clip(Path("card/a.mp4"), shaken(3))
    make_clip(Path("card/day/b.mp4"), shaken(4))
    assert sorted(example("whole_card.py", "card", "done")) == [3, 4]
    assert len(probe(Path("done/day/b.mp4")).frames) == 4


def test_align_photos(example):
    still = shaken(1, (200, 150))[0]
    cv2.imwrite("a.png", still[5:140, 8:190])
    cv2.imwrite("b.png", still[7:142, 3:185])
    assert example("align_photos.py", "a.png", "b.png")[:2] == pytest.approx([5, -2], abs=0.15)
