"""Real clips for training: twins from a pair folder, and stable footage in which stage 3 finds its anchors.

Clips are decoded once, scaled down, into unnamed temporary files, so that any patch is one read away and memory
does not grow with the data.
"""

import math
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice, pairwise
from pathlib import Path, PurePosixPath

import cv2
import numpy as np
from numpy.typing import NDArray

from stabilize.errors import InputError, TrainingError
from stabilize.networks.stabilizer import WINDOW
from stabilize.training import pairs

Frames = NDArray[np.uint8]  # (frames, height, width, 3)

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

    def part(self, start: int, end: int) -> "Shot":
        """Return some of the frames."""
        return Shot(self.name, self.start + start, self.unstable[start:end], self.stable[start:end])


def read_shots(folder: Path, chosen: Sequence[pairs.Pair], *, frames_each: int, patch: int) -> list[Shot]:
    """Return the shots in the first `frames_each` frames of each pair."""
    shots = []
    for pair in chosen:
        unstable, stable = (_decoded(pair.path(folder, role), frames_each, patch) for role in ("unstable", "stable"))
        if unstable.shape != stable.shape:
            raise InputError(f"the twins of {pair.name} in {folder} differ in size or length")
        edges = [0, *(cut for cut in pair.cuts if 0 < cut < len(stable)), len(stable)]
        shots += [Shot(pair.name, 0, unstable, stable).part(start, end) for start, end in pairwise(edges)]
    return shots


def read_stable(folder: Path, *, frames: int, patch: int, length: int) -> dict[str, Frames]:
    """Return stable clips by name: those of DeepStab's `stable/`, a pair folder's twins, or else all in the folder."""
    from stabilize import video  # generated scenes need no decoder

    if not folder.is_dir():
        raise InputError(f"--stable {folder} is not a folder")
    if (folder / pairs.MANIFEST).exists():
        paths = {pair.name: pair.path(folder, "stable") for pair in pairs.usable(folder)}
    else:
        root = folder / "stable" if (folder / "stable").is_dir() else folder
        paths = {path.relative_to(root).as_posix(): path for path in video.find_clips(root)}
    clips = {_key(name): _decoded(path, max(length, frames // len(paths)), patch) for name, path in paths.items()}
    clips = {name: clip for name, clip in clips.items() if len(clip) >= length}
    if not clips:
        raise InputError(f"--stable {folder} holds no clip of {length} frames or more")
    return clips


def find_anchor(
    patch: Frames, stable: dict[str, Frames], random: np.random.Generator, origin: tuple[str, int] | None = None
) -> Frames:
    """Return the stable footage that is most like a shaky patch (the supplement's 3.1).

    `origin` is the patch's clip and first frame. A stable clip of that name shows the same moments, as in DeepStab.
    """
    length = len(patch)
    name, start = origin or ("", 0)
    candidates = [stable[_key(name)][start : start + length]] if _key(name) in stable else []
    if not candidates or len(candidates[0]) < length:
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


def _key(name: str) -> str:
    return str(PurePosixPath(name).parent / PurePosixPath(name).stem)


def _decoded(path: Path, most: int, patch: int) -> Frames:
    from stabilize import video

    shapes = []
    try:
        with tempfile.TemporaryFile() as file:
            for frame in islice(video.read_rgb(path), most):
                short = min(frame.shape[:2])
                scale = max(math.ceil(MAX_RESIZE * patch), min(short, SHORT_SIDE_PX)) / short
                method = cv2.INTER_AREA if scale < 1 else cv2.INTER_CUBIC
                scaled = cv2.resize(frame, None, fx=scale, fy=scale, interpolation=method)
                file.write(scaled.tobytes())
                shapes.append(scaled.shape)
            file.flush()
            return np.memmap(file, np.uint8, "r", shape=(len(shapes), *shapes[0]))
    except OSError as error:
        advice = "point TMPDIR at more room, or lower --set frames"
        raise TrainingError(f"cannot keep the frames of {path} ({error.strerror}); {advice}") from error
