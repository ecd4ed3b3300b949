"""The pictures that generated scenes are cut from: a user's photos, or painted ones that need no download."""

from pathlib import Path

import cv2
import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from stabilize.errors import InputError

SUFFIXES = {".jpg", ".jpeg", ".png", ".webp", ".bmp", ".tif", ".tiff"}
PAINTINGS = 16
MOST_PIXELS = 1 << 26  # of all tiles together: 800 MB as floats
SOFTENING_PX = 0.6  # sigma; scenes sample tiles up to two texels apart


def load_photos(folder: Path | None = None, *, side: int = 512, seed: int = 0) -> Tensor:
    """Return square RGB tiles (n, 3, side, side) in 0..1, cut from the photos under `folder` or else painted."""
    random = np.random.default_rng(seed)
    if folder is None:
        tiles = [_painting(side, random) for _ in range(PAINTINGS)]
    else:
        paths = photos_in(folder)
        if not paths:
            raise InputError(f"{folder} holds no photos ({', '.join(sorted(SUFFIXES))})")
        room = max(1, MOST_PIXELS // side**2)
        chosen = [paths[i] for i in sorted(random.permutation(len(paths))[:room])]
        tiles = [tile for path in chosen for tile in _tiles(path, side)[: room // len(chosen)]]
    softened = np.stack([cv2.GaussianBlur(tile.astype(np.float32) / 255, (0, 0), SOFTENING_PX) for tile in tiles])
    return torch.from_numpy(softened).permute(0, 3, 1, 2).contiguous()


def photos_in(folder: Path | None) -> list[Path]:
    """Return the photos at any depth under a folder, if one is given."""
    found = folder.rglob("*") if folder else ()
    return sorted(path for path in found if path.suffix.lower() in SUFFIXES and not path.name.startswith("."))


def _tiles(path: Path, side: int) -> list[NDArray[np.uint8]]:
    """Return a photo's central square and, if it has the pixels, that square's quarters."""
    data = np.fromfile(path, np.uint8)
    photo = cv2.imdecode(data, cv2.IMREAD_COLOR_RGB) if data.size else None
    if photo is None:
        raise InputError(f"{path} is not a readable photo")
    short = min(photo.shape[:2])
    top, left = ((length - short) // 2 for length in photo.shape[:2])
    squares = [photo[top : top + short, left : left + short]]
    if short >= 2 * side:
        half = short // 2
        squares += [squares[0][y : y + half, x : x + half] for y in (0, half) for x in (0, half)]
    method = cv2.INTER_AREA if short >= side else cv2.INTER_CUBIC
    return [np.asarray(cv2.resize(square, (side, side), interpolation=method)) for square in squares]


def _painting(side: int, random: np.random.Generator) -> NDArray[np.uint8]:
    """Paint overlapping discs, boxes and lines of every size, whose statistics are close to a photo's."""
    base = random.uniform(70, 180, 3)
    canvas = np.full((side, side, 3), base, np.uint8)
    count = int(random.integers(300, 2500))
    tilt = random.uniform(0, 90)
    for rank in range(count):
        radius = side * 0.35 / (1 + rank) ** 0.55 * random.uniform(0.5, 1.5)
        centre = random.uniform(0, side, 2).tolist()
        colour = np.clip(base + random.normal(0, 50) + random.normal(0, 18, 3), 0, 255).tolist()
        kind = random.random()
        if kind < 0.45:
            cv2.ellipse(canvas, (centre, (2 * radius, radius), random.uniform(0, 180)), colour, -1, cv2.LINE_AA)
        else:
            shape = (2 * radius, radius) if kind < 0.9 else (8 * radius, side / 300)
            corners = cv2.boxPoints((centre, shape, tilt + 90 * (rank % 2) + random.normal(0, 8)))
            cv2.fillConvexPoly(canvas, corners.astype(np.int32), colour, cv2.LINE_AA)
    grain = np.zeros((2, 2), np.float32)
    while len(grain) < side:
        size = min(side, 2 * len(grain))
        grain = cv2.resize(grain, (size, size)) + random.standard_normal((size, size), np.float32)
    return np.clip(canvas + random.uniform(1, 8) * grain[..., None], 0, 255).astype(np.uint8)
