"""`-` reads and writes a stream, which is gone through once and never held whole."""

import fcntl
import io
import json
import os
import signal
import subprocess
import sys
import termios
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from fractions import Fraction
from subprocess import PIPE

import numpy as np
import pytest

import stabilize
from stabilize.video import pipes, spool
from tests.clips import colour, make_clip, probe, shaken

COMMAND = [sys.executable, "-c", "from stabilize.cli.app import main; main()", "run"]


@pytest.fixture
def piped(monkeypatch, tmp_path):
    """Run a file through real pipes. Return the result, and a file with what came out."""

    def send(number, data):
        with suppress(BrokenPipeError), open(number, "wb") as file:  # noqa: PTH123
            file.write(data)

    def receive(number):
        with open(number, "rb") as file:  # noqa: PTH123
            (tmp_path / "piped.mkv").write_bytes(file.read())

    def run(clip, output="-", **settings):
        (source, feed), (drain, sink) = os.pipe(), os.pipe()
        monkeypatch.setattr(pipes, "STDIN_NUMBER", source)
        monkeypatch.setattr(pipes, "STDOUT_NUMBER", sink)
        with ThreadPoolExecutor(2) as pool:
            pool.submit(send, feed, clip.read_bytes())
            pool.submit(receive, drain)
            try:
                return stabilize.run("-", output, **settings), tmp_path / "piped.mkv"
            finally:
                os.close(source)
                os.close(sink)

    return run


@pytest.fixture
def spooled(monkeypatch):
    """The sizes that the spools' files reach, with blocks small enough for small clips to fill many."""
    sizes = []

    class Measured(io.BytesIO):
        def close(self):
            sizes.append(len(self.getvalue()))

    monkeypatch.setattr(spool, "BLOCK_BYTES", 1 << 14)
    monkeypatch.setattr(spool, "READ_AHEAD_BYTES", 1 << 15)
    monkeypatch.setattr(spool, "TemporaryFile", Measured)
    return sizes


def letterboxed(pictures):
    return [np.pad(picture, ((8, 8), (0, 0), (0, 0))) for picture in pictures]


def test_the_command_sits_between_two_programs_and_prints_only_video(tmp_path):
    clip = make_clip(tmp_path / "in.mkv", shaken(12), sound=["aac"], subtitles=["ass"])
    ended = subprocess.run([*COMMAND, "-", "-o", "-", "--json"], input=clip.read_bytes(), capture_output=True)
    assert (ended.returncode, json.loads(ended.stderr)["frames"]) == (0, 12)
    assert b'"frames"' not in ended.stdout
    (tmp_path / "out.mkv").write_bytes(ended.stdout)
    before, after = probe(clip), probe(tmp_path / "out.mkv")
    assert (after.times, after.cues, after.payloads["audio"]) == (before.times, before.cues, before.payloads["audio"])
    assert after.beeps == pytest.approx(before.beeps, abs=2e-3)


@pytest.mark.parametrize("settings", [{}, {"path": "lock"}, {"method": "blind"}, {"method": "dgp", "k": 1, "m": 1}])
def test_a_stream_gets_the_pictures_that_its_file_gets(tmp_path, piped, spooled, settings):
    clip = make_clip(tmp_path / "in.mkv", letterboxed(shaken(12)), codec="ffv1")
    expected = probe(stabilize.run(clip, **settings).output).rgb
    assert np.array_equal(probe(piped(clip, **settings)[1]).rgb, expected)
    assert not np.array_equal(expected, probe(clip).rgb)


def test_what_is_held_does_not_grow_with_the_length(tmp_path, piped, spooled):
    """Bars, and subtitles that end early, each tempt a reader to run to the end."""
    for count in (500, 1000):
        clip = make_clip(tmp_path / "in.mkv", letterboxed(shaken(count)), codec="rawvideo", subtitles=["ass"])
        assert piped(clip, weights="none", smooth=0.2)[0].frames == count
    assert spooled[1] < 1.2 * spooled[0]
    assert spooled[1] < clip.stat().st_size / 2


@pytest.mark.parametrize("pix_fmt", ["yuv420p", "yuv422p10le", "gbrp", "gray16le"])
def test_uncompressed_pictures_stay_so(tmp_path, piped, unmoved, pix_fmt):
    clip = make_clip(tmp_path / "in.nut", codec="rawvideo", pix_fmt=pix_fmt)
    after = probe(piped(clip)[1])
    assert (after.codec, after.payloads["video"]) == ("rawvideo", probe(clip).payloads["video"])


def test_shape_and_colour_go_through_a_pipe(tmp_path, piped, rewrite):
    def setup(stream):
        colour(9, 18, 9)(stream)
        stream.codec_context.sample_aspect_ratio = Fraction(3, 2)
        stream.set_display_rotation(90)

    clip = rewrite(make_clip(tmp_path / "in.mp4", setup=setup), "in.mkv").output
    before, after = probe(clip), probe(piped(clip, codec="ffv1")[1])
    assert (after.aspect, after.matrix, after.frames[0].color_trc) == (Fraction(3, 2), before.matrix, 18)


def test_broadcast_sound_is_converted_and_stays_in_step(tmp_path, piped, unmoved):
    after = probe(piped(make_clip(tmp_path / "in.ts", shaken(12), sound=["aac"]))[1])
    assert after.codecs["audio"] == ["flac"]
    assert after.beeps[0] - after.times[0] == pytest.approx(0.2, abs=3e-3)


@pytest.mark.parametrize("name", ["out.mp4", "frames"])
def test_a_part_of_a_stream_can_go_to_a_file_or_to_images(tmp_path, piped, unmoved, name):
    clip = make_clip(tmp_path / "in.mkv", shaken(12), sound=["aac"])
    result, _ = piped(clip, tmp_path / name, start=0.12, end=0.32)
    assert (result.frames, result.output.exists()) == (5, True)


def test_a_stream_that_cannot_be_read_gets_one_line(tmp_path, piped, monkeypatch):
    (tmp_path / "text").write_text("no video")
    with pytest.raises(stabilize.InputError, match="/dev/stdin is not a video"):
        piped(tmp_path / "text")
    large = make_clip(tmp_path / "in.mov", shaken(40, (256, 256)), codec="png", pix_fmt="rgb24")
    with pytest.raises(stabilize.InputError, match="index is at its end"):
        piped(large)
    with pytest.raises(stabilize.OptionError, match="no name to go by"):
        piped(make_clip(tmp_path / "in.mkv"), None)
    monkeypatch.setattr(os, "isatty", lambda number: True)
    with pytest.raises(stabilize.InputError, match="standard input is a terminal"):
        stabilize.run("-", "-")
    with pytest.raises(stabilize.OutputError, match="standard output is a terminal"):
        stabilize.run(large, "-")


def test_a_full_temporary_folder_is_an_error_and_not_the_end_of_the_stream(tmp_path, piped, spooled, monkeypatch):
    class Full(io.BytesIO):
        def write(self, data):
            if self.tell() > 200_000:
                raise OSError(28, "No space left on device")
            return super().write(data)

    monkeypatch.setattr(spool, "TemporaryFile", Full)
    with pytest.raises(stabilize.InputError, match="No space left"):
        piped(make_clip(tmp_path / "in.mkv", shaken(200), codec="rawvideo"), tmp_path / "out.mkv", weights="none")
    assert not (tmp_path / "out.mkv").exists()


def test_a_receiver_that_has_left_gets_one_line(tmp_path, unmoved, monkeypatch):
    drain, sink = os.pipe()
    os.close(drain)
    monkeypatch.setattr(pipes, "STDOUT_NUMBER", sink)
    with pytest.raises(stabilize.OutputError, match="cannot write /dev/stdout: Broken pipe"):
        stabilize.run(make_clip(tmp_path / "in.mp4"), "-")
    os.close(sink)


@pytest.mark.parametrize("share", [0.5, 0.001], ids=["among the frames", "in the header"])
def test_a_sender_that_stalls_does_not_outlast_a_signal(tmp_path, share):
    data = make_clip(tmp_path / "in.mkv", shaken(100), codec="rawvideo").read_bytes()
    with subprocess.Popen([*COMMAND, "-", "-o", tmp_path / "out.mp4"], stdin=PIPE, stderr=PIPE) as process:
        process.stdin.write(data[: round(share * len(data))])
        process.stdin.flush()
        wait_until_read(process)
        process.send_signal(signal.SIGTERM)
        assert (process.wait(60), process.stderr.read()) == (130, b"interrupted\n")
    assert [path.name for path in tmp_path.iterdir()] == ["in.mkv"]


def wait_until_read(process):
    while int.from_bytes(fcntl.ioctl(process.stdin, termios.FIONREAD, bytes(4))) and process.poll() is None:
        time.sleep(0.05)
    time.sleep(0.5)  # so that the signal finds it waiting for more
