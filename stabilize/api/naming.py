"""Which clips a command names, and where the output of each one goes."""

# ruff: noqa: PTH100  (os.path tidies `..` without following links)

import os
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path, PurePath

from stabilize.core.files import StrPath, writing
from stabilize.errors import InputError, OptionError, OutputError
from stabilize.options import Encoding
from stabilize.video.clips import names_folder
from stabilize.video.containers import CONTAINERS
from stabilize.video.encoders import editing_codecs
from stabilize.video.finding import find_clips
from stabilize.video.images import IMAGE_CODECS, images_in
from stabilize.video.pipes import DASH, STDIN, STDOUT

MARK = "_stabilized"
FRAMES_MARK = "_frames"  # for a sequence whose own name is taken by the folder of other outputs
ANY_CONTAINER = ".mkv"  # for inputs whose own cannot be written: it holds most
EDITING_CONTAINER = ".mov"  # for ProRes and DNxHR, where the input's own does not hold them
MOTION_START = b'{"format_version"'  # how a file of saved motion begins


@dataclass(frozen=True)
class Job:
    """One clip of a batch."""

    input: Path
    output: Path
    motion: Path | None = None  # where to save it
    analysis: Path | None = None  # where to keep it


def refuse_pipes(*names: StrPath | None) -> None:
    """Raise OptionError for `-` where standard input or output cannot serve."""
    if DASH in names:
        raise OptionError("a pipe carries the video of a single run; give a name in place of -, or ./- for that name")


def output_for(clip: Path, output: StrPath | None, encoding: Encoding) -> Path:
    """Return the output of one clip.

    As with `cp`, a video goes under its own name into a folder: one that exists, or is given with a trailing slash.
    """
    if output == DASH:
        return STDOUT
    path = Path(output or "")
    if clip == STDIN and (output is None or (_means_folder(output) and f".{encoding.codec}" not in IMAGE_CODECS)):
        raise OptionError("a piped video has no name to go by; give -o a file's name, or - for standard output")
    if output is None:
        return _beside(clip, encoding)
    if not _means_folder(output):
        return path
    if not (clip.is_dir() or f".{encoding.codec}" in IMAGE_CODECS or (path / "000001.png").is_file()):
        return path / _writable(clip, Path(clip.name), encoding)
    if not names_folder(path):  # A Path drops the slash, so only by existing does `take.v1` stay a folder.
        with writing(path):
            path.mkdir(parents=True, exist_ok=True)
    return path


def is_batch(inputs: Sequence[Path]) -> bool:
    """Whether the inputs are more than one video or one folder of images."""
    return len(inputs) > 1 or (inputs[0].is_dir() and find_clips(inputs[0]) != [inputs[0]])


def plan_batch(
    inputs: Sequence[Path],
    output: StrPath | None,
    motion: StrPath | None,
    analysis: StrPath | None = None,
    *,
    encoding: Encoding,
    overwrite: bool,
) -> list[Job]:
    """Return a job for each clip, keeping its path below the folder that it was found in."""
    if output is None:
        jobs = _plan_beside(_gather(inputs, None), encoding, protected=inputs if overwrite else ())
    else:
        folder = _folder_named(output, CONTAINERS, "several clips need a folder")
        jobs = _plan_into(folder, _gather(inputs, folder), encoding)
    if motion is not None:
        folder = _folder_named(motion, (".json", ".csv"), "the motion of several clips needs a folder")
        names = shortened([_absolute(job.output) for job in jobs])
        jobs = [replace(job, motion=folder / f"{name}.json") for job, name in zip(jobs, names, strict=True)]
    if analysis is not None:
        folder = _folder_named(analysis, (".analysis",), "the analyses of several clips need a folder")
        names = shortened([_absolute(job.input) for job in jobs])
        jobs = [replace(job, analysis=folder / f"{name}.analysis") for job, name in zip(jobs, names, strict=True)]
    _check_harmless(jobs)
    return jobs


def shortened(paths: Sequence[PurePath]) -> list[Path]:
    """Return absolute paths less the folders that all of them share. Where drives differ, each becomes a folder."""
    for shared in paths[0].parents:
        if all(path.parent.is_relative_to(shared) for path in paths):
            return [Path(*path.relative_to(shared).parts) for path in paths]
    return [Path("_".join(re.findall(r"\w+", path.anchor)), *path.parts[1:]) for path in paths]


def _means_folder(name: StrPath) -> bool:
    return Path(name).is_dir() or os.fspath(name).endswith(("/", os.sep))


def _folder_named(name: StrPath, file_suffixes: Iterable[str], need: str) -> Path:
    path = Path(name)
    if path.is_file() or (path.suffix.lower() in file_suffixes and not _means_folder(name)):
        raise OutputError(f"{path} is a file's name; {need}")
    return path


def _gather(inputs: Sequence[Path], folder: Path | None) -> dict[Path, Path]:
    """Return each clip once, with its path below the output folder."""
    found: dict[Path, tuple[Path, Path]] = {}
    for given in inputs:
        clips = find_clips(given) if given.is_dir() else [given]
        if folder is not None and not _place(given).is_relative_to(_real(folder)):
            clips = [clip for clip in clips if not _place(clip).is_relative_to(_real(folder))]  # earlier outputs
        if not clips:
            raise InputError(f"{given} holds no videos or images")
        for clip in clips:
            relative = Path(_named(clip).name) if clip == given else clip.relative_to(given)
            found.setdefault(_place(clip), (clip, relative))
    return dict(found.values())


def _plan_beside(clips: Iterable[Path], encoding: Encoding, protected: Iterable[Path]) -> list[Job]:
    """Leave out the clips that are earlier outputs of the others. None of `protected` may be taken for one."""
    jobs = _with_extensions_kept([Job(clip, _beside(clip, encoding)) for clip in clips])
    outputs = {_key(job.output) for job in jobs}
    for given in protected:
        if _key(given) in outputs:
            raise OutputError(f"{given} is an input, and another's output; leave it out, or name their folder")
    for job in jobs:  # An earlier run may have had another codec.
        plain = _beside(job.input, Encoding())
        outputs |= {_key(plain), _key(plain.with_suffix(EDITING_CONTAINER))}
    return [job for job in jobs if _key(job.input) not in outputs]


def _plan_into(folder: Path, found: dict[Path, Path], encoding: Encoding) -> list[Job]:
    names = list(found.values())
    if len({_key(folder / name) for name in names}) < len(names):
        # Two cards with the same names: keep as much of their paths as tells them apart.
        names = shortened([_absolute(clip) for clip in found])
    holding_others = {parent for name in names for parent in name.parents}
    names = [
        name.with_name(name.name + FRAMES_MARK) if name.name and name in holding_others else name for name in names
    ]
    return _with_extensions_kept(
        [Job(clip, folder / _writable(clip, name, encoding)) for clip, name in zip(found, names, strict=True)]
    )


def _with_extensions_kept(jobs: list[Job]) -> list[Job]:
    """a.dv and a.mod would both become a.mkv, so they keep their extensions too."""
    uses = Counter(_key(job.output) for job in jobs)
    return [
        Job(job.input, job.output.with_suffix(job.input.suffix + job.output.suffix))
        if uses[_key(job.output)] > 1 and job.output.suffix != job.input.suffix
        else job
        for job in jobs
    ]


def _check_harmless(jobs: list[Job]) -> None:
    """Raise OutputError if a job would write over any job's input or output, or over a file that is not its kind."""
    files = [_real(file) for job in jobs for file in _files_of(job.input)]
    inputs = {*(job.input for job in jobs), *files, *(file.parent for file in files)}
    taken, owners = set(map(_key, inputs)), dict[str, Job]()
    for job in jobs:
        for path in filter(None, (job.output, job.motion)):
            key = _key(path)
            if key in taken:
                raise OutputError(f"{path} is an input, or holds one; give another folder for the outputs")
            if owners.setdefault(key, job) is not job:
                raise OutputError(f"{owners[key].input} and {job.input} would both become {path}; rename one")
        if job.motion and job.motion.is_file():  # Photo libraries name their sidecars clip.mp4.json too.
            with writing(job.motion), job.motion.open("rb") as file:
                if file.read(len(MOTION_START)) != MOTION_START:
                    raise OutputError(f"{job.motion} is there, and is no saved motion; give another folder for that")


def _files_of(clip: Path) -> list[Path]:
    with suppress(OSError):  # It is no folder, or its job will fail alone.
        return images_in(clip)
    return [clip]


def _beside(clip: Path, encoding: Encoding) -> Path:
    clip = _named(clip)
    name = clip.name + MARK if clip.is_dir() else clip.stem + MARK + clip.suffix
    return _writable(clip, clip.with_name(name), encoding)


def _writable(clip: Path, path: Path, encoding: Encoding) -> Path:
    """Return `path`, with an extension that can be written, and holds any editing codec, if the clip is a file."""
    kind, codecs = CONTAINERS.get(path.suffix.lower()), editing_codecs(encoding)
    if clip.is_dir() or (kind and (not codecs or set(codecs) & set(kind.video))):
        return path
    suffix = EDITING_CONTAINER if codecs else ANY_CONTAINER
    return path.with_name(path.name + suffix) if names_folder(path) else path.with_suffix(suffix)


def _named(path: Path) -> Path:
    return _real(path) if path.name in ("", "..") else path


def _absolute(path: Path) -> Path:
    return Path(os.path.abspath(path))


def _real(path: Path) -> Path:
    return Path(os.path.realpath(path))


def _place(clip: Path) -> Path:
    """Return where a clip lies, by whichever linked folders it was reached. A link to a file is a clip of its own."""
    return _real(clip) if clip.is_dir() else _real(clip.parent) / clip.name


def _key(path: Path) -> str:
    """Return what a path is to a file system that ignores case and accents' encoding, as cards' and Macs' do."""
    return unicodedata.normalize("NFC", os.path.realpath(path)).casefold()
