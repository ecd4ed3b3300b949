"""The second process: the same results, errors that arrive, and nothing left behind."""

import os
import signal
import subprocess
import sys
from functools import partial
from pathlib import Path

import numpy as np
import pytest

import stabilize
from stabilize.core.helper import aside, helper
from stabilize.errors import InputError, StabilizeError

EXAMPLE = Path(stabilize.__file__).parents[1] / "examples" / "shaky.mp4"


@pytest.fixture(autouse=True)
def two_cores(monkeypatch):
    monkeypatch.setattr("stabilize.core.helper.CORES", 2)


def with_process(items):
    for item in items:
        print("a library's chatter")
        yield item, os.getpid()


def processes(items):
    results = list(aside(with_process, items))
    assert [item for item, _ in results] == list(items)
    return {process for _, process in results}


@pytest.mark.parametrize("once", [False, True])
def test_steps_run_in_the_helper_while_there_is_one(once):
    with helper("os", once=once):
        first, second = (processes([bytes(300_000), 0, "", *range(50)]) for _ in range(2))
    assert first != {os.getpid()}
    assert second == ({os.getpid()} if once else first)
    assert processes([1]) == {os.getpid()}
    with pytest.raises(ProcessLookupError):
        os.kill(first.pop(), 0)


def test_an_error_on_either_side_reaches_the_user_and_the_next_step_still_runs():
    def unreadable():
        yield 1
        raise InputError("cut short")

    with helper("os", once=False):
        with pytest.raises(ValueError, match="many"):
            list(aside(partial(map, int), ["1", "many", *"3" * 100_000]))
        assert processes([1, 2])
    with helper("os", once=False), pytest.raises(InputError, match="cut short"):
        list(aside(with_process, unreadable()))


def test_a_helper_that_is_killed_is_an_error_and_not_the_end_of_the_clip():
    with helper("os", once=True):
        results = aside(with_process, range(10**7))
        os.kill(next(results)[1], signal.SIGKILL)
        with pytest.raises(StabilizeError, match="second process"):
            list(results)


def test_the_command_measures_what_the_library_does(tmp_path):
    program = "import stabilize.core.helper as h, stabilize.cli.app as a; h.CORES = 2; a.main()"
    arguments = ["run", EXAMPLE, "--end", "1", "-o", tmp_path / "a.mp4", "--save-motion", tmp_path / "a.csv"]
    subprocess.run([sys.executable, "-c", program, *arguments], check=True, capture_output=True)
    stabilize.run(EXAMPLE, tmp_path / "b.mp4", end=1, save_motion=tmp_path / "b.csv")
    command, library = (np.genfromtxt(tmp_path / name, delimiter=",", skip_header=1) for name in ("a.csv", "b.csv"))
    assert len(command) == 30
    np.testing.assert_allclose(command, library, atol=1e-6)  # BLAS rounds otherwise in the command, with one thread.
