import json

import pytest

from stabilize.errors import InputError, OptionError, OutputError
from stabilize.pages.study import PAGE, create_study
from stabilize.pages.tally import tally_study
from tests.pages.marked import HOSTILE_NAME, read_mark, write_marked

METHODS = {"first-method": "red", "second-method": "green", HOSTILE_NAME: "blue"}
CLIPS = ["secret-walk", "secret-run", f"sub/{HOSTILE_NAME}"]


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    folder = tmp_path_factory.mktemp("results")
    for clip in CLIPS:
        write_marked(folder / "raw" / f"{clip}.mkv", "yellow", frames=6)
        for (method, colour), mark in zip(METHODS.items(), ("_stabilized", "", ""), strict=True):
            write_marked(folder / method / f"{clip}{mark}.mkv", colour, frames=5 if mark else 6)
    write_marked(folder / "first-method" / "extra.mkv", "red", frames=1)
    return [folder / method for method in METHODS]


@pytest.fixture(scope="module")
def study(results):
    folder, notes = results[0].with_name("study"), []
    create_study(results, folder, reference=results[0].with_name("raw"), sample=2, notify=notes.append)
    assert [note.partition(":")[0] for note in notes] == ["left out extra"]
    return folder


def on_screen(browser):
    """Let the clip play out, and return the colours in its places."""
    browser.wait("player.video.ended")
    browser.value("new Promise((done) => requestAnimationFrame(() => requestAnimationFrame(done)))")
    marks = list(map(read_mark, browser.pictures(*(f"#tiles figure:nth-child({n}) canvas" for n in (1, 2, 3, 4)))))
    assert marks[0] == ("yellow", 4) and {frame for _, frame in marks} == {4}
    return [colour for colour, _ in marks[1:]]


def test_what_a_participant_chooses_on_screen_is_what_the_report_counts(browser, study, tmp_path):
    browser.open(study / PAGE)
    browser.click("#start")
    for number in (1, 2):
        colours = on_screen(browser)
        assert browser.value("byId('progress').textContent") == f"Clip {number} of 2"
        answers = {"stability": colours.index("blue"), "quality": colours.index("red"), "cropping": "none"}
        for question, value in answers.items():
            assert browser.value("byId('next').disabled")
            browser.click(f"input[name={question}][value='{value}']")
        browser.click("#next")
        browser.assert_clean()
        browser.open(study / PAGE)  # Reloading loses nothing.
    browser.click("#save")
    (saved,) = browser.wait(lambda: list(browser.downloads.glob("votes-*.json")))
    browser.click("#again")
    assert json.loads(saved.read_text())["version"] == 1
    counted = tally_study(study, [saved]).questions
    winners = {question: [one.method for one in shares if one.votes == 2] for question, shares in counted.items()}
    assert winners == {"stability": [HOSTILE_NAME], "quality": ["first-method"], "cropping": [None]}


def test_pause_and_replay(browser, study):
    browser.open(study / PAGE)
    browser.click("#start")
    on_screen(browser)
    browser.value("player.video.playbackRate = 0.1")
    browser.click("#replay")
    browser.wait("!player.video.paused && player.video.currentTime < 0.3")
    browser.click("#play")
    browser.wait("player.video.paused && !player.video.ended && byId('play').textContent === 'Play'")
    browser.value("welcome()")


def test_clips_and_places_are_drawn_afresh_for_each_participant(browser, study):
    browser.open(study / PAGE)
    sittings = browser.value("Array.from({length: 300}, newSitting)")
    assert len({sitting["participant"] for sitting in sittings}) == 300
    assert {tuple(trial["clip"] for trial in sitting["trials"]) for sitting in sittings} == {
        (a, b) for a in range(3) for b in range(3) if a != b
    }
    assert len({tuple(sitting["trials"][0]["places"]) for sitting in sittings}) == 6


def test_nothing_given_to_participants_names_a_method_or_a_clip(study):
    for file in filter(lambda path: path.is_file(), (study / PAGE.parent).rglob("*")):
        content = file.name.encode() + file.read_bytes()
        assert not any(word in content for word in (b"-method", b"secret", b"onerror=document"))


def test_a_study_is_replaced_only_when_asked_and_never_with_votes(results, tmp_path):
    folder = tmp_path / "study"
    first = create_study(results[1:], folder)
    with pytest.raises(OutputError, match="exists"):
        create_study(results[1:], folder)
    assert create_study(results[1:], folder, overwrite=True).study != first.study
    (folder / "votes" / "one.json").write_text("{}")
    with pytest.raises(OutputError, match=r"would lose .*one\.json"):
        create_study(results[1:], folder, overwrite=True)
    assert (folder / "votes" / "one.json").exists()


@pytest.mark.parametrize(
    ("files", "error", "message"),
    [
        (["a/x.mkv"], OptionError, "from 2 to 8 folders"),
        (["a/x.mkv", "b/y.mkv"], InputError, "no clip has the same name"),
        (["a/x.mkv", "b/x.mkv", "b/x_stabilized.mkv"], InputError, "both results for one clip"),
    ],
)
def test_folders_that_make_no_study_fail(tmp_path, files, error, message):
    folders = sorted({write_marked(tmp_path / name, "red", frames=1).parent for name in files})
    with pytest.raises(error, match=message):
        create_study(folders, tmp_path / "study")
    assert sorted(tmp_path.iterdir()) == folders
