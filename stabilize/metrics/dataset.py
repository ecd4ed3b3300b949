"""Scoring many clips: pairing each with its reference by name, and averaging each folder."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean
from typing import Any

from stabilize.errors import InputError
from stabilize.metrics.figures import FIGURES
from stabilize.metrics.scores import Scores
from stabilize.metrics.verdict import verdict
from stabilize.video import find_clips
from stabilize.video.images import images_in

OUTPUT_MARK = "_stabilized"  # what `run` adds to a name


@dataclass(frozen=True)
class Result:
    """One clip's scores, or why there are none."""

    video: Path
    reference: Path | None = None
    scores: Scores | None = None
    error: str | None = None

    def to_dict(self) -> dict[str, Any]:
        found = self.scores.to_dict() if self.scores else {**dict.fromkeys(FIGURES), "error": self.error}
        return {"video": str(self.video), "reference": self.reference and str(self.reference), **found}


def clips_in(path: Path) -> list[Path]:
    """Return the clips in a folder, or the path itself if it is one clip."""
    clips = find_clips(path) if path.is_dir() else [path]
    if not clips:
        raise InputError(f"{path} holds no videos")
    return clips


def files_of(clips: Iterable[Path]) -> list[Path]:
    """Return what no output may replace: the clips, and each frame of those that are folders of images."""
    return [file for clip in clips for file in (clip, *(images_in(clip) if clip.is_dir() else ()))]


def clip_name(clip: Path, root: Path) -> str:
    """Return what a clip is called whichever method wrote it: its path within `root`, less extension and mark."""
    relative = Path(clip.name) if clip == root else clip.relative_to(root)
    name = relative.as_posix()
    return (name if clip.is_dir() else name.removesuffix(relative.suffix)).removesuffix(OUTPUT_MARK)


class References:
    """The originals in a folder, found by name. A single clip is the reference of everything."""

    def __init__(self, root: Path) -> None:
        self._root = root
        self.clips = clips_in(root)
        self._names = {clip: clip_name(clip, root) for clip in self.clips}

    def find(self, clip: Path, root: Path) -> Path:
        """Return the reference of a clip that was found under `root`."""
        if self._root in self._names:
            return self._root
        name = clip_name(clip, root)
        # Failing the same path, allow extra folders on one side: results/ours/a.mp4 belongs to raw/a.mp4.
        found = [path for path, other in self._names.items() if other == name] or [
            path for path, other in self._names.items() if name.endswith(f"/{other}") or other.endswith(f"/{name}")
        ]
        # An output beside its input, or two formats of one clip, share a name: take the closest.
        found = [path for path in found if not path.stem.endswith(OUTPUT_MARK)] or found
        found = [path for path in found if path.suffix.lower() == clip.suffix.lower()] or found
        if not found:
            raise InputError(f"{clip} has no reference: nothing in {self._root} is named {name}")
        if len(found) > 1:
            raise InputError(f"{clip} has more than one reference: {found[0]} and {found[1]}")
        return found[0]


def folder_means(results: Iterable[Result], root: Path) -> list[dict[str, Any]]:
    """Return the means of every subfolder, each over all the clips beneath it, and last those of `root`."""
    groups: dict[Path, list[Scores]] = defaultdict(list, {root: []})
    for result in results:
        if result.scores:
            for folder in result.video.relative_to(root).parents:
                groups[root / folder].append(result.scores)
    ordered = sorted(groups, key=lambda folder: (folder == root, folder))
    return [{"folder": str(folder), "scored": len(groups[folder]), **_means(groups[folder])} for folder in ordered]


def _means(group: list[Scores]) -> dict[str, Any]:
    known = {name: [value for one in group if (value := getattr(one, name)) is not None] for name in FIGURES}
    means = {name: fmean(values) if values else None for name, values in known.items()}
    return {"verdict": verdict(means["jitter"], means["reference_jitter"], means["cropping"]), **means}
