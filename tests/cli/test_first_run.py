"""An install in which nothing is compiled yet."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import stabilize
from stabilize.cli.first_run import MESSAGE

ROOT = Path(stabilize.__file__).parents[1]
RUN = ("-c", "from stabilize.cli.app import main; main()", "run", ROOT / "examples" / "shaky.mp4", "--end", "1")


@pytest.fixture
def python(tmp_path):
    """Run Python beside a fresh copy of the package. Return its messages, and when each kernel was written."""
    shutil.copytree(ROOT / "stabilize", tmp_path / "stabilize", ignore=shutil.ignore_patterns("__pycache__"))
    (tmp_path / "weights").symlink_to(ROOT / "weights")
    environment = os.environ | {"PYTHONPATH": str(tmp_path), "NUMBA_CACHE_DIR": "", "XDG_CACHE_HOME": str(tmp_path)}

    def run(*arguments):
        ended = subprocess.run([sys.executable, *arguments], cwd=tmp_path, env=environment, capture_output=True)
        assert ended.returncode == 0, ended.stderr
        return ended.stderr.decode(), {path.name: path.stat().st_mtime_ns for path in tmp_path.rglob("*.kernel")}

    return run


def test_only_the_first_run_says_that_it_compiles(python):
    said, kernels = python(*RUN, "-o", "first.mp4")
    assert said.splitlines() == [MESSAGE]
    assert python(*RUN, "-o", "second.mp4") == ("", kernels)


def test_after_a_warm_up_a_real_clip_compiles_nothing(python):
    _, kernels = python("-m", "stabilize.warm_up")
    assert python(*RUN, "-o", "out.mp4") == ("", kernels)
