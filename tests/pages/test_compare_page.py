import numpy as np
import pytest

from stabilize.metrics import score
from stabilize.pages import compare as comparing
from stabilize.pages import document
from stabilize.pages.compare import compare
from stabilize.video import write_rgb
from tests.metrics.known import shake, shot
from tests.pages.marked import HOSTILE_NAME, read_mark, write_marked
from tests.pages.screen import PHONE, click_across, cut_off, pictures, wait

NAMES = [f"{HOSTILE_NAME}.mkv", "green.mov", "blue.mkv"]
TILES = "#tiles canvas"
ZOOM = np.eye(2) * 1.25
RESTLESS_VIDEO = """
const draw = CanvasRenderingContext2D.prototype.drawImage;
let reads = 0;
CanvasRenderingContext2D.prototype.drawImage = function (source, ...place) {
  if (!(source instanceof HTMLVideoElement)) return draw.call(this, source, ...place);
  this.fillStyle = `hsl(0 0% ${20 + 10 * (reads++ % 7)}%)`; // another picture each time that it is read
  this.fillRect(0, 0, this.canvas.width, this.canvas.height);
};
"""


@pytest.fixture(scope="module")
def page(tmp_path_factory):
    """Of clips that no browser plays, moved away from them once it is written."""
    folder = tmp_path_factory.mktemp("clips")
    videos = [
        write_marked(folder / NAMES[0], "red"),
        write_marked(folder / NAMES[1], "green", rotation=270, codec="prores"),
        write_marked(folder / NAMES[2], "blue"),
    ]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(document, "CHUNK_BYTES", 300)
        compare(videos, folder / "page.html")
    return (folder / "page.html").rename(tmp_path_factory.mktemp("alone") / "page.html")


@pytest.fixture(scope="module")
def scored(tmp_path_factory):
    """A shaky clip, and a zoomed one that is still but for a jolt from frame 16 to 23."""
    folder, path = tmp_path_factory.mktemp("scored"), shake(30)
    jolts = [0.2 * (-1) ** index * (16 <= index < 24) for index in range(30)]
    clips = {"shaky.mp4": [shot(*point) for point in path], "calm.mp4": [shot(x, linear=ZOOM) for x in jolts]}
    for name, frames in clips.items():
        write_rgb(folder / name, (np.dstack([frame] * 3) for frame in frames), fps=10)
    compare([folder / name for name in clips], folder / "page.html")
    return folder / "page.html"


def settled(tab):
    """Wait until a paused page has drawn its frame, and return the number that it gives."""
    wait(tab, "player.video.paused && !player.video.seeking && player.video.readyState >= 2")
    return int(tab.text_content("#position").split()[1])


def visit(tab, page):
    tab.goto(page.as_uri())
    settled(tab)


def assert_all_show(tab, frame):
    assert settled(tab) == frame
    assert list(map(read_mark, pictures(tab, TILES))) == [(colour, frame) for colour in ("red", "green", "blue")]


def test_stepping_shows_the_same_frame_of_every_video(tab, page):
    visit(tab, page)
    assert_all_show(tab, 0)
    for _ in range(3):
        tab.click("#forward")
    assert_all_show(tab, 3)
    tab.keyboard.press("ArrowLeft")
    assert_all_show(tab, 2)
    click_across(tab, "#timeline", 0.995)
    tab.keyboard.press("ArrowRight")
    assert_all_show(tab, 11)


def test_playing_keeps_the_videos_in_step(tab, page):
    visit(tab, page)
    tab.evaluate("player.video.playbackRate = 0.125")  # so that even a busy machine pauses before the end
    tab.click("#play")
    wait(tab, "byId('timeline').value > 0")
    assert len({read_mark(picture)[1] for picture in pictures(tab, TILES)}) == 1
    tab.keyboard.press("Space")
    assert_all_show(tab, settled(tab))


def test_the_tiles_agree_even_if_the_video_moves_on_between_two_draws(tab, page):
    tab.add_init_script(RESTLESS_VIDEO)
    visit(tab, page)
    greys = [picture.mean() for picture in pictures(tab, TILES)]
    assert min(greys) > 5 and np.ptp(greys) < 2


def test_playing_starts_again_at_the_end(tab, page):
    visit(tab, page)
    tab.evaluate("player.seek(9)")
    assert settled(tab) == 9
    tab.click("#play")
    wait(tab, "byId('timeline').value < 9")


def test_the_wipe_follows_the_slider_the_pointer_and_the_menus(tab, page):
    def colours():
        (picture,) = pictures(tab, "#wipe canvas")
        return [read_mark(picture, across)[0] for across in (0.1, 0.4, 0.6, 0.9)]

    visit(tab, page)
    tab.click("#show-wipe")
    assert colours() == ["red", "red", "green", "green"]
    click_across(tab, "#split", 0.25)
    assert colours() == ["red", "green", "green", "green"]
    tab.select_option("#right", index=2)
    click_across(tab, "#wipe canvas", 0.75)
    assert colours() == ["red", "red", "red", "blue"]


def test_the_wipe_names_its_sides_on_the_picture_and_its_sliders(tab, page):
    visit(tab, page)
    tab.click("#show-wipe")
    tab.select_option("#left", index=2)
    names, picture = tab.locator("#wipe-names span"), tab.locator("#wipe canvas").bounding_box()
    assert names.all_inner_texts() == [NAMES[2], NAMES[1]]
    for half, box in enumerate(one.bounding_box() for one in names.all()):
        assert (box["x"] - picture["x"]) // (picture["width"] / 2) == half
        assert 0 < box["y"] - picture["y"] < picture["height"]
    labels = "(sliders) => sliders.map(({ labels }) => labels[0].innerText.trim())"
    assert tab.get_by_role("slider").evaluate_all(labels) == ["Wipe", "Time"]


@pytest.mark.parametrize("control", ["#speed", "#right", "#split", "#forward"])
def test_the_keys_work_after_a_control_is_used(tab, page, control):
    def values():
        return [tab.input_value(one) for one in ("#speed", "#right", "#split")]

    visit(tab, page)
    tab.select_option("#speed", "0.25")
    tab.keyboard.press("w")
    tab.focus(control)
    before = values()
    tab.keyboard.press("ArrowRight")
    assert settled(tab) == 1
    tab.keyboard.press("Space")
    wait(tab, "!player.video.paused")
    tab.keyboard.press("W")
    assert tab.is_hidden("#wipe") and values() == before


def test_a_file_name_stays_text(tab, page):
    visit(tab, page)
    for selector in ("#tiles figcaption", "#verdicts .swatch", "section:first-child th.swatch", "#left option"):
        assert tab.locator(selector).all_text_contents() == NAMES
    assert tab.evaluate("[document.title, document.images.length]") == [" | ".join(NAMES), 0]
    assert str(page.parent.parent) not in page.read_text()


def test_the_page_leads_with_a_verdict_and_has_the_scores_and_the_paths(tab, scored):
    visit(tab, scored)
    verdicts = tab.locator("#verdicts strong")
    assert verdicts.all_inner_texts() == ["the original: very shaky", "97% less shake, 20% cropped"]
    assert verdicts.last.bounding_box()["y"] < tab.locator("#tiles").bounding_box()["y"]
    shaky, calm = (row.locator("td").all_inner_texts() for row in tab.locator("section:first-child tr").all()[1:])
    scores = score(scored.with_name("shaky.mp4"))
    assert shaky[:2] == [f"{scores.jitter:.3f}", f"{scores.worst_second_jitter:.3f}"]
    assert float(calm[2]) == pytest.approx(0.8, abs=0.005)
    stability = tab.inner_text("section:last-child")
    assert f"{scores.stability:.3f}" in stability and "ignores how large the motion is" in stability
    heights = tab.evaluate("[...document.querySelectorAll('svg path')].map((path) => path.getBBox().height)")
    assert len(heights) == 6 and heights[0] > 150 and heights[1] < 10
    click_across(tab, "svg", 0.97)
    assert settled(tab) == 29


@pytest.mark.parametrize("link", ["#verdicts button", "#marks button"])
def test_a_click_goes_to_the_worst_second(tab, scored, link):
    visit(tab, scored)
    mark, timeline = (tab.locator(one).last.bounding_box() for one in ("#marks button", "#timeline"))
    ends = np.array([mark["x"], mark["x"] + mark["width"]])
    assert 29 * (ends - timeline["x"]) / timeline["width"] == pytest.approx([15, 25], abs=0.5)
    tab.locator(link).last.click()
    assert settled(tab) == 15


@pytest.mark.parametrize("width", [320, PHONE["width"], 700, 830])
def test_nothing_is_cut_off_on_a_narrow_screen(tab, page, scored, width):
    tab.set_viewport_size(PHONE | {"width": width})
    for one in (page, scored):
        visit(tab, one)
        assert cut_off(tab) == []
        tab.click("#show-wipe")
        assert cut_off(tab) == []


def test_on_a_phone_the_videos_fill_the_width_and_every_figure_has_its_heading(tab, page):
    tab.set_viewport_size(PHONE)
    visit(tab, page)
    assert min(one.bounding_box()["width"] for one in tab.locator(TILES).all()) > 0.9 * PHONE["width"]
    assert tab.locator("#play").bounding_box()["y"] < PHONE["height"]
    assert tab.locator("td").first.inner_text().startswith("jitter (px)\nlower is better\n")


def test_a_large_video_goes_beside_the_page(tab, tmp_path, monkeypatch):
    monkeypatch.setattr(comparing, "MAX_EMBEDDED_BYTES", 0)
    notes, page = [], tmp_path / "a #1?.html"
    compare([write_marked(tmp_path / f"{c}.mkv", c) for c in ("red", "green", "blue")], page, notify=notes.append)
    assert f"keep {page}.mp4 beside it" in notes[0]
    visit(tab, page)
    assert_all_show(tab, 0)
    page.with_name(f"{page.name}.mp4").unlink()
    tab.goto(page.rename(tmp_path / "page.html").as_uri())
    tab.locator("#problem").wait_for()
    tab.keyboard.press("ArrowRight")
