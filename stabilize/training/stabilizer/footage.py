"""Real clips for training: twins from a pair folder, and stable footage in which stage 3 finds its anchors.

Clips are decoded once, scaled down, into an unnamed temporary file, so that any patch is one read away and memory
does not grow with the data.
"""

import math
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice, pairwise
from pathlib import Path, PurePosixPath
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from stabilize.core.files import writing
from stabilize.core.progress import Progress, counted
from stabilize.errors import InputError
from stabilize.methods.dgp import pair_folder
from stabilize.networks.stabilizer import WINDOW

Frames = NDArray[np.uint8]  # (frames, height, width, 3)

ROLES = "unstable", "stable"
MIDDLE = slice(len(WINDOW) // 2, -(len(WINDOW) // 2))  # the frames of a clip that have a whole window
SHORT_SIDE_PX = 288  # near the size at which the methods run the network
MAX_RESIZE = 1.25  # a factor, either way, between a patch and what it is cut from
CANDIDATES = 4  # moments of stable footage that are searched when a clip has no counterpart there


@dataclass(frozen=True)
class Shot:
    """A stretch of a pair with no cut in it."""

    name: str  # the pair's
    start: int  # the frame of the pair that it begins at
    unstable: Frames
    stable: Frames

    def part(self, start: int, end: int) -> Shot:
        """Return some of the frames."""
        return Shot(self.name, self.start + start, self.unstable[start:end], self.stable[start:end])


@dataclass(frozen=True, kw_only=True)
class Reader:
    """Decodes up to `frames` frames from a folder, shared evenly between its clips, for patches of one size."""

    frames: int
    patch: int
    length: int  # shorter shots are left out
    scratch: Path  # on a disk: the system's temporary folder is often in memory
    progress: Progress

    def shots(self, folder: Path) -> list[Shot]:
        """Return the shots of a pair folder's usable twins."""
        usable, shots = pair_folder.usable(folder), []
        clips = self._decoded([pair.path(folder, role) for pair in usable for role in ROLES], len(usable))
        for pair, unstable, stable in zip(usable, clips[::2], clips[1::2], strict=True):
            if unstable.shape != stable.shape:
                raise InputError(f"the twins of {pair.name} in {folder} differ in size or length")
            edges = [0, *(cut for cut in pair.cuts if 0 < cut < len(stable)), len(stable)]
            whole = Shot(pair.name, 0, unstable, stable)
            shots += [whole.part(start, end) for start, end in pairwise(edges) if end - start >= self.length]
        if not shots:
            raise InputError(f"{folder} holds no usable pair with a shot of {self.length} frames or more")
        return shots

    def stable(self, folder: Path) -> dict[str, Frames]:
        """Return stable clips by name: those of DeepStab's `stable/`, a pair folder's twins, or else all there are."""
        from stabilize import video  # generated scenes need no decoder

        if not folder.is_dir():
            raise InputError(f"--stable {folder} is not a folder")
        if (folder / pair_folder.MANIFEST).exists():
            paths = {pair.name: pair.path(folder, "stable") for pair in pair_folder.usable(folder)}
        else:
            found = {path.relative_to(folder): path for path in video.find_clips(folder)}
            paths = {name.as_posix(): path for name, path in found.items() if not _is_shaky(name)}
        clips = zip(paths, self._decoded(list(paths.values()), len(paths)), strict=True)
        if stable := {name: clip for name, clip in clips if len(clip) >= self.length}:
            return stable
        raise InputError(f"--stable {folder} holds no clip of {self.length} frames or more")

    def _decoded(self, paths: Sequence[Path], shares: int) -> list[Frames]:
        from stabilize import video

        if not paths:
            return []
        shapes = []
        with writing(self.scratch):
            self.scratch.mkdir(parents=True, exist_ok=True)
            with tempfile.TemporaryFile(dir=self.scratch) as file:
                for path in counted(paths, self.progress, "reading clips", len(paths)):
                    count, shape = 0, (0, 0, 3)
                    for frame in map(
                        self._scaled, islice(video.read_rgb(path), max(self.length, self.frames // shares))
                    ):
                        file.write(frame.tobytes())
                        count, shape = count + 1, frame.shape
                    shapes.append((count, *shape))
                file.flush()
                parts = np.split(np.memmap(file, np.uint8, "r"), np.cumsum(np.prod(shapes, axis=1))[:-1])
        return [part.reshape(shape) for part, shape in zip(parts, shapes, strict=True)]

    def _scaled(self, frame: Frames) -> NDArray[Any]:
        short = min(frame.shape[:2])
        scale = max(math.ceil(MAX_RESIZE * self.patch), min(short, SHORT_SIDE_PX)) / short
        return cv2.resize(
            frame, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA if scale < 1 else cv2.INTER_CUBIC
        )


def find_anchor(
    patch: Frames, stable: dict[str, Frames], random: np.random.Generator, origin: tuple[str, int] | None = None
) -> Frames:
    """Return the stable footage that is most like a shaky patch (the supplement's 3.1).

    `origin` is the patch's clip and first frame. A stable clip of that name shows the same moments, as in DeepStab.
    """
    length = len(patch)
    name, start = origin or ("", 0)
    namesakes = (clip for other, clip in stable.items() if PurePosixPath(other).stem == PurePosixPath(name).stem)
    candidates = [clip[start : start + length] for clip in namesakes if len(clip) >= start + length]
    if not candidates:
        clips = list(stable.values())
        drawn = [clips[index] for index in random.integers(len(clips), size=CANDIDATES)]
        candidates = [clip[random.integers(len(clip) - length + 1) :][:length] for clip in drawn]
    return best_match(patch, candidates)


def best_match(patch: Frames, candidates: Sequence[Frames]) -> Frames:
    """Return the fixed window of the candidates whose middle frame best matches the patch's, by template matching."""
    middle, side = len(patch) // 2, patch.shape[1]
    template = cv2.cvtColor(patch[middle], cv2.COLOR_RGB2GRAY)
    matches = []
    for clip in candidates:
        likeness = cv2.matchTemplate(cv2.cvtColor(clip[middle], cv2.COLOR_RGB2GRAY), template, cv2.TM_CCOEFF_NORMED)
        _, score, _, (x, y) = cv2.minMaxLoc(likeness)
        matches.append((score, clip[:, y : y + side, x : x + side]))
    return max(matches, key=lambda match: match[0])[1]


def _is_shaky(name: Path) -> bool:
    """Return whether a clip lies in the `unstable` half of a data set such as DeepStab."""
    return "unstable" in map(str.lower, name.parent.parts)
