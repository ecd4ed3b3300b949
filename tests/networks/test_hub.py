"""`hf://` references and `stabilize weights`, through the real client, against a Hub on loopback."""

import hashlib
import json
import os
import shutil
import subprocess
import sys
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from threading import Thread

import numpy as np
import pytest

from stabilize.networks import store

COMMITS = {"main": "a" * 40, "v1": "b" * 40}
TOKEN = "hf_made_up_for_this_test"
RESOLVE = """
import sys
from stabilize.errors import WeightsError
from stabilize.networks import store
for reference in sys.argv[1:]:
    try:
        print("steps", store.read_header(store.locate(reference, "stabilizer")).provenance["steps"])
    except WeightsError as error:
        print(error)
"""


class Hub(BaseHTTPRequestHandler):
    """Serves /OWNER/REPO/resolve/REVISION/FILE from the folder REPO/COMMIT. The owner `private` wants the token."""

    def do_GET(self):
        owner, repository, _, revision, name = [*self.path[1:].split("/"), "", "", ""][:5]
        commit = COMMITS.get(revision, revision)
        path = self.server.root / repository / commit / name
        allowed = owner != "private" or self.headers["Authorization"] == f"Bearer {TOKEN}"
        found = {
            "Repo": allowed and path.parents[1].is_dir(),
            "Revision": path.parent.is_dir(),
            "Entry": path.is_file(),
        }
        missing = next((what for what, there in found.items() if not there), None)
        body = b"" if missing else path.read_bytes()
        self.send_response(404 if missing else 200)
        self.send_header(
            *(("X-Error-Code", f"{missing}NotFound") if missing else ("ETag", hashlib.sha1(body).hexdigest()))
        )
        self.send_header("X-Repo-Commit", commit)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        if self.command == "GET":
            self.server.sent.append(name)
            self.wfile.write(body)

    do_HEAD = do_GET

    def log_message(self, *arguments):
        pass


@pytest.fixture
def hub(tmp_path):
    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        server.root, server.sent = tmp_path / "hub", []
        for steps, commit in enumerate(COMMITS.values(), 1):
            header = store.Header("stabilizer", "warp", {}, {"steps": steps})
            store.write(store.path_in(server.root / "good" / commit, "stabilizer"), header, {"w": np.ones(steps)})
        for name in ("good/{}/stabilizer.onnx", "empty/{}/README.md", "broken/{}/stabilizer.safetensors"):
            path = server.root / name.format(COMMITS["main"])
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(name)
        Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def python(hub, tmp_path):
    """Run a program that knows no Hub but the one on loopback. The client reads its settings once, on import."""
    kept = {name: value for name, value in os.environ.items() if not name.upper().startswith(("HF_", "HUGGING"))}
    ours = {"HF_ENDPOINT": f"http://127.0.0.1:{hub.server_port}", "HF_HOME": str(tmp_path / "home"), "no_proxy": "*"}

    def run(code, *arguments, **more):
        command, environment = [sys.executable, "-c", code, *arguments], kept | ours | more
        return subprocess.run(command, env=environment, cwd=tmp_path, capture_output=True, text=True, timeout=120)

    return run


@pytest.fixture
def weights(python):
    return lambda *arguments, **more: python(
        "from stabilize.cli.app import main; main()", "weights", *arguments, **more
    )


def test_references_resolve_or_say_why_not(python):
    answers = {
        "hf://us/good": "steps 1",
        "hf://us/good@v1": "steps 2",
        f"hf://us/good@{COMMITS['v1']}": "steps 2",
        "hf://us/good@v9": "no such revision",
        "hf://us/absent": "no such repository",
        "hf://private/good": "hf auth login",
        "hf://us/empty": "holds no stabilizer.safetensors",
        "hf://us/broken": "is damaged",
        "hf://good": "not of the form hf://OWNER/REPO",
    }
    for line, answer in zip(python(RESOLVE, *answers).stdout.splitlines(), answers.values(), strict=True):
        assert answer in line


def test_pulled_weights_are_fetched_once_and_work_offline(hub, python, weights):
    folder = Path(weights("pull", "hf://private/good", HF_TOKEN=TOKEN).stdout.strip())
    assert {path.name for path in folder.iterdir()} == {"stabilizer.safetensors", "stabilizer.onnx"}
    assert python(RESOLVE, "hf://private/good", HF_TOKEN=TOKEN).stdout == "steps 1\n"
    pulled, other = python(RESOLVE, "hf://private/good", "hf://us/good", HF_HUB_OFFLINE="1").stdout.splitlines()
    assert pulled == "steps 1"
    assert "not in the cache, and HF_HUB_OFFLINE is set" in other
    assert hub.sent.count("stabilizer.safetensors") == 1
    listed = {row["source"]: row for row in json.loads(weights("list", "--json").stdout)}
    assert listed.keys() == {"shipped", "hf://private/good@main"}
    assert listed["hf://private/good@main"]["provenance"] == {"steps": 1}


def test_pulling_damaged_weights_fails_in_one_line(weights):
    result = weights("pull", "hf://us/broken")
    assert (result.returncode, result.stdout) == (1, "")
    assert result.stderr.startswith("error: ")
    assert result.stderr.count("\n") == 1


def test_list_shows_the_good_and_names_the_bad(hub, weights):
    result = weights("list", str(hub.root / "good"), str(hub.root / "broken"))
    assert "steps 1" in result.stdout
    assert "steps 2" in result.stdout
    assert "damaged" in result.stderr
    assert result.returncode == 1


def test_listing_and_pulling_change_no_file_of_the_users(hub, weights, tmp_path):
    shutil.copytree(hub.root / "good" / COMMITS["main"], tmp_path / "runs/stage1")  # its graph is stale
    for name in ("stabilizer.safetensors", "runs/stage1/notes.txt"):
        (tmp_path / name).write_text("mine")
    before = {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()}
    for command in (["pull", "hf://us/good"], ["pull", "hf://us/good@v1"], ["list"], ["list", "runs"]):
        assert weights(*command).returncode == 0
    assert {path: path.read_bytes() for path in before} == before


@pytest.mark.parametrize(
    ("options", "name"),
    [(["--init", "hf://us/good"], "stabilizer.safetensors"), (["--backbone", "us/good"], "model.safetensors")],
)
def test_training_announces_a_download_only_when_there_is_one(hub, python, options, name):
    (hub.root / "good" / COMMITS["main"] / "model.safetensors").write_text("no backbone, so the run ends here")
    command = ("from stabilize.cli.app import main; main()", "train", "--stage", "2", *options)
    first, again = (python(*command).stderr for _ in range(2))
    assert first.startswith(f"downloading {name} of hf://us/good") and "downloading" not in again
    assert hub.sent.count(name) == 1
