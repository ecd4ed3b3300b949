"""Bursts from photos and footage, aligned as `run` aligns them. They are dear, so they are made once and kept."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
import torch
from numpy.random import Generator
from numpy.typing import NDArray
from torch import Tensor

from stabilize.core.frames import small_luma
from stabilize.core.pyramid import Image
from stabilize.errors import InputError
from stabilize.networks.deblurrer import features
from stabilize.networks.deblurrer_cells import CELL_PX
from stabilize.networks.stabilizer import luma
from stabilize.render.deblur import align, bands
from stabilize.render.deblur.evidence import evidence
from stabilize.training.deblurrer import camera
from stabilize.training.deblurrer.camera import MOST_FRAMES_AWAY, SIDE_PX, TAKES, WORLD_PX
from stabilize.training.scenes.photos import load_photos
from stabilize.video import find_clips, open_clip

FOOTAGE_SHARE = 0.35  # of the bursts, where there is footage
FOOTAGE_SHORT_PX = 300  # its frames are reduced to this, which hides their own blur and compression
MOST_FOOTAGE_FRAMES = 300  # of each clip
MOST_CRISPNESS = 1.2  # cameras sharpen what they film, and the tiles are softened
TRIES = 3  # places, of which the one with the most detail is filmed

Footage = NDArray[np.uint8]


class Bank(NamedTuple):
    """Bursts in half floats. Each part begins (bursts, TAKES)."""

    frames: Tensor  # then (h, w)
    truths: Tensor
    differences: Tensor  # (DONORS, h, w): each aligned donor less the frame
    misfits: Tensor  # (DONORS, h / 2, w / 2)
    features: Tensor  # (DONORS, EVIDENCE, rows, columns)


class Batch(NamedTuple):
    """Crops of frames as the network and the losses take them."""

    frames: Tensor  # (n, 1, h, w)
    truths: Tensor
    offers: Tensor  # (n * DONORS, BANDS, h, w): the bands of the differences
    misfits: Tensor  # (n * DONORS, h / 2, w / 2)
    features: Tensor  # (n * DONORS, EVIDENCE, rows, columns)


def photos(folders: Iterable[Path | None], seed: int) -> list[Image]:
    """Return the brightness of tiles from each folder; None stands for painted pictures."""
    return [tile[0].numpy() for folder in folders for tile in luma(load_photos(folder, seed=seed))]


def footage(folder: Path) -> list[Footage]:
    """Return the brightness of the start of each clip in a folder, as (frames, h, w)."""
    found = []
    for path in find_clips(folder):
        clip = open_clip(path)
        sides = np.array([clip.layout.width, clip.layout.height])
        size = tuple((sides * FOOTAGE_SHORT_PX // sides.min()).tolist())
        frames = islice(clip.frames(), MOST_FOOTAGE_FRAMES)
        found.append(np.array([cv2.convertScaleAbs(small_luma(one, clip.layout, size), alpha=255) for one in frames]))
    found = [frames for frames in found if len(frames) > 2 * MOST_FRAMES_AWAY]
    if not found:
        raise InputError(f"{folder} holds no clips of more than {2 * MOST_FRAMES_AWAY} frames")
    return found


def bursts(tiles: Sequence[Image], clips: Sequence[Footage], count: int, seed: int) -> Iterator[camera.Burst]:
    """Yield bursts, each of which depends only on the seed and its number."""
    for number in range(count):
        random = np.random.default_rng([seed, number])
        times = camera.moments(random)
        if clips and random.random() < FOOTAGE_SHARE:
            worlds = max((_excerpt(clips, times, random) for _ in range(TRIES)), key=lambda found: _detail(found[0]))
        else:
            chosen = (tiles[index] for index in random.integers(len(tiles), size=1 + camera.MOST_SUBJECTS))
            photo, *skins = (max((_place(tile, random) for _ in range(TRIES)), key=_detail) for tile in chosen)
            worlds = camera.enlivened(photo, skins, times, random)
        yield camera.filmed(worlds, times, random)


def banked(made: Iterable[camera.Burst], count: int) -> Bank:
    """Align the donors of `count` bursts, and keep the result."""
    bank = None
    for number, burst in enumerate(made):
        takes = [_prepared(frame, truth, burst) for frame, truth in zip(burst.frames, burst.truths, strict=True)]
        parts = [torch.stack(part) for part in zip(*takes, strict=True)]
        bank = bank or Bank(*(torch.empty(count, *part.shape, dtype=torch.half) for part in parts))
        for kept, part in zip(bank, parts, strict=True):
            kept[number] = part
    assert bank is not None
    return bank


def drawn(bank: Bank, size: int, side_px: int, takes: int, device: torch.device) -> Batch:
    """Return random crops of `size` bursts, `takes` consecutive frames of each."""
    rows, first = torch.randint(len(bank.frames), (size,)), int(torch.randint(TAKES - takes + 1, ()))
    y, x = torch.randint((SIDE_PX - side_px) // CELL_PX + 1, (2,)).tolist()

    def crop(part: Tensor) -> Tensor:
        scale = part.shape[-1] * CELL_PX // SIDE_PX
        top, left, side = y * scale, x * scale, side_px // CELL_PX * scale
        return part[:, first : first + takes, ..., top : top + side, left : left + side][rows]

    return batch_of(Bank(*map(crop, bank)), device)


def batch_of(bank: Bank, device: torch.device) -> Batch:
    """Return every frame of a bank."""
    frames, truths, differences, misfits, described = (part.flatten(0, 1).float() for part in bank)
    offers = torch.from_numpy(bands.split(bands.levels_of(list(differences.flatten(0, 1).numpy()))))
    parts = frames[:, None], truths[:, None], offers, misfits.flatten(0, 1), described.flatten(0, 1)
    return Batch(*(part.to(device) for part in parts))


def _prepared(frame: Image, truth: Image, burst: camera.Burst) -> list[Tensor]:
    pairs = zip(burst.donors, burst.priors, strict=True)
    own = align.halved(frame)
    alignments = [align.aligned(own, align.warped(align.halved(donor), prior), prior) for donor, prior in pairs]
    laid = [align.warped(donor, found.shift) for donor, found in zip(burst.donors, alignments, strict=True)]
    differences = np.array(laid) - frame
    described = features(torch.from_numpy(evidence(bands.levels_of([frame, *differences]), alignments)))
    misfits = np.array([found.misfit for found in alignments])
    return [*map(torch.from_numpy, (frame, truth, differences, misfits)), described]


def _place(tile: Image, random: Generator) -> Image:
    side = random.integers(WORLD_PX, len(tile) + 1)
    y, x = random.integers(len(tile) - side + 1, size=2)
    place = cv2.resize(tile[y : y + side, x : x + side], (WORLD_PX, WORLD_PX), interpolation=cv2.INTER_AREA)
    place += random.uniform(0, MOST_CRISPNESS) * (place - cv2.GaussianBlur(place, (0, 0), 0.8))
    return np.ascontiguousarray(np.rot90(place.clip(0, 1), int(random.integers(4))))


def _excerpt(clips: Sequence[Footage], times: Sequence[int], random: Generator) -> list[Image]:
    clip = clips[int(random.integers(len(clips)))]
    middle, turns = random.integers(MOST_FRAMES_AWAY, len(clip) - MOST_FRAMES_AWAY), int(random.integers(4))
    y, x = (random.integers(side - WORLD_PX + 1) for side in clip.shape[1:])
    crops = (clip[middle + time, y : y + WORLD_PX, x : x + WORLD_PX] for time in times)
    return [np.ascontiguousarray(np.rot90(crop, turns) / 255, np.float32) for crop in crops]


def _detail(picture: Image) -> float:
    return float(np.abs(cv2.Laplacian(picture, -1)).mean())
