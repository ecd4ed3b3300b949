"""Bad input gets one line, and nothing is ever lost."""

import gc
import os
import resource
import signal
import socket
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from importlib import import_module

import av
import numpy as np
import pytest

import stabilize
from stabilize import OutputError
from tests.clips import make_clip, numbered, probe

# The real program, with a method that stalls until its standard input ends, so that a test can end it part-way.
STALLING = """
import select, stabilize.methods, stabilize.cli.app
def stall(clip, options, progress, *_):
    yield from clip.frames()
    print("stalled", flush=True)
    while not select.select([0], [], [], 0.05)[0]:
        pass
stabilize.methods.stabilized = stall
stabilize.cli.app.main()
"""


@pytest.fixture
def clip(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return make_clip(tmp_path / "in.mp4", sound=["aac"])


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir() if path.is_file()}


@pytest.fixture
def bad_inputs(clip, tmp_path):
    (tmp_path / "empty.mp4").touch()
    (tmp_path / "noise.mp4").write_bytes(np.random.default_rng(0).bytes(5000))
    (tmp_path / "notes.txt").write_text("Not a video.\n" * 500)
    (tmp_path / "headless.mp4").write_bytes(clip.read_bytes()[:2000])
    (tmp_path / "huge.y4m").write_bytes(b"YUV4MPEG2 W16000 H9000 F25:1 C420\nFRAME\n" + bytes(99))
    (tmp_path / "earlier.mp4").write_text("precious")
    (tmp_path / "soft.mp4").symlink_to(clip)
    (tmp_path / "hard.mp4").hardlink_to(clip)
    (tmp_path / "here").symlink_to(tmp_path)
    os.mkfifo(tmp_path / "pipe.mp4")
    with av.open(clip) as source, av.open(tmp_path / "song.m4a", "w") as song:
        stream = song.add_stream_from_template(source.streams.audio[0])
        for packet in filter(lambda packet: packet.size, source.demux(audio=0)):
            packet.stream = stream
            song.mux(packet)


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("missing.mp4", "cannot read missing.mp4: No such file"),
        ("empty.mp4", "is empty"),
        ("noise.mp4", "not a video"),
        ("notes.txt", "not a video"),
        ("headless.mp4", "too damaged"),
        ("song.m4a", "sound but no video"),
        ("pipe.mp4", "not an ordinary file"),
        ("huge.y4m", "the limit is 8K"),
        ("in.mp4 -o out.xyz", "unknown extension"),
        ("in.mp4 --codec h999", "unknown codec"),
        ("in.mp4 -o notes.txt/out.mp4", "cannot write notes.txt/out.mp4"),
        (f"in.mp4 -o {'n' * 300}.mp4", "name too long"),
        ("in.mp4 -o earlier.mp4", "--overwrite"),
        ("in.mp4 -o pipe.mp4 --overwrite", "not an ordinary file"),
        ("in.mp4 -o in.mp4 --overwrite", "is the input"),
        ("in.mp4 -o soft.mp4 --overwrite", "is the input"),
        ("in.mp4 -o hard.mp4 --overwrite", "is the input"),
        ("soft.mp4 -o here/in.mp4 --overwrite", "is the input"),
        ("in.mp4 -o . --overwrite", "is the input"),
        ("in.mp4 --save-motion in.mp4 --overwrite", "is the input"),
        ("in.mp4 --save-motion m.xyz", ".json or .csv"),
        ("in.mp4 --smooth -1", "smooth is -1"),
        ("in.mp4 --smooth nan", "smooth is nan"),
        ("in.mp4 --crf 99", "crf is 99"),
        ("in.mp4 --max-zoom 0.5", "max-zoom is 0.5"),
        ("in.mp4 --jobs 0", "jobs is 0"),
        ("in.mp4 --start -1", "start is -1"),
        ("in.mp4 --start 1:00 --end 30", "after the start, 60"),
        ("in.mp4 --start 1e30", "no frames"),
    ],
)
def test_bad_input_gets_one_line_before_any_work(tmp_path, bad_inputs, cli, monkeypatch, line, words):
    monkeypatch.setattr("stabilize.methods.stabilized", lambda *_: pytest.fail("the work began"))
    before = contents(tmp_path)
    ended = cli("run", *line.split())
    assert (ended.status, ended.out, ended.err.count("\n")) == (1, "", 1)
    assert words in ended.err
    assert contents(tmp_path) == before


@pytest.mark.parametrize(
    "name", ["CLIP.MP4", "a b [red]c[1].mp4", "12:30:00.mp4", "frame%d.mp4", "été 夏.mp4", "concat:a|b.mp4", "-x.mp4"]
)
def test_a_name_is_only_a_name(clip, unmoved, cli, name):
    clip.rename(name)
    ended = cli("run", "--", name)
    output = f"{name[:-4]}_stabilized{name[-4:]}"
    assert (ended.status, ended.err) == (0, "")
    assert ended.out.startswith(f"{output}: stabilized 8 frames")
    assert len(probe(clip.with_name(output)).frames) == 8


def test_a_name_cannot_drive_the_terminal(clip, unmoved, cli):
    assert cli("run", clip.rename("a\x1b[2J\n.mp4")).out.startswith(r"a\x1b[2J\n_stabilized.mp4")


def test_no_name_or_playlist_opens_an_address(clip, tmp_path, unmoved, cli):
    with socket.create_server(("127.0.0.1", 0)) as server:
        port = server.getsockname()[1]
        url = f"http://127.0.0.1:{port}/a.ts"
        playlists = {
            "a.m3u8": f"#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXTINF:1,\n{url}\n#EXT-X-ENDLIST\n",
            "remote.mp4": f"ffconcat version 1.0\nfile '{url}'\n",
            "local.mp4": "ffconcat version 1.0\nfile in.mp4\n",
        }
        for name, text in playlists.items():
            (tmp_path / name).write_text(text)
            assert cli("run", name).status == cli("score", name).status == 1
        assert cli("run", url).err == f"error: cannot read {url}: No such file or directory\n"
        assert cli("run", clip, "-o", url).status == 0
        assert (tmp_path / url).is_file()
        server.setblocking(False)
        with pytest.raises(BlockingIOError):
            server.accept()


def stalled_run(ignoring=None):
    def prepare():  # A shell's background jobs ignore some signals.
        for ending in (signal.SIGINT, signal.SIGHUP):
            signal.signal(ending, signal.SIG_IGN if ending == ignoring else signal.SIG_DFL)

    command = [sys.executable, "-c", STALLING, "run", "in.mp4", "-o", "out.mp4", "--overwrite"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    process = subprocess.Popen(command, **pipes, text=True, preexec_fn=prepare)
    assert process.stdout.readline() == "stalled\n"
    return process


@pytest.mark.parametrize(
    "ending", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGKILL], ids=lambda ending: ending.name
)
def test_an_ended_run_leaves_the_earlier_output_and_nothing_that_looks_finished(clip, tmp_path, ending):
    (tmp_path / "out.mp4").write_text("earlier")
    before = contents(tmp_path)
    with stalled_run() as process:
        process.send_signal(ending)
        process.wait(30)
        message = process.stderr.read()
    after = contents(tmp_path)
    assert {name: after[name] for name in before} == before
    if ending == signal.SIGKILL:
        assert [(name[0], name[-8:]) for name in after.keys() - before.keys()] == [(".", ".partial")]
    else:
        assert (process.returncode, message.strip(), after) == (130, "interrupted", before)


def test_under_nohup_a_run_outlives_its_terminal(clip, tmp_path):
    with stalled_run(ignoring=signal.SIGHUP) as process:
        process.send_signal(signal.SIGHUP)
        process.communicate(timeout=30)
    assert (process.returncode, len(probe(tmp_path / "out.mp4").frames)) == (0, 8)


@pytest.mark.parametrize("name", ["out.mp4", "out.mkv", "frames"])
def test_a_full_disk_leaves_nothing(clip, tmp_path, rewrite, name):
    before, limits = sorted(tmp_path.iterdir()), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (3000, limits[1]))
    try:
        with pytest.raises(OutputError, match=f"cannot write .*{name}: File too large"):
            rewrite(clip, name)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert sorted(tmp_path.iterdir()) == before


@pytest.mark.parametrize(
    "step",
    [
        "video.source.frame_of",
        "motion.picture.small_luma",
        "render.stream.compose",
        "video.feeder.filled",
        "video.tracks.is_cover",
    ],
)
def test_an_error_in_any_thread_ends_the_run_and_its_threads(clip, tmp_path, monkeypatch, step):
    module, name = f"stabilize.{step}".rsplit(".", 1)
    real, calls = getattr(import_module(module), name), iter(range(1000))

    def failing(*arguments, **keywords):
        if next(calls) >= 4:
            raise ZeroDivisionError
        return real(*arguments, **keywords)

    monkeypatch.setattr(f"{module}.{name}", failing)
    threads = set(threading.enumerate())
    with pytest.raises(ZeroDivisionError):
        stabilize.run(clip, weights="none")
    assert list(tmp_path.iterdir()) == [clip]
    deadline = time.monotonic() + 20
    while set(threading.enumerate()) - threads and time.monotonic() < deadline:
        gc.collect()
        time.sleep(0.02)
    assert not set(threading.enumerate()) - threads


def test_runs_side_by_side_do_not_disturb_each_other(tmp_path, monkeypatch):
    clips = [make_clip(tmp_path / f"{count}.mp4", numbered(count)) for count in (3, 4, 5)]
    together = threading.Barrier(3)

    def meeting(clip, *_):
        together.wait(20)
        return clip.frames()

    monkeypatch.setattr("stabilize.methods.stabilized", meeting)
    with ThreadPoolExecutor(3) as pool:
        runs = [
            pool.submit(stabilize.run, c, tmp_path / n) for c, n in zip(clips, ("a.mp4", "b.mp4", "b.mp4"), strict=True)
        ]
    (winner,), (loser,) = ([run for run in runs[1:] if bool(run.exception()) == lost] for lost in (False, True))
    assert "b.mp4 exists" in str(loser.exception())
    assert probe(tmp_path / "a.mp4").numbers == [0, 1, 2]
    assert probe(tmp_path / "b.mp4").numbers == list(range(winner.result().frames))
    assert len(list(tmp_path.iterdir())) == 5
