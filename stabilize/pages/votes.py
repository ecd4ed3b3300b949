"""The files of a study: its key, and the votes that participants save."""

import json
from collections.abc import Callable, Iterable, Iterator
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from stabilize.errors import InputError

KEY_FILE = "key.json"
VOTES_FOLDER = "votes"
KEY_FORMAT = {"format": "stabilize study key", "version": 1}
VOTES_FORMAT = {"format": "stabilize study votes", "version": 1}
MAX_FILE_BYTES = 16 << 20
QUESTIONS = {
    "stability": "Stability: which is the steadiest?",
    "quality": "Quality: which has the least blur, wobble and tearing?",
    "cropping": "Cropping: which keeps the most of the scene?",
}

Vote = dict[str, str | None]
"""For each question, the method that one participant chose on one clip, or None for no preference."""


@dataclass(frozen=True)
class KeyClip:
    name: str
    cells: tuple[str, ...]  # the method in each cell of the clip's video


@dataclass(frozen=True)
class Key:
    """What the page does not know: which method is which."""

    study: str  # random; ties votes to this key
    methods: tuple[str, ...]
    clips: tuple[KeyClip, ...]

    def to_dict(self) -> dict[str, Any]:
        return KEY_FORMAT | asdict(self)


@dataclass(frozen=True)
class Sitting:
    """What one participant answered."""

    votes: dict[int, Vote]  # by the clip's number
    skipped: frozenset[int]
    revision: int  # rises with each answer, so that the later of two files can be told


def read_key(study: Path) -> Key:
    """Return the key in a study's folder."""
    path = study / KEY_FILE
    if not path.is_file():
        raise InputError(f"{study} has no {KEY_FILE}; name first the folder that `study create` made")
    stored = _checked(_read(path, KEY_FORMAT), path, KEY_FORMAT)
    try:
        clips = tuple(KeyClip(str(clip["name"]), tuple(clip["cells"])) for clip in stored["clips"])
        key = Key(stored["study"], tuple(map(str, stored["methods"])), clips)
        whole = all(sorted(clip.cells) == sorted(set(key.methods)) == sorted(key.methods) for clip in clips)
    except KeyError, TypeError:
        raise InputError(f"{path} is damaged: it lacks the study, its methods or its clips") from None
    if not whole:
        raise InputError(f"{path} is damaged: each clip's cells must name each of its methods once")
    return key


def vote_files(paths: Iterable[Path]) -> list[Path]:
    """Return the files, and those in the folders that may hold votes, less hidden ones and keys."""
    return [
        file
        for path in paths
        for file in (sorted(filter(_may_hold_votes, path.rglob("[!.]*"))) if path.is_dir() else [path])
        if file.name != KEY_FILE
    ]


def read_sittings(files: Iterable[Path], key: Key, notify: Callable[[str], None]) -> list[Sitting]:
    """Return each participant's latest sitting. One that was saved twice counts once."""
    found: dict[tuple[str, int], tuple[Path, Sitting]] = {}
    for path in files:
        for stored in _stored_sittings(path, notify):
            if stored.get("study") != key.study:
                raise InputError(f"{path} holds votes from another study")
            try:
                participant, sitting = str(stored["participant"]), _sitting(stored, key)
            except KeyError, TypeError, ValueError, OverflowError:
                raise InputError(f"{path} is damaged: its votes do not fit the study") from None
            earlier, earlier_sitting = found.setdefault((participant, sitting.revision), (path, sitting))
            if earlier_sitting != sitting:
                raise InputError(f"{earlier} and {path} hold different votes from one participant; keep one")
    return list({participant: sitting for (participant, _), (_, sitting) in sorted(found.items())}.values())


def _may_hold_votes(path: Path) -> bool:
    """Text that was copied from the page often ends up in a .txt file."""
    suffix = path.suffix.lower()
    return path.is_file() and (suffix == ".json" or (suffix == ".txt" and _named_as_votes(path)))


def _named_as_votes(path: Path) -> bool:
    return path.name.lower().startswith("votes") or path.name.lower().endswith(".json.txt")


def _stored_sittings(path: Path, notify: Callable[[str], None]) -> Iterator[dict[str, Any]]:
    """Yield the sitting in a file, or each of a list of them. Other JSON, such as a saved report, holds none."""
    # The shell makes the empty file of `report --json > report.json` before the report starts.
    if path.is_file() and not path.stat().st_size and not _named_as_votes(path):
        notify(f"left out {path}: it is empty")
        return
    stored = _read(path, VOTES_FORMAT)
    entries = stored if isinstance(stored, list) else [stored]
    marked = [entry for entry in entries if isinstance(entry, dict) and entry.keys() & {"format", "participant"}]
    if not marked or marked[0].get("format") == KEY_FORMAT["format"]:
        notify(f"left out {path}: it holds no participant's votes")
        return
    for entry in entries:
        yield _checked(entry, path, VOTES_FORMAT)


def _sitting(stored: dict[str, Any], key: Key) -> Sitting:
    clips = {number: {None: None, **dict(enumerate(clip.cells))} for number, clip in enumerate(key.clips)}
    given, skipped = stored["votes"], frozenset(stored.get("skipped", ()))
    votes = {one["clip"]: {question: clips[one["clip"]][one[question]] for question in QUESTIONS} for one in given}
    if not (votes or skipped) or len(votes) < len(given) or skipped - (clips.keys() - votes.keys()):
        raise ValueError
    return Sitting(votes, skipped, int(stored.get("revision", 0)))


def _read(path: Path, form: dict[str, Any]) -> Any:
    try:
        with path.open("rb") as file:
            return json.loads(file.read(MAX_FILE_BYTES))
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from error
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is not a {form['format']} file, or is cut short: {error}") from error


def _checked(stored: Any, path: Path, form: dict[str, Any]) -> dict[str, Any]:
    if not isinstance(stored, dict) or stored.get("format") != form["format"]:
        raise InputError(f'{path} is not a {form["format"]} file: its "format" does not say so')
    if not isinstance(stored.get("version"), int | float):
        raise InputError(f'{path} is damaged: its "version" is not a number')
    if stored["version"] > form["version"]:
        raise InputError(
            f"{path} has format version {stored['version']}, newer than {form['version']}; update stabilize"
        )
    return stored
