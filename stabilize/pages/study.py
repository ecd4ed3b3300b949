"""The supplement's user study (section 9): building the page that participants see, and the key that they do not."""

import json
import secrets
from collections.abc import Sequence
from itertools import chain
from pathlib import Path

from stabilize.core.files import StrPath, check_apart, whole_folder
from stabilize.core.progress import Progress, silent
from stabilize.errors import InputError, OptionError, OutputError
from stabilize.metrics.dataset import References, clip_name, clips_in, files_of
from stabilize.options import check_range
from stabilize.pages.document import write_page
from stabilize.pages.grid import MAX_VIDEOS
from stabilize.pages.mosaic import Mosaic
from stabilize.pages.names import names_for
from stabilize.pages.votes import KEY_FILE, QUESTIONS, VOTES_FOLDER, VOTES_FORMAT, Key, KeyClip
from stabilize.video import open_clip
from stabilize.video.writer import Notify

PAGE = Path("page", "index.html")
SAMPLE = 5  # clips for each participant, as in the supplement


def create_study(
    folders: Sequence[StrPath],
    output: StrPath,
    *,
    labels: Sequence[str] = (),
    reference: StrPath | None = None,
    sample: int = SAMPLE,
    size: int | None = None,
    overwrite: bool = False,
    progress: Progress = silent,
    notify: Notify = lambda _: None,
) -> Key:
    """Build a study in the folder `output` from one folder of results for each method, and return its key.

    `reference` is a folder of the originals, which are then shown beside the methods.
    """
    paths, path = [Path(folder) for folder in folders], Path(output)
    if not 2 <= len(paths) < MAX_VIDEOS:
        raise OptionError(f"a study takes from 2 to {MAX_VIDEOS - 1} folders, one for each method, not {len(paths)}")
    check_range("sample", sample, 1)
    methods = names_for(paths, labels)
    if len(set(methods)) < len(methods):
        raise OptionError(f"two methods have the same name: {', '.join(methods)}")
    clips = _shared_clips(paths, notify)
    originals = None if reference is None else References(Path(reference))
    given = [clip for folder in paths for clip in clips_in(folder)] + (originals.clips if originals else [])
    _check_replaceable(path, files_of(given))
    # Opening everything first finds a bad file before the long work.
    sources = {name: [open_clip(file) for file in files] for name, files in clips.items()}
    unprocessed = {name: [open_clip(originals.find(clips[name][0], paths[0]))] if originals else [] for name in clips}
    entries, shown = [], []
    with whole_folder(path, overwrite=overwrite) as folder:
        for number, name in enumerate(clips):
            order = secrets.SystemRandom().sample(range(len(methods)), len(methods))
            ordered = [sources[name][method] for method in order] + unprocessed[name]
            file = f"clips/{number}.mp4"
            mosaic = Mosaic(ordered, size=size, for_browser=True)
            video = mosaic.write(folder / PAGE.parent / file, progress, shortest=True)
            progress("clips", number + 1, len(clips))
            shown.append({"file": file, **video})
            entries.append(KeyClip(name, tuple(methods[method] for method in order)))
        key = Key(secrets.token_hex(8), tuple(methods), tuple(entries))
        header = {**VOTES_FORMAT, "study": key.study}
        data = {"header": header, "questions": QUESTIONS, "methods": len(methods), "sample": sample, "clips": shown}
        write_page(folder / PAGE, "study", data)
        (folder / KEY_FILE).write_text(json.dumps(key.to_dict(), indent=1), encoding="utf-8")
        (folder / VOTES_FOLDER).mkdir()
    for source in chain(*sources.values(), *unprocessed.values()):
        if loss := source.loss.describe():
            notify(f"{source.path} is damaged: {loss}")
    return key


def _check_replaceable(path: Path, inputs: Sequence[Path]) -> None:
    """Refuse to replace an input, or a study beside which there is anything else. Votes need their key."""
    for file in path.rglob("*"):
        inner = file.relative_to(path)
        clip = inner.parent == PAGE.parent / "clips" and inner.stem.isdigit() and inner.suffix == ".mp4"
        leftover = inner.parts[0].endswith(".partial") or file.name == ".DS_Store"
        if clip or inner in (PAGE, Path(KEY_FILE)):
            check_apart(file, inputs)
        elif not (leftover or (file.is_dir() and not file.is_symlink())):  # A link may lead to votes.
            raise OutputError(f"a new study would lose the key that may go with {file}; give it another name")


def _shared_clips(folders: Sequence[Path], notify: Notify) -> dict[str, list[Path]]:
    """Return, for each name that every folder has, its file in each."""
    found: list[dict[str, Path]] = []
    for folder in folders:
        if not folder.is_dir():
            raise InputError(f"{folder} is not a folder; give one folder of results for each method")
        found.append({})
        for clip in clips_in(folder):
            other = found[-1].setdefault("" if clip == folder else clip_name(clip, folder), clip)
            if other != clip:
                raise InputError(f"{other} and {clip} are both results for one clip; keep one in the folder")
    names = sorted({name for clips in found for name in clips})
    lacking = {
        name: [str(one) for one, clips in zip(folders, found, strict=True) if name not in clips] for name in names
    }
    if all(lacking.values()):
        raise InputError("no clip has the same name in every folder")
    for name in filter(lacking.get, names):
        notify(f"left out {name}: it is not in {' or '.join(lacking[name])}")
    return {name: [clips[name] for clips in found] for name in names if not lacking[name]}
