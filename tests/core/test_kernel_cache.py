"""Compiled kernels on disk: used when they are current and whole, and never in the way."""

import os
import resource
import shutil
import sys
from importlib import import_module

import numba
import numpy as np
import pytest

SOURCES = {
    "__init__": "",
    "constants": "GAIN = 2\n",
    "helper": """
from stabilize.core.kernels import inlined
from sample.constants import GAIN

@inlined
def scaled(x):
    return GAIN * x
""",
    "user": """
from stabilize.core.kernels import kernel
from sample import (
    helper,
)

@kernel
def answer(x):
    return helper.scaled(x) + 1
""",
    "other": """
from stabilize.core.kernels import kernel

def adder(amount):
    return kernel(lambda x: x + amount)
""",
}


def forget():
    for name in [name for name in sys.modules if name.partition(".")[0] == "sample"]:
        del sys.modules[name]


@pytest.fixture
def package(tmp_path, monkeypatch):
    folder = tmp_path / "sample"
    folder.mkdir()
    for name, source in SOURCES.items():
        (folder / f"{name}.py").write_text(source)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    monkeypatch.setattr(numba.config, "CACHE_DIR", "")
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.delenv("XDG_CACHE_HOME", raising=False)
    yield folder
    forget()


def start(argument=10):
    """Import the kernel anew, as the next run would. Return its answer, and whether it had to be compiled."""
    forget()
    import_module("sample.other")
    answer = import_module("sample.user").answer
    return answer(argument), bool(answer.stats.cache_misses)


def edit(path, old, new):
    """Change a file, and keep its size and time, as an installer with fixed timestamps may."""
    before = path.stat()
    path.write_text(path.read_text().replace(old, new))
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


def test_a_kernel_is_compiled_once_for_each_type(package):
    assert [start(), start(0.25), start(), start(0.25)] == [(21, True), (1.5, True), (21, False), (1.5, False)]


@pytest.mark.parametrize(
    ("name", "old", "new", "answer"),
    [("user", "+ 1", "+ 2", 22), ("helper", "GAIN * x", "GAIN + x", 13), ("constants", "2", "3", 31)],
)
def test_editing_anything_that_a_kernel_holds_compiles_it_again(package, name, old, new, answer):
    start()
    edit(package / f"{name}.py", old, new)
    assert [start(), start()] == [(answer, True), (answer, False)]


def test_editing_another_kernels_file_does_not(package):
    start()
    edit(package / "other.py", "+", "-")
    assert start() == (21, False)


def test_an_edit_during_a_run_does_not_pass_off_the_old_code_as_new(package):
    answer = import_module("sample.user").answer
    edit(package / "constants.py", "2", "3")
    assert (answer(10), start()) == (21, (31, True))


@pytest.mark.parametrize("library", [numba, np])
def test_upgrading_a_library_compiles_again(package, monkeypatch, library):
    start()
    monkeypatch.setattr(library, "__version__", library.__version__ + ".1")
    assert start() == (21, True)


def test_kernels_from_one_factory_stay_apart(package):
    adder = import_module("sample.other").adder
    assert [adder(amount)(10) for amount in (1, 2, 1)] == [11, 12, 11]


@pytest.mark.parametrize(
    "damage",
    [
        lambda data: b"",
        lambda data: data[: len(data) // 2],
        lambda data: data.replace(b"\x7fELF", bytes(4))[:-1] + b"?",
    ],
    ids=["empty", "cut short", "altered"],
)
def test_a_damaged_cache_is_mended(package, damage):
    start()
    for path in (package / "__pycache__").iterdir():
        path.write_bytes(damage(path.read_bytes()))
    assert [start(), start()] == [(21, True), (21, False)]


def test_a_read_only_install_keeps_its_kernels_in_the_users_cache(package):
    (package / "__pycache__").touch()  # Permissions would not stop root.
    assert [start(), start()] == [(21, True), (21, False)]


def test_with_nowhere_to_write_kernels_still_run_and_a_named_folder_keeps_them(package, tmp_path, monkeypatch):
    (package / "__pycache__").touch()
    (tmp_path / "home").touch()
    assert [start(), start()] == [(21, True), (21, True)]
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path / "named"))
    assert [start(), start()] == [(21, True), (21, False)]


def test_kernels_compiled_into_an_install_serve_wherever_it_is_mounted(package, tmp_path, monkeypatch):
    start()
    shutil.move(package, tmp_path / "image" / "sample")
    monkeypatch.syspath_prepend(tmp_path / "image")
    assert start() == (21, False)


def test_a_full_disk_does_not_stop_a_kernel(package):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (1000, limits[1]))
    try:
        found = start()
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert found == (21, True)
    assert not list((package / "__pycache__").iterdir())
