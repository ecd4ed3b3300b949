"""Folders and many files, here and on a cluster."""

import json
import socket
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import stabilize
from stabilize.api.jobs import run_jobs
from tests.clips import make_clip, numbered, probe, shaken

CARD = {"a/x.mp4": 2, "a/y.MOV": 3, "b/x.mp4": 4, "z.mkv": 5}
# Loaded into a cluster's workers. The first to near the end of a clip stalls, and leaves its number to be killed by.
STALL_ONCE = """
import os, time, stabilize.methods
def stalling(*arguments, real=stabilize.methods.stabilized):
    yield from real(*arguments)
    try:
        os.symlink(str(os.getpid()), {sign!r})
    except FileExistsError:
        return
    time.sleep(300)
stabilize.methods.stabilized = stalling
"""


@pytest.fixture
def card(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, count in CARD.items():
        make_clip(tmp_path / "card" / name, numbered(count))
    for name in ("a/x.THM", "a/x.LRV", "a/x.xml", "a/._x.mp4", "a/photo.jpg", ".Trashes/old.mp4"):
        (tmp_path / "card" / name).parent.mkdir(exist_ok=True)
        (tmp_path / "card" / name).write_text("not a clip")
    return Path("card")


def lengths(folder):
    files = (path for path in Path(folder).rglob("*") if path.is_file())
    return {str(path.relative_to(folder)): len(probe(path).frames) for path in files}


@pytest.mark.parametrize("jobs", [1, 3])
def test_a_card_keeps_its_paths_and_its_sidecars_are_ignored(card, unmoved, cli, jobs):
    ended = cli("run", card, "-o", "done", "--jobs", jobs)
    assert (ended.status, ended.err) == (0, "4 stabilized, 0 skipped, 0 failed\n")
    assert lengths("done") == CARD


def test_outputs_that_exist_are_skipped_unless_overwriting(card, unmoved, cli):
    Path("done").mkdir()
    Path("done/z.mkv").write_text("earlier")
    ended = cli("run", card, "-o", "done")
    assert (ended.status, Path("done/z.mkv").read_text()) == (0, "earlier")
    assert "skipped card/z.mkv: done/z.mkv exists" in ended.err
    assert cli("run", card, "-o", "done", "--overwrite").status == 0
    assert lengths("done") == CARD


def test_a_bad_file_fails_alone(card, unmoved, cli):
    (card / "a/bad.mp4").write_text("rubbish")
    ended = cli("run", card, "gone.mp4", "-o", "done", "--json")
    assert ended.status == 1
    assert [line.split()[0] for line in ended.err.splitlines()] == ["4", "failed:", "failed:"]
    assert {row["input"]: row["status"] for row in json.loads(ended.out)} == {
        "card/a/bad.mp4": "failed",
        "gone.mp4": "failed",
    } | {f"card/{name}": "done" for name in CARD}
    assert lengths("done") == CARD


def test_two_inputs_never_share_an_output(card, unmoved, cli):
    assert cli("run", "card/a/x.mp4", "card/b/x.mp4", "card/a/x.mp4", "-o", "done").status == 0
    assert lengths("done") == {"a/x.mp4": 2, "b/x.mp4": 4}
    make_clip(Path("raw/v.h264"), numbered(3))
    make_clip(Path("raw/v.mkv"), numbered(4))
    assert cli("run", "raw", "-o", "both").status == 0
    assert lengths("both") == {"v.h264.mkv": 3, "v.mkv": 4}


@pytest.mark.parametrize(("output", "words"), [("card", "is an input"), ("one.mp4", "need a folder")])
def test_a_batch_refuses_an_output_that_would_destroy_or_mislead(card, cli, output, words):
    ended = cli("run", card, "-o", output, "--overwrite")
    assert (ended.status, words in ended.err, ended.err.count("\n")) == (1, True, 1)


@pytest.mark.parametrize("output", [[], ["-o", "card/done"]])
def test_a_second_run_does_not_take_outputs_for_inputs(card, unmoved, cli, output):
    cli("run", card, *output)
    assert cli("run", card, *output).err.endswith("0 stabilized, 4 skipped, 0 failed\n")


def test_a_folder_gives_a_json_list_and_a_file_an_object(card, unmoved, cli):
    assert [row["frames"] for row in json.loads(cli("run", "card/b", "-o", "done", "--json").out)] == [4]
    assert json.loads(cli("run", "card/z.mkv", "-o", "done", "--json").out)["output"] == "done/z.mkv"


def test_each_clip_gets_a_motion_file(card):
    outcomes = list(stabilize.run_many([card / "a"], "done", save_motion="motion", weights="none"))
    assert [outcome.error for outcome in outcomes] == [None, None]
    found = {path.name: len(json.loads(path.read_text())["frames"]) for path in Path("motion").iterdir()}
    assert found == {"x.mp4.json": 2, "y.MOV.json": 3}


def test_leaving_a_batch_stops_its_jobs():
    ended = []

    def work(job, progress):
        try:
            while job:
                progress("working", 0, None)
                time.sleep(0.001)
        finally:
            ended.append(job)

    outcomes = run_jobs(work, range(50), workers=2)
    assert next(outcomes).job == 0
    outcomes.close()
    assert sorted(ended) in ([0, 1], [0, 1, 2])


def test_a_scheduler_that_does_not_answer_gets_one_line(card, cli, monkeypatch):
    monkeypatch.setattr("stabilize.api.cluster.CONNECT_TIMEOUT_S", 0.2)
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{closed.getsockname()[1]}"
        ended = cli("run", card, "-o", "done", "--scheduler", address)
    assert (ended.status, ended.err) == (1, f"error: no Dask scheduler answers at {address}\n")


def test_a_cluster_finishes_every_clip_though_a_worker_is_killed(tmp_path, monkeypatch):
    from distributed import LocalCluster

    monkeypatch.chdir(tmp_path)
    clips = {f"{number}.mp4": 10 + number for number in range(4)}
    for name, count in clips.items():
        make_clip(Path("card", name), shaken(count), sound=["aac"])
    worker = [sys.executable, "-m", "distributed.cli.dask_worker", "--no-nanny", "--no-dashboard", "--nthreads=1"]
    worker += ["--host=127.0.0.1", f"--local-directory={tmp_path / 'scratch'}"]
    sign = tmp_path / "stalled"
    (tmp_path / "stall.py").write_text(STALL_ONCE.format(sign=str(sign)))
    worker += [f"--preload={tmp_path / 'stall.py'}"]
    quiet = {"dashboard_address": "127.0.0.1:0", "scheduler_kwargs": {"dashboard": False}, "silence_logs": 60}
    with LocalCluster(n_workers=0, host="127.0.0.1", protocol="tcp", **quiet) as cluster:
        workers = [subprocess.Popen([*worker, cluster.scheduler_address], cwd="/") for _ in range(2)]
        try:
            cluster.wait_for_workers(2, timeout=120)
            with ThreadPoolExecutor(1) as pool:
                batch = stabilize.run_many(["card"], "done", scheduler=cluster.scheduler_address, weights="none")
                outcomes = pool.submit(list, batch)
                while not sign.is_symlink():
                    assert not outcomes.done()
                    time.sleep(0.01)
                half_written = list(Path("done").glob(".*.partial"))
                next(process for process in workers if process.pid == int(sign.readlink().name)).kill()
        finally:
            for process in workers:
                process.kill()
                process.wait()
    assert half_written
    assert [outcome.error for outcome in outcomes.result()] == [None] * 4
    assert lengths("done") == clips
