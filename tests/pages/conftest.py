"""Headless Chromium, driven by Playwright and able to resolve no host; and a small study."""

import os
import shutil

import pytest
from playwright.sync_api import sync_playwright

from stabilize.pages.study import create_study
from tests.pages.marked import HOSTILE_NAME, write_marked
from tests.pages.screen import DESKTOP

TIMEOUT_MS = 60_000
METHODS = {"first-method": "red", "second-method": "green", HOSTILE_NAME: "blue"}
CLIPS = ["secret-walk", "secret-run", f"sub/{HOSTILE_NAME}"]


@pytest.fixture(scope="module")  # While Playwright runs, so does an event loop, which other tests must not inherit.
def chromium():
    program = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    if program is None:
        (pytest.fail if os.environ.get("REQUIRE_BROWSER") == "1" else pytest.skip)("needs Chromium on the PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=["--host-resolver-rules=MAP * ~NOTFOUND"])


@pytest.fixture
def tab(chromium):
    """A tab in a fresh profile. No page may throw anything, or ask for anything but its own files."""
    errors, addresses = [], []
    with chromium.new_context(viewport=DESKTOP) as profile:
        profile.set_default_timeout(TIMEOUT_MS)
        profile.on("weberror", lambda event: errors.append(event.error))
        profile.on("request", lambda request: addresses.append(request.url))
        yield profile.new_page()
    assert not errors
    assert all(address.startswith(("file:", "blob:", "data:")) for address in addresses), addresses


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    folder = tmp_path_factory.mktemp("results")
    for clip in CLIPS:
        write_marked(folder / "raw" / f"{clip}.mkv", "yellow", frames=6)
        for (method, colour), mark in zip(METHODS.items(), ("_stabilized", "", ""), strict=True):
            write_marked(folder / method / f"{clip}{mark}.mkv", colour, frames=5 if mark else 6)
    write_marked(folder / "first-method" / "extra.mkv", "red", frames=1)
    return [folder / method for method in METHODS]


@pytest.fixture(scope="module")
def study(results):
    folder, notes = results[0].with_name("study"), []
    create_study(results, folder, reference=results[0].with_name("raw"), sample=2, notify=notes.append)
    assert [note.partition(":")[0] for note in notes] == ["left out extra"]
    return folder
