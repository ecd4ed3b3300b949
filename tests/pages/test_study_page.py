import json
import shutil

import pytest

from stabilize.pages.study import PAGE
from stabilize.pages.tally import tally_study
from stabilize.pages.votes import QUESTIONS
from tests.pages.marked import HOSTILE_NAME, read_mark
from tests.pages.screen import PHONE, cut_off, pictures, wait

# The page seeks into the last frame once the clip has ended.
AT_REST = "player.video.paused && player.frame === 4 && player.video.currentTime < 0.45 && !player.video.seeking"


def begin(tab, study):
    tab.goto((study / PAGE).as_uri())
    tab.click("#start")


def on_screen(tab):
    """Let the clip play out, and return the colours in its places."""
    wait(tab, AT_REST)
    marks = list(map(read_mark, pictures(tab, "#tiles canvas")))
    assert marks[0] == ("yellow", 4) and {frame for _, frame in marks} == {4}
    return [colour for colour, _ in marks[1:]]


def choose(tab, colour):
    """Give every vote on this clip to the video of one colour, and go on."""
    place = on_screen(tab).index(colour)
    for question in QUESTIONS:
        tab.check(f"input[name={question}][value='{place}']")
    tab.click("#next")


def ticks(tab):
    return tab.evaluate("[...document.querySelectorAll('input:checked')].map(({ name, value }) => [name, value])")


def saved(tab, folder, button="#save"):
    with tab.expect_download() as started:
        tab.click(button)
    path = folder / started.value.suggested_filename
    started.value.save_as(path := path.with_stem(f"{path.stem} ({len(list(folder.iterdir()))})"))
    return path


def stability_votes(study, *files):
    return {one.method: one.votes for one in tally_study(study, files).questions["stability"] if one.votes}


def test_what_a_participant_chooses_on_screen_is_what_the_report_counts(tab, study, tmp_path):
    begin(tab, study)
    for number in (1, 2):
        colours = on_screen(tab)
        assert tab.text_content("#progress") == f"Clip {number} of 2"
        answers = {"stability": colours.index("blue"), "quality": colours.index("red"), "cropping": "none"}
        for question, value in answers.items():
            assert tab.is_disabled("#next")
            tab.check(f"input[name={question}][value='{value}']")
        tab.click("#next")
        tab.reload()
    file = saved(tab, tmp_path)
    assert json.loads(file.read_text())["version"] == 1
    counted = tally_study(study, [file]).questions
    winners = {question: [one.method for one in shares if one.votes == 2] for question, shares in counted.items()}
    assert winners == {"stability": [HOSTILE_NAME], "quality": ["first-method"], "cropping": [None]}


@pytest.mark.parametrize("button", ["#replay", "#play"])
def test_a_clip_that_has_ended_plays_again_and_pauses(tab, study, button):
    begin(tab, study)
    on_screen(tab)
    tab.evaluate("player.video.playbackRate = 0")  # or it could end again before the next click
    tab.click(button)
    wait(tab, "!player.video.paused && player.video.currentTime < 0.1")
    tab.click("#play")
    wait(tab, "player.video.paused && !player.video.ended && byId('play').textContent === 'Play'")


def test_clips_and_places_are_drawn_afresh_for_each_participant(tab, study):
    tab.goto((study / PAGE).as_uri())
    sittings = tab.evaluate("Array.from({length: 300}, newSitting)")
    assert len({sitting["participant"] for sitting in sittings}) == 300
    assert {tuple(trial["clip"] for trial in sitting["trials"]) for sitting in sittings} == {
        (a, b) for a in range(3) for b in range(3) if a != b
    }
    assert len({tuple(sitting["trials"][0]["places"]) for sitting in sittings}) == 6


def test_a_sitting_and_its_ticks_outlast_a_reload_and_a_closed_tab(tab, study, tmp_path):
    begin(tab, study)
    choose(tab, "red")
    colours = on_screen(tab)
    tab.check("input[name=quality][value='2']")
    tab.reload()
    assert ticks(tab) == [["quality", "2"]]
    tab.close()
    tab = tab.context.new_page()
    tab.goto((study / PAGE).as_uri())
    assert (tab.text_content("#progress"), on_screen(tab), ticks(tab)) == ("Clip 2 of 2", colours, [["quality", "2"]])
    choose(tab, "green")
    assert stability_votes(study, saved(tab, tmp_path)) == {"first-method": 1, "second-method": 1}


def test_a_second_tab_does_not_write_over_the_first(tab, study):
    other = tab.context.new_page()
    other.goto((study / PAGE).as_uri())
    begin(tab, study)
    choose(tab, "red")
    other.get_by_text("Clip 2 of 2").wait_for()


def test_the_next_participant_loses_nobody_whose_file_never_arrived(tab, study, tmp_path):
    tab.goto((study / PAGE).as_uri())
    for colour in ("red", "green"):
        tab.click("#start")
        choose(tab, colour)
        choose(tab, colour)
        own = saved(tab, tmp_path)
        tab.click("#again")
    tab.reload()
    tab.get_by_text("2 sittings kept").click()
    everyone = saved(tab, tmp_path, "#save-all")
    assert stability_votes(study, everyone, own) == {"first-method": 2, "second-method": 2}
    tab.click("#forget")  # Playwright answers no.
    assert json.loads(tab.input_value("#all-answers")) == json.loads(everyone.read_text())
    tab.once("dialog", lambda dialog: dialog.accept())
    tab.click("#forget")
    tab.reload()
    assert tab.is_hidden("#kept")


def test_a_browser_that_keeps_nothing_says_so_and_asks_before_closing(tab, study):
    tab.add_init_script("Object.defineProperty(window, 'localStorage', { get() { throw new Error('denied') } })")
    begin(tab, study)
    choose(tab, "red")
    assert tab.is_visible("#unkept") and tab.text_content("#progress") == "Clip 2 of 2"
    with tab.expect_event("dialog") as asked:
        tab.close(run_before_unload=True)
    assert asked.value.type == "beforeunload"
    asked.value.accept()


def test_going_back_shows_the_answers_and_the_later_file_counts(tab, study, tmp_path):
    begin(tab, study)
    assert tab.is_disabled("#back")
    place = str(on_screen(tab).index("red"))
    choose(tab, "red")
    choose(tab, "red")
    first = saved(tab, tmp_path)
    tab.click("#revise")
    tab.click("#back")
    assert ticks(tab) == [[question, place] for question in QUESTIONS]
    choose(tab, "green")
    tab.click("#next")
    second = saved(tab, tmp_path)
    expected = {"first-method": 1, "second-method": 1}
    assert stability_votes(study, first, second) == stability_votes(study, second, first) == expected


def test_starting_again_asks_first(tab, study):
    begin(tab, study)
    choose(tab, "red")
    tab.click("#restart")  # Playwright answers no.
    assert tab.is_visible("#trial") and tab.text_content("#progress") == "Clip 2 of 2"
    tab.once("dialog", lambda dialog: dialog.accept())
    tab.click("#restart")
    tab.click("#start")
    assert (tab.text_content("#progress"), ticks(tab)) == ("Clip 1 of 2", [])


def test_a_broken_clip_takes_no_vote_and_can_be_skipped(tab, study, tmp_path):
    study = shutil.copytree(study, tmp_path / "study")
    begin(tab, study)
    broken = tab.evaluate("sittings.current.trials[1].clip")
    (study / PAGE.parent / "clips" / f"{broken}.mp4").write_text("not a video")
    choose(tab, "red")
    tab.locator("#problem").wait_for()
    for question in QUESTIONS:
        tab.check(f"input[name={question}][value='0']")
    assert tab.is_disabled("#next")
    tab.click("#skip")
    saved(tab, study / "votes")
    name = json.loads((study / "key.json").read_text())["clips"][broken]["name"]
    assert (stability_votes(study), tally_study(study).skipped) == ({"first-method": 1}, {name: 1})


@pytest.mark.parametrize("width", [320, PHONE["width"]])
def test_it_fits_a_phone(tab, study, width):
    tab.set_viewport_size(PHONE | {"width": width})
    begin(tab, study)
    assert tab.get_by_text("No preference").count() == len(QUESTIONS) and cut_off(tab) == []
    assert min(one.bounding_box()["width"] for one in tab.locator("#tiles canvas").all()) > 0.9 * width
    tab.click("#skip")
    tab.click("#skip")
    assert tab.is_visible("#save") and cut_off(tab) == []
