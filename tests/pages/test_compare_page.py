import numpy as np
import pytest

from stabilize.metrics import score
from stabilize.pages import compare as comparing
from stabilize.pages import document
from stabilize.pages.compare import compare
from stabilize.video import write_rgb
from tests.metrics.known import shake, shot
from tests.pages.marked import HOSTILE_NAME, read_mark, write_marked

TILES = [f"#tiles figure:nth-child({number}) canvas" for number in (1, 2, 3)]
NAMES = [f"{HOSTILE_NAME}.mkv", "green.mov", "blue.mkv"]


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


def settled(browser):
    """Wait until a paused page has drawn its frame, and return the number that it gives."""
    browser.wait("player.video.paused && !player.video.seeking && player.video.readyState >= 2")
    browser.value("new Promise((done) => requestAnimationFrame(() => requestAnimationFrame(done)))")
    return int(browser.value("byId('position').textContent").split()[1])


def assert_all_show(browser, frame):
    assert settled(browser) == frame
    assert list(map(read_mark, browser.pictures(*TILES))) == [(colour, frame) for colour in ("red", "green", "blue")]


def test_stepping_shows_the_same_frame_of_every_video(browser, page):
    browser.open(page)
    assert_all_show(browser, 0)
    for _ in range(3):
        browser.click("#forward")
    assert_all_show(browser, 3)
    browser.press("ArrowLeft")
    assert_all_show(browser, 2)
    browser.click("#timeline", 0.999)
    browser.press("ArrowRight")
    assert_all_show(browser, 11)
    browser.assert_clean()


def test_playing_keeps_the_videos_in_step(browser, page):
    browser.open(page)
    settled(browser)
    browser.value("player.video.playbackRate = 0.125")  # so that even a busy machine pauses before the end
    browser.click("#play")
    browser.wait("byId('timeline').value > 0")
    assert len({read_mark(picture)[1] for picture in browser.pictures(*TILES)}) == 1
    browser.press(" ")
    assert_all_show(browser, settled(browser))


def test_playing_starts_again_at_the_end(browser, page):
    browser.open(page)
    settled(browser)
    browser.value("player.seek(9)")
    assert settled(browser) == 9
    browser.click("#play")
    browser.wait("byId('timeline').value < 9")


def test_the_wipe_follows_the_slider_the_pointer_and_the_menus(browser, page):
    def colours():
        (picture,) = browser.pictures("#wipe canvas")
        return [read_mark(picture, across)[0] for across in (0.1, 0.4, 0.6, 0.9)]

    browser.open(page)
    settled(browser)
    browser.click("#show-wipe")
    assert colours() == ["red", "red", "green", "green"]
    browser.click("#split", 0.25)
    assert colours() == ["red", "green", "green", "green"]
    browser.value("byId('right').selectedIndex = 2")
    browser.click("#wipe canvas", 0.75)
    assert colours() == ["red", "red", "red", "blue"]


def test_a_file_name_stays_text(browser, page):
    browser.open(page)
    for selector in ("#tiles figcaption", "#scores th.swatch", "#left option"):
        assert browser.value(f"[...document.querySelectorAll('{selector}')].map((one) => one.textContent)") == NAMES
    assert browser.value("[document.title, document.images.length]") == [" | ".join(NAMES), 0]
    assert str(page.parent.parent) not in page.read_text()
    browser.assert_clean()


def test_the_page_has_the_scores_and_the_paths(browser, tmp_path):
    clips = {"shaky.mp4": [shot(*point) for point in shake(16)], "still.mp4": [shot(linear=np.eye(2) * 1.25)] * 16}
    videos = [tmp_path / name for name in clips]
    for video, frames in zip(videos, clips.values(), strict=True):
        write_rgb(video, (np.dstack([frame] * 3) for frame in frames), fps=10)
    compare(videos, tmp_path / "page.html")
    browser.open(tmp_path / "page.html")
    table = browser.value("[...byId('scores').rows].slice(1).map((row) => [...row.cells].map((c) => c.textContent))")
    assert table[0][1] == f"{score(videos[0]).jitter:.3f}"
    assert float(table[1][5]) == pytest.approx(0.8, abs=0.005)
    heights = browser.value("[...document.querySelectorAll('svg path')].map((path) => path.getBBox().height)")
    assert len(heights) == 6 and heights[0] > 150 and heights[1] < 5
    settled(browser)
    browser.click("svg", 0.97)
    assert settled(browser) == 15


def test_a_large_video_goes_beside_the_page(browser, tmp_path, monkeypatch):
    monkeypatch.setattr(comparing, "MAX_EMBEDDED_BYTES", 0)
    notes, page = [], tmp_path / "a #1?.html"
    compare([write_marked(tmp_path / f"{c}.mkv", c) for c in ("red", "green", "blue")], page, notify=notes.append)
    assert f"keep {page}.mp4 beside it" in notes[0]
    browser.open(page)
    assert_all_show(browser, 0)
    page.with_name(f"{page.name}.mp4").unlink()
    browser.open(page.rename(tmp_path / "page.html"))
    browser.wait("!byId('problem').hidden")
