"""Finding the clips under a folder: videos, TIFF stacks, and folders of images that are sequences."""

import os
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from itertools import pairwise
from pathlib import Path

import cv2
import numpy as np

from stabilize.core.files import StrPath
from stabilize.video.containers import CONTAINERS, READ_ONLY, STACK
from stabilize.video.images import images_in, is_stack

VIDEO_SUFFIXES = {*(suffix for suffix, kind in CONTAINERS.items() if kind is not STACK), *READ_ONLY}
FEWEST_FRAMES = 3  # of a sequence beside videos
CAMERA_NAME = re.compile(r"[A-Z0-9_]{4}\d{4}|(IMG|PXL|DJI)_\d.*")  # as cameras and phones name every photo
COMPARED_PAIRS = 5  # of neighbours, spread over a folder
GLANCE_PX = 16  # the side at which they are compared
MIN_LIKENESS = 0.8  # the correlation of a sequence's neighbours, at that size


def find_clips(folder: StrPath) -> list[Path]:
    """Return the clips under a folder, less hidden ones and sidecars.

    Where there is no video, every folder of images is a clip. Beside videos, only sequences are: photos are not.
    """
    files: list[Path] = []
    folders: list[Path] = []
    for parent, names in _walk(Path(folder)):
        paths = [parent / name for name in names if not name.startswith(".")]
        stacks = list(filter(is_stack, paths))
        files += stacks + [path for path in paths if path.suffix.lower() in VIDEO_SUFFIXES]
        if not stacks and images_in(parent):
            folders.append(parent)
    stems = {file.stem for file in files}
    return sorted(files + [folder for folder in folders if not files or _is_sequence(folder, stems)])


def _walk(root: Path) -> Iterator[tuple[Path, list[str]]]:
    """Yield each folder once with its files' names: under its own path if it has one there, or else through a link."""
    seen, entrances = set(), [root]
    for entrance in entrances:
        for parent, children, names in os.walk(entrance):
            real = Path(parent).resolve()
            # A link to a folder further up would bring in everything beside the one that was asked for.
            is_new = real not in seen and real not in root.resolve().parents
            children[:] = sorted(name for name in children if is_new and not name.startswith("."))
            entrances += filter(Path.is_symlink, (Path(parent, name) for name in children))
            if is_new:
                seen.add(real)
                yield Path(parent), names


def _is_sequence(folder: Path, video_stems: set[str]) -> bool:
    """Whether most of a folder's images count up evenly under one name, and, if they may be photos, look alike."""
    images = [image for image in images_in(folder) if image.stem not in video_stems]  # Those are posters.
    parts = [re.fullmatch(r"(.*?)(\d+)(\D*)", image.name) for image in images]
    steps = Counter(
        int(after[2]) - int(before[2])
        for before, after in pairwise(parts)
        if before and after and before.group(1, 3) == after.group(1, 3)
    )
    if max(steps.values(), default=0) < max(FEWEST_FRAMES - 1, len(images) / 2):
        return False
    if not CAMERA_NAME.fullmatch(images[0].stem) and not _has_exif(images[0]):
        return True
    starts = np.unique(np.linspace(0, len(images) - 2, COMPARED_PAIRS).astype(int))
    return bool(np.median([_likeness(images[start], images[start + 1]) for start in starts]) > MIN_LIKENESS)


def _has_exif(image: Path) -> bool:
    with suppress(OSError), image.open("rb") as file:
        return b"Exif\0\0" in file.read(64)
    return False


def _likeness(*images: Path) -> float:
    glances = []
    for image in images:
        picture = None
        with suppress(OSError, cv2.error):
            picture = cv2.imdecode(np.fromfile(image, np.uint8), cv2.IMREAD_REDUCED_GRAYSCALE_4)
        if picture is None:
            return 0
        glance = cv2.resize(picture.astype(np.float32), (GLANCE_PX, GLANCE_PX), interpolation=cv2.INTER_AREA)
        glances.append(glance - glance.mean())
    first, second = glances
    return float(np.sum(first * second) / max(np.linalg.norm(first) * np.linalg.norm(second), 1e-6))
