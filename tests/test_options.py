"""The settings: one declaration gives the keyword, the option, the help and the check."""

import re
import subprocess
import sys
from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest

import stabilize
from stabilize.cli.app import COMMANDS
from stabilize.options import Encoding, Options, Reading, declared, parse_settings

SUBCOMMANDS = ["weights list", "weights pull", "study create", "study report"]


def test_each_option_reaches_the_api_under_its_name(cli, monkeypatch):
    def stop(*_, **settings):
        given.update(settings)
        raise stabilize.InputError("stopped")

    given = {}
    monkeypatch.setattr("stabilize.api.run.run", stop)
    cli("run", "in.mp4", "--max-zoom", 1.2, "--rigid", "--k", 2, "--start", "1:30", "--pix-fmt", "gray")
    defaults = {
        name: default
        for group in (Options, Reading, Encoding)
        for name, _, default, setting in declared(group)
        if setting.help
    }
    changed = {"max_zoom": 1.2, "rigid": True, "k": 2, "start": 90, "pix_fmt": "gray"}
    assert {name: given[name] for name in defaults} == defaults | changed


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"smoothing": 1}, "unknown setting 'smoothing'; the settings are method, smooth"),
        ({"keyframe_every": 1}, "unknown setting"),
        ({"smooth": "much"}, "smooth is 'much'; it must be a number"),
        ({"k": None}, "k is None; it must be a whole number"),
        ({"zoom": 0.9}, "zoom is 0.9; it must be from 1 to 3"),
        ({"zoom": 1.1, "max_zoom": 1.2}, "give one of them"),
        ({"level": 90}, "level is 90; it must be from -30 to 30"),
        ({"level": 0, "method": "blind"}, "use the guided method"),
        ({"smooth": float("nan")}, "smooth is nan; it must be from 0 to 10"),
        ({"max_zoom": Fraction(1, 2)}, "max-zoom is 0.5; it must be from 1 to 3"),
        ({"k": 2.5}, "k is 2.5; it must be a whole number"),
        ({"k": 10**400}, "it must be from 1 to 32"),
        ({"rigid": "no"}, "rigid is 'no'; it must be True or False"),
        ({"borders": "white"}, "choose from fill, crop, black"),
        ({"codec": 264}, "codec is 264; it must be text"),
        ({"start": "soon"}, "start is 'soon', which cannot be read as TIME"),
        ({"end": float("inf")}, "end is inf; it must be at least 0"),
    ],
)
def test_a_bad_setting_is_named(settings, message):
    with pytest.raises(stabilize.OptionError, match=message):
        parse_settings(settings)


def test_settings_take_the_values_that_programs_have():
    options, reading, _ = parse_settings(
        {"k": np.int64(2), "smooth": np.float32(1), "weights": Path("runs"), "fps": Fraction(24), "start": "1:30"}
    )
    assert (options.k, options.smooth, reading.fps, reading.start) == (2, 1, 24, 90)


@pytest.mark.parametrize(
    ("settings", "limit"),
    [
        ({}, 1.05),
        ({"borders": "crop", "rigid": True}, 1.25),
        ({"borders": "black"}, 1),
        ({"rigid": True}, 1),
        ({"method": "blind"}, 1),
        ({"method": "dgp"}, 1.005),
        ({"method": "dgp", "path": "lock"}, 1.05),
        ({"method": "blind", "max_zoom": 1.5}, 1.5),
    ],
)
def test_the_zoom_limit_follows_the_other_settings(settings, limit):
    assert Options(**settings).zoom_limit == limit


@pytest.mark.parametrize("command", ["", *(name for group in COMMANDS.values() for name in group), *SUBCOMMANDS])
def test_help_shows_no_python_types(cli, command):
    ended = cli(*command.split(), "--help")
    assert ended.status == 0
    assert "--help" in ended.out
    assert not re.search(r"<\w", ended.out)


def test_help_gives_the_default_zoom_and_loads_nothing_heavy(cli):
    assert "1.25 with crop" in " ".join(cli("run", "--help").out.replace("│", " ").split())
    check = "import sys; from stabilize.cli.app import build; build([]); sys.exit('numpy' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", check], check=False).returncode == 0


def test_version(cli):
    assert cli("--version").out == f"stabilize {stabilize.__version__}\n"
