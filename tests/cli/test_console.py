"""Names in messages: as typed, but unable to drive the terminal."""

import pytest

from stabilize.cli.console import printable


@pytest.mark.parametrize("space", ["\N{IDEOGRAPHIC SPACE}", "\N{NO-BREAK SPACE}", "\N{ZERO WIDTH SPACE}"])
def test_spaces_of_every_kind_reach_a_message_as_typed(cli, tmp_path, space):
    missing = tmp_path / f"旅行{space}1"
    assert f"{missing} does not exist" in cli("align", missing).err


def test_what_would_disturb_the_terminal_is_spelled_out():
    assert printable("\x1b[2J\n\u2028\u202e\udcff") == r"\x1b[2J\n\u2028\u202e\udcff"


def test_a_value_that_does_not_parse_gets_one_line(cli):
    ended = cli("run", "clip.mp4", "--zoom", "much")
    assert (ended.status, ended.out) == (2, "")
    assert ended.err.startswith("error: Invalid value for '--zoom'") and ended.err.count("\n") == 1
