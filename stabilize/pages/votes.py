"""The files of a study: its key, and the votes that participants save."""

import json
from collections.abc import Iterable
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


def read_key(study: Path) -> Key:
    """Return the key in a study's folder."""
    path = study / KEY_FILE
    if not path.is_file():
        raise InputError(f"{study} has no {KEY_FILE}; name first the folder that `study create` made")
    stored = _read(path, KEY_FORMAT)
    try:
        clips = tuple(KeyClip(clip["name"], tuple(clip["cells"])) for clip in stored["clips"])
        key = Key(stored["study"], tuple(stored["methods"]), clips)
        if not all(sorted(clip.cells) == sorted(map(str, key.methods)) for clip in clips):
            raise ValueError
    except (KeyError, TypeError, ValueError):
        raise InputError(f"{path} is damaged") from None
    return key


def vote_files(paths: Iterable[Path]) -> list[Path]:
    """Return the files, and the JSON files in the folders, less hidden ones and keys."""
    return [
        file
        for path in paths
        for file in (sorted(path.rglob("[!.]*.[jJ][sS][oO][nN]")) if path.is_dir() else [path])
        if file.name != KEY_FILE
    ]


def read_votes(files: Iterable[Path], key: Key) -> list[list[Vote]]:
    """Return each participant's votes. A file that was saved twice counts once."""
    found: dict[str, tuple[Path, dict[int, Vote]]] = {}
    for path in files:
        stored = _read(path, VOTES_FORMAT)
        if stored.get("study") != key.study:
            raise InputError(f"{path} holds votes from another study")
        try:
            participant, votes = str(stored["participant"]), _votes(stored["votes"], key)
        except (KeyError, TypeError, ValueError):
            raise InputError(f"{path} is damaged: its votes do not fit the study") from None
        earlier, earlier_votes = found.setdefault(participant, (path, votes))
        if earlier_votes != votes:
            raise InputError(f"{earlier} and {path} hold different votes from one participant; keep one")
    return [list(votes.values()) for _, votes in found.values()]


def _votes(stored: list[dict[str, Any]], key: Key) -> dict[int, Vote]:
    clips = {number: {None: None, **dict(enumerate(clip.cells))} for number, clip in enumerate(key.clips)}
    votes = {one["clip"]: {question: clips[one["clip"]][one[question]] for question in QUESTIONS} for one in stored}
    if not votes or len(votes) < len(stored):
        raise ValueError
    return votes


def _read(path: Path, form: dict[str, Any]) -> dict[str, Any]:
    try:
        with path.open("rb") as file:
            stored = json.loads(file.read(MAX_FILE_BYTES))
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from error
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is not a {form['format']} file, or is cut short: {error}") from error
    if not isinstance(stored, dict) or stored.get("format") != form["format"] or type(stored.get("version")) is not int:
        raise InputError(f"{path} is not a {form['format']} file")
    if stored["version"] > form["version"]:
        raise InputError(
            f"{path} has format version {stored['version']}, newer than {form['version']}; update stabilize"
        )
    return stored
