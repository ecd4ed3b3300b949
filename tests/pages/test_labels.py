import json

import cv2
import numpy as np
import pytest
from fontTools.fontBuilder import FontBuilder
from fontTools.pens.ttGlyphPen import TTGlyphPen

from stabilize.pages.compare import compare
from stabilize.pages.names import names_for
from stabilize.pages.tally import Share, Tally, draw_tally
from stabilize.pages.votes import QUESTIONS
from stabilize.video import read_rgb
from tests.pages.marked import write_marked

THAI = "ภาพตรง"
SPACED = ["a\N{IDEOGRAPHIC SPACE}b", "a\N{NO-BREAK SPACE}b", "a\N{ZERO WIDTH SPACE}b", "a\N{WORD JOINER}b"]


@pytest.fixture
def installed(monkeypatch):
    """The system's fonts: none, until a test adds one."""
    files = []
    monkeypatch.setattr("matplotlib.font_manager.findSystemFonts", lambda: files)
    return files


@pytest.fixture
def solid_font(tmp_path):
    """A font in which each of the Thai letters is a solid square, where a missing letter is a hollow box."""
    pen, builder = TTGlyphPen(None), FontBuilder(1000)
    pen.moveTo((0, -200))
    for corner in ((0, 800), (1000, 800), (1000, -200)):
        pen.lineTo(corner)
    pen.closePath()
    builder.setupGlyphOrder([".notdef", "solid"])
    builder.setupCharacterMap(dict.fromkeys(map(ord, THAI), "solid"))
    builder.setupGlyf({"solid": pen.glyph(), ".notdef": TTGlyphPen(None).glyph()})
    builder.setupHorizontalMetrics(dict.fromkeys([".notdef", "solid"], (1000, 0)))
    builder.setupHorizontalHeader(ascent=800, descent=-200)
    builder.setupNameTable({"familyName": "Solid", "styleName": "Regular"})
    builder.setupOS2()
    builder.setupPost()
    builder.save(tmp_path / "solid.ttf")
    return str(tmp_path / "solid.ttf")


@pytest.fixture(params=["method", "video"])
def draw(request, tmp_path):
    """Draw a first label on the report's chart or in the side-by-side video; return its ink and the notes."""

    def chart(label, notify):
        shares = [Share(name, 1, 0.5, 0.5, 0.5) for name in (label, "other")]
        tally = Tally(1, 1, dict.fromkeys(QUESTIONS, shares), {})
        draw_tally(tally, tmp_path / "chart.png", overwrite=True, notify=notify)
        return cv2.imread(str(tmp_path / "chart.png")).max(axis=2) < 60

    def video(label, notify):
        clip = write_marked(tmp_path / "a.mkv", "red", frames=1)
        compare([clip, clip], tmp_path / "side.mp4", labels=[label, "other"], overwrite=True, notify=notify)
        return next(read_rgb(tmp_path / "side.mp4"))[:20].min(axis=2) > 128

    def drawn(label):
        notes = []
        return (chart if request.param == "method" else video)(label, notes.append), notes

    drawn.kind = request.param
    return drawn


@pytest.mark.parametrize("label", ["手ぶれ補正", "视频防抖", "손떨림 보정", "Стаб Ελλάς", "تثبيت ייצוב"])
def test_common_scripts_need_no_font_on_the_system(draw, installed, label):
    (ink, notes), (backwards, _) = draw(label), draw(label[::-1])
    assert not notes
    assert (ink != backwards).sum() > 20  # Boxes, or a number, would be the same either way.


def test_letters_that_the_usual_font_lacks_come_from_an_installed_one(draw, installed, solid_font, tmp_path):
    (tmp_path / "broken.ttf").write_text("not a font")
    installed += [str(tmp_path / "broken.ttf"), solid_font]
    ink, notes = draw(f"v2 {THAI}")
    assert cv2.erode(ink.astype(np.uint8), np.ones((8, 50))).any() and not notes


def test_a_label_that_no_font_can_spell_is_numbered_and_never_drawn_as_boxes(draw, installed):
    ink, (note,) = draw(THAI)
    assert note.startswith(f'{THAI} is drawn as "{draw.kind} 1"')
    np.testing.assert_array_equal(ink, draw(f"{draw.kind} 1")[0])


def test_unusual_spaces_are_drawn_as_spaces(draw, installed):
    ink, notes = draw("a\N{IDEOGRAPHIC SPACE}b\N{TAG LATIN SMALL LETTER A}")
    assert not notes
    np.testing.assert_array_equal(ink, draw("a b")[0])


def test_spaces_of_every_kind_stay_but_controls_do_not(tmp_path):
    assert names_for([tmp_path / name for name in SPACED]) == SPACED
    assert set(names_for([tmp_path], ["\x1b\udcff\N{RIGHT-TO-LEFT OVERRIDE}"])[0]) == {"\N{REPLACEMENT CHARACTER}"}


def test_labels_reach_the_report_as_typed(cli, tmp_path, installed):
    folders = [write_marked(tmp_path / name / "x.mkv", "red", frames=1).parent for name in SPACED]
    assert cli("study", "create", *folders, "-o", tmp_path / "study").status == 0
    key = json.loads((tmp_path / "study" / "key.json").read_text())
    votes = [{"clip": 0, "stability": 0, "quality": 1, "cropping": 2}]
    stored = {"format": "stabilize study votes", "version": 1, "study": key["study"], "participant": "a"}
    (tmp_path / "study" / "votes" / "a.json").write_text(json.dumps(stored | {"votes": votes}))
    ended = cli("study", "report", tmp_path / "study")
    assert [line[:3] for line in ended.out.splitlines()[2:6]] == SPACED and "drawn as" not in ended.err
