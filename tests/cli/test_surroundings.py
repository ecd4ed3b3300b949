"""The program among narrow encodings, and streams that are closed, full or no longer read."""

import json
import os
import subprocess
import sys

import pytest

from tests.clips import make_clip, probe

# The real program, with a method that moves nothing and, as native libraries do, warns past Python.
PROGRAM = """
import contextlib, os
from stabilize.cli import app
def unmoved(clip, *_):
    for frame in clip.frames():
        yield frame
        with contextlib.suppress(OSError):
            os.write(2, os.environb.get(b"WARNING", b""))
def build(names, real=app.build):  # so that the libraries load no sooner than they really do
    import stabilize.methods
    stabilize.methods.stabilized = unmoved
    return real(names)
app.build = build
app.main()
"""
needs_full = pytest.mark.skipif(not os.path.exists("/dev/full"), reason="no device that is always full")  # noqa: PTH110


@pytest.fixture
def shell(tmp_path):
    """Run the rest of a shell's command line, beside a card of three clips."""
    for name in "abc":
        make_clip(tmp_path / "card" / f"{name}.mp4")

    def run(line, stdout=subprocess.PIPE, **more):
        command = ["sh", "-c", f'exec "$0" -c "$1" {line}', sys.executable, PROGRAM]
        environment = os.environ | {"PYTHONUNBUFFERED": ""} | more
        return subprocess.run(command, cwd=tmp_path, env=environment, stdout=stdout, stderr=subprocess.PIPE)

    return run


def lengths(folder):
    return [len(probe(path).frames) for path in folder.iterdir()]


def test_a_name_that_the_encoding_lacks_is_spelled_out(shell, tmp_path):
    make_clip(tmp_path / "été Юг.mp4")
    ended = shell("run *.mp4", PYTHONIOENCODING="cp1252")
    assert (ended.returncode, ended.stderr) == (0, b"")
    assert ended.stdout.decode("cp1252").startswith(r"été \u042e\u0433_stabilized.mp4: stabilized")
    assert shell("run --help", PYTHONIOENCODING="cp1252").returncode == 0


@pytest.mark.parametrize("stderr", ["2>&-", "2>&- <&-", pytest.param("2>/dev/full", marks=needs_full)])
def test_messages_with_nowhere_to_go_spoil_no_result(shell, tmp_path, stderr):
    ended = shell(f"run card -o done --json {stderr}", WARNING="a native warning")
    assert (ended.returncode, len(json.loads(ended.stdout))) == (0, 3)
    assert lengths(tmp_path / "done") == [8] * 3
    assert not any(b"native warning" in path.read_bytes() for path in (tmp_path / "done").iterdir())
    ended = shell(f"run missing.mp4 {stderr}")
    assert (ended.returncode, ended.stdout) == (1, b"")


@needs_full
@pytest.mark.parametrize("line", ["run card -o done", "run card -o done --json", "--version", "run --help"])
def test_a_full_stdout_gets_one_line_and_the_work_is_finished(shell, tmp_path, line):
    ended = shell(f"{line} >/dev/full")
    *summary, last = ended.stderr.decode().splitlines()
    assert (ended.returncode, last) == (1, "error: cannot write to standard output: No space left on device")
    assert summary == ["3 stabilized, 0 skipped, 0 failed"] * ("card" in line)


@pytest.mark.parametrize("stdout", ["", ">&-"], ids=["unread", "closed"])
def test_a_batch_goes_on_when_nothing_reads_its_results(shell, tmp_path, stdout):
    reader, writer = os.pipe()
    os.close(reader)
    with os.fdopen(writer, "wb") as pipe:
        ended = shell(f"run card -o done {stdout}", stdout=pipe)
    assert (ended.returncode, ended.stderr) == (0, b"3 stabilized, 0 skipped, 0 failed\n")
    assert lengths(tmp_path / "done") == [8] * 3
