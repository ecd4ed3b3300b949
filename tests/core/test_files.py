"""Outputs appear whole or not at all."""

import errno
import itertools
import os
from pathlib import Path

import pytest

from stabilize import OutputError
from stabilize.core.files import whole_file, whole_folder


def names(folder):
    return sorted(path.name for path in folder.iterdir())


def test_a_file_appears_only_at_the_end(tmp_path):
    path = tmp_path / "new" / "a.txt"
    with whole_file(path, overwrite=False) as temporary:
        temporary.write_text("whole")
        assert not path.exists()
    assert (path.read_text(), names(path.parent)) == ("whole", ["a.txt"])


def test_replacing_a_private_file_keeps_it_private(tmp_path):
    (tmp_path / "a").touch(0o600)
    with whole_file(tmp_path / "a", overwrite=True):
        pass
    assert (tmp_path / "a").stat().st_mode & 0o777 == 0o600


def test_a_file_system_without_links_works(tmp_path, monkeypatch):
    def refuse(*_):
        raise OSError(errno.EPERM, "no links on a memory card")

    monkeypatch.setattr(Path, "hardlink_to", refuse)
    with whole_file(tmp_path / "a", overwrite=False) as temporary:
        temporary.write_text("whole")
    assert names(tmp_path) == ["a"]


def test_a_failed_folder_leaves_the_earlier_one(tmp_path):
    (tmp_path / "a" / "earlier").mkdir(parents=True)
    with pytest.raises(KeyboardInterrupt), whole_folder(tmp_path / "a", overwrite=True) as temporary:
        (temporary / "half").touch()
        raise KeyboardInterrupt
    assert (names(tmp_path), names(tmp_path / "a")) == (["a"], ["earlier"])


def fill(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


def texts(folder):
    return {path.relative_to(folder).as_posix(): path.read_text() for path in folder.rglob("*") if path.is_file()}


EARLIER = {"list.txt": "old", "notes.txt": "mine", "rgb/0.png": "old", "rgb/9.png": "mine", "own/0.png": "mine"}
NEW = {"depth/0.png": "new", "list.txt": "new", "rgb/0.png": "new", "rgb/1.png": "new"}


def test_overwriting_a_folder_replaces_only_files_of_the_same_names(tmp_path):
    fill(tmp_path / "a", EARLIER)
    (tmp_path / "a" / "list.txt").chmod(0o600)
    with whole_folder(tmp_path / "a", overwrite=True) as temporary:
        fill(temporary, NEW)
    assert (texts(tmp_path / "a"), names(tmp_path)) == (EARLIER | NEW, ["a"])
    assert (tmp_path / "a" / "list.txt").stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize(
    ("new", "words"), [("own", "not an ordinary file"), ("notes.txt/0.png", "not a folder"), ("rgb/9.png", "the input")]
)
def test_a_folder_is_untouched_if_a_name_is_taken_by_an_input_or_another_kind_of_thing(tmp_path, new, words):
    fill(tmp_path, EARLIER)
    inputs = [tmp_path / "rgb" / "9.png"]
    with pytest.raises(OutputError, match=words), whole_folder(tmp_path, overwrite=True, inputs=inputs) as temporary:
        fill(temporary, NEW | {new: "new"})
    assert texts(tmp_path) == EARLIER


@pytest.mark.parametrize("renames", range(6))
def test_an_interruption_while_files_are_moved_in_puts_the_earlier_ones_back(tmp_path, monkeypatch, renames):
    fill(tmp_path, EARLIER)
    rename, counter = Path.rename, itertools.count()

    def interrupted(old, new):
        rename(old, new)
        if next(counter) == renames:
            raise KeyboardInterrupt

    monkeypatch.setattr(Path, "rename", interrupted)
    with pytest.raises(KeyboardInterrupt), whole_folder(tmp_path, overwrite=True) as temporary:
        fill(temporary, NEW)
    assert (texts(tmp_path), names(tmp_path)) == (EARLIER, ["list.txt", "notes.txt", "own", "rgb"])


def test_a_file_that_appears_in_a_folder_meanwhile_is_not_replaced_unasked(tmp_path):
    with pytest.raises(OutputError, match="--overwrite"), whole_folder(tmp_path / "a", overwrite=False) as temporary:
        fill(temporary, NEW)
        fill(tmp_path / "a", EARLIER)
    assert texts(tmp_path / "a") == EARLIER


def test_what_a_killed_run_left_goes_once_its_output_is_made(tmp_path):
    paths = [tmp_path / f"[{'long' * 20}]{number}" for number in range(2)]
    killed = [whole_file(path, overwrite=False) for path in paths]
    own, other = (writer.__enter__() for writer in killed)
    with whole_file(paths[0], overwrite=False):
        pass
    assert (own.exists(), other.exists()) == (False, True)


def test_overwriting_spares_a_temporary_that_may_be_alive(tmp_path):
    killed = [whole_file(tmp_path / "a", overwrite=True) for _ in range(2)]
    old, recent = (writer.__enter__() for writer in killed)
    os.utime(old, (0, 0))
    with whole_file(tmp_path / "a", overwrite=True):
        pass
    assert (old.exists(), recent.exists()) == (False, True)


def test_a_dangling_link_is_not_replaced_unasked(tmp_path):
    (tmp_path / "a").symlink_to("nowhere")
    with pytest.raises(OutputError, match="exists"), whole_file(tmp_path / "a", overwrite=False):
        pass
