import json
import shutil

import cv2
import numpy as np
import pytest
from scipy.stats import binomtest
from typer.testing import CliRunner

from stabilize.cli.study import command
from stabilize.errors import InputError
from stabilize.pages.tally import effective_votes, tally_study, wilson
from stabilize.pages.votes import VOTES_FORMAT, Key, KeyClip
from tests.pages.marked import HOSTILE_NAME

METHODS = ("ours", HOSTILE_NAME)
KEY = Key("abc", METHODS, (KeyClip("x", METHODS), KeyClip("y", METHODS[::-1])))
VOTES = [{"clip": clip, "stability": clip, "quality": 0, "cropping": None} for clip in (0, 1)]


@pytest.fixture
def study(tmp_path):
    (tmp_path / "key.json").write_text(json.dumps(KEY.to_dict()))
    (tmp_path / "votes").mkdir()
    return tmp_path


def save(study, name, /, encoding="utf-8", **changes):
    stored = VOTES_FORMAT | {"study": "abc", "participant": name, "votes": VOTES} | changes
    (study / "votes" / f"{name}.json").write_text(json.dumps(stored), encoding)


def test_the_report_counts_each_participant_once_and_draws_a_chart(study):
    save(study, "a")
    save(study, "a (1)", participant="a")
    save(study, "b", encoding="utf-16")
    save(study, "c", encoding="utf-8-sig")
    report = json.loads(CliRunner().invoke(command, ["report", str(study), "--json"]).stdout)
    assert (report["participants"], report["votes"]) == (3, 6)
    counts = {question: [one["votes"] for one in shares] for question, shares in report["questions"].items()}
    assert counts == {"stability": [6, 0, 0], "quality": [3, 3, 0], "cropping": [0, 0, 6]}
    blue = (cv2.imread(str(study / "report-6-votes.png")) == (180, 119, 31)).all(axis=2).sum(axis=1).max()
    assert blue > 200  # the bars of "ours"
    again = CliRunner().invoke(command, ["report", str(study)])
    assert HOSTILE_NAME in again.stdout and "6 100% (44% to 100%)" in again.stdout
    assert "no new chart" in again.stderr


def test_the_report_can_be_saved_among_the_votes(cli, study):
    save(study, "a")
    (study / "report.json").touch()  # as the shell leaves it for `> report.json`
    first = cli("study", "report", study, "--json")
    assert (first.status, json.loads(first.out)["votes"]) == (0, 2)
    for name in ("report.json", "votes/report.json"):
        (study / name).write_text(first.out, "utf-16")
    shutil.copy(study / "key.json", study / "key (1).json")
    second = cli("study", "report", study, "--json")
    assert (second.status, second.out, second.err.count("left out")) == (0, first.out, 3)


def test_an_empty_votes_file_stops_the_report(study):
    save(study, "a")
    (study / "votes" / "votes-b.json").touch()
    with pytest.raises(InputError, match=r"votes-b\.json.*cut short"):
        tally_study(study)


def test_votes_that_were_pasted_into_a_text_file_count(study):
    for name, pasted in {"a": "votes-a.txt", "b": "b.json.txt"}.items():
        save(study, name)
        (study / "votes" / f"{name}.json").rename(study / "votes" / pasted)
    (study / "notes.txt").write_text("Tuesday's group")
    assert tally_study(study).participants == 2


def test_a_participant_who_skipped_everything_has_no_votes_to_count(study):
    save(study, "a")
    save(study, "b", votes=[], skipped=[0, 1])
    tally = tally_study(study)
    assert (tally.participants, tally.votes, tally.skipped) == (1, 2, {"x": 1, "y": 1})


def test_files_as_the_first_release_wrote_them_open(tmp_path):
    (tmp_path / "key.json").write_text(
        '{"format": "stabilize study key", "version": 1, "study": "5f", "methods": ["a", "b"],'
        ' "clips": [{"name": "x", "cells": ["b", "a"]}]}'
    )
    (tmp_path / "votes-9d.json").write_text(
        '{"format":"stabilize study votes","version":1,"study":"5f","participant":"9d",'
        '"votes":[{"clip":0,"places":[1,0],"stability":0,"quality":1,"cropping":null}]}'
    )
    counts = [[one.votes for one in shares] for shares in tally_study(tmp_path).questions.values()]
    assert counts == [[0, 1, 0], [1, 0, 0], [0, 0, 1]]


def test_a_key_that_names_a_method_twice_fails(study):
    (study / "key.json").write_text(json.dumps(Key("abc", ("a", "a"), (KeyClip("x", ("a", "a")),)).to_dict()))
    with pytest.raises(InputError, match="each of its methods once"):
        tally_study(study)


def test_the_chart_never_replaces_a_votes_file(cli, study):
    save(study, "a")
    votes = (study / "votes" / "a.json").rename(study / "a.png")
    ended = cli("study", "report", study, votes, "--chart", votes, "--overwrite")
    assert "is the input" in ended.err and json.loads(votes.read_text())["votes"] == VOTES


@pytest.mark.parametrize(("votes", "total"), [(0, 7), (3, 10), (155, 155)])
def test_the_interval_is_wilsons(votes, total):
    assert wilson(votes / total, total) == pytest.approx(binomtest(votes, total).proportion_ci(method="wilson"))


@pytest.mark.parametrize("likeness", [0.5, 1000], ids=["set-in-their-ways", "independent"])
def test_the_interval_holds_the_truth_95_times_in_100(likeness):
    rng, truth = np.random.default_rng(0), np.array([0.5, 0.3, 0.2])
    studies = rng.multinomial(5, rng.dirichlet(truth * likeness, (600, 31)))
    intervals = [wilson(counts[:, 0].sum() / counts.sum(), effective_votes(counts)) for counts in studies]
    assert np.mean([low <= truth[0] <= high for low, high in intervals]) == pytest.approx(0.95, abs=0.025)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"version": 2}, "format version 2.*update"),
        ({"format": "other"}, "is not a stabilize study votes file"),
        ({"study": "xyz"}, "another study"),
        ({"votes": [VOTES[0] | {"quality": 2}]}, "damaged"),
        ({"votes": [VOTES[0] | {"clip": -1}]}, "damaged"),
        ({"votes": VOTES * 2}, "damaged"),
        ({"votes": "none"}, "damaged"),
        ({"votes": []}, "damaged"),
        ({"skipped": [0]}, "damaged"),
        ({"skipped": [2]}, "damaged"),
        ({"version": "1"}, '"version" is not a number'),
        ({"participant": "a", "votes": VOTES[:1]}, "different votes from one participant"),
    ],
)
def test_votes_that_cannot_be_counted_fail(study, changes, message):
    save(study, "a")
    save(study, "b", **changes)
    with pytest.raises(InputError, match=rf"b\.json.*{message}"):
        tally_study(study)


def test_a_report_without_votes_or_a_key_fails(study):
    with pytest.raises(InputError, match="there are no votes"):
        tally_study(study)
    with pytest.raises(InputError, match=r"has no key\.json"):
        tally_study(study / "votes")
    (study / "votes" / "a.json").write_text('{"format": "stabi')
    with pytest.raises(InputError, match="cut short"):
        tally_study(study)
