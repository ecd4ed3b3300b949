"""The pair folder that `dgp` and `synth` write and `train` reads: a manifest, and a folder of files for each pair.

Each pair's folder has a manifest of its own too. It appears with the files, so no interruption loses a finished pair.
"""

import json
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path, PurePosixPath
from typing import Any, Literal

from stabilize.core.files import whole_file
from stabilize.errors import InputError, OutputError
from stabilize.options import Encoding

MANIFEST = "manifest.json"
FORMAT = "stabilize-pairs"
VERSION = 1
TWIN_FILES = {"unstable": "unstable.mkv", "stable": "stable.mkv"}
LOSSLESS = Encoding(codec="ffv1")

Kind = Literal["twins", "refiner"]


@dataclass(frozen=True, kw_only=True)
class Pair:
    """One entry of the manifest.

    Twins have the files `unstable` and `stable`: videos of the same size and length, frame for frame.
    Refiner pairs have the pictures `degraded`, `truth` and `neighbour0` to `neighbour3`.
    """

    name: str
    kind: Kind = "twins"
    files: dict[str, str]  # by role, relative to the manifest, with forward slashes
    frames: int
    width: int
    height: int
    fps: float
    cuts: list[int] = field(default_factory=list)  # the frames that open a new shot
    usable: bool = True
    problem: str | None = None  # why it is not usable
    scores: dict[str, float | None] = field(default_factory=dict)
    settings: dict[str, Any] = field(default_factory=dict)  # what made it
    source: dict[str, Any] = field(default_factory=dict)  # what it was made from

    def path(self, folder: Path, role: str) -> Path:
        """Return where one of the pair's files lies, in the pair folder `folder`."""
        return folder / self.files[role]

    def inside(self, name: str) -> Pair:
        """Return the entry of a pair's own manifest as that of the folder above, where the pair lies under `name`."""
        return replace(self, name=name, files={role: f"{name}/{file}" for role, file in self.files.items()})


def read(folder: Path) -> list[Pair]:
    """Return every pair of a folder, the unusable ones too."""
    path = folder / MANIFEST
    try:
        manifest = json.loads(path.read_bytes())  # from bytes, so that an editor's byte-order mark does no harm
        if manifest["format"] != FORMAT:
            raise InputError(f"{path} is not a manifest of training pairs")
        if manifest["version"] > VERSION:
            raise InputError(f"{path} has format version {manifest['version']}; this release reads up to {VERSION}")
        return [_checked(Pair(**entry)) for entry in manifest["pairs"]]
    except FileNotFoundError:
        raise InputError(f"{folder} has no {MANIFEST}; `stabilize dgp` and `stabilize synth` make pairs") from None
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    except KeyError as error:
        raise InputError(f"{path} is not a manifest of training pairs: it has no {error}") from None
    except (ValueError, TypeError, AttributeError) as error:
        raise InputError(f"{path} is damaged: {error}") from None


def usable(folder: Path, kind: Kind = "twins") -> list[Pair]:
    """Return the pairs of one kind that training may use."""
    return [pair for pair in read(folder) if pair.usable and pair.kind == kind]


def write(folder: Path, pairs: Iterable[Pair]) -> None:
    """Replace the folder's manifest."""
    entries = [asdict(pair) for pair in sorted(pairs, key=lambda pair: pair.name)]
    text = json.dumps({"format": FORMAT, "version": VERSION, "pairs": entries}, indent=2, allow_nan=False)
    with whole_file(folder / MANIFEST, overwrite=True) as temporary:
        temporary.write_text(text + "\n", encoding="utf-8")


def add(folder: Path, new: list[Pair]) -> None:
    """Put pairs into the folder's manifest, in place of any of the same names."""
    write(folder, {pair.name: pair for pair in (*_listed(folder), *new)}.values())


def recovered(folder: Path) -> list[Pair]:
    """Return the pairs of a folder that is about to be added to, having listed any that its manifest had missed."""
    if folder.exists() and not folder.is_dir():
        raise OutputError(f"{folder} is not a folder; give the output another name")
    listed = _listed(folder)
    names = {pair.name for pair in listed}
    places = [path.parent for path in folder.glob(f"[!.]*/{MANIFEST}") if path.parent.name not in names]
    missed = []
    for place in places:
        with suppress(InputError):  # someone else's manifest
            missed += [pair.inside(place.name) for pair in read(place) if pair.name == place.name]
    if missed:
        add(folder, missed)
    return listed + missed


def _listed(folder: Path) -> list[Pair]:
    return read(folder) if (folder / MANIFEST).exists() else []


def _checked(pair: Pair) -> Pair:
    if not isinstance(pair.usable, bool):
        raise ValueError(f'"usable" of {pair.name} must be true or false')
    if not pair.name.strip("./"):
        raise ValueError("a pair has no name")
    for name in (pair.name, *pair.files.values()):
        if PurePosixPath(name).is_absolute() or ".." in PurePosixPath(name).parts:
            raise ValueError(f"{name} lies outside the folder")
    return pair
