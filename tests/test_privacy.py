"""Nothing reports on the user, or opens a connection except to download weights or to reach the user's cluster."""

import os
import re
import shutil
import socket
import subprocess
import sys
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from threading import Thread

import pytest

import stabilize
from stabilize.cli.app import COMMANDS
from stabilize.networks import runtime, store
from tests.clips import make_clip, shaken

# Every Python process of these tests starts with this, so that not even a failing one lets ONNX Runtime report.
GUARD = """
import os, sys
class Guard:
    def find_spec(self, name, *_):
        if name == "onnxruntime":
            switch = os.environ.get("ORT_DISABLE_TELEMETRY")
            with open({log!r}, "a") as log:
                print(os.getpid(), switch, file=log)
            if switch != "1":
                os._exit(97)
sys.meta_path.insert(0, Guard())
"""
EACH_LINE = """
import sys
from stabilize.cli.app import main
for line in sys.argv[1:]:
    sys.argv[1:] = line.split()
    try:
        main()
    except SystemExit as end:
        assert not end.code, line
"""
LINES = [
    "run raw/a.mp4 -o guided/",
    "run raw -o blind --method blind",
    "score raw/a.mp4 guided/a.mp4 --plot paths.png",
    "compare raw/a.mp4 guided/a.mp4 -o page.html",
    "study create guided blind",
    "dgp raw --k 1 --m 1",
    "synth -o scenes --kind rgbd --count 1 --frames 3 --size 96x72",
    "align scenes/rgbd-0000",
    "train --model refiner --steps 1 --batch 1",
    "weights list",
]
FONT_CACHES = {"matplotlib", ".matplotlib", "fontconfig"}


class Newcomer:
    """A user with an empty home, who has set no variable that opts out of anything."""

    def __init__(self, folder):
        self.folder, self.home, self._log = folder, folder / "home", folder / "imports.log"
        self.home.mkdir()
        self._log.touch()
        (folder / "sitecustomize.py").write_text(GUARD.format(log=str(self._log)))
        self.environment = {
            "HOME": str(self.home),
            "PATH": os.environ["PATH"],
            "PYTHONPATH": os.pathsep.join(map(str, (folder, Path(stabilize.__file__).parents[1]))),
        }

    def run(self, *command, **variables):
        environment = self.environment | variables
        return subprocess.run(command, env=environment, cwd=self.folder, capture_output=True, text=True, timeout=900)

    def traced(self, *command, blocked=True):
        """Run a command, and return each address that any code in it or its children tried to reach."""
        if not shutil.which("strace"):
            (pytest.fail if os.environ.get("REQUIRE_STRACE") else pytest.skip)("strace is not installed")
        calls, trace = "connect,sendto,sendmsg,sendmmsg", self.folder / "trace.log"
        options = ["-f", "--seccomp-bpf", "-o", trace, "-s", "0", f"--trace={calls}"]
        ended = self.run("strace", *options, *["--inject=connect:error=ENETUNREACH"] * blocked, *command)
        assert ended.returncode == 0, ended.stderr
        found = re.findall(r'sa_family=AF_INET6?, sin6?_port=htons\((\d+)\)[^"]*"([^"]*)"', trace.read_text())
        return {f"{host}:{port}" for port, host in found}

    @property
    def switches(self):
        """The value of ONNX Runtime's switch in each process that imported it."""
        return [value for _, value in sorted(set(map(tuple, map(str.split, self._log.read_text().splitlines()))))]

    @property
    def traces(self):
        """What was left in the home, other than lists of fonts."""
        paths = (path.relative_to(self.home) for path in self.home.rglob("*") if path.is_file())
        return [path for path in paths if not FONT_CACHES & set(path.parts)]


@pytest.fixture
def user(tmp_path):
    make_clip(tmp_path / "raw/a.mp4", shaken(12, (128, 96), shake_px=1))
    return Newcomer(tmp_path)


def test_the_watch_notices_a_native_connection_and_an_unguarded_import(user):
    with socket.create_server(("127.0.0.1", 0)) as server:
        address = f"127.0.0.1:{server.getsockname()[1]}"
        native = f"import av, contextlib\nwith contextlib.suppress(OSError): av.open('tcp://{address}', timeout=1)"
        assert user.traced(sys.executable, "-c", native) == {address}
    lookup = "import importlib.util; importlib.util.find_spec('onnxruntime')"  # which would not load it even unguarded
    assert (user.run(sys.executable, "-c", lookup).returncode, user.switches) == (97, ["None"])


def test_no_command_opens_a_connection_or_leaves_a_record(user):
    assert {line.split()[0] for line in LINES} == {name for group in COMMANDS.values() for name in group}
    assert user.traced(sys.executable, "-c", EACH_LINE, *LINES) == set()
    assert (set(user.switches), user.traces) == ({"1"}, [])


def test_a_cluster_is_all_that_a_batch_reaches_and_its_workers_report_nothing(user):
    from distributed import LocalCluster

    quiet = {"dashboard_address": "127.0.0.1:0", "scheduler_kwargs": {"dashboard": False}, "silence_logs": 60}
    worker = [sys.executable, "-m", "distributed.cli.dask_worker", "--no-nanny", "--no-dashboard", "--nthreads=1"]
    worker += ["--host=127.0.0.1", "--memory-limit=0", f"--local-directory={user.folder / 'scratch'}"]
    with LocalCluster(n_workers=0, host="127.0.0.1", protocol="tcp", **quiet) as cluster:
        address = cluster.scheduler_address
        with subprocess.Popen([*worker, address], env=user.environment, cwd=user.folder) as process:
            try:
                line = f"run raw -o done --scheduler {address}"
                reached = user.traced(sys.executable, "-c", EACH_LINE, line, blocked=False)
            finally:
                process.kill()
    assert reached == {address.removeprefix("tcp://")}
    assert (set(user.switches), user.traces) == ({"1"}, [])


def test_a_program_that_loaded_onnx_runtime_first_has_our_sessions_left_unreported(monkeypatch):
    calls = []
    monkeypatch.setattr("onnxruntime.disable_telemetry_events", lambda: calls.append("off"))
    monkeypatch.setattr("onnxruntime.InferenceSession", lambda *_, **__: calls.append("session"))
    runtime.open_session(store.locate(None, "stabilizer"), bytes)
    assert calls == ["off", "session"]


@pytest.mark.parametrize("first", ["pass", "import huggingface_hub.constants"])
def test_a_download_asks_for_its_files_alone_and_says_nothing_of_the_machine(user, first):
    class Hub(BaseHTTPRequestHandler):
        def do_GET(self):
            requests.append((self.path, self.headers["User-Agent"]))
            self.send_response(404)
            self.send_header("X-Error-Code", "EntryNotFound")
            self.end_headers()

        do_HEAD = do_GET

    requests = []
    with HTTPServer(("127.0.0.1", 0), Hub) as server:
        Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        program = f"{first}; from stabilize.networks import hub; hub.fetch('hf://us/ours', 'file')"
        user.run(sys.executable, "-c", program, HF_ENDPOINT=f"http://127.0.0.1:{server.server_port}")
        server.shutdown()
    assert {path for path, _ in requests} == {"/us/ours/resolve/main/file"}
    assert {part.partition("/")[0] for part in requests[0][1].split("; ")} == {"unknown", "hf_hub", "python"}


def test_a_whole_run_leaves_torch_unimported(user):
    no_gpu = "from stabilize.networks import runtime; runtime.may_have_gpu = lambda: False"
    program = f"{no_gpu}\n{EACH_LINE}\nsys.exit('torch' in sys.modules)"
    ended = user.run(sys.executable, "-c", program, *LINES[:2], "run raw -o dgp --method dgp --k 1 --m 1")
    assert (ended.returncode, set(user.switches)) == (0, {"1"}), ended.stderr
