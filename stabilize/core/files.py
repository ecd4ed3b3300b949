"""Outputs that appear whole or not at all, and never replace anything unasked."""

import glob
import os
import secrets
import shutil
import time
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from stabilize.errors import OutputError

StrPath = str | os.PathLike[str]

NAME_PART = 48  # characters of an output's name in its temporary's, which must fit in 255 bytes
ABANDONED_S = 86_400  # untouched for this long, a temporary belongs to no live run


def check_output(path: Path, *, overwrite: bool, inputs: Iterable[Path] = ()) -> None:
    """Raise OutputError if writing the file `path` would destroy an input, or anything else unasked."""
    with writing(path):
        check_apart(path, inputs)
        if path.exists() and not path.is_file():
            raise OutputError(f"{path} is not an ordinary file; give the output another name")
        if _is_taken(path) and not overwrite:
            raise _exists(path)


def check_apart(path: Path, inputs: Iterable[Path]) -> None:
    """Raise OutputError if `path` is one of the inputs, under any name."""
    if path.exists() and any(source.exists() and path.samefile(source) for source in inputs):
        raise OutputError(f"{path} is the input; give the output another name")


@contextmanager
def writing(path: Path) -> Iterator[None]:
    """Turn the system's errors in the block into an OutputError that names `path`."""
    try:
        yield
    except OSError as error:
        raise OutputError(f"cannot write {path}: {error.strerror or error}") from error


@contextmanager
def whole_file(path: StrPath, *, overwrite: bool) -> Iterator[Path]:
    """Yield an empty, hidden file that takes the name `path` if the block succeeds, and is removed if not.

    Its name ends in `.partial`, so that nothing takes it for finished: tell writers the format to use.
    """
    path = Path(path)
    check_output(path, overwrite=overwrite)
    with writing(path):
        temporary = _beside(path)
        temporary.touch(exist_ok=False)
        try:
            yield temporary
            check_output(path, overwrite=overwrite)
            with temporary.open("rb+") as file:
                os.fsync(file.fileno())
            if overwrite:
                _keep_mode(path, temporary)
                temporary.replace(path)
            else:
                _claim(temporary, path)
        except OSError, OutputError:
            check_output(path, overwrite=overwrite)  # A run that was first to finish this name has swept ours away.
            raise
        finally:
            temporary.unlink(missing_ok=True)
    _sweep(path, overwrite)


@contextmanager
def whole_folder(path: StrPath, *, overwrite: bool, inputs: Iterable[Path] = ()) -> Iterator[Path]:
    """As `whole_file`, for a folder of files.

    With `overwrite`, each new file replaces the one of its own name, unless that is one of `inputs`. All else stays.
    """
    path = Path(path)
    with writing(path):
        if _is_taken(path) and not path.is_dir():
            raise OutputError(f"{path} is not a folder; give the output another name")
        target = path.resolve()
        # A folder that exists may be a drive of its own, which no rename can reach from outside.
        anchor = target / target.name if target.exists() and target.name else target
        temporary, replaced = _beside(anchor), _beside(anchor)

        def check_free() -> None:
            if not overwrite and target.exists() and any(_prefix(target) not in p.name for p in target.iterdir()):
                raise OutputError(f"{path} exists; pass --overwrite to replace its files of the same names")

        check_free()
        temporary.mkdir()
        try:
            yield temporary
            check_free()
            if target.exists():
                moves = list(_moves(temporary, target))
                check_replaceable([place for _, place in moves], inputs)
                _move_all(moves, replaced)
            else:
                temporary.rename(target)
        finally:
            shutil.rmtree(temporary, ignore_errors=True)
    for place in (target, target / target.name):
        _sweep(place, overwrite)


def check_replaceable(paths: Iterable[Path], inputs: Iterable[Path]) -> None:
    """Raise OutputError if any of `paths` is there but no ordinary file, or is one of the inputs under any name."""
    taken = {_identity(source) for source in inputs if source.exists()}
    for path in filter(Path.exists, paths):
        check_output(path, overwrite=True, inputs=[path] if _identity(path) in taken else [])


def _is_taken(path: Path) -> bool:
    """Unlike `exists`, this raises for a name that cannot be used, such as one that is too long."""
    try:
        path.lstat()
    except FileNotFoundError, NotADirectoryError:
        return False
    return True


def _identity(path: Path) -> tuple[int, int]:
    status = path.stat()
    return status.st_dev, status.st_ino


def _moves(new: Path, target: Path) -> Iterator[tuple[Path, Path]]:
    """Yield each entry of the folder `new` with its place in `target`, entering the folders that both have."""
    for entry in sorted(new.iterdir()):
        place = target / entry.name
        if not (entry.is_dir() and os.path.lexists(place)):
            yield entry, place
        elif place.is_dir():
            yield from _moves(entry, place)
        else:
            raise OutputError(f"{place} is not a folder; give the output another name")


def _move_all(moves: list[tuple[Path, Path]], replaced: Path) -> None:
    """Make every move or none. What they replace waits in the new folder `replaced` until that is known."""
    replaced.mkdir()
    try:
        for number, (entry, place) in enumerate(moves):
            if os.path.lexists(place):
                _keep_mode(place, entry)
                place.rename(replaced / str(number))
            entry.rename(place)
    except BaseException:
        for number, (entry, place) in enumerate(moves):
            if not entry.exists():
                place.rename(entry)
            if os.path.lexists(replaced / str(number)):
                (replaced / str(number)).rename(place)
        replaced.rmdir()
        raise
    shutil.rmtree(replaced, ignore_errors=True)


def _keep_mode(old: Path, new: Path) -> None:
    """What was private stays so."""
    with suppress(OSError):
        shutil.copymode(old, new)


def _beside(path: Path) -> Path:
    if not path.parent.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
    return path.with_name(f"{_prefix(path)}{secrets.token_hex(4)}.partial")


def _prefix(path: Path) -> str:
    """Return how the names of the temporaries for `path` begin, and those for no other path."""
    return f".{path.name[:NAME_PART]}.{zlib.crc32(os.fsencode(path.name)):08x}"


def _sweep(path: Path, overwrite: bool) -> None:
    """Remove what killed runs left of `path`. Without `overwrite`, no run that is still alive could finish it now."""
    for leftover in path.parent.glob(f"{glob.escape(_prefix(path))}*.partial"):
        with suppress(OSError):
            if not overwrite or time.time() - leftover.stat().st_mtime > ABANDONED_S:
                (shutil.rmtree if leftover.is_dir() else os.unlink)(leftover)


def _claim(temporary: Path, path: Path) -> None:
    """Name the file, unless another run took the name meanwhile."""
    try:
        path.hardlink_to(temporary)
    except OSError:  # Taken, or on a memory card, whose file system has no links.
        if os.path.lexists(path):
            raise _exists(path) from None
        temporary.rename(path)


def _exists(path: Path) -> OutputError:
    return OutputError(f"{path} exists; pass --overwrite to replace it")
