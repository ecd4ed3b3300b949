"""Which clips a command names, and where the output of each one goes."""

# ruff: noqa: PTH100, PTH112, PTH120  (os.path tidies `..` without following links, and never raises)

import os
import unicodedata
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from stabilize.core.files import StrPath
from stabilize.errors import InputError, OutputError
from stabilize.options import Encoding
from stabilize.video.clips import find_clips, names_folder
from stabilize.video.containers import CONTAINERS
from stabilize.video.images import IMAGE_CODECS

MARK = "_stabilized"
ANY_CONTAINER = ".mkv"  # for inputs whose own cannot be written: it holds most


@dataclass(frozen=True)
class Job:
    """One clip of a batch."""

    input: Path
    output: Path
    motion: Path | None = None  # where to save it


def output_for(clip: Path, output: StrPath | None, encoding: Encoding) -> Path:
    """Return the output of one clip. As with `cp`, a video goes into a folder that exists, under its own name."""
    if output is None:
        return _beside(clip)
    path = Path(output)
    if os.path.isdir(path) and not clip.is_dir():
        wants_images = f".{encoding.codec}" in IMAGE_CODECS or (path / "000001.png").exists()
        return path if wants_images else path / _writable(clip, Path(clip.name))
    return path


def is_batch(inputs: Sequence[Path]) -> bool:
    """Whether the inputs are more than one video or one folder of images."""
    return len(inputs) > 1 or (os.path.isdir(inputs[0]) and find_clips(inputs[0]) != [inputs[0]])


def plan_batch(inputs: Sequence[Path], folder: Path | None) -> list[Job]:
    """Return a job for each clip, keeping its path below the folder that it was found in."""
    if folder is not None and ((folder.suffix.lower() in CONTAINERS and not folder.is_dir()) or folder.is_file()):
        raise OutputError(f"{folder} is a file's name; several clips need a folder")
    found = _gather(inputs, folder)
    if folder is None:
        jobs = [Job(clip, _beside(clip)) for clip in found]
        earlier = {_key(job.output) for job in jobs}
        jobs = [job for job in jobs if _key(job.input) not in earlier]
    else:
        jobs = [Job(clip, folder / _writable(clip, relative)) for clip, relative in found.items()]
        if len({_key(folder / relative) for relative in found.values()}) < len(jobs):
            # Two cards with the same names: keep as much of their paths as tells them apart.
            root = os.path.commonpath([os.path.dirname(os.path.abspath(clip)) for clip in found])
            jobs = [Job(clip, folder / _writable(clip, Path(os.path.relpath(clip, root)))) for clip in found]
    # a.dv and a.mod would both become a.mkv, so they keep their extensions too.
    uses = Counter(_key(job.output) for job in jobs)
    for index, job in enumerate(jobs):
        if uses[_key(job.output)] > 1 and job.output.suffix != job.input.suffix:
            jobs[index] = Job(job.input, job.output.with_suffix(job.input.suffix + ANY_CONTAINER))
    _check_distinct(jobs)
    return jobs


def _gather(inputs: Sequence[Path], folder: Path | None) -> dict[Path, Path]:
    """Return each clip once, with its path below the output folder."""
    found: dict[str, tuple[Path, Path]] = {}
    for given in inputs:
        clips = find_clips(given) if os.path.isdir(given) else [given]
        if folder is not None and _real(given) in _real(folder).parents:
            clips = [clip for clip in clips if not _real(clip).is_relative_to(_real(folder))]  # earlier outputs
        if not clips:
            raise InputError(f"{given} holds no videos or images")
        for clip in clips:
            relative = Path(_named(clip).name) if clip == given else clip.relative_to(given)
            found.setdefault(os.path.abspath(clip), (clip, relative))
    return dict(found.values())


def _check_distinct(jobs: list[Job]) -> None:
    inputs = {_key(job.input) for job in jobs}
    owners: dict[str, Job] = {}
    for job in jobs:
        key = _key(job.output)
        if key in inputs:
            raise OutputError(f"{job.output} is an input; give another folder for the outputs")
        if owners.setdefault(key, job) is not job:
            raise OutputError(f"{owners[key].input} and {job.input} would both become {job.output}; rename one")


def _beside(clip: Path) -> Path:
    clip = _named(clip)
    name = clip.name + MARK if clip.is_dir() else clip.stem + MARK + clip.suffix
    return _writable(clip, clip.with_name(name))


def _writable(clip: Path, path: Path) -> Path:
    """Return `path`, with an extension that can be written if the clip is a file."""
    if os.path.isdir(clip) or path.suffix.lower() in CONTAINERS:
        return path
    return path.with_name(path.name + ANY_CONTAINER) if names_folder(path) else path.with_suffix(ANY_CONTAINER)


def _named(path: Path) -> Path:
    return _real(path) if path.name in ("", "..") else path


def _real(path: Path) -> Path:
    return Path(os.path.realpath(path))


def _key(path: Path) -> str:
    """Return what a path is to a file system that ignores case and accents' encoding, as cards' and Macs' do."""
    return unicodedata.normalize("NFC", os.path.realpath(path)).casefold()
