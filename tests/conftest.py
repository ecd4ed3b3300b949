"""Fixtures for running the product in the tests' own process."""

import sys
from dataclasses import dataclass

import numpy as np
import pytest

import stabilize
from stabilize.cli.app import main
from stabilize.core.homography import jacobian


@dataclass
class Ended:
    """How a command ended."""

    status: int
    out: str
    err: str


@pytest.fixture(autouse=True, scope="session")
def not_the_first_run():
    """Compile the kernel whose absence makes `run` print a line more."""
    for kind in (np.float32, np.float64):
        jacobian(*np.zeros((4, 1), kind))


@pytest.fixture
def cli(monkeypatch, capfd):
    """Run a command line. What libraries print past Python is caught too."""

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["stabilize", *map(str, arguments)])
        capfd.readouterr()
        with pytest.raises(SystemExit) as end:
            main()
        return Ended(end.value.code or 0, *capfd.readouterr())

    return run


@pytest.fixture
def unmoved(monkeypatch):
    """Replace the methods by one that moves nothing, so that a test sees what reading and writing alone do."""
    monkeypatch.setattr("stabilize.methods.stabilized", lambda clip, *_: clip.frames())


@pytest.fixture
def rewrite(unmoved, tmp_path):
    """Run a clip through `run` with nothing moved, to a name in the test's folder."""
    return lambda clip, name=None, **settings: stabilize.run(clip, name and tmp_path / name, **settings)
